package rewrite

import (
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// viewQuery returns a view's query, filtered, for the place of its name.
func (p *policer) viewQuery(s *fromItem) string {
	defer p.enter(s.table)()
	q, body := s.block.text, s.view
	if s.function {
		p.bindParameters(s)
	}
	p.filter(body)
	sql := p.inSessionCharset(body.edited())
	if !q.clickHouse() {
		last := s.query.terms[len(s.query.terms)-1]
		if _, limited := last.clauses["LIMIT"]; s.query.whole && !limited && last.clauses["ORDER"].size() > 0 && q.mode.Dialect == sqltext.MariaDB {
			sql += barrierLimit // or it would drop the order
		} else if p.mayMissNulls(s) {
			sql += barrierLimit
		}
		return "(" + sql + ")"
	}
	if s.function || s.rule != nil {
		return p.apart("(" + sql + ")")
	}
	// A view has the columns that it was made with, in the types that it was given.
	var items []string
	inner := p.innerName(s)
	for _, c := range p.columnsOf(s.table) {
		item := inner + "." + q.mode.Dialect.QuoteName(c.Name)
		if ref, _ := p.columnOfQuery(s.query, nil, c.Name, 0); ref.Type != c.Type || ref.filled {
			item = castLike(q.mode.Dialect, item, item, c) + " AS " + q.mode.Dialect.QuoteName(c.Name)
		}
		items = append(items, item)
	}
	if items == nil {
		return p.apart("(" + sql + ")")
	}
	return p.apart("(SELECT " + strings.Join(items, ", ") + " FROM (" + sql + ") AS " + inner + ")")
}

// bindParameters puts the arguments of ClickHouse's v(name = value) into the view's query.
func (p *policer) bindParameters(s *fromItem) {
	q, body := s.block.text, s.view
	values := map[string]string{}
	for _, arg := range q.split(q.inside(q.opener(s.at.to - 1))) {
		value := span{arg.from + 2, arg.to}
		for i := value.from; i < value.to; i++ {
			if q.at(i).IsName() && !q.isCall(i) && !q.isParameter(q.parent(i)) && !q.at(i).IsAny("NULL", "TRUE", "FALSE") || q.at(i).IsAny("SELECT", "IN") {
				p.deny("the arguments of the view %s must be constants", s.table)
			}
		}
		values[q.value(arg.from)] = p.spell(q, value, nil)
	}
	for i := range body.list {
		if !body.isParameter(i) {
			continue
		}
		value, given := values[body.value(i+1)]
		if !given || body.at(i+3).Is("Identifier") {
			stop(Refusef(Invalid, "the view %s needs a constant for its parameter %s", s.table, body.value(i+1)))
		}
		body.edits = append(body.edits, body.replace(span{i, body.after(i)}, "CAST(("+value+"), "+body.mode.Dialect.Quote(body.source(span{i + 3, body.closer(i)}))+")"))
	}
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

// defineView lets a filtered user make a view on a protected table. It is stored as written, and filters for whoever reads it.
func (p *policer) defineView(h definitionHead, s span) {
	q := p.top
	if p.user.IsAdmin() {
		return
	}
	name := p.fullName(q, h.name)
	p.policing.Defines.Claims = append([]policies.Name{name}, p.viewsOver(name)...)
	if !q.clickHouse() {
		return
	}
	// ClickHouse works out scalar subqueries, and a table function's arguments, as it makes the view.
	body := newQueryText(q.tokens, "", p.nesting)
	body.parameter, body.placed[h.target.to-1] = q.parameter, true
	if construct := body.attempt(func() { body.readQuery(span{q.query() + 1, min(viewEnd(q.tokens), s.to)}, queryBlock{}) }); construct != "" {
		p.deny("Sluice could not filter a view with %s", construct)
	}
	for open := range body.subqueries {
		if !body.at(open-1).Is("IN") || slices.ContainsFunc(body.sources, func(s *fromItem) bool { return s.function && s.query == nil && s.at.from < open && open < s.at.to }) {
			p.deny("a subquery in an expression would run unfiltered as the view is made; use a join, or ask an admin")
		}
	}
	p.resolve(body)
}

// viewsOver returns the views that would read a relation, which may not be there yet. It refuses one that anything else would.
func (p *policer) viewsOver(name policies.Name) (views []policies.Name) {
	m := NewPolicyMap(&policies.Set{Claims: []policies.Claim{{Name: name}}}, p.Schema, p.mode, p.nesting)
	for o := range m.usersOf(policyObject{name, byReading}) {
		if m.copiers[o.Name] != nil || o.Name != name && (o.use == byCalling || p.Schema.Relations[o.Name].Engine != policies.View) {
			p.deny("a stored definition names %s, and would reach a protected table unfiltered; choose another name", name)
		}
		views = append(views, o.Name)
	}
	return views
}

// MayName reports whether a running statement may yet open one of the relations.
func MayName(text string, mode sqltext.Mode, names []policies.Name) bool {
	t := tokenize(text, mode)
	for i, token := range t.list {
		if token.Kind == sqltext.Unsure || token.Kind == sqltext.Unclosed || token.IsAny("Identifier", "EXECUTE", "merge") ||
			slices.ContainsFunc(names, func(name policies.Name) bool { return strings.EqualFold(t.value(i), name.Table) }) {
			return true
		}
	}
	return false
}
