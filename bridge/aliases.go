package bridge

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"sluice/sqltext"
)

// unshadow keeps the aliases of each SELECT from hiding columns. Tools write DATE(at) AS at and go on to
// use the column, where ClickHouse would take the alias. Such an alias is renamed. The outermost SELECT
// gets its names back as labels, and a subquery from a SELECT around it.
func (t *translator) unshadow(l nodes, outermost bool) nodes {
	for i := range l {
		l[i].inner = t.unshadow(l[i].inner, false)
	}
	if l.find(0, "SELECT") == len(l) {
		return l
	}
	var out nodes
	for start := 0; start < len(l); {
		end := l.branchEnd(start + 1)
		out, start = append(out, t.unshadowSelect(l[start:end:end], outermost && start == 0, start == 0 && !outermost)...), end
	}
	return out
}

func (t *translator) unshadowSelect(l nodes, labelled, exported bool) nodes {
	items, start, end := selectList(l)
	if slices.ContainsFunc(items, func(item nodes) bool { return len(item) == 0 }) {
		return l
	}
	if t.browsing {
		defer nameAssigned(items)
	}
	if !l.at(end).is("FROM") || labelled && len(t.labels.leading) == 0 && !t.labels.star {
		return l
	}
	// With a star, the names cannot be given back to a subquery, nor labels to what stands between two stars.
	stars := len(items) - len(slices.DeleteFunc(slices.Clone(items), isStar))
	strict := !t.lenient && !callsClickHouse(l[start:end])
	if exported && stars > 0 || labelled && stars > 1 && !t.browsing || !strict && (!labelled || stars > 0 && !t.browsing) {
		return l
	}
	clauses := l[l.find(end, "GROUP", "HAVING", "ORDER"):]
	hiding := t.hidingAliases(items, l[l.find(end, "ON", "PREWHERE", "WHERE", "GROUP", "HAVING", "ORDER"):len(l)-len(clauses)], clauses, strict, labelled)
	if len(hiding) == 0 {
		return l
	}
	t.doubtful = t.doubtful || strict
	var named nodes
	var names []string
	for _, item := range items {
		alias, name := &item[len(item)-1], quoteName(t.labelOf(item).Name)
		if hasAlias(item) && hiding[alias.text] {
			name = quoteName(alias.text+"_") + " AS " + quoteName(alias.text)
			alias.text += "_"
		} else if !hasAlias(item) {
			item = append(item, sql("AS "+name))
		}
		named, names = append(append(named, item...), node{kind: sqltext.Symbol, text: ","}), append(names, name)
	}
	clauses.followRenaming(hiding, strict)
	if !exported {
		return l
	}
	first := l.find(0, "SELECT")
	return slices.Concat(l[:first], selectFrom(strings.Join(names, ", "), slices.Concat(l[first:start], named[:len(named)-1], l[end:])))
}

var camelCase = regexp.MustCompile(`^[a-z]+[A-Z]`)

// callsClickHouse reports whether a run calls a function that is spelt as only ClickHouse's are.
func callsClickHouse(l nodes) (found bool) {
	l.walk(func(run nodes, i int) {
		found = found || run.at(i+1).isParens() && run[i].isName() && camelCase.MatchString(run[i].text)
	})
	return found
}

// hidingAliases returns the aliases whose names are read where MySQL sees only columns: in the items and the conditions.
// Unless strict, only an alias's own expression counts.
func (t *translator) hidingAliases(items []nodes, conditions, clauses nodes, strict, labelled bool) map[string]bool {
	readers, later, hiding := map[string]int{}, clauses.reads(), map[string]bool{}
	own := make([]map[string]bool, len(items))
	for i, item := range items {
		own[i] = withoutAlias(item).reads()
	}
	for _, names := range append(own, conditions.reads()) {
		for name := range names {
			readers[name]++
		}
	}
	for i, item := range items {
		name, computed := item[len(item)-1].text, withoutAlias(item)
		itself := isColumn(computed) && computed[len(computed)-1].text == name
		switch {
		case !hasAlias(item):
		case labelled && slices.Contains(t.schemaNames, strings.ToUpper(name)):
			hiding[name] = true
		case itself: // ClickHouse's alias for a column itself hides nothing
		case own[i][name] && (labelled || later[name] || readers[name] > 1), !own[i][name] && strict && readers[name] > 0:
			hiding[name] = true
		}
	}
	return hiding
}

// followRenaming renames where an alias is meant: as a whole key of ORDER BY, and in HAVING outside aggregates.
// A key of GROUP BY is the column, there and in HAVING, unless the statement is read as ClickHouse would.
func (l nodes) followRenaming(renamed map[string]bool, strict bool) {
	having, order, ungrouped := l.find(0, "HAVING", "ORDER"), l.find(0, "ORDER"), maps.Clone(renamed)
	for i := range l {
		next := l.at(i + 1)
		switch {
		case !l.at(i-1).is("BY", ",") || next.kind == group || next.kind == sqltext.Symbol && !next.is(",") || strict && next.is(operators...):
		case strict && i < having:
			delete(ungrouped, l[i].text)
		default:
			l[i : i+1].renameOutsideCalls(renamed)
		}
	}
	l[having:order].renameOutsideCalls(ungrouped)
}

// scalars are the functions that HAVING often applies to an alias. Any other may be an aggregate, which reads the column.
var scalars = []string{"ABS", "ROUND", "FLOOR", "CEIL", "CEILING", "IF", "IFNULL", "NULLIF", "COALESCE"}

func (l nodes) renameOutsideCalls(renamed map[string]bool) {
	for i, n := range l {
		if before := l.at(i - 1); n.isCase() || n.isParens() && (!before.isName() || before.is("HAVING") || before.is(operators...) || before.is(scalars...)) && !nodes(n.inner).at(0).is("SELECT", "WITH") {
			nodes(n.inner).renameOutsideCalls(renamed)
		} else if l.isBare(i) && renamed[n.text] {
			l[i].text += "_"
		}
	}
}
