package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// A backend may run a statement's conditions in any order, so one of the user's may meet a hidden row
// before the policy does, and tell of it in an error or a warning. If all that could run so early is
// harmless, the policy simply joins the other conditions. If not, each protected table is read by a
// subquery with a LIMIT, which no engine lets anything through; the harmless conditions are copied in.

// weigh decides between the two.
func (p *policer) weigh() {
	var protected []*fromItem
	for _, q := range p.texts {
		for _, s := range q.sources {
			p.outerJoins = p.outerJoins || s.nullable && !q.clickHouse()
			if s.rule != nil && s.rule != noRows && s.place != written {
				protected = append(protected, s)
			}
		}
	}
	if len(protected) == 0 {
		return
	}
	// MySQL may sort before it has run a policy's subquery.
	sortsEarly := !p.top.clickHouse() && slices.ContainsFunc(protected, func(s *fromItem) bool { return s.rule.looksUp })
	marks := map[int]Mark{}
	p.barrier = slices.ContainsFunc(protected, p.needsBarrier) || slices.ContainsFunc(p.texts, func(q *queryText) bool {
		return q.clickHouse() && (q.hasLambda() || q.has("QUALIFY")) || slices.ContainsFunc(q.blocks, func(b *queryBlock) bool { return !p.isQuiet(b, sortsEarly, marks) }) ||
			q.comparesUnvetted()
	})
	if p.barrier {
		clear(marks)
		p.letThrough(marks)
	}
	p.noteMarks(marks)
}

// needsBarrier reports whether a table does, however harmless the statement is. MySQL's errors
// quote expressions, and in a mask they would quote the stored value of a row that was found by key.
func (p *policer) needsBarrier(s *fromItem) bool {
	return s.view != nil || p.external(s.table) != nil || slices.ContainsFunc(p.neededColumns(s), func(c policies.Column) bool {
		return !p.top.clickHouse() && p.isMasked(s, c) || p.exposesDictionary(s, c)
	})
}

// comparesUnvetted reports whether a subquery is compared in a way that isQuiet has not passed.
// Wherever that stands, MySQL moves the comparison into the subquery's WHERE.
func (q *queryText) comparesUnvetted() bool {
	for open, e := range q.subqueries {
		if !e.vetted && q.isCompared(open) {
			return true
		}
	}
	return false
}

func (q *queryText) isCompared(open int) bool { return q.at(open-1).IsAny("IN", "ANY", "SOME", "ALL") }

// hasWindows reports whether a block's own select list has a window function.
func (q *queryText) hasWindows(b *queryBlock) bool {
	found := false
	q.eachOwnToken(b.clauses["SELECT"], func(i int) { found = found || q.word(i, "OVER") })
	return found
}

// eachOwnToken visits those of a span, but of a subquery only the opening bracket.
func (q *queryText) eachOwnToken(s span, visit func(i int)) {
	for i := s.from; i < s.to; i++ {
		if visit(i); q.subqueries[i] != nil {
			i = q.closer(i)
		}
	}
}

// readsRejectedRow reports whether a block may aggregate no rows into one, beside a window function or a subquery.
// MariaDB works those out on the row that it has found by key, even if the WHERE has rejected it.
func (p *policer) readsRejectedRow(b *queryBlock) bool {
	q, aggregates, reads := b.text, false, false
	for _, name := range []string{"SELECT", "HAVING", "ORDER", "WINDOW"} {
		q.eachOwnToken(b.clauses[name], func(i int) {
			reads = reads || q.word(i, "OVER") || q.subqueries[i] != nil
			stored := func(o policyObject) bool { return o.use == byCalling }
			aggregates = aggregates || q.at(i+1).Is("(") && !q.at(q.after(i+1)).Is("OVER") && (spansRows(q.value(i)) || slices.ContainsFunc(p.objects[policies.Loosely(q.value(i))], stored))
		})
	}
	return aggregates && reads && !q.clickHouse() && b.clauses["GROUP"].size() == 0
}

func (t *tokens) hasLambda() bool {
	for i := range t.list {
		if t.match(i, "-", ">") || t.at(i).IsName() && t.value(i) == "lambda" {
			return true
		}
	}
	return false
}

// noteMarks adds to what the plan assumes of the question marks, which marks has by token.
func (p *policer) noteMarks(marks map[int]Mark) {
	for i, n := 0, 0; len(marks) > 0 && i < len(p.top.list); i++ {
		if !p.top.at(i).Is("?") {
			continue
		}
		if n == len(p.policing.Marks) {
			p.policing.Marks = append(p.policing.Marks, Mark{})
		}
		p.policing.Marks[n], n = cmp.Or(marks[i], p.policing.Marks[n]), n+1
	}
}

// isQuiet reports whether all of a block that can run ahead of a policy is harmless.
func (p *policer) isQuiet(b *queryBlock, sortsEarly bool, marks map[int]Mark) bool {
	q, late, h := b.text, *b, harmless{marks: marks}
	late.late = true
	if b.irregular || b.natural || p.readsRejectedRow(b) || slices.ContainsFunc(b.sources, func(s *fromItem) bool { return !p.isPlainSource(s) }) {
		return false
	}
	for _, c := range b.conditions {
		if _, ok := p.usingColumns(c); c.left > 0 && !ok || c.left == 0 && !p.isHarmless(c.scope, c.span, &h) {
			return false
		}
	}
	isPlain := func(scope *queryBlock, item span) bool {
		if q.at(item.to-1).IsAny("ASC", "DESC") {
			item.to--
		} else if q.at(item.to - 2).Is("AS") {
			item.to -= 2
		}
		_, next := q.chain(item.from)
		return next == item.to && (!q.clickHouse() || !q.hasAlias(scope, []string{q.value(next - 1)})) || p.isPlainAggregate(scope, item) ||
			item.size() == 1 && classOf(q.at(item.from)) != notLiteral
	}
	for name, clause := range b.clauses {
		switch name {
		case "CHANGE", "ARRAY":
			return false
		case "HAVING":
			if !p.isHarmless(&late, clause, &h) {
				return false
			}
		case "GROUP", "ORDER":
			if (b.nested || sortsEarly) && slices.ContainsFunc(q.split(clause), func(item span) bool {
				return !isPlain(&late, item) || !b.nested && p.columnAt(&late, item.from).class == untyped
			}) {
				return false
			}
		}
	}
	// The client's own select list is worked out last, but another block's may be merged into a condition.
	early := b.nested || sortsEarly && (b.distinct || q.hasWindows(b))
	return !early || !slices.ContainsFunc(b.items, func(item span) bool { return !q.isStar(item) && !isPlain(b, item) })
}

// isPlainSource reports whether reading a source runs nothing that Sluice has not seen.
func (p *policer) isPlainSource(s *fromItem) bool {
	if s.query != nil || s.cte != nil {
		return true
	}
	// On ClickHouse a table that comes with the query, which Sluice does not see, could have an unqualified name.
	relation, known := p.Schema.Relations[s.table]
	return known && (s.rule != nil || s.name.Database != "" || !p.top.clickHouse()) && !s.function && relation.Engine != policies.View && !p.session.mayBeTemporary(s.table.Table) &&
		(s.rule != nil || ownRows(strings.ToLower(relation.Engine)) || relation.Engine == "Distributed")
}

// barrierLimit is the largest that MySQL and ClickHouse take.
const barrierLimit = " LIMIT 18446744073709551615"

func (p *policer) quoted(name policies.Name) string {
	if relation, known := p.Schema.Relations[name]; known {
		name = relation.Name
	} else if t := p.external(name); t != nil {
		name = policies.Name{Database: t.Database, Table: t.Name}
	}
	text := p.mode.Dialect.QuoteName(name.Database) + "." + p.mode.Dialect.QuoteName(name.Table)
	return p.inSessionCharset(text)
}

// inSessionCharset returns text of Sluice's making, unless the session would misread it.
func (p *policer) inSessionCharset(text string) string {
	if p.mode.Dialect != sqltext.ClickHouse && !isASCII(text) {
		if p.needMode(); !p.r.Mode.Session.Unicode() {
			p.deny("a name that a policy needs cannot be written in this character set; use utf8mb4")
		}
	}
	return text
}
