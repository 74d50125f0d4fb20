package rewrite

import (
	"sluice/sqltext"
)

// readExpression finds the subqueries and the names in one or more expressions.
func (q *queryText) readExpression(s span, b *queryBlock) {
	for i := s.from; i < s.to; {
		token := q.at(i)
		parts, next := q.chain(i)
		switch {
		case token.Is("(") && q.startsQuery(i+1):
			q.subqueries[i] = q.readQuery(q.inside(i), queryBlock{outer: b, ctes: b.ctes, nested: true})
		case token.IsAny(`\`, ";"), q.word(i, "SELECT", "JOIN", "UNION"), q.match(i, "INSERT", "INTO"), !q.clickHouse() && q.word(i, "TABLE", "STRAIGHT_JOIN"),
			q.word(i, "FROM") && !q.at(i-1).IsAny("FILL", "DISTINCT") && !q.at(q.parent(i)-1).IsAny("EXTRACT", "SUBSTRING", "SUBSTR", "MID", "TRIM", "OVERLAY"):
			q.giveUp(i)
		case q.clickHouse() && token.Is("IN") && q.readTableAfterIn(i+1, b):
			i = q.sources[len(q.sources)-1].at.to
			continue
		case token.Is("@") && q.at(i+1).Is("@"):
		case token.Is("@") && q.touches(i):
			_, next = q.chain(i + 1)
			i = max(next, i+1)
			continue
		case len(parts) > 0:
			q.noteChain(nameChain{span{i, next}, parts, b})
			i = next
			continue
		case token.IsAny("(", "[", "{") && !q.isParameter(i):
			q.readExpression(q.inside(i), b)
		}
		i = q.after(i)
	}
}

func (q *queryText) noteChain(c nameChain) {
	if q.at(c.to).Is("(") {
		return
	}
	if q.chains = append(q.chains, c); len(c.parts) == 1 && q.mayDefineAlias(c.from) {
		if q.placed[c.from] = q.at(c.from-1).Is("AS") && !q.awaitsOperand(c.from-1); !q.repeatsName(c.from) {
			q.aliases[q.nameKey(c.parts[0])] = true
		}
	}
}

// mayDefineAlias reports whether the name at i stands after AS, or after a whole expression.
func (q *queryText) mayDefineAlias(i int) bool { return !q.awaitsOperand(i) }

// awaitsOperand reports whether an expression must go on at i. A keyword is
// one only where no name could stand, since ClickHouse reserves none.
func (q *queryText) awaitsOperand(i int) bool {
	switch before := q.at(i - 1); {
	case before.Kind == sqltext.End:
		return true
	case before.Kind == sqltext.Symbol:
		return !before.IsAny(")", "]", "}") && (q.clickHouse() || !before.Is("?"))
	case q.word(i-1, "SELECT", "NOT"), !q.clickHouse() && q.word(i-1, "BINARY", "INTERVAL", "CASE", "COLLATE"), q.match(i-2, "CASE", "WHEN"):
		return true
	case q.word(i-1, "DISTINCT", "WITH"):
		return i == 1 || q.at(i-2).IsAny("SELECT", "(")
	case q.word(i-1, "BY"):
		return q.at(i-2).IsAny("GROUP", "ORDER") && !q.awaitsOperand(i-2) || !q.awaitsOperand(i-1)
	case q.at(i-2).Is("NOT") && q.word(i-1, "IN", "LIKE", "BETWEEN", "REGEXP", "RLIKE"):
		return !q.awaitsOperand(i - 2)
	}
	return q.word(i-1, "WHERE", "PREWHERE", "HAVING", "ON", "USING", "SET", "UPDATE", "AND", "OR", "XOR", "IN", "IS", "LIKE", "ILIKE", "REGEXP", "RLIKE", "ESCAPE",
		"BETWEEN", "DIV", "MOD", "WHEN", "THEN", "ELSE", "OVER", "FROM") && !q.awaitsOperand(i-1)
}

// repeatsName reports whether the alias at i is that of SELECT t.c AS c.
func (q *queryText) repeatsName(i int) bool {
	from := i - 2
	if !q.at(i-1).Is("AS") || !q.at(from).IsName() || q.value(from) != q.value(i) {
		return false
	}
	for q.at(from-1).Is(".") && q.at(from-2).IsName() {
		from -= 2
	}
	return q.at(from-1).IsAny(",", "SELECT") && (q.at(i+1).Is(",") || q.word(i+1, "FROM"))
}

// readTableAfterIn takes x IN t and x IN (t) for what they may be: a table.
func (q *queryText) readTableAfterIn(i int, b *queryBlock) bool {
	from := i
	if q.at(i).Is("(") {
		from++
	}
	parts, next := q.chain(from)
	if len(parts) == 0 || len(parts) > 2 || q.at(next).IsAny("(", "[", ".") || from > i && !q.at(next).Is(")") || q.at(from).IsAny("NULL", "PARTITION") {
		return false
	}
	source := &fromItem{block: b, place: afterIn, at: span{i, next + from - i}}
	source.name, _ = q.tableName(from)
	source.cte = q.findCommonTable(b, source.name)
	q.sources = append(q.sources, source)
	return true
}

// qualifier returns the name before the dot before token i, if there is one.
func (q *queryText) qualifier(i int) string {
	if !q.at(i - 1).Is(".") {
		return ""
	}
	if i -= 2; q.at(i).Is("}") {
		i = q.opener(i)
	}
	name, _ := q.namePart(i)
	return name
}
