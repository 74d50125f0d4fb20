package rewrite

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"sluice/sqltext"
)

// A mention is a place where a statement may be naming a table. Without a
// grammar Sluice cannot always tell a table from a column, so it errs towards tables.
type mention struct {
	at int
	// database is empty for the current one, and anyName if it cannot be told.
	database string
	// name is anyName if it cannot be told. For merge() it is a pattern.
	name    string
	pattern *regexp.Regexp
}

const anyName = "\x00"

// nameTakers gives the functions and engines that take a table's name as a value,
// and the arguments that hold it. They are in lower case.
var nameTakers = map[string]span{
	"remote": {1, 3}, "remotesecure": {1, 3}, "cluster": {1, 3}, "clusterallreplicas": {1, 3}, "distributed": {1, 3},
	"buffer": {0, 2}, "alias": {0, 2}, "loop": {0, 2}, "dictionary": {0, 1},
}

// isPlainSource matches the calls that can stand in a name's place without computing a name.
var isPlainSource = regexp.MustCompile(`^(currentDatabase|view|numbers|zeros|values|null|merge|rand|s3)`).MatchString

// mentions lists them all. name reads the name or parameter at a token.
func (t *tokens) mentions(name func(i int) string) []mention {
	var all []mention
	byValue := false
	for i := range t.list {
		if t.isCall(i) {
			more, takes := t.namesInCall(i, name)
			all, byValue = append(all, more...), byValue || takes
		}
		if m := (mention{at: i, name: name(i)}); m.name != "" {
			if t.at(i - 1).Is(".") {
				qualifier := i - 2
				if t.at(qualifier).Is("}") {
					qualifier = t.opener(qualifier)
				}
				m.database = cmp.Or(name(qualifier), anyName)
			}
			all = append(all, m)
		}
	}
	// An alias can carry a string from anywhere into such a call.
	for i := 0; byValue && i < len(t.list); i++ {
		if t.at(i).Kind == sqltext.String && t.at(i+1).Is("AS") {
			all = append(all, qualified(i, t.value(i))...)
		}
	}
	return all
}

// qualified reads db.table, which may also be a table's own name.
func qualified(at int, text string) []mention {
	all := []mention{{at: at, database: anyName, name: text}}
	if database, name, ok := strings.Cut(strings.NewReplacer("`", "", `"`, "").Replace(text), "."); ok {
		all = append(all, mention{at: at, database: database, name: name})
	}
	return all
}

// namesInCall returns the tables that the call at i names by value, and whether it is such a call.
func (t *tokens) namesInCall(i int, name func(int) string) (all []mention, takes bool) {
	function := strings.ToLower(t.value(i))
	places, takes := nameTakers[function]
	if strings.HasPrefix(function, "dictget") || strings.HasPrefix(function, "joinget") || function == "dicthas" || function == "dictisin" {
		places, takes = span{0, 1}, true
	}
	if !takes && function != "merge" && function != "clickhouse" {
		return nil, false
	}
	constant := func(s span) string {
		switch {
		case s.size() == 1 && t.at(s.from).Kind == sqltext.String:
			return t.value(s.from)
		case s.size() == 1 && t.at(s.from).IsName():
			return name(s.from)
		}
		return anyName
	}
	args := t.arguments(i)
	switch {
	case function == "merge" && len(args) > 0:
		m := mention{at: i, database: anyName, name: anyName}
		if last := args[len(args)-1]; last.size() == 1 && t.at(last.from).Kind == sqltext.String {
			m.pattern, _ = regexp.Compile(t.value(last.from)) // nil matches every name
		}
		if len(args) == 2 && t.at(args[0].from).Kind == sqltext.String {
			m.database = cmp.Or(constant(args[0]), anyName)
		}
		return []mention{m}, true
	case function == "clickhouse": // a dictionary's source: KEY value pairs
		for n := i + 2; n < t.closer(i+1); n++ {
			if t.at(n - 1).Is("TABLE") {
				all = append(all, mention{at: n, database: anyName, name: t.value(n)})
			}
		}
		return all, true
	}
	database := anyName
	for n := places.from; n < min(places.to, len(args)); n++ {
		arg := args[n]
		if arg.size() == 3 && t.at(arg.from+1).Is(".") || t.isCall(arg.from) && isPlainSource(t.value(arg.from)) && !t.at(arg.from).Is("currentDatabase") {
			break // the tokens inside are mentions themselves, and the next argument is no name
		}
		if t.at(arg.from).Is("currentDatabase") {
			continue
		}
		text := constant(arg)
		if n == places.from {
			all = append(all, qualified(arg.from, text)...)
			if strings.Contains(text, ".") {
				break
			}
			if t.at(arg.from).Kind == sqltext.String && text != "" {
				database = text
			}
		} else {
			all = append(all, mention{at: arg.from, database: database, name: text})
		}
	}
	return all, true
}

var holdsQuery = regexp.MustCompile(`(?i)\bselect\b|\bin\b`).MatchString

// mentionsInString returns those of a string that may be run as SQL, as settings
// such as additional_result_filter and a dictionary's QUERY are.
func mentionsInString(at int, text string, depth int) []mention {
	if depth > maxCarriers || !holdsQuery(text) {
		return nil
	}
	t := tokenize(text, sqltext.Mode{})
	all := t.mentions(t.plainName)
	for i, token := range t.list {
		if token.Kind == sqltext.String {
			all = append(all, mentionsInString(at, t.value(i), depth+1)...)
		}
	}
	for n := range all {
		all[n].at, all[n].database = at, cmp.Or(all[n].database, anyName)
	}
	return all
}

// plainName returns the name at i, unless it is that of a function, a parameter or an alias being defined.
func (t *tokens) plainName(i int) string {
	if !t.at(i).IsName() || t.isParameter(i-1) || t.isParameter(i-3) || t.at(i-1).Is("AS") && !t.at(0).IsAny("CREATE", "ATTACH", "REPLACE") {
		return ""
	}
	return t.value(i)
}

// runsAsSQL reports whether ClickHouse may parse the string at i.
func (t *tokens) runsAsSQL(i int) bool {
	for n := i; n >= 0; n = t.parent(n) {
		if setting := t.value(n - 2); t.at(n-1).Is("=") && (strings.HasPrefix(setting, "additional_") || strings.HasSuffix(setting, "_custom_key")) ||
			t.at(n).Is("(") && t.at(n-1).IsName() && slices.Contains([]string{"eval", "viewexplain", "format", "clickhouse"}, strings.ToLower(t.value(n-1))) {
			return true
		}
	}
	return false
}
