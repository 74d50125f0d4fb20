package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// meant returns the relations that a mention may mean. Those that name no database are in the given one.
func (m *PolicyMap) meant(mention mention, database string) []policies.Name {
	var names []policies.Name
	database = cmp.Or(mention.database, database)
	collect := func(objects []policyObject) {
		for _, o := range objects {
			if o.use == byReading && (database == anyName || database == o.Database) &&
				(mention.name == o.Table || mention.name == anyName && (mention.pattern == nil || mention.pattern.MatchString(o.Table))) {
				names = append(names, o.Name)
			}
		}
	}
	if mention.name != anyName {
		collect(m.objects[policies.Loosely(mention.name)])
		return names
	}
	for _, objects := range m.objects {
		collect(objects)
	}
	slices.SortFunc(names, func(a, b policies.Name) int { return cmp.Compare(a.String(), b.String()) })
	return names
}

// linkDefinition ties a ClickHouse relation to those that its definition names.
func (m *PolicyMap) linkDefinition(name policies.Name, r policies.Relation) (why string) {
	q := newQueryText(tokenize(r.Text, m.mode), r.Database, m.nesting)
	materialized, query := r.Engine == "MaterializedView", len(q.list)
	if materialized {
		query = q.query()
	}
	recursive := q.has("RECURSIVE")
	// The backend has put a database before every table's name, though not in merge(), nor before a view with arguments or a recursive common table.
	all := slices.DeleteFunc(q.mentions(q.plainName), func(each mention) bool {
		callsView := q.isCall(each.at) && slices.ContainsFunc(m.meant(each, anyName), func(used policies.Name) bool { return m.Schema.Relations[used].Engine == policies.View })
		return each.database == "" && each.name != anyName && !callsView && (!recursive || q.isCall(each.at))
	})
	var trigger *policies.Name
	var fired []policyObject
	for _, each := range append(all, hiddenMentions(q.sqlInStrings(q.stringAt))...) {
		if isClosed(m.mode.Dialect, policies.Name{Database: each.database, Table: each.name}) {
			why = name.String() + " reads a table of " + each.database
		}
		for _, used := range m.meant(each, anyName) {
			switch {
			case used == name:
			case each.at <= query:
				m.passThrough(used, name)
				if materialized && q.at(each.at-3).Is("TO") || r.Engine == "Distributed" && q.at(q.parent(max(each.at, 0))-1).Is("Distributed") && each.database != anyName {
					m.pair(name, used)
				}
			case trigger == nil && q.at(each.at-3).Is("FROM") && q.find(0, "REFRESH") > query:
				trigger, m.copiers[used] = &used, append(m.copiers[used], name)
			default:
				fired, m.copiers[used] = append(fired, policyObject{used, byReading}), append(m.copiers[used], name)
			}
		}
	}
	for _, inner := range []string{r.Inner, ".inner." + r.Table} {
		if used := (policies.Name{Database: r.Database, Table: inner}); materialized && m.has(policyObject{used, byReading}) {
			m.passThrough(used, name)
			m.pair(name, used)
		}
	}
	if trigger != nil { // an INSERT there runs the view's query, and writes what it gives
		for _, o := range append(fired, policyObject{name, byWriting}) {
			m.link(o, policyObject{*trigger, byWriting})
		}
	}
	foreign := !ownRows(strings.ToLower(r.Engine)) && !slices.Contains([]string{policies.View, "MaterializedView", "Distributed", "Merge", "Buffer", "Dictionary"}, r.Engine)
	for i := range query {
		function := strings.ToLower(q.value(i))
		foreign = foreign || q.isCall(i) && m.Schema.TableFunctions[function] && !madeUpRows[function] && !readsFiles(function) && !readsLake(function) ||
			q.match(i, "SOURCE", "(") && !q.at(i+2).Is("CLICKHOUSE")
		if q.isCall(i) {
			m.link(policyObject{policies.Name{Table: q.value(i)}, byCalling}, policyObject{name, byReading})
		} else if function == "values" && q.at(i).Kind == sqltext.String {
			why = name.String() + " reads the format Values, which can hold subqueries"
		}
	}
	if foreign {
		m.linkByWords(policyObject{name, byReading}, anyName, r.Text)
		m.linkByWords(policyObject{name, byWriting}, anyName, r.Text)
	}
	return why
}

func (m *PolicyMap) pair(a, b policies.Name) {
	m.twins[a], m.twins[b] = append(m.twins[a], b), append(m.twins[b], a)
}

// linkFunction returns why a SQL function may read more than it names, if it may.
func (m *PolicyMap) linkFunction(o policyObject, text string) string {
	t := tokenize(text, m.mode)
	for i := range t.list {
		byValue, aliased := []mention(nil), false
		if t.isCall(i) {
			byValue, aliased = t.namesInCall(i, t.plainName)
		}
		if t.at(i).IsAny("SELECT", "FROM") || aliased || slices.ContainsFunc(byValue, func(each mention) bool { return each.name == anyName }) {
			return "the function " + o.Table + " reads a table"
		}
	}
	if t.hasTableAfterIn() {
		return "the function " + o.Table + " may take a table for an argument"
	}
	return ""
}
