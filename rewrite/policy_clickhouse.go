package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// checkClickHouseText checks settings, and the functions that read tables.
func (p *policer) checkClickHouseText() {
	q, a := p.top, &analysis{Request: p.r, tokens: p.top.tokens}
	for i := range q.list {
		if i > 0 && !q.keyword(i, "SETTINGS") && !q.match(i-1, "WITH", "SET") || i == 0 && !q.at(i).Is("SET") {
			continue
		}
		for _, s := range q.settings(i) {
			name, value := q.value(s.from), "1"
			if s.size() == 3 {
				value = q.value(s.from + 2)
			} else if s.size() > 3 {
				value = q.source(span{s.from + 2, s.to})
			}
			stop(p.checkSetting(name, value))
			a.setsParameters = a.setsParameters || strings.HasPrefix(name, "param_")
			// A shape does not tell 0 from 1, and some settings may have only one of them.
			p.exact = p.exact || q.at(s.from+2).Kind == sqltext.String || p.checkSetting(name, "2") != nil
		}
	}
	q.parameter = func(i int) (string, bool) {
		p.fleeting = true
		return a.parameter(i)
	}
	for i := range q.list {
		if name, _ := q.namePart(i); name == anyName {
			p.deny("Sluice does not know the value of the identifier %s; send it with the query", q.source(span{i, q.after(i)}))
		}
	}
}

// checkFunctions refuses the table functions of a ClickHouse text that may lead to any table.
func (p *policer) checkFunctions(q *queryText) {
	for i := range q.list {
		function := strings.ToLower(q.value(i))
		switch {
		case !q.isCall(i) || !p.Schema.TableFunctions[function] || q.isTableName(i) || q.isEngine(i) || function == "values" && !q.isSource(i) && q.at(0).Is("INSERT"):
			continue
		case function == "format" && !q.at(i-1).IsAny("FROM", "JOIN", "TABLE", "IN", "DESC", "DESCRIBE") && !q.isSource(i) && !strings.EqualFold(q.value(i+2), "Values"):
			continue // the function that fills a pattern
		case p.structureReadsTables(q, i):
			p.deny("a column's default in %s() could read any table; write its structure out, and compute the column in the SELECT", q.value(i))
		case madeUpRows[function], readsLake(function):
			continue
		case readsFiles(function):
			if !q.at(i-1).Is("FUNCTION") && !q.at(0).IsAny("BACKUP", "RESTORE") && !p.namesSafeFormat(q, i) {
				p.deny("%s() could read data in the format Values, which can hold subqueries; give it constant arguments, and name another format", q.value(i))
			}
		case !p.namesKnownTables(q, i):
			p.deny("Sluice cannot tell which tables %s() reads; name them in FROM%s", q.value(i), map[string]string{"merge": ", or start its pattern with ^ and a word"}[function])
		}
		p.exact = true
	}
}

// structureReadsTables reports whether the columns that a table function is given may have defaults that read one.
func (p *policer) structureReadsTables(q *queryText, i int) bool {
	rows := Snapshot{policies: p.PolicyMap}
	for _, arg := range q.arguments(i) {
		text, constant := q.stringAt(span{arg.to - 1, arg.to})
		if q.at(arg.to-1).Is("}") && q.parameter != nil {
			text, constant = q.parameter(q.opener(arg.to - 1))
		}
		p.exact = p.exact || constant
		t := tokenize(text, q.mode)
		if q.at(i).Is("input") && (!constant || q.after(arg.from) != arg.to) || constant && t.has("DEFAULT", "MATERIALIZED", "ALIAS", "EPHEMERAL") &&
			slices.ContainsFunc(t.list, func(each token) bool { return each.IsName() && rows.readsByName(t.mode.Value(each.Token)) }) {
			return true
		}
	}
	return false
}

func (q *queryText) isSource(i int) bool {
	return slices.ContainsFunc(q.sources, func(s *fromItem) bool { return s.at.from == i })
}

// namesKnownTables reports whether the call at i, such as merge() or remote(), names by constants
// tables that the schema has. Whether those are protected is for mentions to tell.
func (p *policer) namesKnownTables(q *queryText, i int) bool {
	function, args := strings.ToLower(q.value(i)), q.arguments(i)
	var parts []string
	places, takes := nameTakers[function]
	if function == "merge" {
		places, takes = span{0, 2}, len(args) <= 2
	}
	for n := places.from; takes && n < min(places.to, len(args)) && len(parts) < 2; n++ {
		names, next := q.chain(args[n].from)
		switch text, constant := q.stringAt(args[n]); {
		case constant && function != "merge" && len(parts) == 0:
			parts = strings.SplitN(text, ".", 2)
		case constant:
			parts = append(parts, text)
		case q.match(args[n].from, "currentDatabase", "(", ")") && args[n].size() == 3:
			parts = append(parts, p.databaseOf(q))
		case next == args[n].to && !q.aliases[names[0]] && !q.has("WITH"):
			parts = append(parts, names...)
		default:
			return false
		}
	}
	if len(parts) == 1 {
		parts = []string{p.databaseOf(q), parts[0]}
	}
	if p.needFresh(); len(parts) != 2 {
		return false
	}
	name := policies.Name{Database: parts[0], Table: parts[1]}
	if isSystemDatabase(q.mode.Dialect, name.Database) {
		return function != "merge" && !isClosed(q.mode.Dialect, name)
	}
	if function == "merge" { // Sluice's own tables come and go, and hold rows that are not filtered
		start := patternStart.FindStringSubmatch(name.Table)
		return start != nil && !strings.HasPrefix(name.Database, "_") && !strings.HasPrefix(start[1]+"sluice_"[min(len(start[1]), len("sluice_")):], "sluice_")
	}
	_, known := p.Schema.Relations[name]
	return known
}

// patternStart finds what every name that a pattern matches starts with.
var patternStart = regexp.MustCompile(`^\^(\w+)(?:[^|?*{\w][^|]*)?$`)

// namesSafeFormat reports whether the call at i, which reads files, is sure not to read them as Values.
// Unless an argument or the file's extension names a format, ClickHouse goes by what is in the file.
func (p *policer) namesSafeFormat(q *queryText, i int) bool {
	formats, err := p.r.column(Formats, "")
	stop(err)
	isFormat := func(name string) bool {
		return slices.ContainsFunc(formats, func(format string) bool { return strings.EqualFold(format, name) })
	}
	var args []string
	named := false
	for _, arg := range q.arguments(i) {
		key := ""
		if q.isCall(arg.from) && q.at(arg.from).IsAny("headers", "extra_credentials") {
			continue
		} else if q.at(arg.from + 1).Is("=") {
			key, arg.from = q.value(arg.from), arg.from+2
		}
		text, constant := q.value(arg.from), arg.size() == 1 && !q.aliases[q.value(arg.from)]
		if q.isParameter(arg.from) && q.after(arg.from) == arg.to && q.parameter != nil {
			text, constant = q.parameter(arg.from)
		}
		if !constant || strings.EqualFold(text, "Values") {
			return false
		}
		if named = named || key == "format" && isFormat(text); key == "" {
			args = append(args, text)
		}
	}
	if strings.HasSuffix(strings.ToLower(q.value(i)), "cluster") && len(args) > 0 {
		args = args[1:]
	}
	at := func(n int) bool { return n < len(args) && isFormat(args[n]) }
	switch {
	case named, len(args) == 0, q.at(i).Is("format"):
		return named || at(0)
	case at(1) && len(args) <= 4, at(2) && strings.EqualFold(args[1], "NOSIGN"), at(3) && len(args) <= 6, at(4) && len(args) == 7:
		return true
	}
	return safeExtension(args[0])
}

var safeExtension = regexp.MustCompile(`^[^?#]*\.(csv|tsv|parquet|orc|json|jsonl|ndjson|avro|arrow|native)(\.(gz|zst|lz4|bz2|xz|br))?$`).MatchString
