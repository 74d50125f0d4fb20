package rewrite

import (
	"slices"
	"strings"

	"sluice/sqltext"
)

// startsQuery reports whether a query, and not an expression, starts at i.
func (q *queryText) startsQuery(i int) bool {
	for ; q.at(i).Is("("); i++ {
		if next := q.after(i); q.at(next).Kind != sqltext.End && !q.match(next, "ON", "DUPLICATE") &&
			!q.at(next).IsAny(")", ";", "UNION", "EXCEPT", "INTERSECT", "ORDER", "LIMIT", "SETTINGS", "FORMAT", "INTO", "FOR") {
			return false
		}
	}
	if q.clickHouse() {
		return q.word(i, "SELECT", "WITH", "FROM")
	}
	return q.word(i, "SELECT", "WITH", "TABLE") || q.match(i, "VALUES", "ROW")
}

// newBlock returns an empty block that sees what around does.
func (q *queryText) newBlock(around queryBlock) *queryBlock {
	b := &queryBlock{text: q, outer: around.outer, ctes: around.ctes, nested: around.nested, clauses: map[string]span{}}
	q.blocks = append(q.blocks, b)
	return b
}

// readQuery reads a query in the setting that around describes.
func (q *queryText) readQuery(s span, around queryBlock) *queryExpr {
	e := &queryExpr{whole: true}
	for from := s.from; ; e.whole = false {
		if q.word(from, "WITH") {
			from, around.ctes = q.readWith(span{from, s.to}, around)
		}
		to := from
		for to < s.to && !q.isSetOperator(to) {
			to = q.after(to)
		}
		q.readTerm(span{from, to}, around, e)
		if to >= s.to {
			return e
		}
		if from = to + 1; q.at(from).IsAny("ALL", "DISTINCT") {
			from++
		}
	}
}

func (q *queryText) isSetOperator(i int) bool {
	if !q.word(i, "UNION", "EXCEPT", "INTERSECT") {
		return false
	}
	for i++; q.at(i).IsAny("ALL", "DISTINCT", "("); {
		i++
	}
	return q.startsQuery(i) // else it is ClickHouse's * EXCEPT (column)
}

func (q *queryText) readTerm(s span, around queryBlock, e *queryExpr) {
	if q.at(s.from).Is("(") {
		inner := q.readQuery(q.inside(s.from), around)
		e.terms, e.whole = append(e.terms, inner.terms...), e.whole && inner.whole
		if s.from = q.after(s.from); s.size() > 0 {
			tail := q.newBlock(around)
			q.readClauses(tail, "", s)
			e.whole = false
		}
		return
	}
	b := q.newBlock(around)
	switch e.terms = append(e.terms, b); {
	case q.word(s.from, "SELECT"), q.clickHouse() && q.word(s.from, "FROM"):
		q.readClauses(b, "", s)
	case q.clickHouse():
		q.giveUp(s.from)
	case q.word(s.from, "TABLE"):
		source := &fromItem{block: b, keyword: s.from, place: inTableStatement}
		source.name, s.from = q.tableName(s.from + 1)
		source.at, source.cte = span{source.keyword + 1, s.from}, q.findCommonTable(b, source.name)
		b.sources, q.sources = append(b.sources, source), append(q.sources, source)
		q.readClauses(b, "", s)
	case q.word(s.from, "VALUES"):
		b.irregular = true
		q.readExpression(span{s.from + 1, s.to}, b)
	case q.word(s.from, "UPDATE", "DELETE") && !around.nested:
		q.readChange(b, s)
	default:
		q.giveUp(s.from)
	}
}

// readWith returns where the list ends, and the common tables that can be named from there.
func (q *queryText) readWith(s span, around queryBlock) (end int, ctes []*commonTable) {
	recursive := q.at(s.from+1).Is("RECURSIVE") && !q.at(s.from+2).Is("AS")
	if s.from++; recursive {
		s.from++
	}
	end = s.from
	for end < s.to && !q.word(end, "SELECT") && (q.clickHouse() && (!q.word(end, "FROM") || q.at(end-1).Is("DISTINCT")) ||
		!q.clickHouse() && !q.word(end, "UPDATE", "DELETE", "TABLE", "VALUES") && (!q.at(end).Is("(") || !q.at(end-1).Is(")"))) {
		end = q.after(end)
	}
	var own []*commonTable
	var bodies, expressions []span
	for _, item := range q.split(span{s.from, end}) {
		name, next := q.namePart(item.from)
		as, body := next, item.to-1
		if q.at(as).Is("(") {
			as = q.after(as)
		}
		if q.at(body).Is(")") {
			body = q.opener(body)
		}
		switch {
		case next > item.from && q.at(as).Is("AS") && q.at(body).Is("(") && (body == as+1 || body == as+2 && q.at(as+1).Is("MATERIALIZED")):
			c := &commonTable{name: name, at: span{item.from, next}}
			if as > next {
				c.columns = q.nameList(next)
			}
			q.placed[item.from] = true
			own, bodies = append(own, c), append(bodies, q.inside(body))
		case q.clickHouse():
			expressions = append(expressions, item)
		default:
			q.giveUp(item.from)
		}
	}
	q.ctes = append(q.ctes, own...)
	for n, c := range own {
		seen := own[:n]
		switch {
		case recursive && q.mode.Dialect == sqltext.MySQL:
			seen = own[:n+1]
		case recursive:
			seen = own
		case q.clickHouse():
			seen = slices.Concat(own[:n], own[n+1:])
		}
		c.query = q.readQuery(bodies[n], queryBlock{ctes: slices.Concat(around.ctes, seen), nested: true})
	}
	around.ctes = slices.Concat(around.ctes, own)
	for _, item := range expressions {
		q.readExpression(item, &queryBlock{text: q, ctes: around.ctes})
		for i := item.from; i < item.to; i++ {
			if name, next := q.namePart(i); next > i && q.at(i-1).Is("AS") {
				q.withAliases[name] = true
			}
		}
	}
	return end, around.ctes
}

// clauseAt returns the name of the clause that starts at i, and the length of its keywords.
func (q *queryText) clauseAt(i int) (name string, length int) {
	token, next := q.at(i), q.at(i+1)
	if token.Kind != sqltext.Word || !q.word(i, token.Text) {
		return "", 0
	}
	name = strings.ToUpper(token.Text)
	// Most of these can be names too.
	follows := q.endsOperand(i-1) && !q.at(i-1).IsAny("SELECT", "DISTINCT")
	counts := next.Kind == sqltext.Number || next.IsAny("?", "{")
	starts := false
	switch name {
	case "SELECT", "WHERE", "HAVING":
		starts = true
	case "FROM":
		starts = !q.at(i-1).Is("FILL") && (!q.at(i-1).Is("DISTINCT") || !q.at(i-2).IsAny("IS", "NOT"))
	case "GROUP", "ORDER":
		if next.Is("BY") && !q.at(i-1).Is("FOR") {
			return name, 2
		}
	case "LIMIT":
		starts = !q.clickHouse() || follows || counts
	case "OFFSET":
		starts = counts && q.mode.Dialect != sqltext.MySQL
	case "FETCH":
		starts = next.IsAny("FIRST", "NEXT")
	case "WINDOW":
		starts = next.IsName() && q.match(i+2, "AS", "(")
	case "INTO":
		starts = !q.clickHouse() || next.Is("OUTFILE")
	case "FOR", "LOCK":
		if !q.clickHouse() && (next.IsAny("UPDATE", "SHARE") || q.match(i, "LOCK", "IN")) {
			return "LOCK", 0
		}
	case "RETURNING":
		starts = q.mode.Dialect == sqltext.MariaDB
	case "PREWHERE":
		starts = q.clickHouse()
	case "QUALIFY":
		starts = q.clickHouse() && follows
	case "SETTINGS":
		starts = q.clickHouse() && next.IsName() && (q.at(i+2).Is("=") || follows && !q.word(i+1, "FROM"))
	case "FORMAT":
		starts = q.clickHouse() && next.Kind == sqltext.Word && (q.ends(i+2) || q.at(i+2).Is("SETTINGS")) && !q.at(i-1).IsAny("BY", ",", "SELECT", "FROM", "JOIN")
	case "WITH":
		starts = q.clickHouse() && next.Is("TOTALS")
	}
	if !starts {
		return "", 0
	}
	return name, 1
}

// readClauses reads those of a block. first names the one that s starts inside, if it does.
func (q *queryText) readClauses(b *queryBlock, first string, s span) {
	type clause struct {
		name string
		span
	}
	list := []clause{{first, s}}
	for i := s.from; i < s.to; i = q.after(i) {
		if name, length := q.clauseAt(i); name != "" {
			list[len(list)-1].to = i
			list = append(list, clause{name, span{i + length, s.to}})
		}
	}
	for _, c := range list {
		_, twice := b.clauses[c.name]
		if c.name == "" && c.size() > 0 || twice && !slices.Contains([]string{"LIMIT", "OFFSET", "SETTINGS", "LOCK"}, c.name) {
			q.giveUp(c.from - min(len(c.name), 1))
		}
		if c.name != "" {
			b.clauses[c.name] = c.span
		}
	}
	if from, has := b.clauses["FROM"]; has {
		q.readFrom(b, from)
	}
	for _, c := range list {
		switch c.name {
		case "", "FROM":
			continue
		case "SELECT":
			c.from = q.readOptions(b, c.span)
			b.items = q.split(c.span)
		case "WHERE", "PREWHERE":
			b.conditions = append(b.conditions, blockCondition{span: c.span, scope: b, limits: limitsOf(b.sources)})
		}
		// Had a name in FROM been taken for a keyword, the tables after it would be here.
		if parts := q.split(c.span); q.clickHouse() && len(parts) > 1 && !slices.Contains([]string{"SELECT", "SET", "GROUP", "ORDER"}, c.name) && q.find(c.from, "BY") >= c.to {
			for _, part := range parts[1:] {
				if q.at(part.from).Kind != sqltext.Number && !q.isParameter(part.from) && !q.at(part.from+1).Is("=") && !q.match(part.from+1, "AS", "(") {
					q.giveUp(part.from)
				}
			}
		}
		q.readExpression(c.span, b)
	}
}

// readOptions returns where the first item of a select list starts.
func (q *queryText) readOptions(b *queryBlock, s span) int {
	for i := s.from; ; i++ {
		switch token := q.at(i); {
		case q.clickHouse() && q.match(i, "DISTINCT", "ON", "("):
			q.readExpression(q.inside(i+2), b)
			b.distinct, i = true, q.closer(i+2)
		case token.IsAny("DISTINCT", "DISTINCTROW"):
			b.distinct = true
		case q.clickHouse() && token.Is("TOP") && q.at(i+1).Kind == sqltext.Number:
			b.distinct, i = true, i+1
		case token.Is("ALL"), !q.clickHouse() && token.IsAny("HIGH_PRIORITY", "STRAIGHT_JOIN", "SQL_SMALL_RESULT", "SQL_BIG_RESULT",
			"SQL_BUFFER_RESULT", "SQL_NO_CACHE", "SQL_CACHE", "SQL_CALC_FOUND_ROWS"):
		default:
			return min(i, s.to)
		}
	}
}
