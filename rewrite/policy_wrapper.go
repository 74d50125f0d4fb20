package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// innerName is what a protected table is called inside its wrapper. On ClickHouse an alias
// of the user's would outrank it, so there it is a name that the statement does not have.
func (p *policer) innerName(s *fromItem) string {
	if !p.top.clickHouse() {
		return p.mode.Dialect.QuoteName(s.table.Table)
	}
	if p.inner == "" {
		p.inner = p.unusedName("_row")
	}
	return p.inner + strings.Repeat("_", len(p.within))
}

// mergesRows matches the engines for which it matters whether a filter runs before FINAL.
var mergesRows = regexp.MustCompile(`(ing|Graphite)MergeTree$`).MatchString

// wrapper returns the subquery that gives what the user may see of a table.
func (p *policer) wrapper(s *fromItem) string {
	q, inner := s.block.text, p.innerName(s)
	p.checkColumns(s)
	p.refuseFullText(s)
	from := p.quoted(s.table)
	if s.view != nil {
		from = p.viewQuery(s)
	}
	if s.before.size() > 0 {
		from += " " + p.spell(q, s.before, nil)
	}
	if q.clickHouse() || s.view != nil {
		from += " AS " + inner
	}
	for _, words := range []span{s.after, s.sampleOffset} {
		if words.size() > 0 {
			from += " " + p.spell(q, words, nil)
		}
	}
	conditions, later := p.conditionsOn(s, inner, nil), p.conditionsOn(&fromItem{}, inner, slices.Concat(s.filters, s.moved))
	if s.rule.looksUp && p.outerJoins && !p.barrier && len(conditions) > 0 {
		// MySQL 8.4.2 can crash on a semi-join inside an outer join whose condition is false.
		conditions = []string{"CASE WHEN " + strings.Join(conditions, " AND ") + " THEN TRUE END"}
	}
	if s.early != "" {
		conditions = append(conditions, s.early)
	}
	if len(conditions) > 0 && slices.ContainsFunc(p.twinsOf(s.table), func(twin policies.Name) bool { return mergesRows(p.Schema.Relations[twin].Engine) }) {
		from, conditions = from+" PREWHERE "+strings.Join(conditions, " AND "), nil
	}
	if conditions = append(conditions, later...); len(conditions) > 0 {
		from += " WHERE " + strings.Join(conditions, " AND ")
	}
	if p.barrier && !q.trusted && (len(s.rule.rows) > 0 || !q.clickHouse()) {
		from += barrierLimit
	}
	if lock, has := s.block.clauses["LOCK"]; has { // which does not reach into a subquery
		words, of := lock, q.find(lock.from, "OF")
		if words.to = min(of, lock.to); of < lock.to {
			lock.from = min(q.find(of, "NOWAIT", "SKIP"), lock.to)
		} else {
			lock.from = lock.to
		}
		from += " " + p.spell(q, words, nil) + " " + p.spell(q, lock, nil)
	}
	sql := "(SELECT " + p.selectList(s, inner) + " FROM " + from + ")"
	if q.trusted {
		return sql
	}
	return p.apart(sql)
}

// apart keeps a ClickHouse statement's aliases from a subquery of Sluice's: one for a lambda could stand in for equals().
func (p *policer) apart(subquery string) string {
	if p.lambda || len(p.top.withAliases) > 0 {
		return "view" + subquery
	}
	return subquery
}

func (p *policer) refuseFullText(s *fromItem) {
	q := s.block.text
	for i := 0; p.fullText && i < len(q.list); i++ {
		if q.match(i, "MATCH", "(") && q.at(q.after(i+1)).Is("AGAINST") && p.columnAt(s.block, i+2).source == s {
			p.refuse(&reachCause{table: s.table}, "MATCH ... AGAINST ranks by all of its rows; use LIKE")
		}
	}
}

// refuseSlicing refuses a choice of rows that may go by the stored values of a masked column.
func (p *policer) refuseSlicing(s *fromItem) {
	if s.rule != nil && s.rule.masks != nil && (s.before.size() > 0 || s.block.text.find(s.after.from, "SAMPLE") < s.after.to) {
		p.refuse(&reachCause{table: s.table}, "PARTITION or SAMPLE could choose rows by a masked column; use WHERE")
	}
}

// checkColumns refuses a table that has lost a column on which its policies rely.
func (p *policer) checkColumns(s *fromItem) {
	columns := p.columnsOf(s.table)
	_, exists := p.Schema.Relations[s.table]
	for _, policy := range s.rule.all() {
		for _, name := range append([]string{policy.Column}, policy.Uses...) {
			if name != "" && (exists || columns != nil) && !slices.ContainsFunc(columns, func(c policies.Column) bool { return p.top.sameName(c.Name, name) }) {
				p.refuse(&reachCause{table: s.table}, "it needs the column %s, which Sluice does not find there; an admin must alter or drop the policy", name)
			}
		}
	}
	if columns == nil && len(s.rule.masks) > 0 {
		stop(Refusef(NoSuchTable, "table %s does not exist", s.table))
	}
}

// conditionsOn returns the row policies of a table that goes by qualifier, and then filters.
func (p *policer) conditionsOn(s *fromItem, qualifier string, filters []func(string) string) []string {
	var all []string
	if s.rule != nil {
		for _, policy := range s.rule.rows {
			all = append(all, "("+p.express(s.table, policy, qualifier)+")")
		}
	}
	for _, filter := range filters {
		all = append(all, filter(qualifier))
	}
	return all
}

// express returns a policy's expression for a place where its table goes by qualifier.
// The tables that it looks things up in are held to their own policies.
func (p *policer) express(table policies.Name, policy policies.Policy, qualifier string) string {
	defer p.enter(table)()
	q, top, construct := readPolicy(policy, p.mode, p.nesting)
	if construct != "" {
		p.refuse(&reachCause{table: table}, "Sluice cannot read %s in the policy", construct)
	}
	d, subject := p.mode.Dialect, p.Schema.Fold(policy.Subject)
	q.trusted = true
	p.resolve(q)
	for _, c := range q.chains {
		own := 0 // how many parts name the table
		if n := len(c.parts); n > 2 && p.Schema.Fold(policies.Name{Database: c.parts[0], Table: c.parts[1]}) == subject {
			own = 2
		} else if n > 1 && p.Schema.Fold(policies.Name{Table: c.parts[0]}).Table == subject.Table {
			own = 1
		}
		switch name := c.parts[own]; {
		case own > 0 && p.sourceCalled(c.block, []string{subject.Table}) == nil,
			own == 0 && c.block == top && q.awaitsOperand(c.from) && q.at(c.to).Kind != sqltext.String && slices.ContainsFunc(policy.Uses, func(used string) bool {
				return q.sameName(used, name) || strings.HasPrefix(used, name+".")
			}):
			q.put(span{c.from, c.from + 2*own + 1}, strings.TrimPrefix(qualifier+".", ".")+d.QuoteName(name))
		case own == 0 && p.top.withAliases[name]: // ClickHouse's old analyzer would let it in
			p.refuse(&reachCause{table: table}, "WITH cannot define %s, which the policy uses; choose another alias", name)
		}
	}
	p.filter(q)
	return p.inSessionCharset(q.edited())
}
