package bridge

import (
	"slices"

	"sluice/sqltext"
)

// operator rewrites the operators to which MySQL gives another meaning.
func (t *translator) operator(l nodes, i int, out *nodes) int {
	switch n := l[i]; {
	case t.lambda:
	case n.is("/"):
		return t.quotient(l, i, out)
	case l.keyword(i, "IN"), n.is("NOT") && l.at(i+1).is("IN"):
		return t.membership(l, i, out)
	case n.is("IS") && (l.at(i+1).is("TRUE") || l.match(i+1, "NOT", "TRUE")) && t.predicate < len(*out):
		// ClickHouse's holds for 1 only.
		test := t.takeBack(out, t.predicate) + " <> 0"
		if t.filtering && !t.negated && l.at(i+1).is("TRUE") && l.endsCondition(i+2) {
			*out = append(*out, sql(test))
			return 2
		}
		*out = append(*out, sql("("+test+") IS"))
		return 1
	case l.match(i, "ORDER", "BY") && t.selecting:
		return t.order(l, i, out)
	case n.isName() && t.sum == len(*out):
		return t.moved(l, i, out)
	}
	return 0
}

// takeBack removes the end of the output, and returns it as an operand.
func (t *translator) takeBack(out *nodes, from int) string {
	taken := (*out)[from:]
	text := taken.String()
	if !isColumn(taken) {
		text = "(" + text + ")"
	}
	t.spend(len(text))
	*out, t.sum, t.product = (*out)[:from], min(t.sum, from), from
	return text
}

// endsCondition reports whether a test that ends at i picks rows itself, so that NULL is as good as false.
func (l nodes) endsCondition(i int) bool {
	return (l.at(i).kind != sqltext.Symbol || l.at(i).is("&")) && !l.at(i).is("IS", "IN", "NOT", "BETWEEN", "XOR")
}

// membership gives NULL where a value is not found in a set that holds one. ClickHouse's IN passes over it.
// An IN that only picks rows stays as it is, for the indexes and the policies' sake.
func (t *translator) membership(l nodes, i int, out *nodes) int {
	taken, word := 2, " IN "
	not := l[i].is("NOT")
	if not {
		taken, word = 3, " NOT IN "
	}
	set := l.at(i + taken - 1)
	if !set.isParens() || t.sum >= len(*out) || l.at(i-1).is("GLOBAL") || !not && l.at(i-1).is("NOT") {
		return 0
	}
	var template string
	switch items, _, _ := selectList(firstSelect(set.inner)); {
	case !set.isQuery():
		isNull := func(item nodes) bool { return len(item) == 1 && item[0].isNull() }
		if !slices.ContainsFunc(nodes(set.inner).split(), isNull) || !not && t.filtering && !t.negated && l.endsCondition(i+taken) {
			return 0
		}
		template = "nullIf($x" + word + "$s, " + map[bool]string{false: "0", true: "1"}[not] + ")"
	case !not && !t.negated, len(items) != 1, len(items[0]) == 0, isStar(items[0]):
		return 0
	default: // the answers for a value that is not found, one that is, and NULL
		template = "(SELECT [if(max(isNull(*)), NULL, 0), 1, if(count() = 0, 0, NULL)] FROM $s)[ifNull($x IN $s, 2) + 1]"
		if not {
			template = "(NOT " + template + ")"
		}
	}
	value := t.takeBack(out, t.sum)
	*out = append(*out, sql(t.fill(template, holes{"x": {sql(value)}, "s": {set}})))
	return taken
}

// moved widens a column that an interval moves, as DATE_ADD does.
func (t *translator) moved(l nodes, i int, out *nodes) int {
	end := i + 1
	if l[i].is("MIN", "MAX") && l.at(end).isParens() {
		end++
	}
	for l.at(end).is(".") && l.at(end+1).isName() {
		end += 2
	}
	if !l.at(end).is("+", "-") || !l.at(end+1).is("INTERVAL") || l[i].is(niladic...) || l[i].is("SELECT", "NULL") || !l[i].endsOperand() || end == i+1 && t.aliases[l[i].text] {
		return 0
	}
	const longestAmount = 16
	interval := l[end:min(len(l), end+longestAmount)]
	unit := slices.IndexFunc(interval, isUnit)
	if unit < 0 || isCompoundUnit(interval[unit]) {
		return 0
	}
	*out = append(*out, sql(t.movable(l[i:end], interval[:unit+1])))
	return end - i
}

// afterOrder are the words that can follow the last key of an ORDER BY.
var afterOrder = []string{"LIMIT", "OFFSET", "FETCH", "SETTINGS", "FORMAT", "UNION", "EXCEPT", "INTERSECT", "ROWS", "RANGE", "GROUPS", "INTERPOLATE", "INTO", "FOR", "LOCK", "COMMENT"}

// order sorts NULL before all values. In descending order the two servers agree.
func (t *translator) order(l nodes, i int, out *nodes) int {
	end := i + 2
	for end < len(l) && !l.match(end, "ORDER", "BY") && (!l[end].is(afterOrder...) || !l[end-1].endsOperand() && !l[end-1].is("*")) {
		end++
	}
	*out = append(*out, l[i:i+2]...)
	for n, key := range l[i+2 : end].split() {
		if n > 0 {
			*out = append(*out, node{kind: sqltext.Symbol, text: ","})
		}
		t.filtering = false
		*out = append(*out, t.rewrite(key)...)
		if len(key) > 0 && key.find(1, "DESC", "DESCENDING", "NULLS", "WITH") == len(key) && !key.at(key.find(0, "COLLATE")+1).isString() {
			*out = append(*out, sql("NULLS FIRST"))
		}
	}
	return end - i
}
