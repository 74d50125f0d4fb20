package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"sluice/sqltext"

	"sluice/policies"
)

// filter makes the edits that hold a resolved text to the policies.
func (p *policer) filter(q *queryText) {
	d := q.mode.Dialect
	for i, c := range q.ctes {
		if p.shadows(c) {
			name := d.QuoteName(p.unusedName(fmt.Sprint("_with", len(p.within), "_", i)))
			q.put(c.at, name)
			for _, s := range q.sources {
				if s.cte == c {
					p.replaceSource(s, name, false)
				}
			}
		}
	}
	for _, b := range q.blocks {
		p.placePrewhere(b)
	}
	for _, s := range q.sources {
		s.inline = s.rule != nil && s.rule != noRows && s.place == inFrom && !p.barrier && !q.clickHouse() && !q.trusted && !s.nullable && !s.rule.looksUp && s.rule.masks == nil
		p.refuseSlicing(s)
		switch {
		case s.inline, s.cte != nil:
		case s.place == written && s.rule != nil:
			p.limitChange(s)
		case s.rule != nil:
			p.replaceSource(s, p.wrapper(s), true)
		case s.view != nil:
			p.replaceSource(s, p.viewQuery(s), true)
		case q.isStored() && s.function && s.table.Table != "" && s.name.Database == "":
			q.put(span{s.at.from, s.at.from + 1}, p.quoted(s.table))
		case q.isStored() && s.isNamed() && s.name.Database == "" && (s.place != afterIn || p.Schema.Relations[s.table].Engine != ""):
			// No common or temporary table of the reader's can then stand in for it.
			q.put(span{s.at.from, s.at.to}, p.quoted(s.table))
		}
	}
	p.fixQualifiers(q)
	if d == sqltext.MySQL {
		p.avoidMySQLFaults(q)
	}
	p.avoidMariaDBFault(q)
	if q.isStored() {
		p.qualifyRoutines(q)
	}
	for _, b := range slices.Backward(q.blocks) {
		p.placeInline(b)
		p.fixItems(b)
	}
}

// isStored reports whether it is a view's text or a policy's, whose names are not the reader's to give a meaning.
func (q *queryText) isStored() bool { return q.database != "" }

// unusedName returns a name that the statement does not have, not even as the start of a longer one.
func (p *policer) unusedName(name string) string {
	for i := 0; i < len(p.top.list); i++ {
		if used, _ := p.top.namePart(i); strings.HasPrefix(strings.ToLower(used), strings.ToLower(name)) {
			name, i = name+"_", -1
		}
	}
	return name
}

// replaceSource puts text in the place of a source's name. whole means that text takes the words that go with a table too.
func (p *policer) replaceSource(s *fromItem, text string, whole bool) {
	q := s.block.text
	d := q.mode.Dialect
	if s.alias == "" && s.place != afterIn {
		text += " AS " + d.QuoteName(s.name.Table)
	}
	if s.view != nil && s.rule == nil && s.columns != nil {
		names := make([]string, len(s.columns))
		for i, name := range s.columns {
			names[i] = p.inSessionCharset(d.QuoteName(name))
		}
		if list := " (" + strings.Join(names, ", ") + ")"; s.alias == "" {
			text += list
		} else {
			q.putAfter(s.after.from-1, list)
		}
	}
	switch {
	case s.place == inTableStatement:
		q.put(span{s.keyword, s.keyword + 1}, "SELECT * FROM")
	case s.place == afterIn && whole:
		text = "(SELECT * FROM " + text + ")"
	}
	if q.put(s.at, " "+text+" "); whole {
		q.put(s.before, "")
		q.put(s.after, "")
		q.put(s.sampleOffset, "")
	}
}

// placeInline adds the policies to a MySQL block's own WHERE, where that comes to the same. It is what one would write by hand.
func (p *policer) placeInline(b *queryBlock) {
	q := b.text
	var conditions []string
	for _, s := range b.sources {
		if !s.inline {
			continue
		}
		qualifier := q.mode.Dialect.QuoteName(s.alias)
		if s.alias == "" {
			qualifier = p.quoted(s.table)
		}
		p.checkColumns(s)
		conditions = append(conditions, p.conditionsOn(s, qualifier, nil)...)
	}
	if len(conditions) > 0 {
		b.addConditions(strings.Join(conditions, " AND "))
	}
}

// addConditions puts more into the WHERE of a MySQL block.
func (b *queryBlock) addConditions(text string) {
	q := b.text
	if where, has := b.clauses["WHERE"]; has {
		q.putAfter(where.from-1, " "+text+" AND (")
		q.putAfter(where.to-1, ")")
	} else {
		q.putAfter(max(b.clauses["FROM"].to, b.clauses["SET"].to)-1, " WHERE "+text+" ")
	}
}

// placePrewhere deals with the PREWHERE of a table that becomes a subquery, which takes none.
func (p *policer) placePrewhere(b *queryBlock) {
	q := b.text
	prewhere, has := b.clauses["PREWHERE"]
	if !has || len(b.sources) == 0 || b.sources[0].rule == nil {
		return
	}
	s := b.sources[0]
	if s.after.size() > 0 && q.at(s.after.from).Is("FINAL") || s.nullable || b.irregular { // here it matters that it runs first
		var h harmless
		if !p.isHarmless(&queryBlock{text: q, sources: b.sources[:1]}, prewhere, &h) || h.tied {
			p.refuse(&reachCause{table: s.table}, "beside FINAL or such a join its PREWHERE can only compare columns with constants; use WHERE")
		}
		s.early = p.copyCondition(q, prewhere, h.columns, p.innerName(s))
		q.put(span{prewhere.from - 1, prewhere.to}, "")
		return
	}
	q.put(span{prewhere.from - 1, prewhere.from}, "WHERE (")
	q.putAfter(prewhere.to-1, ")")
	if where, has := b.clauses["WHERE"]; has {
		q.put(span{where.from - 1, where.from}, " AND (")
		q.putAfter(where.to-1, ")")
	}
}

// fixQualifiers keeps database.table.column, and ClickHouse's table.column beside an alias, from naming a table that is no longer there.
func (p *policer) fixQualifiers(q *queryText) {
	for _, c := range q.chains {
		parts := c.parts
		if !q.match(c.to, ".", "*") {
			parts = parts[:len(parts)-1]
		}
		for taken := min(len(parts), 2); taken > 0; taken-- {
			s := p.sourceCalled(c.block, parts[:taken])
			if s == nil {
				continue
			}
			if near := p.sourceCalled(c.block, []string{s.label()}); taken == 2 && near != s && (s.isReplaced() || near != nil && near.isReplaced()) {
				p.deny("Sluice cannot keep apart two tables that are called %s; give one an alias", s.label())
			}
			if (s.isReplaced() || s.cte != nil && p.shadows(s.cte)) && (taken == 2 || q.clickHouse() && s.label() != parts[0]) {
				end := c.from
				for range taken {
					_, end = q.namePart(end)
					end++
				}
				q.put(span{c.from, end - 1}, " "+q.mode.Dialect.QuoteName(s.label()))
			}
			break
		}
	}
}

// isReplaced reports whether a subquery, which belongs to no database, takes the place of a table or a view.
func (s *fromItem) isReplaced() bool {
	return !s.inline && s.place != written && (s.rule != nil || s.view != nil)
}

// qualifyRoutines keeps the functions of a stored text from being looked for in the reader's database.
func (p *policer) qualifyRoutines(q *queryText) {
	for i := 0; i < len(q.list) && !q.clickHouse(); i++ {
		if q.isCall(i) && !q.placed[i] && p.has(p.routine(policies.Name{Database: q.database, Table: q.value(i)})) {
			q.edits = append(q.edits, insertion(q.at(i).Pos, " "+q.mode.Dialect.QuoteName(q.database)+"."))
		}
	}
}
