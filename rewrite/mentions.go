package rewrite

import (
	"cmp"
	"regexp"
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
var isPlainSource = regexp.MustCompile(`^(currentDatabase|view|numbers|zeros|values|null|merge|rand|s3|file|url|generate|oss|gcs|iceberg|deltaLake|hudi|mysql|postgresql|remote|cluster)`).MatchString

// mentions lists them all. name reads the name or parameter at a token.
func (t *tokens) mentions(name func(i int) string) []mention {
	var all []mention
	byValue := false
	for i := range t.list {
		if t.isCall(i) {
			more, aliased := t.namesInCall(i, name)
			all, byValue = append(all, more...), byValue || aliased
		}
	}
	// In a query a table is named in few places, unless an alias can carry its name to one of them.
	anywhere := byValue || !t.at(0).IsAny("SELECT", "WITH", "FROM", "(", "INSERT", "CREATE", "EXPLAIN") || t.hasTableAfterIn()
	inFrom := map[int]bool{}
	for i := range t.list {
		switch level := t.parent(i); {
		case t.startsTables(i):
			inFrom[level] = true
		case t.keyword(i, "SELECT", "WHERE", "PREWHERE", "GROUP", "ORDER", "HAVING", "QUALIFY", "LIMIT") && t.endsOperand(i-1):
			inFrom[level] = false
		}
		if t.isTableString(i, inFrom) {
			all = append(all, qualified(i, t.value(i))...)
		}
		m := mention{at: i, name: name(i)}
		if m.name == "" {
			continue
		}
		if t.at(i - 1).Is(".") {
			qualifier := i - 2
			if t.at(qualifier).Is("}") {
				qualifier = t.opener(qualifier)
			}
			m.database = cmp.Or(name(qualifier), anyName)
		}
		before := i - 1
		for t.at(before).Is("(") {
			before--
		}
		if anywhere || m.database != "" || t.isCall(i) || t.startsTables(before) || t.at(before).IsAny("INTO", "TABLE", "TO", "AS", "VIEW", "EXISTS") ||
			t.at(before).Is(",") && inFrom[t.parent(before)] {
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

// isTableString reports whether token i is a string in the place of a table, which ClickHouse takes for its name.
func (t *tokens) isTableString(i int, inFrom map[int]bool) bool {
	return t.at(i).Kind == sqltext.String && (t.startsTables(i-1) && !t.at(i-2).Is("FILL") || t.at(i-1).Is(",") && inFrom[t.parent(i)])
}

// startsTables reports whether token i is a JOIN, or a FROM that is not part of an expression.
func (t *tokens) startsTables(i int) bool {
	if !t.keyword(i, "FROM") {
		return t.keyword(i, "JOIN")
	}
	open := t.parent(i)
	inCall := t.at(open-1).IsAny("substring", "extract", "trim", "overlay") && t.find(open+1, "SELECT") >= t.closer(open)
	return !inCall && !t.match(i-2, "IS", "DISTINCT") && !t.match(i-3, "IS", "NOT", "DISTINCT")
}

// inFunction matches IN and its spellings as a function.
var inFunction = regexp.MustCompile(`^(?i:(global)?(not)?(null)?in)(IgnoreSet)?$`)

// hasTableAfterIn reports whether an IN may have a table on its right.
func (t *tokens) hasTableAfterIn() bool {
	for i, token := range t.list {
		if text := t.value(i); !token.IsName() || !strings.Contains(text, "In") && !strings.HasSuffix(strings.ToLower(text), "in") || !inFunction.MatchString(text) {
			continue
		}
		right := i + 1
		for t.at(right).Is("(") {
			right++
		}
		operator := token.Is("IN") && (t.endsOperand(i-1) && !t.at(i-1).IsAny("SELECT", "DISTINCT", "ALL", "WITH") || t.at(i-1).Is("NOT") && t.endsOperand(i-2))
		// A SQL function may stand for its argument.
		named := t.at(right).IsName() && !t.at(right).IsAny("SELECT", "WITH", "NULL") && (!t.isCall(right) || t.functions[t.value(right)])
		if !operator || named || t.isParameter(right) && t.at(right+3).Is("Identifier") {
			return true
		}
	}
	return false
}

// qualified reads db.table, which may also be a table's own name.
func qualified(at int, text string) []mention {
	all := []mention{{at: at, database: anyName, name: text}}
	if database, name, ok := strings.Cut(strings.NewReplacer("`", "", `"`, "").Replace(text), "."); ok {
		all = append(all, mention{at: at, database: database, name: name})
	}
	return all
}

// namesInCall returns the tables that the call at i names by value, and whether an alias may stand for one.
func (t *tokens) namesInCall(i int, name func(int) string) (all []mention, aliased bool) {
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
			aliased = true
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
			m.database = constant(args[0])
		} else if len(args) == 1 || t.at(args[0].from).Is("currentDatabase") && args[0].size() == 3 {
			m.database = ""
		}
		return []mention{m}, false
	case function == "clickhouse": // a dictionary's source: KEY value pairs
		for n := i + 2; n < t.closer(i+1); n++ {
			if t.at(n - 1).Is("TABLE") {
				all = append(all, mention{at: n, database: anyName, name: t.value(n)})
			}
		}
		return all, false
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
	return all, aliased
}

// plainName returns the name at i, unless it is that of a function, a parameter or an alias being defined.
func (t *tokens) plainName(i int) string {
	if !t.at(i).IsName() || t.isParameter(i-1) || t.isParameter(i-3) || t.at(i-1).Is("AS") && !t.at(0).IsAny("CREATE", "ATTACH", "REPLACE") {
		return ""
	}
	return t.value(i)
}
