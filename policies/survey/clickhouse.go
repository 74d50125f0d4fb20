package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// ClickHouse reads ClickHouse.
type ClickHouse struct{}

// A table that stores its own rows can read another only through a column's expression.
const clickHouseDefinitions = `SELECT database, name, engine,
		if(engine LIKE '%MergeTree' AND NOT match(create_table_query, '(?i)dict[GHI]|joinGet| IN |in\\('), '', create_table_query),
		if(engine = 'MaterializedView', toString(uuid), '')
	FROM system.tables WHERE database NOT IN ('system', 'information_schema', 'INFORMATION_SCHEMA', '')
	UNION ALL SELECT '', currentDatabase(), 'Database', '', ''`

// Every account sees the same functions.
const clickHouseFunctions = `
	UNION ALL SELECT '', name, 'Function', create_query, '' FROM system.functions WHERE origin = 'SQLUserDefined'
	UNION ALL SELECT '', name, 'TableFunction', '', '' FROM system.table_functions`

func (ClickHouse) definitions(ctx context.Context, conns []Conn) (policies.Definitions, error) {
	d := policies.Definitions{Relations: map[policies.Name]policies.Relation{}, TableFunctions: map[string]bool{}}
	functions := map[policies.Program]bool{}
	all, err := askEach(ctx, conns, func(i int) []string {
		if slices.ContainsFunc(conns[:i], func(earlier Conn) bool { return earlier.Address == conns[i].Address }) {
			return []string{clickHouseDefinitions}
		}
		return []string{clickHouseDefinitions + clickHouseFunctions}
	})
	if err != nil {
		return d, err
	}
	for _, answers := range all {
		for _, row := range answers[0] {
			switch r := (policies.Relation{Name: policies.Name{Database: row[0], Table: row[1]}, Engine: row[2], Text: row[3]}); {
			case r.Database != "":
				if row[4] != "" {
					r.Inner = ".inner_id." + row[4]
				}
				d.Relations[r.Name] = agreed(d.Relations[r.Name], r)
			case r.Engine == "Function":
				functions[policies.Program{Name: r.Name, Kind: "FUNCTION", Text: r.Text}] = true
			case r.Engine == "TableFunction":
				d.TableFunctions[strings.ToLower(r.Table)] = true
			default: // the last connection is the account's own
				d.Database = r.Table
			}
		}
	}
	d.Programs = slices.SortedFunc(maps.Keys(functions), func(a, b policies.Program) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Text, b.Text))
	})
	return d, nil
}

// agreed merges what two nodes, or two accounts, hold under one name.
func agreed(first, second policies.Relation) policies.Relation {
	switch {
	case first.Engine == "", first.Text == "" && second.Text != "" && first.Engine != policies.View:
		return second
	case second.Text != "" && second.Text != first.Text:
		first.Others = append(first.Others, second)
	}
	return first
}

func (ClickHouse) columnsSQL(names []policies.Name) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf(`SELECT '%d' AS n, name, type, default_kind, default_expression, position FROM system.columns WHERE database = %s AND table = %s`,
			i, sqltext.ClickHouse.Quote(name.Database), sqltext.ClickHouse.Quote(name.Table))
	}
	return "SELECT n, name, type, default_kind, default_expression FROM (" + strings.Join(parts, " UNION ALL ") + ") WHERE default_kind != 'EPHEMERAL' ORDER BY n, position"
}

func (ClickHouse) parseColumn(row []string) policies.Column {
	c := policies.Column{Name: row[0], Type: row[1], Virtual: row[2] == "ALIAS"}
	if c.Hidden = c.Virtual || row[2] == "MATERIALIZED"; c.Hidden {
		c.Expression = row[3]
	}
	return c
}
