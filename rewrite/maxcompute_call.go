package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/external/tunnel"
)

// maxComputeEngines holds ApsaraDB's spelling of each, by name in lower case.
var maxComputeEngines = map[string]string{"maxcompute": "MaxCompute", "maxcomputeraw": "MaxComputeRaw"}

// maxComputeSynonyms gives the one name used here for each argument that has several.
var maxComputeSynonyms = map[string]string{
	"username": "access_key_id", "user": "access_key_id", "secret_access_key": "access_key_secret", "password": "access_key_secret",
	"session_token": "sts_token", "token": "sts_token", "partition_spec": "partition",
}

var (
	maxComputePlace   = []string{"endpoint", "project", "table"}
	maxComputeKeys    = []string{"access_key_id", "access_key_secret", "sts_token"}
	maxComputeOptions = []string{"thread_num", "quota_name", "start", "count"}

	threadCount = regexp.MustCompile(`^\d{1,4}$`)
)

// A maxComputeCall is the arguments of MaxCompute() or MaxComputeRaw().
type maxComputeCall struct {
	// args holds the values by name, whether they came by name or by position.
	args map[string]span
	// collection means that the name of one came first, and the rest as name = value.
	collection bool
	// routed means that the endpoint is the service's, not the Tunnel's.
	routed bool
}

func (a *analysis) readMaxCompute(engine string, args []span) (maxComputeCall, error) {
	engine = maxComputeEngines[strings.ToLower(engine)]
	c := maxComputeCall{args: map[string]span{}, routed: engine == "MaxComputeRaw"}
	if c.collection = len(args) > 0 && args[0].size() == 1 && a.at(args[0].from).IsName(); c.collection {
		err := a.readMaxComputeNames(&c, args[1:])
		return c, err
	}
	names := slices.Concat(maxComputePlace, []string{"partition"})
	if len(args) > len(names) && !threadCount.MatchString(a.scalar(args[len(names)])) {
		names = append(names, maxComputeKeys[:2]...)
	}
	options := maxComputeOptions
	if quota := len(names) + 1; quota < len(args) {
		if _, quoted := a.stringAt(args[quota]); !quoted && !a.match(args[quota].from+2, ":", "String") {
			options = slices.Delete(slices.Clone(options), 1, 2)
		}
	}
	if len(args) < len(maxComputePlace) || len(args) == 5 && len(names) > 5 || len(args) > len(names)+len(options) || slices.ContainsFunc(args, a.isNamed) {
		return c, Refusef(Invalid, "write %s('endpoint', 'project', 'table', 'partition' [, 'key id', 'secret'] [, threads [, 'quota'] [, start [, count]]])", engine)
	}
	for n, name := range append(names, options...)[:len(args)] {
		c.args[name] = args[n]
	}
	return c, nil
}

func (a *analysis) readMaxComputeNames(c *maxComputeCall, args []span) error {
	for _, arg := range args {
		if !a.isNamed(arg) {
			return Refusef(Invalid, "after the name of a collection, write the arguments of MaxCompute() as name = value")
		}
		name := a.value(arg.from)
		if usual, ok := maxComputeSynonyms[name]; ok {
			name = usual
		}
		if _, twice := c.args[name]; twice {
			return Refusef(Invalid, "%.100s is given twice", name)
		}
		c.args[name] = arg.value()
	}
	if mode, given := c.args["endpoint_mode"]; given {
		c.routed = a.scalar(mode) == "odps_router"
	}
	return nil
}

// scalar returns the value of a string, a parameter or a number.
func (a *analysis) scalar(s span) string {
	if text, ok := a.literal(s); ok || s.size() != 1 {
		return text
	}
	return a.at(s.from).Text
}

// keys counts the keys that the call has, and those of them that are blank.
func (c maxComputeCall) keys(a *analysis) (given, blank int) {
	for _, name := range maxComputeKeys {
		if s, ok := c.args[name]; ok {
			if given++; a.isBlank(s) {
				blank++
			}
		}
	}
	return given, blank
}

// place returns the endpoint and the table, which must be known before the statement runs.
func (c maxComputeCall) place(a *analysis) (endpoint string, t tunnel.Table, err error) {
	var values [3]string
	for n, name := range maxComputePlace {
		s, ok := c.args[name]
		if ok {
			values[n], ok = a.literal(s)
		}
		if !ok {
			return "", t, Refusef(Invalid, "the %s of MaxCompute() is computed or missing; Sluice supplies keys only for a string, "+
				"or a parameter that comes with the query", name)
		}
	}
	return values[0], tunnel.Table{Project: values[1], Name: values[2]}, nil
}

// forTable picks the credential for a table. If the endpoint is left out, the grant alone does.
func (r *Request) forTable(endpoint string, t tunnel.Table, routed bool, access credentials.Access) (credentials.Use, error) {
	if isLeftOut(endpoint) {
		endpoint = ""
	}
	return r.Grants.ForTable(r.User, endpoint, t, routed, access)
}
