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

// expandView reads the query of the view that s is, to put it in the view's place.
func (p *policer) expandView(q *queryText, s *fromItem, view policies.Relation) {
	defer p.enter(s.table)()
	body, query, construct := readView(view, p.mode, p.nesting)
	if construct != "" {
		p.deny("Sluice cannot filter the view %s, which has %s", s.table, construct)
	}
	body.trusted = q.trusted
	s.view, s.query, p.texts = body, query, append(p.texts, body)
	if q.mode.Dialect == sqltext.MySQL { // the others' definitions have the view's own names for its columns
		for _, c := range p.columnsOf(s.table) {
			s.columns = append(s.columns, c.Name)
		}
	}
	p.resolve(body)
}

// A nameUse is a place where a text may use an object, other than as a source.
type nameUse struct {
	policyObject
	at int
}

// usesIn lists those that lead anywhere. In an unread text any name may be a table's.
func (p *policer) usesIn(q *queryText, unread bool) []nameUse {
	var uses []nameUse
	names := map[string]bool{}
	for i := range q.list {
		name, _ := q.namePart(i)
		names[p.Schema.Fold(policies.Name{Database: name}).Database] = true
	}
	for i := range q.list {
		name, next := q.namePart(i)
		if next == i || q.placed[i] || q.at(i-1).Is("@") && q.touches(i-1) {
			continue
		}
		called := q.at(next).Is("(") || !q.clickHouse() && (q.at(i-1).Is("CALL") || q.at(i-3).Is("CALL") || unread)
		objects := p.objects[policies.Loosely(name)]
		if called && !unread && !slices.ContainsFunc(objects, func(o policyObject) bool { return o.use == byCalling }) {
			p.needSought(strings.ToLower(name))
		}
		before := i - 1
		for q.at(before).IsAny("(", ".") && !q.at(before-1).IsAny("EXTRACT", "SUBSTRING", "TRIM") {
			before--
		}
		// The reader has placed every table of MySQL. That it has is checked here by other means.
		astray := !q.clickHouse() && q.at(before).IsAny("JOIN", "TABLE", "FROM") && !q.at(next).Is(".") && !q.isCall(q.parent(before)-1)
		for _, o := range objects {
			if p.causes[o] == nil || o.use == byCalling && !called || o.use != byCalling && (!unread && !astray || p.Schema.Fold(policies.Name{Table: name}).Table != o.Table) {
				continue
			}
			database := p.Schema.Fold(policies.Name{Database: q.qualifier(i)}).Database
			if q.at(i-2).Kind == sqltext.Word && !q.clickHouse() && (!q.touches(i-2) || !q.touches(i-1)) && database != o.Database {
				database = "" // MariaDB takes FROM .t
			}
			if o.Database == "" || database == o.Database || database == "" && (unread && names[o.Database] || p.fullName(q, policies.Name{}).Database == o.Database) {
				uses = append(uses, nameUse{o, i})
			}
		}
	}
	if q.clickHouse() {
		uses = append(uses, p.mentioned(q)...)
	}
	return uses
}

// mentioned is the second opinion on a ClickHouse text, in which an alias or a string can name a table.
func (p *policer) mentioned(q *queryText) []nameUse {
	q.functions = map[string]bool{}
	for _, program := range p.Schema.Programs {
		q.functions[program.Table] = true
	}
	all := q.mentions(func(i int) string {
		name, next := q.namePart(i)
		if q.isParameter(i) && next > i || q.plainName(i) != "" {
			return name
		}
		return ""
	})
	for i := range q.list {
		if database, table, cut := strings.Cut(q.value(i), "."); cut && q.at(i).Kind == sqltext.Name {
			all = append(all, mention{at: -1, database: database, name: table})
		}
		if q.isCall(i) {
			byValue, _ := q.namesInCall(i, q.plainName)
			p.exact = p.exact || byValue != nil
		}
	}
	hidden := hiddenMentions(q.sqlInStrings(q.stringAt))
	p.exact = p.exact || hidden != nil
	var uses []nameUse
	for _, m := range append(all, hidden...) {
		if _, next := q.namePart(m.at); m.at >= 0 && next > m.at && m.name != anyName && (q.placed[m.at] || q.at(next).Is(".")) {
			continue
		}
		for _, name := range p.meant(m, anyName) {
			for _, o := range []policyObject{{name, byReading}, {name, byWriting}} {
				if p.causes[o] != nil && (m.database != "" || p.databaseOf(q) == name.Database) {
					uses = append(uses, nameUse{o, m.at})
				}
			}
		}
	}
	return uses
}
