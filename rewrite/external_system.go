package rewrite

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"sluice/external/rows"
	"sluice/external/table"
	"sluice/sqltext"
)

// extendSystemTable adds the external tables that a user sees to a read of TABLES or COLUMNS, in information_schema or in system.
func (p *phrase) extendSystemTable(plan *Plan, ref reference) error {
	d, kind := p.r.Mode.Dialect, strings.ToLower(ref.name)
	if kind != "tables" && kind != "columns" || ref.list < 0 || !p.at(0).IsAny("SELECT", "WITH", "(") {
		return nil
	}
	database, err := p.r.databaseOf(ref.tableWords)
	system := database == "system" && d == sqltext.ClickHouse && ref.name == kind
	if err != nil || !system && !strings.EqualFold(database, "information_schema") {
		return err
	}
	tables, err := p.r.seen(p.asked(ref, system && kind == "tables"), false)
	if err != nil {
		return err
	}
	var records []record
	for _, t := range tables {
		if kind == "tables" {
			records = append(records, tableRecord(t, d, system))
		}
		for i := 0; kind == "columns" && i < len(t.Columns); i++ {
			records = append(records, columnRecord(t, i, d, system))
		}
	}
	if records == nil {
		return nil
	}
	source := d.QuoteName(database) + "." + d.QuoteName(ref.name)
	need := Need{ExternalFact, ColumnsOf + source}
	columns, known := p.r.Facts[need]
	if !known {
		return need
	}
	// Those that SELECT * leaves out come along only when they are asked for.
	columns = slices.DeleteFunc(slices.Clone(columns), func(c []string) bool { return c[2] == "ALIAS" && !p.has(c[0]) })
	read := Read{Pos: p.at(ref.from).Pos, End: p.at(ref.to - 1).End(), Alias: ref.alias, Unnamed: ref.unnamed}
	plan.Edits = slices.Concat(plan.Edits, p.unqualify(ref), p.keepLabels(ref, columns), []sqltext.Edit{read.Fill(union(d, source, columns, records))})
	return nil
}

// asked returns the external tables, but for those that the query plainly rules out.
func (p *phrase) asked(ref reference, byName bool) []*table.Table {
	tables := slices.Clone(p.r.External.All())
	conditions, alone := p.conditionsOn(ref)
	for _, c := range conditions {
		if p.at(c.from+1).Is(".") && p.r.Mode.Dialect.QuoteName(p.value(c.from)) == ref.alias {
			c.from += 2
		} else if !alone || p.r.Mode.Dialect == sqltext.ClickHouse && p.isRenamed(c.from) {
			continue
		}
		column := strings.ToLower(p.value(c.from))
		p.i = c.from + 2
		if value, ok := p.constant(); ok && p.i == c.to && p.at(c.from+1).Is("=") && !p.at(c.from+2).Is("?") {
			tables = slices.DeleteFunc(tables, func(t *table.Table) bool {
				return (column == "table_schema" || column == "database") && !strings.EqualFold(t.Database, value) ||
					(column == "table_name" || column == "table" || column == "name" && byName) && !strings.EqualFold(t.Name, value)
			})
		}
	}
	return tables
}

// keepLabels spells selected columns as the system table does. MySQL labels them so, and a derived table's as they are typed.
func (p *phrase) keepLabels(ref reference, columns [][]string) (edits []sqltext.Edit) {
	for i := ref.list - 1; p.r.Mode.Dialect == sqltext.MySQL && i > 0 && i > p.parent(ref.list); i-- {
		n := slices.IndexFunc(columns, func(c []string) bool { return p.at(i).IsName() && strings.EqualFold(c[0], p.value(i)) })
		if n >= 0 && p.parent(i) == p.parent(ref.list) && p.at(i-1).IsAny("SELECT", "DISTINCT", ",", ".") && p.at(i+1).IsAny(",", "FROM") {
			edits = append(edits, p.replace(span{i, i + 1}, p.r.Mode.Dialect.QuoteName(columns[n][0])))
		}
	}
	return edits
}

// A record is a row of a system table: SQL constants, by the column's name in lower case. Other columns are NULL or empty.
type record map[string]string

// union returns a system table with more rows.
func union(d sqltext.Dialect, source string, columns [][]string, records []record) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = d.QuoteName(c[0])
	}
	sql := "(SELECT " + strings.Join(names, ", ") + " FROM " + source
	cells := make([]string, len(columns))
	if d != sqltext.ClickHouse {
		for _, r := range records {
			for i, c := range columns {
				if cells[i] = r[strings.ToLower(c[0])]; cells[i] == "" {
					cells[i] = "NULL"
				}
			}
			sql += " UNION ALL SELECT " + strings.Join(cells, ", ")
		}
		return sql + ")"
	}
	keys, tuples := slices.Sorted(maps.Keys(records[0])), make([]string, len(records))
	for n, r := range records {
		values := make([]string, len(keys))
		for i, key := range keys {
			values[i] = r[key]
		}
		tuples[n] = "(" + strings.Join(values, ", ") + ")"
	}
	for i, c := range columns {
		if cells[i] = "defaultValueOfTypeName(" + d.Quote(c[1]) + ")"; records[0][strings.ToLower(c[0])] != "" {
			cells[i] = "CAST(sluice_row." + strconv.Itoa(1+slices.Index(keys, strings.ToLower(c[0]))) + ", " + d.Quote(c[1]) + ")"
		}
	}
	return sql + " UNION ALL SELECT " + strings.Join(cells, ", ") + " FROM (SELECT arrayJoin([" + strings.Join(tuples, ", ") + "]) AS sluice_row))"
}

// systemText returns a constant that is as short as it safely can be.
func systemText(d sqltext.Dialect, text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '\'' || r == '\\' }) {
		return "'" + text + "'"
	} else if d != sqltext.ClickHouse { // as MySQL's own dictionary does, whose columns it must join
		text = wideCharacter.ReplaceAllString(text, "?")
	}
	return d.Quote(text)
}

func tableRecord(t *table.Table, d sqltext.Dialect, system bool) record {
	q := func(text string) string { return systemText(d, text) }
	if system {
		return record{"database": q(t.Database), "name": q(t.Name), "table": q(t.Name), "engine": q(t.Engine()), "engine_full": q(strings.TrimLeft(t.EngineClause()[len("ENGINE"):], " =")),
			"create_table_query": q(t.Definition(d)), "comment": q(t.Comment), "has_own_data": "1"}
	}
	r := record{"table_catalog": q("def"), "table_schema": q(t.Database), "table_name": q(t.Name), "table_type": q("BASE TABLE"), "engine": q(t.Engine()),
		"table_comment": q(t.Comment), "create_options": q(""), "temporary": q("N")}
	if d == sqltext.ClickHouse {
		r["table_catalog"] = q(t.Database)
	}
	return r
}

func columnRecord(t *table.Table, n int, d sqltext.Dialect, system bool) record {
	q := func(text string) string { return systemText(d, text) }
	c, place := t.Columns[n], strconv.Itoa(n+1)
	if system {
		return record{"database": q(t.Database), "table": q(t.Name), "name": q(c.Name), "column": q(c.Name), "type": q(t.ClickHouseType(n)), "position": place,
			"comment": q(t.Comments[c.Name]), "is_in_partition_key": map[bool]string{false: "0", true: "1"}[n >= len(t.Stored())]}
	}
	r := record{"table_schema": q(t.Database), "table_name": q(t.Name), "column_name": q(c.Name), "ordinal_position": place, "column_comment": q(t.Comments[c.Name]), "extra": q("")}
	if d == sqltext.ClickHouse {
		maps.Copy(r, record{"table_catalog": q(t.Database), "data_type": q(t.ClickHouseType(n)), "column_type": q(t.ClickHouseType(n)),
			"is_nullable": q(map[bool]string{false: "1", true: "0"}[c.NotNull])})
		return r
	}
	declared := mysqlDeclared(c.Type)
	family := strings.FieldsFunc(declared, func(r rune) bool { return r == '(' || r == ' ' })[0]
	maps.Copy(r, record{"table_catalog": q("def"), "data_type": q(family), "column_type": q(declared), "is_nullable": q(map[bool]string{false: "YES", true: "NO"}[c.NotNull]),
		"column_key": q(""), "privileges": q("select,insert"), "generation_expression": q(""), "is_generated": q("NEVER")})
	switch length := strconv.Itoa(c.Type.Length); c.Type.Kind {
	case rows.Text, rows.Binary:
		if c.Type.Length == 0 {
			length = "4294967295"
		}
		if r["character_maximum_length"] = length; c.Type.Kind == rows.Text {
			r["character_set_name"], r["collation_name"] = q("utf8mb4"), q("utf8mb4_general_ci")
		}
	case rows.Decimal:
		r["numeric_precision"], r["numeric_scale"] = length, strconv.Itoa(c.Type.Scale)
	case rows.Int:
		r["numeric_precision"], r["numeric_scale"] = strconv.Itoa(len(strconv.FormatUint(1<<(c.Type.Bits-1), 10))), "0"
	case rows.DateTime, rows.Timestamp:
		r["datetime_precision"] = strconv.Itoa(c.Type.Scale)
	}
	return r
}

// mysqlDeclared returns a type as MySQL's tools know it.
func mysqlDeclared(t rows.Type) string {
	switch {
	case t.Kind == rows.Bool:
		return "tinyint(1)"
	case t.Textual() && t.Length == 0:
		return t.MySQL()
	}
	return t.String()
}
