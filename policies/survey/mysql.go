package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// MySQL reads MySQL and MariaDB.
type MySQL struct{ Dialect sqltext.Dialect }

const mysqlOwnDatabases = `('information_schema', 'performance_schema', 'mysql', 'sys')`

const (
	mysqlTables = `SELECT TABLE_SCHEMA, TABLE_NAME, IF(TABLE_TYPE = 'VIEW', 'View', ENGINE) FROM information_schema.TABLES WHERE TABLE_SCHEMA NOT IN ` + mysqlOwnDatabases
	mysqlViews  = `SELECT TABLE_SCHEMA, TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA NOT IN ` + mysqlOwnDatabases
	// The routines of sys are long, and all but a few read what other sessions run.
	mysqlPrograms = `SELECT ROUTINE_SCHEMA, ROUTINE_NAME, CONCAT(ROUTINE_TYPE), '',
			IF(ROUTINE_SCHEMA = 'sys', IF(ROUTINE_NAME LIKE 'format%', 'RETURN', ''), ROUTINE_DEFINITION) FROM information_schema.ROUTINES`
	mysqlTriggers = `SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, 'TRIGGER', TRIGGER_NAME, ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA <> 'sys'`
	mysqlEvents   = `SELECT EVENT_SCHEMA, EVENT_NAME, 'EVENT', '', EVENT_DEFINITION FROM information_schema.EVENTS`
)

func (m MySQL) definitions(ctx context.Context, conns []Conn) (policies.Definitions, error) {
	d := policies.Definitions{Relations: map[policies.Name]policies.Relation{}}
	views, programs := map[policies.Name]string{}, map[[4]string]string{}
	var sights []triggerSight
	all, err := askEach(ctx, conns, func(int) []string {
		return []string{"SELECT @@lower_case_table_names", "SHOW GRANTS", mysqlTables, mysqlViews, mysqlPrograms, mysqlTriggers, mysqlEvents}
	})
	if err != nil {
		return d, err
	}
	for _, answers := range all {
		d.FoldsNames = !slices.Equal(slices.Concat(answers[0]...), []string{"0"})
		sights = append(sights, m.readGrants(slices.Concat(answers[1]...)))
		for _, row := range answers[2] {
			name := policies.Name{Database: row[0], Table: row[1]}
			d.Relations[d.Fold(name)] = policies.Relation{Name: name, Engine: row[2]}
		}
		for _, row := range answers[3] {
			name := d.Fold(policies.Name{Database: row[0], Table: row[1]})
			views[name] = cmp.Or(views[name], row[2])
		}
		for _, row := range slices.Concat(answers[4:]...) {
			programs[[4]string(row)] = cmp.Or(programs[[4]string(row)], row[4])
		}
	}
	for name, r := range d.Relations {
		r.TriggersUnseen = r.Engine != policies.View && !slices.ContainsFunc(sights, func(s triggerSight) bool { return s.sees(r.Name) })
		if r.Text = views[name]; r.Engine == policies.View && r.Text == "" {
			r.Unseen = "Sluice cannot read its definition (grant SELECT and SHOW VIEW to Sluice's account)"
		}
		d.Relations[name] = r
	}
	for _, key := range slices.SortedFunc(maps.Keys(programs), func(a, b [4]string) int { return slices.Compare(a[:], b[:]) }) {
		d.Programs = append(d.Programs, policies.Program{Name: policies.Name{Database: key[0], Table: key[1]}, Kind: key[2], Text: programs[key]})
	}
	return d, nil
}

// A triggerSight says where an account has the TRIGGER privilege. Without it, triggers are not even listed.
type triggerSight struct {
	everywhere bool
	revoked    []string
	// databases holds a grant for each pattern. Where several match, the server goes by one.
	databases map[string]databaseGrant
	tables    []policies.Name
}

type databaseGrant struct {
	pattern *regexp.Regexp
	given   bool
}

var likePattern = strings.NewReplacer(`\\_`, `_`, `\\%`, `%`, `_`, `.`, `%`, `.*`)

func (m MySQL) readGrants(lines []string) triggerSight {
	s, mode := triggerSight{databases: map[string]databaseGrant{}}, sqltext.Mode{Dialect: m.Dialect, Session: sqltext.NewSession("ANSI_QUOTES", "utf8mb4")}
	for _, line := range lines {
		lexer := sqltext.NewLexer(line, mode)
		verb, given := lexer.Next(), false
		for token := lexer.Next(); token.Kind != sqltext.End && !token.Is("ON"); token = lexer.Next() {
			given = given || token.IsAny("TRIGGER", "ALL")
		}
		database, dot, table := lexer.Next(), lexer.Next(), lexer.Next()
		switch name := mode.Value(database); {
		case !dot.Is("."):
		case verb.Is("REVOKE"):
			if given {
				s.revoked = append(s.revoked, name)
			}
		case database.Is("*"):
			s.everywhere = s.everywhere || given
		case table.Is("*"):
			if pattern, err := regexp.Compile("^" + likePattern.Replace(regexp.QuoteMeta(name)) + "$"); err == nil {
				s.databases[name] = databaseGrant{pattern, given || s.databases[name].given}
			}
		case given:
			s.tables = append(s.tables, policies.Name{Database: name, Table: mode.Value(table)})
		}
	}
	return s
}

func (s triggerSight) sees(table policies.Name) bool {
	if s.everywhere && !slices.Contains(s.revoked, table.Database) || slices.Contains(s.tables, table) {
		return true
	}
	matched := false
	for _, grant := range s.databases {
		if grant.pattern.MatchString(table.Database) {
			if matched = true; !grant.given {
				return false
			}
		}
	}
	return matched
}

func (m MySQL) columnsSQL(names []policies.Name) string {
	// There is one part for each database, since MySQL takes far longer to plan a part than to run it.
	tables, indexes := map[string][]string{}, map[string]string{}
	for i, name := range names {
		table := m.Dialect.Quote(name.Table)
		tables[name.Database] = append(tables[name.Database], table)
		indexes[name.Database] += fmt.Sprintf(" WHEN HEX(%s) THEN %d", table, i)
	}
	var parts []string
	for database, index := range indexes {
		// The first two conditions keep MariaDB from opening every table.
		parts = append(parts, fmt.Sprintf(`SELECT CASE HEX(TABLE_NAME)%s END, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, GENERATION_EXPRESSION, EXTRA, COLUMN_KEY, ORDINAL_POSITION
			FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = %s AND TABLE_NAME IN (%s) AND CASE HEX(TABLE_NAME)%[1]s END IS NOT NULL`,
			index, m.Dialect.Quote(database), strings.Join(tables[database], ", ")))
	}
	return strings.Join(parts, " UNION ALL ") + " ORDER BY 1, 8"
}

// MySQL escapes a generated column's expression once more than MariaDB does.
var unescape = strings.NewReplacer(`\\`, `\`, `\'`, `'`)

func (m MySQL) parseColumn(row []string) policies.Column {
	c := policies.Column{Name: row[0], Type: row[1], Collation: row[2], Expression: row[3],
		Virtual: strings.Contains(row[4], "VIRTUAL"), Hidden: strings.Contains(row[4], "INVISIBLE"), Indexed: row[5] != ""}
	if m.Dialect == sqltext.MySQL {
		c.Expression = unescape.Replace(c.Expression)
	}
	return c
}
