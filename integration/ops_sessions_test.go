package integration

import (
	"database/sql"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// opsSessions returns the rows of SHOW SESSIONS that hold all the words.
func opsSessions(t *testing.T, s *services.Sluice, user string, words ...string) (rows [][]string) {
	t.Helper()
lines:
	for line := range strings.Lines(as(user, s.Addresses["http"]).run(t, "SHOW SESSIONS")) {
		for _, word := range words {
			if !strings.Contains(line, "\t"+word+"\t") {
				continue lines
			}
		}
		rows = append(rows, strings.Split(line, "\t"))
	}
	return rows
}

const opsEndlessOnMySQL = "SELECT 1 /* endless */ FROM information_schema.engines WHERE SLEEP(600)"
const opsEndless = "SELECT sum(sleepEachRow(0.1)) FROM system.numbers SETTINGS max_block_size = 1"

// opsStartEndless starts on each route a statement that only a kill ends, and returns their errors by protocol.
func opsStartEndless(t *testing.T, s *services.Sluice, user string) (ended map[string]chan error, mysql *sql.Conn) {
	t.Helper()
	mysql, ended = as(user, s.Addresses["mysql"]).mysql(t, ""), map[string]chan error{}
	native := as(user, s.Addresses["native"]).native(t, clickhouse.CompressionNone)
	for protocol, run := range map[string]func() error{
		"mysql": func() error {
			return mysql.QueryRowContext(t.Context(), opsEndlessOnMySQL).Scan(new(int))
		},
		"clickhouse": func() error { return native.QueryRow(opsEndless).Scan(new(int)) },
		"clickhouse-http": func() error {
			r, err := as(user, s.Addresses["http"]).request("", strings.NewReader(opsEndless))
			return fmt.Errorf("%s %w", r.body, err)
		},
	} {
		done := make(chan error, 1)
		ended[protocol] = done
		go func() { done <- run() }()
	}
	opsAwaitEndless(t, 3)
	return ended, mysql
}

func opsAwaitEndless(t *testing.T, count int) {
	t.Helper()
	eventually(t, fmt.Sprint(count, " statements run on the backends"), func() bool {
		var onMySQL int
		require.NoError(t, stack.MySQL.Root.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'SELECT 1 /* endless%'").Scan(&onMySQL))
		return onMySQL+strings.Count(onNode(t, 0, "SELECT 1 FROM system.processes WHERE query = '"+opsEndless+"'"), "1") == count
	})
}

func TestOpsSessionsAreListedAndKilledByTheirUser(t *testing.T) {
	s := serve(t)
	ended, mysql := opsStartEndless(t, s, "ana")
	require.Empty(t, opsSessions(t, s, "reader", "ana"))
	require.Len(t, opsSessions(t, s, "dbadmin", "ana", "running"), 3)
	listing, err := as("ana", s.Addresses["mysql"]).mysqlClient("SHOW SESSIONS")
	require.NoError(t, err)
	require.Contains(t, listing, "id\tuser\tlogin\tclient\tprotocol\tbackend\tserver\tserver_id\tconnected\tstate\tseconds\n")
	require.Contains(t, as("ana", s.Addresses["http"]).run(t, "SELECT sluice('SHOW SESSIONS') FORMAT JSONEachRow"), `"protocol":"mysql"`)

	other, own := as("reader", s.Addresses["mysql"]).mysql(t, ""), as("ana", s.Addresses["native"]).native(t, clickhouse.CompressionNone)
	for _, row := range opsSessions(t, s, "dbadmin", "ana", "running") {
		require.EqualValues(t, 1095, errorCode(t, other, "KILL "+row[0]))
		as("reader", s.Addresses["http"]).refused(t, "KILL QUERY "+row[0], "not owner")
		_, err := own.Exec("KILL QUERY " + row[0])
		require.NoError(t, err)
		require.Regexp(t, "interrupted|cancelled", <-ended[row[4]], row[4])
	}
	require.Equal(t, 1, one[int](t, mysql, "SELECT 1"), "the session outlives its statement")
	as("ana", s.Addresses["http"]).refused(t, "KILL 7", "Unknown thread id")

	ended, mysql = opsStartEndless(t, s, "loader")
	admin := as("dbadmin", s.Addresses["mysql"]).mysql(t, "")
	for _, row := range opsSessions(t, s, "dbadmin", "loader", "running") {
		_, err := admin.ExecContext(t.Context(), "KILL "+row[0])
		require.NoError(t, err)
		require.Error(t, <-ended[row[4]])
	}
	opsAwaitEndless(t, 0)
	require.Error(t, mysql.PingContext(t.Context()))
}

func TestOpsStalledLoginsHoldFewBackendConnections(t *testing.T) {
	s := serve(t, "users:", "limits: {login_time: 9s}\nusers:")
	_, err := s.Admin("/readyz")
	require.NoError(t, err)
	for range 200 {
		conn, err := net.Dial("tcp", s.Addresses["mysql"])
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
		require.NoError(t, err)
	}
	var held int
	require.NoError(t, stack.MySQL.Root.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'unauthenticated user'").Scan(&held))
	require.Less(t, held, 40)
	require.Equal(t, allFine, eachRoute(t, s))

	// What a client such as mysql does on Ctrl-C, with the id from its greeting.
	late, err := client.Connect(s.Addresses["mysql"], "ana", services.Password, "shop")
	require.NoError(t, err)
	defer late.Close()
	ended := make(chan error)
	go func() {
		_, err := late.Execute(opsEndlessOnMySQL)
		ended <- err
	}()
	opsAwaitEndless(t, 1)
	_, err = as("ana", s.Addresses["mysql"]).mysql(t, "").ExecContext(t.Context(), fmt.Sprint("KILL QUERY ", late.GetConnectionID()))
	require.NoError(t, err)
	require.ErrorContains(t, <-ended, "interrupted")
}

func TestOpsClientThatStallsInsideAStatementIsCutOff(t *testing.T) {
	s := serve(t, "users:", "limits: {stall_time: 200ms}\nusers:")
	nativeLogin := fmt.Sprintf("\x00\x01x\x01\x01\x8c\xa9\x03\x00\x03ana%c%s", len(services.Password), services.Password)
	for listener, start := range map[string]string{
		"native": nativeLogin + "\x01\x20abc",
		"http":   "POST /?user=ana&password=" + services.Password + " HTTP/1.1\r\nContent-Length: 100\r\n\r\nSELECT",
	} {
		require.Contains(t, opsLastWords(t, s.Addresses[listener], start), "limits.stall_time", listener)
	}
	idle := as("ana", s.Addresses["mysql"]).mysql(t, "")
	require.Equal(t, 0, one[int](t, idle, "SELECT SLEEP(0.5)"), "waiting for the backend is no stall")
	opsStallMySQL(t, s)
	require.Equal(t, 1, one[int](t, idle, "SELECT 1"), "nor is idling")
}

func TestOpsDrainEndsWhatOutlastsItsTime(t *testing.T) {
	s := serve(t, "users:", "limits: {drain_time: 200ms}\nusers:")
	ended, _ := opsStartEndless(t, s, "ana")
	require.Zero(t, s.Drain())
	for _, result := range ended {
		require.Error(t, <-result)
	}
	opsAwaitEndless(t, 0)
}
