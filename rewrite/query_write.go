package rewrite

import (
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

// readChange reads MySQL's UPDATE or DELETE.
func (q *queryText) readChange(b *queryBlock, s span) {
	i := s.from + 1
	for q.word(i, "LOW_PRIORITY", "QUICK", "IGNORE") {
		i++
	}
	b.clauses["CHANGE"] = s
	if q.at(s.from).Is("UPDATE") {
		set := q.find(i, "SET")
		b.clauses["FROM"] = span{i, set}
		q.readClauses(b, "SET", span{min(set+1, s.to), s.to})
		return
	}
	from := q.find(i, "FROM")
	if from >= s.to {
		q.giveUp(i)
	}
	if using := q.find(i, "USING", "JOIN", "STRAIGHT_JOIN", "WHERE"); from == i && q.at(using).Is("USING") {
		i, from = i+1, using
	}
	if from > i {
		b.clauses["TARGETS"] = span{i, from}
		for n := i; n < from; n++ {
			q.placed[n] = true
		}
	}
	q.readClauses(b, "FROM", span{from + 1, s.to})
}
