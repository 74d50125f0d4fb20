package rewrite

import (
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// maxExpansions bounds the views and policies that one statement may have put in place.
const maxExpansions = 10000

// policedSource is what the policies make of a fromItem.
type policedSource struct {
	// table is its folded name, if it is a relation.
	table policies.Name
	// rule is set if the user is filtered on it.
	rule *tableRule
	// view is set if it leads to such a table. Its query is then the item's.
	view *queryText
	// filters are the user's conditions that are safe to apply to it beside the policy.
	// Those in moved have been taken from their places, and can be written only once.
	filters, moved []func(qualifier string) string
	// bounds are those of its filters that bound one column, by that column.
	bounds map[string][]*columnBound
	// keyed means that its filters narrow an index, and hops through how many other tables.
	keyed bool
	hops  int
	// early is a PREWHERE that has been taken from its place.
	early string
	// inline means that the policy goes into its block's WHERE, and it stays as it is.
	inline bool
}

func (s *fromItem) isNamed() bool { return s.cte == nil && !s.function && s.name.Table != "" }

// changes reports whether the text that holds it cannot run as it is.
func (s *fromItem) changes() bool {
	return s.rule != nil || s.view != nil || s.cte != nil && s.table != policies.Name{}
}

func (s *fromItem) aliasClause(d sqltext.Dialect) string {
	if s.alias == "" {
		return ""
	}
	return " AS " + d.QuoteName(s.alias)
}

// noRows stands in for the table of histograms, which mysqldump insists on reading.
var noRows = &tableRule{rows: []policies.Policy{{Expression: "FALSE"}}}

// resolve finds out what each source of a text is, and refuses any way to a hidden row that cannot be filtered.
func (p *policer) resolve(q *queryText) {
	for _, b := range q.blocks {
		if _, changes := b.clauses["CHANGE"]; changes {
			p.findTargets(b)
		}
	}
	for _, s := range q.sources {
		switch {
		case s.cte != nil:
			if p.shadows(s.cte) {
				s.table = s.name
			}
		case s.function && s.query == nil && q.clickHouse() && !p.Schema.TableFunctions[strings.ToLower(s.name.Table)],
			s.function && q.clickHouse() && s.name.Database != "", s.isNamed():
			p.resolveTable(q, s)
		}
	}
	p.checkSystemNames(q, false)
	for _, use := range p.usesIn(q, false) {
		if c := p.reach(use.policyObject, true); q.trusted {
			continue
		} else if c != nil && use.use == byCalling {
			p.refuse(c, "Sluice cannot filter what the routine %s reads", use.Name)
		} else if c != nil && (use.use == byReading || q.at(0).Is("INSERT") && q.has("FUNCTION")) {
			p.refuse(c, "Sluice cannot filter %s where the statement names it, %s", use.Name, q.placeOf(use.at))
		}
	}
}

// shadows reports whether a common table has the name of a relation that leads to a protected one.
// It then gets another, so that a mistake about its scope cannot leave that relation in the open.
func (p *policer) shadows(c *commonTable) bool {
	return p.filtered && slices.ContainsFunc(p.objects[policies.Loosely(c.name)], func(o policyObject) bool { return o.use == byReading && p.causes[o] != nil })
}

func (q *queryText) placeOf(i int) string {
	switch {
	case i < 0:
		return "in a string"
	case q.isCall(i):
		return "in " + q.value(i) + "()"
	case q.parent(i) > 0 && q.isCall(q.parent(i)-1):
		return "in " + q.value(q.parent(i)-1) + "()"
	}
	return "after " + q.at(i-1).Text
}

func (p *policer) resolveTable(q *queryText, s *fromItem) {
	if s.place == afterIn && s.name.Database == "" && len(p.objects[policies.Loosely(s.name.Table)]) == 0 && (q.aliases[s.name.Table] || q.at(s.at.from).Is("(")) {
		p.needSought(s.name.Table) // most likely a column
		return
	}
	s.table = p.fullName(q, s.name)
	relation, known := p.Schema.Relations[s.table]
	switch d := q.mode.Dialect; {
	case p.filtered && d == sqltext.MySQL && strings.EqualFold(s.table.String(), "information_schema.column_statistics"):
		s.rule = noRows
		return
	case isSystemDatabase(d, s.table.Database):
		if !q.trusted {
			p.checkSystemTable(s.table)
		}
	case !known && p.external(s.table) == nil && !p.session.hasTemporary(s.table.Table):
		p.needFresh()
		p.fleeting = p.fleeting || p.filtered
	}
	if s.place == written {
		p.checkWrite(q, s)
		return
	}
	if q.trusted && slices.Contains(p.within, s.table) { // a policy sees all of its own table
		return
	}
	s.rule = p.tables[s.table]
	c := p.reach(policyObject{s.table, byReading}, false)
	switch {
	case c == nil, q.trusted && relation.Engine != policies.View:
	case relation.Engine != policies.View || relation.Others != nil || slices.ContainsFunc(p.causes[policyObject{s.table, byReading}], func(c *reachCause) bool {
		return c.table == s.table && c.unseen != ""
	}):
		if i := slices.IndexFunc(p.causes[policyObject{s.table, byReading}], func(c *reachCause) bool { return c.unseen != "" }); i >= 0 {
			c = p.causes[policyObject{s.table, byReading}][i]
		}
		p.refuse(c, "Sluice cannot filter what %s (%s) reads", s.table, relation.Engine)
	default:
		p.expandView(q, s, relation)
	}
}

func (p *policer) checkSystemTable(name policies.Name) {
	if isClosed(p.mode.Dialect, name) && (!p.user.IsAdmin() || !sessionTables[strings.ToLower(name.Table)]) {
		p.deny("%s can show hidden values, or other users' statements", name)
	}
}

// checkSystemNames looks for the server's own tables among the names that are not known to be sources.
func (p *policer) checkSystemNames(q *queryText, unread bool) {
	if !p.filtered || q.trusted || !unread && !q.clickHouse() {
		return
	}
	if q.clickHouse() {
		p.checkFunctions(q)
	}
	if unread && q.clickHouse() && (q.has("SELECT") || q.at(0).Is("FROM")) { // the reader gives up on one
		afterFrom := map[int]bool{}
		for i := range q.list {
			afterFrom[q.parent(i)] = afterFrom[q.parent(i)] || q.at(i).Is("FROM")
			if q.isTableString(i, afterFrom) {
				p.deny("Sluice does not take a string for a table; write the name without single quotes")
			}
		}
	}
	for i := range q.list {
		name, next := q.namePart(i)
		if database := q.qualifier(i); database != "" && next > i && !q.placed[i] && !slices.ContainsFunc(q.sources, func(s *fromItem) bool { return s.alias == database }) {
			p.checkSystemTable(policies.Name{Database: database, Table: name})
		}
	}
	if (unread || q.hasTableAfterIn()) && isSystemDatabase(q.mode.Dialect, p.databaseOf(q)) {
		p.deny("Sluice cannot tell which of the server's own tables this reads; USE another database")
	}
}

// enter records that a view or a policy is being put in place, until leave.
func (p *policer) enter(name policies.Name) (leave func()) {
	if p.expansions++; p.expansions > maxExpansions || len(p.within) >= p.nesting {
		stop(Refusef(TooLarge, "views and policies lie too deep or too wide under %s; see limits.nesting", name))
	}
	p.within = append(p.within, name)
	return func() { p.within = p.within[:len(p.within)-1] }
}
