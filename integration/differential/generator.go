package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Database stands in a query for the name of the one that it runs in.
const Database = "@db"

// A generator makes one query, whose set of rows does not depend on how it is run.
type generator struct {
	*rand.Rand
	clickHouse bool
	ctes       []relation
	// read marks those that have been.
	read  map[string]bool
	names int
	// gentle keeps to comparisons that need no barrier.
	gentle bool
}

// Query returns the query with that number.
func Query(clickHouse bool, seed, n uint64) string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, n)), clickHouse: clickHouse, read: map[string]bool{}}
	g.gentle = g.one(3)
	sql, _ := g.query(2, nil)
	return sql
}

func (g *generator) one(in int) bool { return g.IntN(in) == 0 }

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) fresh(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

// spell writes a name in one of the ways that mean the same.
func (g *generator) spell(name string) string {
	switch n := g.IntN(12); {
	case n == 0:
		return "`" + name + "`"
	case n == 1 && g.clickHouse:
		return `"` + name + `"`
	case n == 2:
		return " /* " + name + " */ " + name
	}
	return name
}

// query returns one with its columns. outer has the sources that it may name besides its own.
func (g *generator) query(depth int, outer []relation) (string, []column) {
	with, known := "", len(g.ctes)
	defer func() { g.ctes = g.ctes[:known] }()
	// From a WITH inside a derived table, MariaDB takes an outer common table's name for a real table's.
	if shadowed := known > 0 && g.ctes[0].name[0] != 'c'; depth > 0 && outer == nil && g.one(5) && (!shadowed || g.clickHouse) {
		body, columns := g.query(depth-1, nil)
		name := g.fresh("c")
		if g.one(3) && known == 0 && depth == 2 {
			name = pick(g, "orders", "ship")
		}
		g.read[name] = false
		with, g.ctes = "WITH "+g.spell(name)+" AS ("+body+") ", append(g.ctes, relation{name, columns})
	}
	if depth == 0 || !g.one(6) {
		sql, columns := g.block(depth, outer, "")
		return with + sql, columns
	}
	kinds := pick(g, "i", "is", "ii")
	left, columns := g.block(depth-1, outer, kinds)
	right, _ := g.block(depth-1, outer, kinds)
	if g.one(3) {
		right = "(" + right + ")"
	}
	return with + left + pick(g, " UNION ALL ", " UNION DISTINCT ", " EXCEPT DISTINCT ", " INTERSECT DISTINCT ") + right, columns
}

// source returns one for FROM, under the name by which its columns are qualified.
func (g *generator) source(depth int, taken []relation, joins bool) (string, relation) {
	if depth > 0 && g.one(6) {
		body, columns := g.query(depth-1, nil)
		alias := g.fresh("d")
		return "(" + body + ") AS " + alias, relation{alias, columns}
	}
	r := pick(g, tables[0], tables[0], tables[1], tables[2], pick(g, tables...), pick(g, tables...), pick(g, views...).relation)
	if last := len(g.ctes) - 1; last >= 0 && !g.read[g.ctes[last].name] {
		r = g.ctes[last]
	} else if last >= 0 && g.one(2) {
		r = pick(g, g.ctes...)
	}
	// MySQL 8.4.2 can crash on a common table that is read twice. ClickHouse labels a table's columns
	// with its database too if the join has it twice, once without an alias, and a subquery has none.
	isCommon, isTaken := func(c relation) bool { return c.name == r.name }, func(other relation) bool { return strings.HasSuffix(other.name, r.name) }
	for !g.clickHouse && g.read[r.name] && slices.ContainsFunc(g.ctes, isCommon) || g.clickHouse && slices.ContainsFunc(taken, isTaken) && joins {
		r = pick(g, tables...)
	}
	g.read[r.name] = slices.ContainsFunc(g.ctes, isCommon)
	text, qualified := g.spell(r.name), false
	if i := slices.IndexFunc(g.ctes, isCommon); i >= 0 {
		r = g.ctes[i]
	} else if qualified = g.one(5); qualified {
		text = g.spell(Database) + "." + pick(g, r.name, "`"+r.name+"`")
	} else if !g.clickHouse && g.one(15) {
		text = "/*!50000 " + r.name + " */"
	}
	switch {
	case g.one(4) && (!g.clickHouse || len(taken) == 0) && !slices.ContainsFunc(taken, isTaken):
		if qualified && g.one(2) {
			r.name = Database + "." + r.name
		}
		return text, r
	case g.one(10):
		r.name = "`" + g.fresh("my t") + "`"
	default:
		r.name = g.fresh("t")
	}
	return text + pick(g, " ", " AS ") + r.name, r
}

// column returns one of a kind, or a constant if the sources have none.
func (g *generator) column(from []relation, kind byte) string {
	var all []string
	for _, r := range from {
		for _, c := range r.columns {
			if name := c.name; c.kind == kind {
				if !g.clickHouse && g.one(15) {
					name = strings.ToUpper(name)
				}
				all = append(all, r.name+"."+name)
			}
		}
	}
	if all == nil {
		return g.constant(kind)
	}
	return pick(g, all...)
}

func (g *generator) constant(kind byte) string {
	switch kind {
	case 's':
		return "'" + pick(g, words...) + "'"
	case 'd':
		return fmt.Sprintf("DATE '2031-%02d-15'", 1+g.IntN(12))
	}
	return fmt.Sprint(g.IntN(17))
}

func (g *generator) value(depth int, from []relation, kind byte) string {
	c := g.column(from, kind)
	switch {
	case kind == 's' && g.one(8):
		return "upper(" + c + ")"
	case g.gentle || !g.one(3):
		return c
	case kind == 's':
		return pick(g, "lower("+c+")", "concat("+c+", 'x')", "coalesce("+c+", 'none')")
	case kind != 'i':
		return c
	case depth > 0 && g.one(3):
		text, r := g.source(depth-1, from, false)
		where := g.condition(0, []relation{r})
		if !g.clickHouse && g.one(2) {
			where = g.column([]relation{r}, 'i') + " = " + c
		}
		return "(SELECT " + pick(g, "count(*)", "max("+g.column([]relation{r}, 'i')+")") + " FROM " + text + " WHERE " + where + ")"
	}
	return pick(g, c+" + 1", c+" % 3", "abs("+c+")", "length("+g.column(from, 's')+")", "CASE WHEN "+g.condition(0, from)+" THEN "+c+" ELSE 0 END")
}

func (g *generator) condition(depth int, from []relation) string {
	kind := pick[byte](g, 'i', 'i', 'i', 'i', 's', 's', 'd', 'm')
	left, not := g.value(depth, from, kind), pick(g, "", "", "NOT ")
	switch n := g.IntN(16); {
	case n < 3:
		return g.condition(depth, from) + " AND " + g.condition(depth, from)
	case n == 3:
		return pick(g, "(", "NOT (") + g.condition(depth, from) + " OR " + g.condition(0, from) + ")"
	case n == 4:
		return g.condition(0, from) + " OR " + g.condition(0, from)
	case n == 5:
		return left + " IS " + not + "NULL"
	case n == 6:
		return left + " " + not + "BETWEEN " + g.constant(kind) + " AND " + g.constant(kind)
	case n == 7 && kind != 'm':
		return left + " " + not + "IN (" + g.constant(kind) + ", " + g.constant(kind) + ", " + g.constant(kind) + ")"
	case n == 8:
		return g.column(from, 's') + " " + not + "LIKE '" + pick(g, "b%", "%e%", "0_*%") + "'"
	case n == 9 && depth > 0:
		body, _ := g.block(depth-1, nil, "i")
		return g.column(from, 'i') + " " + not + "IN (" + body + ")"
	case n == 10 && depth > 0 && (!g.clickHouse || len(from) == 1):
		text, r := g.source(0, from, false)
		return not + "EXISTS (SELECT 1 FROM " + text + " WHERE " + g.column([]relation{r}, 'i') + " = " + g.column(from, 'i') + " AND " + g.condition(0, []relation{r}) + ")"
	case n == 11:
		return left + pick(g, " = ", " < ") + g.column(from, kind)
	}
	return left + pick(g, " = ", " <> ", " < ", " >= ", " > ", "<=") + g.constant(kind)
}

func (g *generator) from(depth int, outer []relation) (string, []relation) {
	text, first := g.source(depth, outer, false)
	from := []relation{first}
	// MariaDB can take minutes to order a join of thirty tables.
	for joins, visible := pick(g, 0, 0, 0, 1, 1, 1, 2), 0; joins > 0 && g.names < 16; joins-- {
		next, r := g.source(depth-1, slices.Concat(outer, from), true)
		kind := pick(g, "JOIN", "JOIN", "INNER JOIN", "LEFT JOIN", "LEFT JOIN", "LEFT OUTER JOIN", "RIGHT JOIN", "CROSS JOIN", ",",
			map[bool]string{true: "FULL JOIN", false: "STRAIGHT_JOIN"}[g.clickHouse])
		switch text += " " + kind + " " + next; {
		case kind == ",":
			visible = len(from)
		case kind == "CROSS JOIN":
		case len(from) == 1 && g.one(6) && first.columns[0].name == "id" && r.columns[0].name == "id":
			text += " USING (id)"
		default:
			text += " ON " + g.column(from[visible:], 'i') + " = " + g.column([]relation{r}, 'i')
			if g.one(3) {
				text += " AND (" + g.condition(0, pick(g, from[visible:], []relation{r})) + ")"
			}
		}
		from = append(from, r)
	}
	return text, from
}

// block returns one SELECT. If kinds are given, its columns are of those.
func (g *generator) block(depth int, outer []relation, kinds string) (string, []column) {
	text, from := g.from(depth, outer)
	if text = " FROM " + text; !g.one(4) {
		text += " WHERE " + g.condition(depth, from)
	}
	free, top := kinds == "", depth == 2
	if free && g.one(6) && (top || len(from) == 1) {
		if r := pick(g, from...); g.one(2) || !top {
			return "SELECT " + r.name + ".*" + text, r.columns
		}
		return "SELECT *" + text, from[0].columns
	}
	if free {
		kinds = pick(g, "i", "ii", "is", "iis", "id", "im")
	}
	var items, positions []string
	var columns []column
	grouped := g.one(5)
	for i := range len(kinds) {
		item, name := g.value(depth, from, kinds[i]), g.fresh("x")
		switch {
		case grouped && i == 0:
			item = g.column(from, 'i')
			text += " GROUP BY " + item
		case grouped && kinds[i] == 'i':
			item = pick(g, "count(*)", "min("+g.column(from, 'i')+")", "count(DISTINCT "+g.column(from, 's')+")")
		case grouped:
			item = "max(" + g.column(from, kinds[i]) + ")"
		case kinds[i] == 'i' && g.one(12):
			item = pick(g, "count(*)", "rank()", "dense_rank()") + " OVER (PARTITION BY " + g.column(from, 'i') + " % 2 ORDER BY " + g.column(from, 'i') + " + 0)"
		}
		if !top || !free || g.one(2) {
			item += " AS " + name
		}
		items, columns, positions = append(items, item), append(columns, column{name, kinds[i]}), append(positions, fmt.Sprint(i+1))
	}
	if grouped && g.one(3) {
		text += " HAVING count(*) > 1"
	}
	if free && g.one(6) {
		text += " ORDER BY " + strings.Join(positions, ", ") + " LIMIT " + fmt.Sprint(1+g.IntN(5))
	}
	return "SELECT " + pick(g, "", "", "", "", "DISTINCT ") + strings.Join(items, ", ") + text, columns
}
