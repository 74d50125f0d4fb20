package bridge

import "slices"

// isQuery reports whether a node is a query in brackets.
func (n node) isQuery() bool {
	for n.isParens() {
		inner := nodes(n.inner)
		if inner.at(0).is("SELECT", "WITH") {
			return true
		} else if len(inner) > 1 && !inner.joinsAt(1) && !inner[1].is("ORDER", "LIMIT") {
			return false
		}
		n = inner.at(0)
	}
	return false
}

// joinsAt reports whether node i joins two queries. ClickHouse's * EXCEPT (a) does not.
func (l nodes) joinsAt(i int) bool {
	next := l.at(i + 1)
	return l.keyword(i, "UNION", "EXCEPT", "INTERSECT") && (next.is("SELECT", "WITH", "ALL", "DISTINCT") || next.isQuery())
}

// branchEnd returns the end of the SELECT in which node i stands.
func (l nodes) branchEnd(i int) int {
	for i < len(l) && !l.joinsAt(i) {
		i++
	}
	return i
}

// selectFrom returns a query of these columns of another.
func selectFrom(columns string, query nodes) nodes {
	return append(parse(" SELECT"), sql(columns), parse(" FROM")[0], node{kind: group, text: "(", gap: " ", inner: query})
}

// wrapUnions makes a subquery of each union that an ORDER BY or LIMIT follows, which ClickHouse would give to its last SELECT.
// Where another SELECT has such a clause outside brackets, the statement is not MySQL's, and stays as it is.
func wrapUnions(l nodes) nodes {
	start := len(l)
	for i := len(l) - 1; i >= 0; i-- {
		l[i].inner = wrapUnions(l[i].inner)
		if l.keyword(i, "SELECT", "WITH") || l[i].isQuery() && (i == 0 || l.joinsAt(i+1) && !l.at(i-1).is("FROM", "IN")) {
			start = i
		}
	}
	tail := start
	for tail < len(l) && !l.match(tail, "ORDER", "BY") && (!l.keyword(tail, "LIMIT") || !l.at(tail-1).endsOperand() || l.at(tail-1).is("AS", "SELECT")) {
		tail++
	}
	if tail == len(l) || l.branchEnd(tail) < len(l) || l.branchEnd(start) == len(l) && !l[start].isParens() {
		return l
	}
	return append(append(l[:start:start], selectFrom("*", nameColumns(l[start:tail:tail]))...), l[tail:]...)
}

// nameColumns gives t.a the name a in a query's first SELECT. ClickHouse keeps the t where another table has such a column.
func nameColumns(l nodes) nodes {
	if l.at(0).isParens() {
		l[0].inner = nameColumns(l[0].inner)
		return l
	}
	items, start, end := selectList(l)
	taken := map[string]bool{}
	for _, item := range items {
		if len(item) > 0 && (len(item) == 1 || hasAlias(item)) {
			taken[item[len(item)-1].text] = true
		}
	}
	out := slices.Clone(l[:start])
	for _, item := range items {
		out, start = append(out, item...), start+len(item)
		if name := item.at(len(item) - 1); isColumn(item) && !taken[name.text] {
			out, taken[name.text] = append(append(out, parse(" AS")...), name), true
		}
		if start < end {
			out, start = append(out, l[start]), start+1
		}
	}
	return append(out, l[end:]...)
}
