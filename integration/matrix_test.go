//go:build debian

package integration

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// Each client lists the tables, then the columns of each. It runs matrixOrders
// with the values 2 and matrixOther under a row policy, and reads an external table.
const (
	matrixOrders = "SELECT id, note, price FROM matrix_orders WHERE id >= %s AND note <> %s ORDER BY id"
	matrixOther  = `it's \ not`
	matrixLake   = "SELECT id, word FROM matrix_lake ORDER BY id"
	matrixReport = "matrix_lake,matrix_orders\nid,region,note,price\nid,word\n2|Zoë's|12.25;5|last|-7.75\n1|one;2|two\n"
)

// A matrixClient returns its report.
type matrixClient struct {
	name      string
	listeners []string
	run       func(t *testing.T, l login) string
}

func TestMatrix(t *testing.T) {
	installed, err := services.InstallClients(func(step string) { t.Log(step) })
	require.NoError(t, err)
	t.Setenv("NODE_PATH", installed.NodeModules)
	t.Setenv("LC_ALL", "C.UTF-8")
	s := serve(t)
	matrixFixture(t, s)

	program := func(command ...string) func(*testing.T, login) string {
		return func(t *testing.T, l login) string {
			text, err := output("", command[0], append(command[1:], l.port(), l.user, l.password)...)
			require.NoError(t, err, text)
			return text
		}
	}
	const python, node = "testdata/matrix/clients.py", "testdata/matrix/clients.cjs"
	java := []string{"java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/mariadb-java-client.jar", "testdata/matrix/Matrix.java"}
	mysql, native, http := []string{"mysql", "bridge"}, []string{"native"}, []string{"http"}
	for _, c := range []matrixClient{
		{"mysql", mysql, matrixTerminal(stack.Programs.MySQL)},
		{"mariadb", mysql, matrixTerminal("mariadb")},
		{"mysqldump", mysql, matrixDump(s)},
		{"Connector-J", mysql, program(slices.Concat(java, []string{"useServerPrepStmts=false"})...)},
		{"Connector-J, prepared", mysql, program(slices.Concat(java, []string{"useServerPrepStmts=true"})...)},
		{"MariaDB ODBC", mysql, program(installed.Python, python, "odbc")},
		{"mysql-connector-python", mysql, program(installed.Python, python, "connector")},
		{"mysql-connector-python, pure", mysql, program(installed.Python, python, "pure connector")},
		{"SQLAlchemy", mysql, program(installed.Python, python, "sqlalchemy")},
		{"mysql2", mysql, program("node", node, "mysql2")},
		{"go-sql-driver", mysql, func(t *testing.T, l login) string { return matrixSQL(t, l.mysql(t, "")) }},
		{"clickhouse-client", native, matrixClickHouseClient},
		{"clickhouse-go, native", native, matrixClickHouseGo(clickhouse.Native)},
		{"clickhouse-go, HTTP", http, matrixClickHouseGo(clickhouse.HTTP)},
		{"clickhouse-driver", native, program("/usr/bin/python3", python, "clickhouse-driver")},
		{"clickhouse-connect", http, program(installed.Python, python, "clickhouse-connect")},
		{"clickhouse-js", http, program("node", node, "clickhouse")},
	} {
		for _, listener := range c.listeners {
			t.Run(c.name+" on "+listener, func(t *testing.T) {
				require.Equal(t, matrixReport, c.run(t, as("loader", s.Addresses[listener])))
			})
		}
	}
}

func matrixFixture(t *testing.T, s *services.Sluice) {
	require.NoError(t, stack.S3.Put("in/matrix/words.csv", "1,one\n2,two\n"))
	onNode(t, 0, "CREATE DATABASE IF NOT EXISTS shop")
	for _, listener := range []string{"mysql", "bridge"} {
		loader := as("loader", s.Addresses[listener]).mysql(t, "")
		bridgeExec(t, loader, "CREATE TABLE matrix_orders (id INT NOT NULL, region VARCHAR(8) NOT NULL, note VARCHAR(20) NOT NULL, price DECIMAL(9, 2) NULL, PRIMARY KEY (id))")
		bridgeExec(t, loader, "INSERT INTO matrix_orders VALUES (1, 'eu', 'first', NULL), (2, 'eu', ?, 12.25), (3, 'us', 'hidden', 1), (4, 'eu', ?, 1), (5, 'eu', 'last', -7.75)", "Zoë's", matrixOther)
		bridgeExec(t, loader, `CREATE TABLE matrix_lake (id bigint, word varchar) ENGINE='OSS' TABLE_PROPERTIES='{"url": "s3://test/in/matrix/"}'`)
		bridgeExec(t, as("dbadmin", s.Addresses[listener]).mysql(t, ""), "CREATE ACCESS POLICY ON matrix_orders FOR ROWS WHERE region = 'eu' ENABLE")
	}
}

// matrixRun makes the report of a client that gives rows as lines, with tabs between values.
func matrixRun(run func(statement string) string, orders string) string {
	names := func(statement string) (names []string) {
		for line := range strings.Lines(run(statement)) {
			name, _, _ := strings.Cut(strings.TrimSpace(line), "\t")
			names = append(names, name)
		}
		return names
	}
	tables := slices.DeleteFunc(names("SHOW TABLES"), func(name string) bool { return !strings.HasPrefix(name, "matrix_") })
	slices.Sort(tables)
	flat := func(rows string) string {
		return strings.NewReplacer("\t", "|", "\n", ";").Replace(strings.TrimSpace(rows))
	}
	return strings.Join([]string{strings.Join(tables, ","), strings.Join(names("DESCRIBE matrix_orders"), ","), strings.Join(names("DESCRIBE matrix_lake"), ","),
		flat(orders), flat(run(matrixLake)), ""}, "\n")
}

// matrixTerminal has variables for parameters.
func matrixTerminal(program string) func(*testing.T, login) string {
	return func(t *testing.T, l login) string {
		run := func(statement string) string {
			text, err := l.mysqlProgram(program, statement, "--skip-column-names", "--raw", "shop")
			require.NoError(t, err, text)
			return text
		}
		return matrixRun(run, run(`SET @least = 2, @other = 'it''s \\ not';`+fmt.Sprintf(matrixOrders, "@least", "@other")))
	}
}

// matrixDump restores a dump into a database of the MySQL backend that has no policy, and reports on the copy.
func matrixDump(gateway *services.Sluice) func(*testing.T, login) string {
	return func(t *testing.T, l login) string {
		dump, err := l.mysqlProgram(bridgeMySQLDump(), "", "--no-tablespaces", "shop", "matrix_orders", "matrix_lake")
		require.NoError(t, err, dump)
		database, target := "restored"+l.port(), as("loader", gateway.Addresses["mysql"])
		_, err = stack.MySQL.Root.Exec("CREATE DATABASE " + database + "; GRANT ALL ON " + database + ".* TO etl; GRANT SELECT ON " + database + ".* TO sluice")
		require.NoError(t, err)
		t.Cleanup(func() {
			_, err := stack.MySQL.Root.Exec(fmt.Sprintf("DROP DATABASE %s; REVOKE ALL ON %[1]s.* FROM etl, sluice", database))
			require.NoError(t, err)
		})
		text, err := target.mysqlProgram(stack.Programs.MySQL, dump, database)
		require.NoError(t, err, "%s\n%s", text, dump)
		conn := target.mysql(t, "")
		bridgeExec(t, conn, "USE "+database)
		return matrixSQL(t, conn)
	}
}

func matrixSQL(t *testing.T, conn *sql.Conn) string {
	return matrixRun(func(statement string) string { return bridgeText(t, conn, statement) }, bridgeText(t, conn, fmt.Sprintf(matrixOrders, "?", "?"), 2, matrixOther))
}

func matrixClickHouseGo(protocol clickhouse.Protocol) func(*testing.T, login) string {
	return func(t *testing.T, l login) string {
		db := clickhouse.OpenDB(&clickhouse.Options{Protocol: protocol, Addr: []string{l.address}, Auth: clickhouse.Auth{Database: "shop", Username: l.user, Password: l.password}})
		defer db.Close()
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		return matrixSQL(t, conn)
	}
}

// matrixClickHouseClient writes the values out, since Debian's client is older than parameters.
func matrixClickHouseClient(t *testing.T, l login) string {
	run := func(statement string) string {
		text, err := l.clickhouseClient("", "--database", "shop", "--format", "TabSeparatedRaw", "--query", statement)
		require.NoError(t, err, text)
		return text
	}
	return matrixRun(run, run(fmt.Sprintf(matrixOrders, "2", `'it\'s \\ not'`)))
}
