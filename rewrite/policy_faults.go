package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"sluice/sqltext"
)

// Filtering changes plans, and some plans of MySQL 8.4.2 and MariaDB 10.11 give wrong results. These edits keep them from those.

// besideOne follows a table to make it one of two, with the same rows.
const besideOne = ", (SELECT 1) AS "

// avoidMySQLFaults edits the subqueries of a text whose tables have been replaced.
func (p *policer) avoidMySQLFaults(q *queryText) {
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

// avoidMariaDBFault keeps the derived and common tables that may miss their NULLs from being merged.
func (p *policer) avoidMariaDBFault(q *queryText) {
	limited := map[*queryExpr]bool{}
	for _, s := range q.sources {
		if e := s.definition(); s.view == nil && p.mayMissNulls(s) && !limited[e] {
			limited[e] = true
			clauses := e.terms[0].clauses
			q.putAfter(max(clauses["FROM"].to, clauses["WHERE"].to, clauses["ORDER"].to)-1, barrierLimit)
		}
	}
}

// mayMissNulls reports whether a source computes columns from a join, and an outer join can fill it in with NULL.
// If MariaDB merges it and reads its first table late, a condition sees what those columns compute from NULLs.
func (p *policer) mayMissNulls(s *fromItem) bool {
	if !p.barrier || p.mode.Dialect != sqltext.MariaDB || !s.nullable || !s.merges() {
		return false
	}
	tables, computes := s.merged(0)
	return tables > 1 && computes
}

// merged tells how many tables a source brings into its block, and whether it computes a column.
func (s *fromItem) merged(depth int) (tables int, computes bool) {
	const deepest = 3
	if !s.merges() {
		return 1, false
	} else if depth == deepest { // common tables can multiply the work with each level
		return 2, true
	}
	b := s.definition().terms[0]
	for _, inner := range b.sources {
		n, some := inner.merged(depth + 1)
		tables, computes = tables+n, computes || some
	}
	return tables, computes || slices.ContainsFunc(b.items, func(item span) bool {
		_, next := b.text.chain(item.from)
		return !b.text.isStar(item) && next != item.to && !b.text.at(next).Is("AS")
	})
}

// ownSpelling returns a column's name as a source that mayMissNulls spells it, which is the label that a merged one gives.
func (p *policer) ownSpelling(b *queryBlock, parts []string) string {
	name, qualifier := parts[len(parts)-1], parts[:len(parts)-1]
	for _, s := range b.sources {
		if !p.mayMissNulls(s) || len(qualifier) > 0 && p.sourceCalled(b, qualifier) != s {
			continue
		}
		inner := s.definition().terms[0]
		for _, item := range inner.items {
			if label := inner.text.labelOf(item); b.text.sameName(label, name) {
				return label
			}
		}
	}
	return name
}

// definition returns the query of a derived table, a common table or a view, and else nil.
func (s *fromItem) definition() *queryExpr {
	if s.cte != nil {
		return s.cte.query
	}
	return s.query
}

// merges reports whether a source is a query that the server may merge into its block.
func (s *fromItem) merges() bool {
	query := s.definition()
	return query != nil && query.whole && query.terms[0].onlyPicksRows()
}

// takesHint reports whether the SELECT at i has none, and is not in a comment that runs.
func (q *queryText) takesHint(i int) bool {
	before := q.text[:q.at(i).Pos]
	return strings.LastIndex(before, "/*!") <= strings.LastIndex(before, "*/") && !strings.Contains(q.text[q.at(i).End():q.at(i+1).Pos], "/*+")
}
