package bridge

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sluice/sqltext"
)

//go:embed functions.txt
var functionsFile string

var functions = sync.OnceValue(func() rules { return loadRules(functionsFile) })

// A translator rewrites one statement.
type translator struct {
	*Session
	*Statement
	source string
	// budget is how many more bytes it may add. A template can repeat an argument, at every depth.
	budget int
	place
	// lenient means that an alias may hide a column, as in ClickHouse. doubtful means that this would make a difference.
	lenient, doubtful bool
	// aliases are the names that the statement may have given to expressions.
	aliases map[string]bool
	// quotients are those of expressions that divide.
	quotients map[string]bool
	// browsing means that the statement reads information_schema.
	browsing bool
	// schemaNames are those of the views that it reads, and of their columns.
	schemaNames []string
}

// A form rewrites the nodes from i on, if they are its own, and returns how many it took.
// out is what has been written of the run so far.
type form func(t *translator, l nodes, i int, out *nodes) (taken int)

// rewrite returns a run in ClickHouse's terms.
func (t *translator) rewrite(l nodes) nodes {
	defer func(outer place) { t.place = outer }(t.place)
	t.enter()
	forms := [...]form{(*translator).variable, (*translator).view, (*translator).operator, (*translator).choice, (*translator).clause, (*translator).dateLiteral, (*translator).call}
	out := make(nodes, 0, len(l))
	for i := 0; i < len(l); {
		taken, start := 0, len(out)
		for n := 0; n < len(forms) && taken == 0; n++ {
			taken = forms[n](t, l, i, &out)
		}
		if taken == 0 {
			if taken, out = 1, append(out, l[i]); l[i].kind == group {
				filtering := t.filtering
				t.filtering = filtering && start == t.predicate && l.endsCondition(i+1)
				out[start].inner = t.rewrite(l[i].inner)
				t.filtering = filtering
			}
		} else if start < len(out) && l[i].gap != "" {
			out[start].gap = l[i].gap
		}
		t.pass(l, i, len(out))
		i += taken
	}
	return out
}

// operand returns a run as SQL that any operator can take.
func (t *translator) operand(l nodes) string {
	defer func(filtering bool) { t.filtering = filtering }(t.filtering)
	t.filtering = false
	out := t.rewrite(l)
	if len(out) == 1 && !strings.HasPrefix(out[0].text, "-") || len(out) == 2 && out[0].isName() && out[1].isParens() {
		return out.String()
	}
	return "(" + out.String() + ")"
}

// modifiers may follow SELECT. They ask nothing of the result.
var modifiers = []string{"SQL_NO_CACHE", "SQL_CACHE", "SQL_BIG_RESULT", "SQL_SMALL_RESULT", "SQL_BUFFER_RESULT", "HIGH_PRIORITY"}

var exactCollation = regexp.MustCompile(`(?i)^(binary|(utf8|latin1|ascii)\w*_(bin|cs))$`)

// clause rewrites keywords and operators.
func (t *translator) clause(l nodes, i int, out *nodes) int {
	put := func(taken int, text string) int {
		*out = append(*out, sql(text))
		return taken
	}
	switch n, next := l[i], l.at(i+1); {
	case n.kind == group && n.text == "{":
		return t.odbcEscape(n.inner, out)
	case n.is("&") && next.is("&"):
		return put(2, "AND ")
	case n.is("!") && next.isParens():
		t.negated = true
		return put(2, "(NOT "+t.operand(l[i+1:i+2])+")")
	case n.kind != sqltext.Word || !l.keyword(i, n.text):
	case n.is("SELECT"):
		t.ungrouped, t.typing = !l.at(l.find(i+1, "GROUP", "SELECT")).is("GROUP"), false
	case n.is(modifiers...), n.is("BINARY") && !l.at(i-1).is("AS") && (next.isString() || next.isName() || next.isParens()):
		return 1
	case n.is("SQL_CALC_FOUND_ROWS"):
		unsupported("ClickHouse has no SQL_CALC_FOUND_ROWS; count the rows with a query of their own")
	case n.is("FROM") && l.keyword(i+1, "DUAL"):
		return 2
	case n.is("UNION") && (next.is("SELECT", "WITH") || next.isParens()):
		return put(1, "UNION DISTINCT ")
	case n.is("INTERSECT", "EXCEPT") && (next.is("SELECT", "WITH") || nodes(next.inner).at(0).is("SELECT", "WITH")):
		return put(1, n.text+" DISTINCT ")
	case n.is("INTERVAL") && next.isString() && isCompoundUnit(l.at(i+2)):
		return put(3, compoundInterval(next.text, l[i+2].text))
	case n.is("RLIKE"):
		return put(1, "REGEXP ")
	case n.is("NOT") && next.is("REGEXP", "RLIKE") && l.at(i+2).isString():
		return put(3, "REGEXP "+quote(l[i+2].text)+" = 0")
	case n.is("COLLATE") && (next.isName() || next.isString()) && (exactCollation.MatchString(next.text) || t.browsing):
		return 2
	case n.is("COLLATE") && strings.HasSuffix(strings.ToLower(next.text), "_ci"):
		unsupported("ClickHouse compares strings byte by byte, and has no collation %s; use LOWER() or ILIKE", next.text)
	case n.is("LEFT", "RIGHT", "FULL") && next.is("JOIN", "OUTER"):
		t.need("join_use_nulls")
	case n.is("ROLLUP") && l.at(i-1).is("WITH"):
		t.need("group_by_use_nulls")
	case n.is("session_timezone") && next.is("=") && l.at(i+2).isString():
		t.Zone = l[i+2].text
	}
	return 0
}

// need turns on a setting without which ClickHouse's answer is not MySQL's, unless the session has chosen.
func (t *translator) need(setting string) {
	if _, chosen := t.settings[setting]; !chosen && !slices.Contains(t.Settings, setting) {
		t.Settings = append(t.Settings, setting)
	}
}

// odbcEscape rewrites {d '...'}, {fn ...} and the like, which MySQL's own parser reads.
func (t *translator) odbcEscape(l nodes, out *nodes) int {
	switch {
	case len(l) < 2 || l[1].is(":"):
		return 0
	case l[0].is("d", "ts"):
		*out = append(*out, sql(t.date(l[1:])))
	case l[0].is("t", "fn"):
		*out = append(*out, sql(t.operand(l[1:])))
	case l[0].is("oj"):
		*out = append(*out, t.rewrite(l[1:])...)
	default:
		return 0
	}
	return 1
}

// niladic functions may be written without brackets.
var niladic = []string{"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP"}

// call rewrites a call by the rules of functions.txt.
func (t *translator) call(l nodes, i int, out *nodes) int {
	n, arguments, taken := l[i], l.at(i+1), 2
	if n.kind != sqltext.Word || l.at(i-1).is(".", "AS", "INTO", "TABLE", "JOIN", "FUNCTION") || l.match(i-2, ":", ":") {
		return 0
	}
	if !arguments.isParens() {
		if !l.keyword(i, niladic...) {
			return 0
		}
		arguments, taken = node{kind: group, text: "("}, 1
	}
	if t.typing && n.is("SUM", "AVG", "MIN", "MAX", "COUNT") && !l.at(i+2).is("OVER") {
		*out = append(*out, sql(t.likeAggregate(n, arguments.inner)))
		return taken
	}
	if n.is("SUM", "AVG", "MIN", "MAX") && t.ungrouped && !l.at(i+2).is("OVER") {
		// Of no rows, ClickHouse's give 0, nan or 1970.
		*out = append(*out, sql(strings.ToLower(n.text)+"OrNull"))
		return 1
	}
	if n.is("FIRST_VALUE", "LAST_VALUE") && l.at(i+2).is("OVER") {
		// ClickHouse's pass over NULL.
		*out = append(*out, sql(strings.ToLower(n.text)+"_respect_nulls"))
		return 1
	}
	if end := i + taken; (n.is("NOW", "CURDATE") || n.is(niladic...)) && l.at(end).is("+", "-") && l.at(end+1).is("INTERVAL") && l.at(end+3).is("YEAR", "MONTH") {
		*out = append(*out, sql(t.movable(l[i:end], l[end:end+4])))
		return taken
	}
	template, h, found := functions().find(nodes{n, arguments})
	template, onlyCapitals := strings.CutPrefix(template, "CAPITALS ")
	joinsText := n.is("CONCAT") && slices.ContainsFunc(arguments.inner, node.isString) // ClickHouse's also joins arrays
	if !found || onlyCapitals && n.text != strings.ToUpper(n.text) && !joinsText {
		return 0
	}
	*out = append(*out, sql(t.fill(template, h)))
	return taken
}

// likeAggregate returns an expression that has an aggregate's type, and is none.
// ClickHouse does not count the name of an aggregate's type as a constant, which a cast needs.
func (t *translator) likeAggregate(name node, arguments nodes) string {
	if name.is("COUNT") {
		return "toUInt64(0)"
	}
	function := strings.ToLower(name.text)
	if t.ungrouped {
		function += "OrNull"
	}
	if arguments.at(0).is("DISTINCT", "ALL") {
		arguments = arguments[1:]
	}
	return "arrayReduce(" + quote(function) + ", [" + t.operand(arguments) + "])"
}
