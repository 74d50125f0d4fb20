package rewrite

import (
	"maps"
	"slices"
	"strings"

	"sluice/policies"
)

// findTargets marks the tables that MySQL's UPDATE or DELETE changes.
func (p *policer) findTargets(b *queryBlock) {
	q := b.text
	for _, s := range b.sources {
		if !s.isNamed() {
			continue
		}
		s.table = p.fullName(q, s.name)
		changed := len(b.sources) == 1
		for _, item := range slices.Concat(q.split(b.clauses["SET"]), q.split(b.clauses["TARGETS"])) {
			parts, _ := q.chain(item.from)
			if _, sets := b.clauses["SET"]; sets && len(parts) == 1 && !changed {
				_, seen := p.columnOf(s, parts[0], 0)
				changed = seen != lacks
			} else {
				changed = changed || slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, s.label()) })
			}
		}
		if changed {
			s.place = written
		}
	}
}

// checkWrite refuses a write that the user's policies do not allow.
func (p *policer) checkWrite(q *queryText, s *fromItem) {
	if c := p.reach(policyObject{s.table, byWriting}, false); c != nil {
		p.refuse(c, "Sluice cannot filter what a write to %s sets off", s.table)
	}
	_, changes := s.block.clauses["CHANGE"]
	// Its own columns' expressions run too, and so does a view's condition.
	if c := p.reach(policyObject{s.table, byReading}, false); c != nil {
		p.refuse(c, "Sluice cannot filter what a write to %s reads", s.table)
	}
	rule, own := p.tables[s.table], &reachCause{table: s.table}
	switch {
	case rule == nil:
	case !rule.trusted:
		p.refuse(own, "only a user who sees all of it can write to it, unless its policies have GRANT TRUSTED")
	case q.word(0, "REPLACE") || q.at(0).Is("LOAD") && q.find(0, "REPLACE") < q.find(0, "INTO") || q.holds("DUPLICATE", "KEY"):
		p.refuse(own, "REPLACE and ON DUPLICATE KEY UPDATE could change a hidden row; use INSERT and UPDATE")
	case changes && len(s.block.sources) > 1:
		p.refuse(own, "it can be changed only by itself; put the other tables in a subquery")
	case changes:
		s.rule = rule
	}
}

// limitChange keeps a trusted UPDATE or DELETE to the visible rows.
func (p *policer) limitChange(s *fromItem) {
	b, own := s.block, &reachCause{table: s.table}
	q := b.text
	p.checkColumns(s)
	// A column also goes by the names of its parts, by a pattern, and as MySQL's _rowid.
	stem := func(name string) string { return policies.Loosely(stemOf(name)) }
	named := map[string]bool{}
	for i := range q.list {
		name, _ := q.namePart(i)
		named[stem(name)] = true
		switch {
		case !q.clickHouse() || s.rule.masks == nil || q.placed[i]:
		case p.has(p.routine(policies.Name{Table: name})):
			p.refuse(own, "the SQL function %s could use a masked column", name)
		case q.match(i, "IN", "PARTITION"), strings.HasPrefix(name, "_") && !slices.ContainsFunc(p.columnsOf(s.table), func(c policies.Column) bool { return c.Name == name }):
			p.refuse(own, "a partition or a virtual column could show a masked column")
		}
	}
	for _, c := range p.columnsOf(s.table) {
		if p.isMasked(s, c) && (named[stem(c.Name)] || named["_rowid"] || q.clickHouse() && named["columns"] || q.has("RETURNING") || q.hasStar(b)) {
			p.refuse(own, "an UPDATE or DELETE cannot use its masked column %s", c.Name)
		}
	}
	if len(s.rule.rows) == 0 {
		return
	}
	if q.clickHouse() {
		p.limitMutation(s)
		return
	}
	for _, policy := range s.rule.rows {
		if lookups, _, _ := readPolicy(policy, p.mode, p.nesting); s.alias != "" && slices.ContainsFunc(lookups.sources, func(each *fromItem) bool { return strings.EqualFold(each.label(), s.alias) }) {
			p.refuse(own, "its policy has the alias %s too; choose another", s.alias)
		}
	}
	policy := strings.Join(p.conditionsOn(s, q.mode.Dialect.QuoteName(s.label()), nil), " AND ")
	where, has := b.clauses["WHERE"]
	h := harmless{marks: map[int]Mark{}}
	if !has || p.isHarmless(b, where, &h) && !h.tied {
		b.addConditions(policy)
		p.noteMarks(h.marks)
		return
	}
	// CASE keeps its order, unless a condition outside it on one of the policy's columns lets MySQL fold the policy away.
	marks := map[int]Mark{}
	for _, part := range q.conjuncts(where) {
		h := harmless{}
		if p.isHarmless(b, part, &h) && !h.tied && len(h.columns) == 1 && !slices.ContainsFunc(s.rule.rows, func(policy policies.Policy) bool {
			return slices.ContainsFunc(policy.Uses, func(used string) bool { return q.sameName(used, h.columns[0].Name) })
		}) {
			maps.Copy(marks, h.marks)
			continue
		}
		q.edits = append(q.edits, insertion(q.at(part.from).Pos, " CASE WHEN "+policy+" THEN ("))
		q.putAfter(part.to-1, ") END ")
	}
	p.noteMarks(marks)
}

// limitMutation does so on ClickHouse, which works out a mutation's expressions for every row.
func (p *policer) limitMutation(s *fromItem) {
	b := s.block
	q := b.text
	var h harmless
	safe := p.isHarmless(b, b.clauses["WHERE"], &h) && !h.tied && !q.hasLambda() && !q.has("AS")
	for _, assignment := range q.split(b.clauses["SET"]) {
		target := p.columnAt(b, assignment.from)
		value := span{target.to + 1, assignment.to}
		if value.size() == 1 && !q.at(value.from).IsName() || q.isParameter(value.from) && q.after(value.from) == value.to {
			continue
		}
		for i := value.from; i < value.to; i++ {
			ref := p.columnAt(b, i)
			safe = safe && (q.at(i).Is("NULL") && value.size() == 1 || target.class.numeric() && !strings.Contains(ref.Type, "Nullable") &&
				(ref.class == integerColumn || ref.class == floatColumn && target.class == floatColumn || q.at(i).IsAny("+", "-", "*", "(", ")") || target.class.takes(classOf(q.at(i)), q.mode.Dialect)))
		}
	}
	if !safe {
		p.refuse(&reachCause{table: s.table}, "a mutation's expressions run on hidden rows too; compare columns with constants, and set them to constants or sums")
	}
	b.addConditions(strings.Join(p.conditionsOn(s, "", nil), " AND "))
}
