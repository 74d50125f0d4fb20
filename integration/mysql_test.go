package integration

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// A mysqlRoute is a server, and the address of the listener in front of it.
type mysqlRoute struct {
	name    string
	server  *services.MySQL
	address string
}

var mysqlRoutes []mysqlRoute

func eachMySQL(t *testing.T, test func(t *testing.T, route mysqlRoute)) {
	for _, route := range mysqlRoutes {
		t.Run(route.name, func(t *testing.T) { test(t, route) })
	}
}

// sameMySQL requires that a client sees the same through Sluice as directly, and returns that.
func sameMySQL(t *testing.T, route mysqlRoute, see func(login) string) string {
	t.Helper()
	see(direct(route.server.Address)) // the first run finds no tables, and cold caches
	want := see(direct(route.server.Address))
	require.Equal(t, want, see(as("ana", route.address)))
	return want
}

func (l login) openMySQL(options string) (*sql.DB, error) {
	return sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/shop?maxAllowedPacket=0&%s", l.user, l.password, l.address, options))
}

func (l login) mysql(t *testing.T, options string) *sql.Conn {
	t.Helper()
	db, err := l.openMySQL(options)
	require.NoError(t, err)
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = conn.Close(), db.Close() })
	return conn
}

func (l login) mysqlClient(stdin string, args ...string) (string, error) {
	return l.mysqlProgram(stack.Programs.MySQL, stdin, append(args, "shop")...)
}

func (l login) mysqlProgram(program, stdin string, args ...string) (string, error) {
	text, err := output(stdin, program, append([]string{"--no-defaults", "-h127.0.0.1", "-P" + l.port(), "-u" + l.user, "-p" + l.password}, args...)...)
	if _, rest, warned := strings.Cut(text, "can be insecure.\n"); warned {
		text = rest
	}
	return text, err
}

// describe prints all that a driver tells of some results.
func describe(rows *sql.Rows, err error) string {
	if err != nil {
		return err.Error() + "\n"
	}
	defer rows.Close()
	var out strings.Builder
	for more := true; more; more = rows.NextResultSet() {
		columns, _ := rows.ColumnTypes()
		values := make([]any, len(columns))
		for i, c := range columns {
			precision, scale, _ := c.DecimalSize()
			nullable, _ := c.Nullable()
			fmt.Fprintln(&out, c.Name(), c.DatabaseTypeName(), precision, scale, nullable)
			values[i] = new(any)
		}
		for rows.Next() {
			fmt.Fprint(&out, rows.Scan(values...))
			for _, value := range values {
				text, isBytes := (*value.(*any)).([]byte)
				if !isBytes {
					text, _ = json.Marshal(value)
				}
				fmt.Fprintf(&out, " %q", text)
			}
			fmt.Fprintln(&out)
		}
	}
	return fmt.Sprintln(out.String(), rows.Err())
}

func one[T any](t *testing.T, conn *sql.Conn, statement string, args ...any) (value T) {
	t.Helper()
	require.NoError(t, conn.QueryRowContext(t.Context(), statement, args...).Scan(&value))
	return value
}

func errorCode(t *testing.T, conn *sql.Conn, statement string) uint16 {
	t.Helper()
	_, err := conn.ExecContext(t.Context(), statement)
	var refusal *mysql.MySQLError
	require.ErrorAs(t, err, &refusal, statement)
	return refusal.Number
}

func TestMySQLStatementsAreUntouched(t *testing.T) {
	script := statements(t, "mysql.sql")
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		for name, run := range map[string]func(*sql.Conn, string) string{
			"text": func(conn *sql.Conn, s string) string { return describe(conn.QueryContext(t.Context(), s)) },
			"prepared": func(conn *sql.Conn, s string) string {
				prepared, err := conn.PrepareContext(t.Context(), s)
				if err != nil {
					return err.Error()
				}
				defer prepared.Close()
				return describe(prepared.QueryContext(t.Context()))
			},
		} {
			seen := sameMySQL(t, route, func(l login) (out string) {
				conn := l.mysql(t, "")
				for _, s := range script {
					out += s + "\n" + run(conn, s)
				}
				return out
			})
			require.Contains(t, seen, "1234567890123456.7891", name)
			require.Contains(t, seen, "08:00:00", name)
		}
		seen := sameMySQL(t, route, func(l login) string {
			text, _ := l.mysqlClient("DELIMITER $$$\n"+strings.Join(script, "$$$\n")+"$$$\n",
				"--force", "--comments", "--show-warnings", "--column-type-info", "--table", "-vv", "--default-character-set=utf8mb4")
			return text
		})
		require.Contains(t, seen, "Warning (Code 1292)")
	})
}

func TestMySQLBatches(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		_, err := route.server.Root.Exec("SET GLOBAL log_bin_trust_function_creators = 1")
		require.NoError(t, err)
		seen := sameMySQL(t, route, func(l login) (out string) {
			conn := l.mysql(t, "multiStatements=true")
			for _, batch := range append(statements(t, "mysql_batches.sql"), "SET NAMES gbk; SELECT HEX('\x81\\'); SELECT 2; SET NAMES utf8mb4") {
				out += describe(conn.QueryContext(t.Context(), batch))
			}
			return out
		})
		require.Equal(t, 1, strings.Count(seen, "Error "), seen)

		conn := as("ana", route.address).mysql(t, "")
		require.EqualValues(t, gomysql.ER_PARSE_ERROR, errorCode(t, conn, "SELECT 1; SELECT 2"), "a client that did not ask for batches")
		conn = as("ana", route.address).mysql(t, "multiStatements=true")
		for _, hidden := range []string{"SET sql_mode = 'NO_BACKSLASH_ESCAPES'; DO '\\'; KILL 1; -- '", "SET NAMES gbk; DO '\x81\\'; KILL 1; -- '"} {
			require.EqualValues(t, gomysql.ER_NO_SUCH_THREAD, errorCode(t, conn, hidden))
		}
	})
}

func TestMySQLLargePayloads(t *testing.T) {
	const frame = 1<<24 - 1
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		conn := as("ana", route.address).mysql(t, "multiStatements=true")
		// Each size puts the end of a packet on, or next to, the end of a frame.
		for _, size := range []int{frame - 5, frame - 4, frame, 2*frame - 9} {
			require.Equal(t, bytes.Repeat([]byte{0xFE}, size), one[[]byte](t, conn, fmt.Sprintf("SELECT REPEAT(x'FE', %d)", size)))
		}
		for _, size := range []int{frame - 19, frame - 18, frame - 17, 70 << 20} {
			require.Equal(t, size, one[int](t, conn, "SELECT LENGTH('"+strings.Repeat("x", size)+"')"))
		}
		require.Equal(t, 2*frame, one[int](t, conn, "SELECT LENGTH(?)", strings.Repeat("y", 2*frame)))
		require.Equal(t, frame, one[int](t, conn, "SET @long = '"+strings.Repeat(";", frame)+"'; SELECT LENGTH(@long)"))

		other, err := client.Connect(route.address, "ana", services.Password, "shop")
		require.NoError(t, err)
		defer other.Close()
		_, err = other.Execute("SET @long = '" + strings.Repeat("x", 65<<20) + "'")
		require.ErrorContains(t, err, "1153 (08S01): Sluice: the statement is longer than limits.statement_size")
		require.NoError(t, other.Ping(), "the connection lives on")
	})
}

func TestMySQLLoadDataLocal(t *testing.T) {
	const rows = 300_000 // enough packets for their numbers to wrap
	mysql.RegisterReaderHandler("rows", func() io.Reader { return strings.NewReader(strings.Repeat("7\tseven seven seven\n", rows) + "x\ty\n") })
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		seen := sameMySQL(t, route, func(l login) string {
			return describe(l.mysql(t, "multiStatements=true").QueryContext(t.Context(), `CREATE TEMPORARY TABLE loaded (n INT, s TEXT);
				LOAD DATA LOCAL INFILE 'Reader::rows' INTO TABLE loaded; SHOW WARNINGS; SELECT CONCAT(SUM(n)) FROM loaded`))
		})
		require.Contains(t, seen, fmt.Sprint(7*rows))
		require.Contains(t, seen, "Incorrect integer value")
	})
}

func TestMySQLWithAndWithoutEOFPackets(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		for _, deprecate := range []bool{true, false} {
			conn, err := client.Connect(route.address, "ana", services.Password, "shop", func(c *client.Conn) error {
				if !deprecate {
					c.UnsetCapability(gomysql.CLIENT_DEPRECATE_EOF)
				}
				return nil
			})
			require.NoError(t, err)
			defer conn.Close()
			require.Equal(t, deprecate, strings.Contains(conn.CapabilityString(), "CLIENT_DEPRECATE_EOF"))
			for statement, want := range map[string]int{"SELECT 1": 1, "SELECT 1 FROM DUAL WHERE 0": 0, "SHOW GRANTS": 2} {
				text, err := conn.Execute(statement)
				require.NoError(t, err)
				prepared, err := conn.Prepare(statement)
				require.NoError(t, err)
				binary, err := prepared.Execute()
				require.NoError(t, err)
				require.Equal(t, []int{want, want}, []int{text.RowNumber(), binary.RowNumber()}, statement)
			}
			result, err := conn.Execute("SELECT VERSION(), CONNECTION_ID()")
			require.NoError(t, err)
			version, _ := result.GetString(0, 0)
			id, _ := result.GetUint(0, 1)
			require.Equal(t, version, strings.TrimPrefix(conn.GetServerVersion(), "5.5.5-"))
			require.EqualValues(t, id, conn.GetConnectionID())
		}
	})
}

func TestMySQLKill(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		ana, other := as("ana", route.address), as("loader", route.address).mysql(t, "")
		sleeper := ana.mysql(t, "")
		id := one[string](t, sleeper, "SELECT CONNECTION_ID()")
		woke := make(chan string)
		go func() { woke <- describe(sleeper.QueryContext(context.Background(), "SELECT SLEEP(600)")) }()
		eventually(t, "the query runs", func() bool {
			return one[int](t, other, "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'SELECT SLEEP%' AND id = "+id) == 1
		})

		_, err := other.ExecContext(t.Context(), "SET @kill = 'KILL QUERY "+id+"'")
		require.NoError(t, err)
		for _, statement := range []string{"KILL QUERY " + id, "/*!50000 KILL */ " + id, "PREPARE k FROM 'KILL " + id + "'", "PREPARE k FROM @kill"} {
			require.EqualValues(t, gomysql.ER_KILL_DENIED_ERROR, errorCode(t, other, statement))
		}
		for _, statement := range []string{"KILL " + id + " + 0", "CREATE PROCEDURE k() KILL " + id} {
			require.EqualValues(t, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, errorCode(t, other, statement))
		}

		_, err = ana.mysql(t, "").ExecContext(t.Context(), "KILL QUERY "+id)
		require.NoError(t, err)
		<-woke
		require.Equal(t, id, one[string](t, sleeper, "SELECT CONNECTION_ID()"), "only the query was killed")

		_, err = as("dbadmin", route.address).mysql(t, "").ExecContext(t.Context(), "KILL "+id)
		require.NoError(t, err)
		eventually(t, "the connection ends", func() bool { return sleeper.PingContext(t.Context()) != nil })
	})
}

func TestMySQLAccountIsNotTheUsers(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		conn := as("ana", route.address).mysql(t, "")
		for _, statement := range []string{"SET PASSWORD = 'mine'", "SET PASSWORD = PASSWORD('mine')", "ALTER USER USER() IDENTIFIED BY 'mine'",
			"ALTER USER 'etl'@'%' IDENTIFIED BY 'mine'", "SHOW CREATE USER CURRENT_USER", `PREPARE p FROM "SET PASSWORD = 'mine'"`} {
			require.EqualValues(t, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, errorCode(t, conn, statement))
		}
		for _, statement := range []string{"SHOW GRANTS", "SHOW GRANTS FOR CURRENT_USER", "SHOW GRANTS FOR CURRENT_USER()"} {
			text, err := as("ana", route.address).mysqlClient(statement)
			require.NoError(t, err)
			require.Equal(t, "Grants for ana@%\nGRANT USAGE ON *.* TO `ana`@`%`\nGRANT ALL PRIVILEGES ON `shop`.* TO `ana`@`%`\n", text)
		}
	})
}

func TestMySQLLogins(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		// The backend forgets its cached logins, so Sluice's own takes the path with RSA.
		_, err := route.server.Root.Exec("FLUSH PRIVILEGES")
		require.NoError(t, err)
		for _, options := range [][]string{{"--get-server-public-key"}, {"--default-auth=mysql_native_password"}, {"--default-auth=caching_sha2_password"},
			{"--default-auth=sha256_password"}, {"--compression-algorithms=zlib,uncompressed"}} {
			text, err := as("ana", route.address).mysqlClient("SELECT 41 + 1", append(options, "--ssl-mode=DISABLED", "-N")...)
			require.NoError(t, err, "%v: %s", options, text)
			require.Contains(t, text, "42\n")
			text, _ = login{route.address, "ana", "wrong"}.mysqlClient("", options...)
			require.Contains(t, text, "ERROR 1045 (28000): Sluice: access denied")
		}
		text, _ := as("nobody", route.address).mysqlClient("")
		require.Contains(t, text, "wrong password, or no such user")
		text, _ = as("guest", route.address).mysqlClient("")
		require.Contains(t, text, "user guest has no account on backend")
		text, _ = as("ana", route.address).mysqlProgram(stack.Programs.MySQL, "", "mysql")
		require.Contains(t, text, "ERROR 1044", "the backend's own refusal of a database")

		text, err = as("ana", route.address).mysqlClient("SET @kept = 1;\nresetconnection\nSELECT @kept;", "-N")
		require.NoError(t, err)
		require.Equal(t, "NULL\n", text)
	})
}

func TestMySQLNativePasswordAccount(t *testing.T) {
	_, err := stack.MySQL.Root.Exec("CREATE USER legacy IDENTIFIED WITH mysql_native_password BY 'old-way'; GRANT SELECT ON shop.* TO legacy")
	require.NoError(t, err)
	s := serve(t, "{staff: ", "{ana: {username: legacy, password: old-way}, reader: {username: legacy, password: stale}, staff: ")
	require.Equal(t, "legacy@%", one[string](t, as("ana", s.Addresses["mysql"]).mysql(t, ""), "SELECT CURRENT_USER()"))
	text, _ := as("reader", s.Addresses["mysql"]).mysqlClient("")
	require.Contains(t, text, "backend shop refused the account that is configured for user reader")
}

func TestMySQLDump(t *testing.T) {
	route := mysqlRoutes[0]
	_, err := route.server.Root.Exec(`CREATE TABLE dumped (id INT PRIMARY KEY, note TEXT); INSERT INTO dumped VALUES (1, 'it''s; \\ "é"'), (2, NULL);
		CREATE TRIGGER stamp_dumped BEFORE UPDATE ON dumped FOR EACH ROW BEGIN SET NEW.note = 'a;b'; END`)
	require.NoError(t, err)
	dump := sameMySQL(t, route, func(l login) string {
		text, err := l.mysqlProgram(filepath.Join(filepath.Dir(stack.Programs.MySQL), "mysqldump"), "", "--skip-dump-date", "--no-tablespaces", "shop", "dumped")
		require.NoError(t, err, text)
		return text
	})
	text, err := as("ana", route.address).mysqlClient(strings.ReplaceAll(dump, "`root`@`localhost`", "`etl`@`%`")+"SELECT note FROM dumped", "-N", "--raw", "--default-character-set=utf8mb4")
	require.NoError(t, err, text)
	require.Equal(t, "it's; \\ \"é\"\nNULL\n", text)
}

// A pool finds a dead idle connection by its socket. That must work as it does directly.
func TestMySQLIdleConnectionEndsWithTheBackends(t *testing.T) {
	conn, err := client.Connect(gateway.Addresses["mysql"], "ana", services.Password, "shop")
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Execute("SET wait_timeout = 1")
	require.NoError(t, err)
	last, err := io.ReadAll(conn.Conn.Conn)
	require.NoError(t, err)
	require.Contains(t, string(last), "disconnected by the server because of inactivity")
}
