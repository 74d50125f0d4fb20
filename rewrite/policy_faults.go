package rewrite

import (
	"fmt"
	"slices"
	"strings"
)

// Filtering changes MySQL's plans, and some plans of 8.4.2 give wrong results. These edits keep it from those.

// besideOne follows a table to make it one of two, with the same rows.
const besideOne = ", (SELECT 1) AS "

// avoidFaults edits the subqueries of a text whose tables have been replaced.
func (p *policer) avoidFaults(q *queryText) {
	for open, e := range q.subqueries {
		compared, b := q.isCompared(open) && len(e.terms) == 1, e.terms[0]
		if compared && q.hasWindows(b) {
			p.deriveWindows(open, b)
			continue
		}
		if s := b.sources; compared && len(s) == 1 && (s[0].query != nil || s[0].cte != nil || s[0].rule != nil && p.barrier && !q.trusted) {
			p.pairSource(s[0])
		}
		// Behind the barrier it likes to materialize a semi-join, and then loses the condition on a computed column.
		switch {
		case !p.barrier || !q.at(open+1).Is("SELECT") || !slices.ContainsFunc(b.sources, (*fromItem).merges) || !q.takesHint(open+1):
		case q.at(open - 1).Is("EXISTS"):
			q.putAfter(open+1, " /*+ NO_SEMIJOIN() */")
		case q.at(open-1).IsAny("IN", "ANY", "SOME"):
			q.putAfter(open+1, " /*+ SUBQUERY(MATERIALIZATION) */")
		}
	}
}

// pairSource gives a second table to a compared subquery. With only a materialized one, a look-up in it drops the WHERE.
func (p *policer) pairSource(s *fromItem) {
	q, from := s.block.text, s.block.clauses["FROM"]
	if s.place == inTableStatement {
		if from = s.at; !s.changes() {
			return
		}
	}
	name := q.mode.Dialect.QuoteName(s.label())
	q.edits = append(q.edits, insertion(q.at(from.from).Pos, " (SELECT "+name+".* FROM "))
	q.putAfter(from.to-1, besideOne+p.unusedName("_one")+") AS "+name+" ")
}

// deriveWindows makes a derived table of a compared subquery with window functions, which some plans cannot run.
func (p *policer) deriveWindows(open int, b *queryBlock) {
	q, columns := b.text, ""
	if !slices.ContainsFunc(b.items, q.isStar) { // their labels may be too long, or the same
		for i := range b.items {
			columns += fmt.Sprint(", c", i)
		}
		columns = " (" + columns[len(", "):] + ")"
	}
	q.putAfter(open, "SELECT ranked.* FROM (")
	q.put(span{q.closer(open), q.closer(open) + 1}, ") AS ranked"+columns+besideOne+"beside)")
}

// merges reports whether a source is a query that MySQL may merge into its block.
func (s *fromItem) merges() bool {
	query := s.query
	if s.cte != nil {
		query = s.cte.query
	}
	return query != nil && query.whole && query.terms[0].passesRows()
}

// takesHint reports whether the SELECT at i has none, and is not in a comment that runs.
func (q *queryText) takesHint(i int) bool {
	before := q.text[:q.at(i).Pos]
	return strings.LastIndex(before, "/*!") <= strings.LastIndex(before, "*/") && !strings.Contains(q.text[q.at(i).End():q.at(i+1).Pos], "/*+")
}
