package bridge

import gomysql "github.com/go-mysql-org/go-mysql/mysql"

// restoring reports whether the session is between the SET that starts a mysqldump and the one that ends it.
func (s *Session) restoring() bool {
	_, saved := s.userVariables["old_sql_mode"]
	return saved && s.variables["sql_mode"] == "NO_AUTO_VALUE_ON_ZERO"
}

var errRestore = Errorf(gomysql.ER_NOT_SUPPORTED_YET, "a dump has no ClickHouse engine, key or default, so it may not replace a table that exists; "+
	"restore it into another database, or drop the table first")

// guardRestore keeps a dump from dropping a table that it could not make again. Views and external tables are dumped whole.
func (t *translator) guardRestore(l nodes) {
	if !t.restoring() {
		return
	}
	name := nodes{l[len(l)-1]}
	var tables string
	switch {
	case t.restoreRefused && t.effect != reads: // a client that goes on would add the rows a second time
		panic(errRestore)
	case l.match(0, "DROP", "TABLE"):
		tables = "database = currentDatabase() AND name = ${name x}"
	case l.match(0, "DROP", "DATABASE"):
		tables = "database = ${name x}"
	default:
		return
	}
	t.Exists = t.fill("SELECT count() AS n FROM system.tables WHERE "+tables+" AND engine NOT IN ('View', 'OSS', 'ODPS') HAVING n = 0", holes{"x": name})
	t.Missing = errRestore
}
