package rewrite

import (
	"maps"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// readTarget reads the table that a statement writes.
func (q *queryText) readTarget(i int) (target *fromItem, next int) {
	target = &fromItem{block: q.newBlock(queryBlock{}), place: written}
	target.name, next = q.tableName(i)
	target.at, q.sources = span{i, next}, append(q.sources, target)
	return target, next
}

// readInsert reads INSERT, REPLACE or LOAD DATA.
func (q *queryText) readInsert(s span) {
	i := s.from + 1
	if q.at(s.from).Is("LOAD") {
		i = q.find(i, "INTO")
	}
	for q.word(i, "LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE") && !q.clickHouse() {
		i++
	}
	for _, word := range []string{"INTO", "TABLE"} {
		if q.word(i, word) {
			i++
		}
	}
	scope := &queryBlock{text: q}
	if q.clickHouse() && q.at(i).Is("FUNCTION") && q.isCall(i+1) {
		q.readExpression(span{i + 1, q.after(i + 2)}, scope)
		i = q.after(i + 2)
	} else {
		_, i = q.readTarget(i)
	}
	start := i
	for start < s.to && !q.word(start, "VALUES", "VALUE", "SET", "FORMAT") && (!q.startsQuery(start) || q.match(start, "FROM", "INFILE")) {
		start = q.after(start)
	}
	end := start
	if start < s.to && !q.word(start, "VALUES", "VALUE", "SET", "FORMAT") {
		for end < s.to && !q.match(end, "ON", "DUPLICATE", "KEY") && (q.mode.Dialect != sqltext.MariaDB || !q.word(end, "RETURNING")) {
			end = q.after(end)
		}
		e := q.readQuery(span{start, end}, queryBlock{})
		scope.sources = e.terms[0].sources
	}
	q.readExpression(span{i, start}, &queryBlock{text: q})
	q.readExpression(span{end, s.to}, scope)
}

// mutationAt returns where the table's name is in ClickHouse's UPDATE, DELETE, or ALTER TABLE that is one of those alone. Else it returns 0.
func (q *queryText) mutationAt() int {
	switch {
	case q.at(0).Is("UPDATE"):
		return 1
	case q.match(0, "DELETE", "FROM"):
		return 2
	case !q.match(0, "ALTER", "TABLE"):
		return 0
	}
	_, i := q.chain(2)
	if q.match(i, "ON", "CLUSTER") {
		i += 3
	}
	if where := q.find(i, "WHERE"); q.at(i).IsAny("UPDATE", "DELETE") && q.find(where, ",") >= q.find(where, "SETTINGS") {
		return 2
	}
	return 0
}

func (q *queryText) readMutation(s span) {
	target, i := q.readTarget(q.mutationAt())
	b, where := target.block, q.find(i, "WHERE")
	if where >= s.to {
		q.giveUp(where)
	}
	b.sources, b.clauses["CHANGE"] = []*fromItem{target}, s
	if set := q.find(i, "SET", "UPDATE"); set < where {
		end := set
		for end < where && !q.match(end, "IN", "PARTITION") {
			end = q.after(end)
		}
		b.clauses["SET"] = span{set + 1, end}
	}
	q.readExpression(span{i, where}, b)
	q.readClauses(b, "", span{where, s.to})
}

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
	case q.word(0, "REPLACE") || q.at(0).Is("LOAD") && q.find(0, "REPLACE") < q.find(0, "INTO") || q.at(q.find(0, "DUPLICATE")+1).Is("KEY"):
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
	for _, c := range p.columnsOf(s.table) {
		if p.isMasked(s, c) && (q.has("RETURNING") || slices.ContainsFunc(q.chains, func(chain nameChain) bool {
			return slices.ContainsFunc(chain.parts, func(part string) bool { return policies.Loosely(part) == policies.Loosely(c.Name) })
		}) || q.hasStar(b)) {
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
	if !has || p.isHarmless(b, where, &h) {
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
