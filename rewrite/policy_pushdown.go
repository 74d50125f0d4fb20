package rewrite

import (
	"maps"
	"slices"
	"strings"

	"sluice/policies"
)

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
	p.passBounds(links)
	// A locking read sees newer rows than a subquery in it does.
	if !p.top.clickHouse() && !slices.ContainsFunc(p.top.blocks, func(b *queryBlock) bool { return b.clauses["LOCK"].size() > 0 }) {
		p.passKeys(links)
	}
}

// A columnBound is a condition that compares one column with constants, and so holds for any column that equals it.
type columnBound struct {
	text    *queryText
	at      span
	columns []columnRef
}

func (s *fromItem) addBound(column policies.Column, b *columnBound) {
	if s.bounds == nil {
		s.bounds = map[string][]*columnBound{}
	}
	s.bounds[column.Name], s.keyed = append(s.bounds[column.Name], b), s.keyed || column.Indexed
}

func (p *policer) passBounds(links []keyLink) {
	for grown := true; grown; {
		grown = false
		for _, l := range links {
			to := l.to.base
			for _, b := range l.from.base.bounds[l.from.Name] {
				if l.to.class != l.from.class || slices.Contains(to.bounds[l.to.Name], b) || len(to.filters) >= maxPassed {
					continue
				}
				columns := slices.Clone(b.columns)
				for i := range columns {
					columns[i].Name = l.to.Name
				}
				to.addBound(l.to.Column, b)
				grown, to.filters = true, append(to.filters, func(qualifier string) string { return p.copyCondition(b.text, b.at, columns, qualifier) })
			}
		}
	}
}

// maxPassed bounds the conditions that a table is given by way of others, and with that the length of the statement.
const maxPassed = 16

// passKeys tells MySQL, which has no way through the barrier to an index, which keys a join will ask for.
func (p *policer) passKeys(links []keyLink) {
	d := p.mode.Dialect
	for grown := true; grown; {
		grown = false
		for _, l := range links {
			to, from := l.to.base, l.from.base
			if _, stored := p.Schema.Relations[from.table]; !from.keyed || to.keyed || !l.to.Indexed || !stored || from.view != nil || from.hops >= maxPassed {
				continue
			}
			filters, inner := slices.Clone(from.filters), d.QuoteName(from.table.Table)
			to.keyed, to.hops, grown = true, from.hops+1, true
			to.filters = append(to.filters, func(qualifier string) string {
				if from.rule != nil {
					p.checkColumns(from)
				}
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
		if h.isBound() && len(q.cut(bare, "LIKE")) == 1 {
			first.base.addBound(first.Column, &columnBound{q, s, h.columns})
		} else if h.isBound() {
			first.base.keyed = first.base.keyed || first.Indexed
		}
	}
	return links
}

// canMove reports whether a condition with question marks can go into its table's wrapper. They cannot be copied, and must keep their order.
func (p *policer) canMove(c blockCondition, s span, ref columnRef, moved map[int]*fromItem) bool {
	q, source := c.scope.text, ref.source
	if q != p.top || source.block != c.scope || source.nullable || ref.filled || ref.base.rule == nil || source.place == written || ref.base != source && source.view == nil {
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
