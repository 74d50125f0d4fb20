package rewrite

import (
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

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
