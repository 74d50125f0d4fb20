package rewrite

import (
	"maps"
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
		return q.clickHouse() && (q.hasLambda() || q.has("QUALIFY")) || slices.ContainsFunc(q.blocks, func(b *queryBlock) bool { return !p.isQuiet(b, sortsEarly, marks) })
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
	return s.view != nil || p.external(s.table) != nil || !p.top.clickHouse() && slices.ContainsFunc(p.neededColumns(s), func(c policies.Column) bool { return p.isMasked(s, c) })
}

func (t *tokens) hasLambda() bool {
	for i := range t.list {
		if t.match(i, "-", ">") || t.at(i).IsName() && t.value(i) == "lambda" {
			return true
		}
	}
	return false
}

func (p *policer) noteMarks(marks map[int]Mark) {
	for i := 0; len(marks) > 0 && i < len(p.top.list); i++ {
		if p.top.at(i).Is("?") {
			p.policing.Marks = append(p.policing.Marks, marks[i])
		}
	}
}

// isQuiet reports whether all of a block that can run ahead of a policy is harmless.
func (p *policer) isQuiet(b *queryBlock, sortsEarly bool, marks map[int]Mark) bool {
	q, late, h := b.text, *b, harmless{marks: marks}
	late.late = true
	if b.irregular || b.natural || slices.ContainsFunc(b.sources, func(s *fromItem) bool { return !p.isPlainSource(s) }) {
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
	return !b.nested || !slices.ContainsFunc(b.items, func(item span) bool { return !q.isStar(item) && !isPlain(b, item) })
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

// A keyLink says that only those rows of a table count whose column equals one of another's.
type keyLink struct{ to, from columnRef }

// letThrough gives each table the harmless conditions that hold for it.
func (p *policer) letThrough(marks map[int]Mark) {
	var links []keyLink
	moved := map[int]*fromItem{}
	for _, q := range p.texts {
		for _, b := range q.blocks {
			for i := 0; i < len(b.conditions) && !b.irregular; i++ {
				links = append(links, p.letConditionThrough(b, b.conditions[i], marks, moved)...)
			}
		}
	}
	// MySQL has no way through the barrier to an index, so it is told which keys a join will ask for.
	// A locking read sees newer rows than the subquery for that would.
	for grown := !p.top.clickHouse() && !slices.ContainsFunc(p.top.blocks, func(b *queryBlock) bool { return b.clauses["LOCK"].size() > 0 }); grown; {
		grown = false
		for _, l := range links {
			from := l.from.base
			if _, stored := p.Schema.Relations[from.table]; !from.keyed || l.to.base.keyed || !l.to.Indexed || !stored || from.view != nil {
				continue
			}
			filters := slices.Clone(from.filters)
			l.to.base.keyed, grown = true, true
			l.to.base.filters = append(l.to.base.filters, func(qualifier string) string {
				d := p.mode.Dialect
				inner := d.QuoteName(from.table.Table)
				return qualifier + "." + d.QuoteName(l.to.Name) + " IN (SELECT " + inner + "." + d.QuoteName(l.from.Name) + " FROM " + p.quoted(from.table) +
					" WHERE " + strings.Join(p.conditionsOn(from, inner, filters), " AND ") + ")"
			})
		}
	}
}

func (p *policer) letConditionThrough(b *queryBlock, c blockCondition, marks map[int]Mark, moved map[int]*fromItem) (links []keyLink) {
	q := b.text
	// A row that an outer join fills in stands for those that were left out, unless the condition rejects it too.
	limits := func(ref columnRef, lax bool) bool {
		filled, limited := c.limits[ref.source]
		return limited && ref.base != nil && (!filled && !ref.filled || !lax && !q.clickHouse())
	}
	link := func(h harmless) {
		for i, to := range h.columns {
			// The other side's conditions must hold for it here, which those of a shared query need not.
			if from := h.columns[1-i]; limits(to, false) && from.base != nil && from.base != to.base {
				links = append(links, keyLink{to, from})
			}
		}
	}
	if c.left > 0 {
		if h, ok := p.usingColumns(c); ok {
			link(h)
		}
		return links
	}
	for _, s := range q.conjuncts(c.span) {
		var h harmless
		if !p.isHarmless(c.scope, s, &h) || h.tied || len(h.columns) == 0 {
			continue
		}
		first, bare := h.columns[0], q.bare(s)
		if len(h.columns) == 2 && first.from == bare.from && q.at(first.to).Is("=") && h.columns[1].span == (span{first.to + 1, bare.to}) {
			link(h)
		}
		if slices.ContainsFunc(h.columns, func(ref columnRef) bool { return ref.base != first.base || !limits(ref, h.lax) }) {
			continue
		}
		if h.marks != nil {
			if !p.canMove(c, s, first, moved) {
				continue
			}
			maps.Copy(marks, h.marks)
			q.put(s, "TRUE")
		}
		filter := func(qualifier string) string { return p.copyCondition(q, s, h.columns, qualifier) }
		if h.marks != nil {
			first.base.moved = append(first.base.moved, filter)
			continue
		}
		first.base.filters = append(first.base.filters, filter)
		first.base.keyed = first.base.keyed || first.Indexed && len(h.columns) == 1 && !h.lax
	}
	return links
}

// canMove reports whether a condition with question marks can go into its table's wrapper. They cannot be copied, and must keep their order.
func (p *policer) canMove(c blockCondition, s span, ref columnRef, moved map[int]*fromItem) bool {
	q, source := c.scope.text, ref.source
	if q != p.top || source.block != c.scope || source.nullable || ref.filled || ref.base.rule == nil || ref.base != source && source.view == nil {
		return false
	}
	for i := source.at.to; i < s.from; i++ {
		if q.at(i).Is("?") && moved[i] != ref.base {
			return false
		}
	}
	for i := s.from; i < s.to; i++ {
		moved[i] = ref.base
	}
	return true
}

// copyCondition spells a harmless condition for a place where its table goes by qualifier.
func (p *policer) copyCondition(q *queryText, s span, columns []columnRef, qualifier string) string {
	return "(" + p.spell(q, s, func(i int) (string, int) {
		for _, ref := range columns {
			if ref.from == i {
				return strings.TrimPrefix(qualifier+".", ".") + q.mode.Dialect.QuoteName(ref.Name), ref.to
			}
		}
		return "", i
	}) + ")"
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
