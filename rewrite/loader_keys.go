package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/sqltext"
)

// The parameters of a session.
const (
	KeyID       = "aws_id"
	KeySecret   = "aws_secret"
	KeyToken    = "aws_session_token"
	KeyRegion   = "aws_region"
	KeyEndpoint = "aws_endpoint"
)

var (
	keyParameters = []string{KeyID, KeySecret, KeyToken, KeyRegion, KeyEndpoint}
	// newerNames are those that ALTER SESSION SET takes without UDPARAMETER, in lower case.
	newerNames = map[string]string{"awssessiontoken": KeyToken, "awsregion": KeyRegion, "awsendpoint": KeyEndpoint, "awscafile": "aws_ca_bundle", "awscapath": "aws_ca_path"}
)

// A UseKeys sets or reads parameters of the session. It is the one plan that holds a secret: the user's own.
type UseKeys struct {
	Calls []KeyCall
	// Query, if set, gives one row with the value of each call that is Computed.
	Query *Plan
	// Answers means that the statement is a SELECT, with a column for each call.
	Answers bool
}

// A KeyCall is about one parameter. An empty value clears it.
type KeyCall struct {
	Name, Value, Label string
	Reads, Computed    bool
}

// Describe implements Action.
func (k *UseKeys) Describe() string {
	parts := make([]string, len(k.Calls))
	for i, call := range k.Calls {
		parts[i] = map[bool]string{false: "set ", true: "read "}[call.Reads] + call.Name
	}
	return "session: " + strings.Join(parts, ", ")
}

func checkKeyParameter(name string) error {
	switch {
	case slices.Contains(keyParameters, name):
		return nil
	case name == "aws_proxy", name == "aws_ca_path", name == "aws_ca_bundle":
		return Refusef(Denied, "a session cannot set %s, which would redirect traffic or read the gateway's files; "+
			"proxy and ca are settings of the credentials entry in Sluice's configuration", name)
	case name == "aws_verbose", name == "aws_max_send_speed", name == "aws_max_recv_speed":
		return Refusef(Unsupported, "the parameter %s is not supported", name)
	}
	// A key that was written in the name's place is not repeated.
	return Refusef(Invalid, "the name is not that of a parameter; they are, in lower case, %s", strings.Join(keyParameters, ", "))
}

func (p *phrase) alterSession() (Plan, error) {
	p.i = 2
	k, clears := &UseKeys{}, p.accept("CLEAR")
	if !clears && !p.accept("SET") {
		return Plan{}, p.expected("SET or CLEAR")
	}
	library := p.accept("UDPARAMETER")
	if p.accept("PARAMETER"); library && !p.accept("FOR", "awslib") && !p.next().Is("ALL") {
		return Plan{}, p.expected("FOR awslib")
	}
	if clears && p.accept("ALL") {
		for _, name := range keyParameters {
			k.Calls = append(k.Calls, KeyCall{Name: name})
		}
		return act(k), p.end()
	}
	for more := true; more; more = p.accept(",") {
		name, value := p.value(p.i), ""
		if p.i++; !clears && !p.accept("=") {
			return Plan{}, Refusef(Invalid, "expected name = 'value'")
		} else if !clears {
			var ok bool
			if value, ok = p.constant(); !ok {
				return Plan{}, Refusef(Invalid, "the value of a parameter must be a string in quotes")
			}
		}
		if !library && strings.EqualFold(name, "AWSAuth") {
			id, secret, both := strings.Cut(value, ":")
			if !both && value != "" { // a secret by itself would pass for an id, which is shown
				return Plan{}, Refusef(Invalid, "the value of AWSAuth must be the key's id, a colon and its secret")
			}
			k.Calls = append(k.Calls, KeyCall{Name: KeyID, Value: id}, KeyCall{Name: KeySecret, Value: secret})
			continue
		}
		name = cmp.Or(newerNames[strings.ToLower(name)], name)
		if err := checkKeyParameter(name); err != nil {
			return Plan{}, err
		}
		k.Calls = append(k.Calls, KeyCall{Name: name, Value: value})
	}
	if !p.ended() {
		return Plan{}, Refusef(Invalid, "expected a comma or the end of the statement after the value")
	}
	return act(k), nil
}

// keyFunctions plans a SELECT of AWS_SET_CONFIG and AWS_GET_CONFIG. A value that is written out never reaches the backend.
func (p *phrase) keyFunctions() (Plan, error) {
	k, from, columns := &UseKeys{Answers: true}, p.find(1, "FROM"), []string{"'' AS sluice_row"}
	for _, item := range p.split(span{1, from}) {
		call := KeyCall{Label: strings.ToUpper(p.at(item.from).Text), Reads: p.at(item.from).Is("AWS_GET_CONFIG")}
		args, end := p.arguments(item.from), p.after(item.from+1)
		if p.at(end).Is("AS") {
			end++
		}
		if end == item.to-1 {
			call.Label, end = p.value(end), item.to
		}
		if known := call.Reads && len(args) == 1 || p.at(item.from).Is("AWS_SET_CONFIG") && len(args) == 2; !known || end != item.to {
			return Plan{}, Refusef(Invalid, "such a SELECT can list only AWS_SET_CONFIG('name', value) and AWS_GET_CONFIG('name')")
		}
		p.i = args[0].from
		call.Name, _ = p.constant()
		if err := checkKeyParameter(call.Name); err != nil && !p.at(args[0].from).Is("?") {
			return Plan{}, err
		}
		if !call.Reads {
			var written bool
			p.i = args[1].from
			if call.Value, written = p.constant(); !written || p.i != args[1].to {
				if from == len(p.list) && p.isUnquoted(args[1]) {
					return Plan{}, Refusef(Invalid, "the value for %s must be in single quotes, or come from a table that FROM names", call.Name)
				}
				cast := map[bool]string{false: "CAST((%s) AS CHAR) AS sluice_%d", true: "CAST(ifNull(toString(%s), '') AS String) AS sluice_%d"}[p.r.Mode.Dialect == sqltext.ClickHouse]
				call.Value, call.Computed, columns = "", true, append(columns, fmt.Sprintf(cast, p.source(args[1]), len(columns)))
			}
		}
		k.Calls = append(k.Calls, call)
	}
	if p.i = from; len(columns) == 1 && p.ended() {
		return act(k), nil
	}
	var w WriteTable
	err := p.writeQuery(&w, "SELECT * FROM (SELECT "+strings.Join(columns, ", ")+" "+p.rest()+") AS sluice_keys LIMIT 2")
	k.Query = &w.Query
	return act(k, w.Query), err
}

// isUnquoted reports whether a value starts as a column would, which the backend's error would then repeat.
func (t *tokens) isUnquoted(s span) bool {
	first, second := t.at(s.from), t.at(s.from+1)
	return first.IsName() && !first.IsAny("NULL", "CASE") && (s.size() == 1 || second.Kind == sqltext.Symbol && !second.Is("("))
}
