package bridge

import (
	"slices"
	"strings"

	"sluice/sqltext"
)

// unshadow renames each alias that is also the name of a column. Tools write
// DATE(at) AS at and go on to use the column, where ClickHouse would take the alias.
// The alias is still what a whole key of GROUP BY or ORDER BY means, and HAVING outside calls.
func (t *translator) unshadow(l nodes, items []nodes) {
	renamed := map[string]bool{}
	for _, item := range items {
		alias := &item[len(item)-1]
		if !hasAlias(item) {
			continue
		}
		// ClickHouse's alias for a column itself hides nothing.
		computed := item[:len(item)-1]
		if computed.at(len(computed) - 1).is("AS") {
			computed = computed[:len(computed)-1]
		}
		if slices.Contains(t.schemaNames, strings.ToUpper(alias.text)) || !isColumn(computed) && computed.uses(alias.text) {
			renamed[alias.text], alias.text = true, alias.text+"_"
		}
	}
	clauses := l[l.find(0, "GROUP", "HAVING", "ORDER"):]
	clauses = clauses[:clauses.find(0, "UNION", "EXCEPT", "INTERSECT")]
	having := clauses.find(0, "HAVING")
	clauses[having:clauses.find(having, "ORDER")].renameOutsideCalls(renamed)
	for i := range clauses {
		if next := clauses.at(i + 1); clauses.at(i-1).is("BY", ",") && next.kind != group && (next.kind != sqltext.Symbol || next.is(",")) {
			clauses[i : i+1].renameOutsideCalls(renamed)
		}
	}
}

func aliasesIn(l nodes) map[string]bool {
	aliases := map[string]bool{}
	l.walk(func(run nodes, i int) {
		if before := run.at(i - 1); (run[i].isName() || run[i].isString()) && (before.is("AS", "END") || before.kind == group) && !isUnit(run[i]) {
			aliases[run[i].text] = true
		}
	})
	return aliases
}

// isBare reports whether node i can be a column's name without a table's.
func (l nodes) isBare(i int) bool {
	return l[i].isName() && !l.at(i-1).is(".", "AS", ":") && !l.at(i+1).is(".") && !l.at(i+1).isParens()
}

// uses reports whether an expression plainly reads a column of that name.
func (l nodes) uses(name string) bool {
	for i, n := range l {
		switch {
		case i == 0 && n.is("SELECT", "WITH"), l.match(i+1, "-", ">"):
			return false
		case l.isBare(i) && n.text == name && !isUnit(n), nodes(n.inner).uses(name):
			return true
		}
	}
	return false
}

func (l nodes) renameOutsideCalls(renamed map[string]bool) {
	for i, n := range l {
		if before := l.at(i - 1); n.isParens() && (!before.isName() || before.is("HAVING") || before.is(operators...)) && !nodes(n.inner).at(0).is("SELECT", "WITH") {
			nodes(n.inner).renameOutsideCalls(renamed)
		} else if l.isBare(i) && renamed[n.text] {
			l[i].text += "_"
		}
	}
}

// nameAssigned serves the ODBC driver, which writes CASE ... THEN @type := 4 ... END AS DATA_TYPE
// to use the value again in the same row. The variable becomes the alias of the item that assigns it.
func nameAssigned(items []nodes) {
	aliasOf := map[string]string{}
	for _, item := range items {
		item.walk(func(run nodes, i int) {
			switch r := referenceAt(run, i); {
			case !r.user || run.at(i-1).is("@"):
			case run.match(i+2, ":", "=") && hasAlias(item):
				aliasOf[r.name] = item[len(item)-1].text
				copy(run[i:], nodes{sql(""), sql(""), sql(""), sql("")})
			case aliasOf[r.name] != "":
				run[i], run[i+1] = sql(""), sql(quoteName(aliasOf[r.name]))
			}
		})
	}
}
