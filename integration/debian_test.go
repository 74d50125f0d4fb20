//go:build debian

package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// MariaDB joins the servers that every MySQL test runs against.
func init() {
	extraServices = append(extraServices, func() (func(), error) {
		server, err := services.StartMariaDB(filepath.Join(stack.Dir, "mariadb"))
		if err != nil {
			return nil, err
		}
		s, err := stack.ConfigureSluice(filepath.Join(stack.Dir, "mariadb-gateway"), strings.Replace(stack.Config(), stack.MySQL.Address, server.Address, 1))
		if err == nil {
			err = s.Start()
		}
		if err != nil {
			server.Stop()
			return nil, err
		}
		mysqlRoutes = append(mysqlRoutes, mysqlRoute{"MariaDB", server, s.Addresses["mysql"]})
		return func() { s.Stop(); server.Stop() }, nil
	})
	loaders["clickhouse-client"] = func(user, sql, data string) (string, error) {
		return as(user, gateway.Addresses["native"]).clickhouseClient(data, "--query", sql)
	}
}

func (l login) clickhouseArguments(args ...string) []string {
	return append([]string{"--host", "127.0.0.1", "--port", l.port(), "--user", l.user, "--password", l.password}, args...)
}

func (l login) clickhouseClient(stdin string, args ...string) (string, error) {
	text, err := output(stdin, "clickhouse-client", l.clickhouseArguments(args...)...)
	return strings.ReplaceAll(text, l.address, "SERVER"), err
}

func TestMySQLCLibrary(t *testing.T) {
	program := filepath.Join(t.TempDir(), "client")
	text, err := output("", "cc", "-o", program, "testdata/client.c", "-I/usr/include/mariadb", "-lmariadb")
	require.NoError(t, err, text)
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		seen := sameMySQL(t, route, func(l login) string {
			text, err := output("", program, l.port(), l.user, l.password, strings.Replace(l.user, "ana", "loader", 1))
			require.NoError(t, err, text)
			return text
		})
		for _, want := range []string{"2 |\n6 |\nNULL |\n8 |", "1 parameters, 0 columns", "1 2 3 4 5 |", "11 12 |", "SELECT 4 -> 4", "SELECT 6 -> error 1064", "change 0", "change 1 1045"} {
			require.Contains(t, seen, want)
		}
	})

	s := serve(t, "{staff: ", "{loader: {username: sluice, password: "+services.OwnPassword+"}, staff: ")
	text, err = output("", program, services.Port(s.Addresses["mysql"]), "ana", services.Password, "loader")
	require.NoError(t, err, text)
	require.Contains(t, text, "AS account -> sluice", "a change of user is a change of backend account")
}

func TestMySQLConnectorJ(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		for _, options := range []string{"useServerPrepStmts=true&useBulkStmts=true", "allowMultiQueries=true&rewriteBatchedStatements=true"} {
			require.Contains(t, sameMySQL(t, route, func(l login) string {
				text, err := output("", "java", "-cp", "/usr/share/java/mariadb-java-client.jar", "testdata/Client.java",
					"jdbc:mariadb://"+l.address+"/shop?allowPublicKeyRetrieval=true&"+options, l.user, l.password)
				require.NoError(t, err, text)
				return text
			}), "124750 it's; \\ 99 DECIMAL\ncancelled 1317")
		}
	})
}

func TestMariaDBClient(t *testing.T) {
	script := "DELIMITER $$$\n" + strings.Join(statements(t, "mysql.sql"), "$$$\n") + "$$$\nSELECT 1 /*M! + 41 */ /*!80000 + 1 */$$$\n"
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		require.Contains(t, sameMySQL(t, route, func(l login) string {
			text, _ := l.mysqlProgram("mariadb", script, "--force", "--comments", "--show-warnings", "--column-type-info", "--table", "shop")
			return text
		}), "1234567890123456.7891")
	})

	route := mysqlRoutes[1]
	conn := as("ana", route.address).mysql(t, "multiStatements=true")
	require.Equal(t, 2, one[int](t, conn, "BEGIN NOT ATOMIC DECLARE n INT DEFAULT 1; SET @n = n + 1; END; SELECT @n"))
	for _, statement := range []string{"/*M! KILL USER etl */", "EXECUTE IMMEDIATE 'KILL USER etl'", "SET @a = 1, PASSWORD = PASSWORD('mine')",
		"SET STATEMENT max_statement_time = 1 FOR SET PASSWORD = PASSWORD('mine')", "BEGIN NOT ATOMIC SET PASSWORD = PASSWORD('mine'); END"} {
		require.EqualValues(t, 1227, errorCode(t, conn, statement), statement)
	}
	require.EqualValues(t, 1235, errorCode(t, conn, "EXECUTE IMMEDIATE CONCAT('KI', 'LL 1')"))
}

func TestClickHouseClient(t *testing.T) {
	for _, compression := range []string{"0", "1"} {
		seen := sameNative(t, func(l login) (out string) {
			run := func(stdin string, args ...string) {
				text, _ := l.clickhouseClient(stdin, append([]string{"--compression", compression}, args...)...)
				out += text
			}
			for _, s := range statements(t, "clickhouse.sql") {
				run("", "--query", s)
			}
			run(strings.Repeat("5000,x,1.5,1927848600,\"[]\",,0\n", 200_000), "--query", "INSERT INTO same FORMAT CSV")
			run("5000\n1\n", "--query", "SELECT count() FROM same WHERE id IN wanted", "--external", "--file=-", "--name=wanted", "--structure=id UInt64")
			// It sends its settings in a binary form that depends on their types.
			run("", "--max_threads=3", "--totals_mode=before_having", "--totals_auto_threshold=0.25", "--format_csv_delimiter=;", "--max_execution_time=77",
				"--priority=2", "--query", "SELECT name, value FROM system.settings WHERE changed ORDER BY name")
			return out
		})
		require.Contains(t, seen, "200001\n")
		require.Contains(t, seen, "totals_auto_threshold\t0.25")
	}

	client := exec.Command("clickhouse-client", as("ana", gateway.Addresses["native"]).clickhouseArguments("--query_id", "interrupted", "--query", endless)...)
	require.NoError(t, client.Start())
	eventually(t, "the query runs", func() bool { return running(t, "interrupted") })
	require.NoError(t, client.Process.Signal(syscall.SIGINT))
	require.NoError(t, client.Wait())
	eventually(t, "the query ends", func() bool { return !running(t, "interrupted") })
}

func TestClickHouseDriverForPython(t *testing.T) {
	require.Contains(t, sameNative(t, func(l login) string {
		text, err := output("", "/usr/bin/python3", "testdata/client.py", l.port(), l.user, l.password)
		require.NoError(t, err, text)
		return text
	}), "error 47\n[('still here',)]")
}

// Debian's server is from 2018. Both old and new clients must get from it what they get directly.
func TestOldClickHouseServer(t *testing.T) {
	dir, address := t.TempDir(), services.FreeAddress()
	account := "<%s><password>%s</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></%[1]s>"
	require.NoError(t, services.WriteFiles(dir, map[string]string{"config.xml": fmt.Sprintf(`<yandex><logger><console>1</console></logger><path>%s/</path>
		<listen_host>127.0.0.1</listen_host><tcp_port>%s</tcp_port><mark_cache_size>5368709120</mark_cache_size><timezone>UTC</timezone>
		<profiles><default/></profiles><quotas><default/></quotas><users>%s</users></yandex>`, dir, services.Port(address),
		fmt.Sprintf(account, "etl", services.ETLPassword)+fmt.Sprintf(account, "sluice", services.OwnPassword)+fmt.Sprintf(account, "default", ""))}))
	server, err := services.Start(exec.Command("/usr/sbin/clickhouse-server", "--config-file", filepath.Join(dir, "config.xml")), dir, services.Accepts(address))
	require.NoError(t, err)
	defer server.Stop()
	s := serve(t, stack.ClickHouse[0].Native+", "+stack.ClickHouse[1].Native+"]", address+"]\n    inline_keys: true")

	see := func(l login) string {
		text, err := l.clickhouseClient("", "--max_threads=2", "--max_streams_to_max_threads_ratio=2", "--multiquery", "--query",
			`DROP TABLE IF EXISTS t; CREATE TABLE t (n UInt64) ENGINE = Memory; INSERT INTO t VALUES (1), (2);
			SELECT count() FROM (SELECT number FROM numbers(1000000) GROUP BY number); SELECT n FROM t ANY INNER JOIN (SELECT toUInt64(2) AS n) USING n`)
		require.NoError(t, err, text)
		driver, err := output("", "/usr/bin/python3", "-c", fmt.Sprintf(
			"import clickhouse_driver; print(clickhouse_driver.Client('127.0.0.1', port=%s, user=%q, password=%q).execute('SELECT sum(n) FROM t'))", l.port(), l.user, l.password))
		require.NoError(t, err, driver)
		return text + driver
	}
	want := see(direct(address))
	require.Equal(t, want, see(as("ana", s.Addresses["native"])))
	require.Contains(t, want, "1000000\n2\n[(3,)]\n")
}
