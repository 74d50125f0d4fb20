package rewrite

import (
	"cmp"
	"fmt"
	"strings"

	"sluice/credentials"
	"sluice/external/table"
	"sluice/sqltext"
)

// showing returns a query for a SHOW or a DESCRIBE whose answer has external tables in it.
// Most are put to the system tables, which extendSystemTable then completes.
func (p *phrase) showing() (string, error) {
	clickhouse := p.r.Mode.Dialect == sqltext.ClickHouse
	switch {
	case p.acceptAny("DESCRIBE", "DESC"), !clickhouse && p.accept("EXPLAIN"):
		p.accept("TABLE")
		return p.about(func(t *table.Table) string {
			if clickhouse {
				return "DESCRIBE TABLE null(" + p.r.Mode.Dialect.Quote(t.Structure(nil, "")) + ") " + p.rest()
			} else if p.ended() {
				return p.showColumns(t, false, "")
			}
			return p.showColumns(t, false, "WHERE Field LIKE "+p.r.Mode.Dialect.Quote(p.value(p.i)))
		})
	case p.accept("EXISTS"):
		p.accept("TABLE")
		return p.about(func(*table.Table) string { return "SELECT toUInt8(1) AS result" })
	case p.accept("SHOW", "CREATE"), clickhouse && p.match(0, "SHOW", "TABLE") && p.accept("SHOW"):
		p.accept("TABLE")
		return p.about(func(t *table.Table) string {
			definition := t.Definition(p.r.Mode.Dialect)
			if clickhouse {
				return selectRows(p.r.Mode.Dialect, []string{"statement"}, [][]string{{definition}})
			}
			return selectRows(p.r.Mode.Dialect, []string{"Table", "Create Table"}, [][]string{{t.Name, definition}})
		})
	case !p.accept("SHOW"):
		return "", errNotOurs
	}
	p.accept("EXTENDED")
	switch full := p.accept("FULL"); {
	case p.accept("TABLES"):
		return p.inDatabase(func(database string) string { return p.showTables(database, full) })
	case p.accept("TABLE", "STATUS"):
		return p.inDatabase(p.showStatus)
	case p.acceptAny("COLUMNS", "FIELDS") && p.acceptAny("FROM", "IN"):
		return p.about(func(t *table.Table) string { return p.showColumns(t, full, p.filter("Field")) })
	case p.acceptAny("INDEX", "INDEXES", "KEYS") && p.acceptAny("FROM", "IN"):
		return p.about(func(*table.Table) string {
			return selectRows(p.r.Mode.Dialect, strings.Fields("Table Non_unique Key_name Seq_in_index Column_name Collation Cardinality Sub_part Packed Null Index_type Comment Index_comment"), nil)
		})
	}
	return "", errNotOurs
}

// about moves past a table's name and its database's, and has answer write the query if that is an external table.
func (p *phrase) about(answer func(*table.Table) string) (string, error) {
	w, ok := p.tableAt(p.i)
	if p.i = w.to; p.acceptAny("FROM", "IN") {
		w.database, p.i, _ = p.nameAt(p.i)
	}
	if !ok || p.next().Is("(") {
		return "", errNotOurs
	}
	t, err := p.r.externalTable(w)
	if t == nil || err != nil {
		return "", cmp.Or(err, errNotOurs)
	}
	if seen, err := p.r.seen([]*table.Table{t}, true); len(seen) == 0 {
		_, denied := p.r.mayOpen(t, credentials.Read)
		return "", cmp.Or(err, denied, error(Refusef(Denied, "user %s may not read %s: its store refuses the session's keys", p.r.User.Name, t)))
	}
	return answer(t), nil
}

// inDatabase moves past a database's name, and has answer write the query if the user sees external tables there.
func (p *phrase) inDatabase(answer func(database string) string) (string, error) {
	var w tableWords
	if p.acceptAny("FROM", "IN") {
		w.database, p.i, _ = p.nameAt(p.i)
	}
	database, err := p.r.databaseOf(w)
	if err != nil {
		return "", err
	}
	tables, err := p.r.tablesIn(database)
	if err == nil {
		tables, err = p.r.seen(tables, false)
	}
	if len(tables) == 0 || err != nil {
		return "", cmp.Or(err, errNotOurs)
	}
	return answer(tables[0].Database), nil
}

// filter returns the LIKE or the WHERE that comes next, as a WHERE.
func (p *phrase) filter(column string) string {
	from := p.i
	if p.i = p.find(p.i, "LIMIT", "SETTINGS"); p.i == from {
		return ""
	} else if p.at(from).Is("WHERE") {
		return p.source(span{from, p.i})
	}
	return "WHERE " + p.r.Mode.Dialect.QuoteName(column) + " " + p.source(span{from, p.i})
}

func (p *phrase) showTables(database string, full bool) string {
	d := p.r.Mode.Dialect
	if d == sqltext.ClickHouse {
		columns := map[bool]string{false: "name", true: "name, engine"}[full]
		return fmt.Sprintf("SELECT %s FROM (SELECT * FROM system.tables WHERE database = %s) %s ORDER BY name %s", columns, d.Quote(database), p.filter("name"), p.rest())
	}
	label := "Tables_in_" + database
	columns := "TABLE_NAME AS " + d.QuoteName(label)
	shown := d.QuoteName(label)
	if p.next().Is("LIKE") {
		shown += " AS " + d.QuoteName(label+" ("+p.value(p.i+1)+")")
	}
	if full {
		columns, shown = columns+", TABLE_TYPE AS Table_type", shown+", Table_type"
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT %s FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s) AS shown %s ORDER BY 1 LIMIT %s", shown, columns, d.Quote(database), p.filter(label), noLimit)
}

// noLimit keeps sql_select_limit from cutting what stands for a SHOW.
const noLimit = "18446744073709551615"

// showStatus calls an external table FEDERATED, which tells mysqldump that its rows are not the database's to dump.
func (p *phrase) showStatus(database string) string {
	return "SELECT * FROM (SELECT TABLE_NAME AS Name, IF(ENGINE IN ('OSS', 'ODPS'), 'FEDERATED', ENGINE) AS Engine, VERSION AS Version, ROW_FORMAT AS Row_format, " +
		"TABLE_ROWS AS `Rows`, AVG_ROW_LENGTH AS Avg_row_length, DATA_LENGTH AS Data_length, MAX_DATA_LENGTH AS Max_data_length, INDEX_LENGTH AS Index_length, " +
		"DATA_FREE AS Data_free, AUTO_INCREMENT AS Auto_increment, CREATE_TIME AS Create_time, UPDATE_TIME AS Update_time, CHECK_TIME AS Check_time, " +
		"TABLE_COLLATION AS Collation, CHECKSUM AS Checksum, CREATE_OPTIONS AS Create_options, TABLE_COMMENT AS Comment FROM information_schema.TABLES " +
		"WHERE TABLE_SCHEMA = " + p.r.Mode.Dialect.Quote(database) + ") AS shown " + p.filter("Name") + " ORDER BY 1 LIMIT " + noLimit
}

func (p *phrase) showColumns(t *table.Table, full bool, filter string) string {
	d := p.r.Mode.Dialect
	where := " WHERE table_schema = " + d.Quote(t.Database) + " AND table_name = " + d.Quote(t.Name) + ") AS shown "
	if d == sqltext.ClickHouse {
		return "SELECT field, type, `null`, key, default, extra FROM (SELECT column_name AS field, field AS Field, column_type AS type, if(is_nullable = '1', 'YES', 'NO') AS `null`, " +
			"'' AS key, CAST(NULL AS Nullable(String)) AS default, '' AS extra FROM information_schema.columns" + where + filter + " ORDER BY field " + p.rest()
	}
	shown := "Field, Type, `Null`, `Key`, `Default`, Extra"
	if full {
		shown = "Field, Type, Collation, `Null`, `Key`, `Default`, Extra, Privileges, Comment"
	}
	return "SELECT " + shown + " FROM (SELECT COLUMN_NAME AS Field, COLUMN_TYPE AS Type, COLLATION_NAME AS Collation, IS_NULLABLE AS `Null`, COLUMN_KEY AS `Key`, " +
		"COLUMN_DEFAULT AS `Default`, EXTRA AS Extra, PRIVILEGES AS Privileges, COLUMN_COMMENT AS Comment, ORDINAL_POSITION FROM information_schema.COLUMNS" +
		where + filter + " ORDER BY ORDINAL_POSITION LIMIT " + noLimit
}
