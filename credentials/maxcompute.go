package credentials

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sluice/config"
	"sluice/external/tunnel"
)

// servicePath is the path of every service endpoint.
const servicePath = "/api"

// tableName matches that of a project or a table, and so keeps both from changing a request's path.
var tableName = regexp.MustCompile(`^\w{1,128}$`)

// ForTable picks the credential that names an endpoint, which may be empty, and grants the user a table
// there. The use leads to that credential's own Tunnel endpoint or, if routed, its service endpoint.
func (g Grants) ForTable(user *config.User, endpoint string, t tunnel.Table, routed bool, access Access) (Use, error) {
	deny := func(reason error) (Use, error) { return Use{}, denial(user, access, t.String(), reason) }
	if !tableName.MatchString(t.Project) || !tableName.MatchString(t.Name) {
		return deny(errors.New("the names of a project and a table have only letters, digits and _"))
	}
	var best *config.Credential
	longest, reason, tie := 0, errNoGrant, ""
	if endpoint != "" {
		reason = errors.New("no credential of type maxcompute names its host as endpoint or service_endpoint")
	}
	for _, c := range g {
		if c.Type != config.MaxCompute || endpoint != "" && !namesMaxCompute(c, endpoint) {
			continue
		}
		switch length := tableCoverage(c, user, t, access); {
		case length == 0:
			reason = errNoGrant
		case length > longest:
			best, longest, tie = c, length, ""
		case length == longest && endpoint == "" && c.Endpoint != best.Endpoint:
			tie = c.Name
		}
	}
	switch {
	case best == nil:
		return deny(reason)
	case tie != "":
		return deny(fmt.Errorf("both %s and %s have that table; give its endpoint", best.Name, tie))
	}
	return Use{Credential: best.Name, Form: Tables, Location: EndpointFor(best, endpoint, routed) + "/projects/" + t.Project + "/tables/" + t.Name}, nil
}

// EndpointFor returns a credential's Tunnel endpoint or, if routed, its service endpoint. One host may
// be both, so a written endpoint can add the service's path. Nothing else of it is used.
func EndpointFor(c *config.Credential, written string, routed bool) string {
	switch {
	case !routed:
		return c.Endpoint
	case strings.HasSuffix(strings.TrimRight(written, "/"), servicePath):
		return cmp.Or(c.ServiceEndpoint, strings.TrimSuffix(c.Endpoint, servicePath)+servicePath)
	}
	return cmp.Or(c.ServiceEndpoint, c.Endpoint)
}

// IsTable reports whether the use is of a MaxCompute table.
func (u Use) IsTable() bool { return u.Form == Tables || u.Form == NamedTables }

// Table returns where a use of a MaxCompute table leads.
func (u Use) Table() (endpoint string, t tunnel.Table) {
	parts := strings.Split(u.Location, "/")
	at := max(0, len(parts)-4)
	parts = append(parts, "", "", "") // the catalog may hold anything
	return strings.Join(parts[:at], "/"), tunnel.Table{Project: parts[at+1], Name: parts[at+3]}
}

func allowTable(c *config.Credential, user *config.User, use Use, access Access) error {
	switch endpoint, t := use.Table(); {
	case !namesMaxCompute(c, endpoint):
		return denial(user, access, t.String(), errOtherStore)
	case tableCoverage(c, user, t, access) == 0:
		return denial(user, access, t.String(), errNoGrant)
	}
	return nil
}

// tableCoverage returns the length of the longest pattern that grants a table, or 0. One without a dot grants projects.
func tableCoverage(c *config.Credential, user *config.User, t tunnel.Table, access Access) (longest int) {
	for _, pattern := range Granted(c, user, access) {
		if !strings.Contains(pattern, ".") {
			pattern += ".*"
		}
		if ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(t.String())); ok {
			longest = max(longest, len(pattern))
		}
	}
	return longest
}

func namesMaxCompute(c *config.Credential, endpoint string) bool {
	return c.Type == config.MaxCompute && endpointAt(c, endpoint) != ""
}

// endpointAt returns that of a credential's endpoints which has the same host as another, or nothing.
func endpointAt(c *config.Credential, other string) string {
	host := func(endpoint string) string {
		host, _, _ := strings.Cut(HostOf(strings.TrimSpace(endpoint)), "/")
		return canonicalHost(host)
	}
	named := []string{c.Endpoint, c.ServiceEndpoint}
	if i := slices.IndexFunc(named, func(endpoint string) bool { return host(endpoint) == host(other) }); i >= 0 {
		return named[i]
	}
	return ""
}
