package integration

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func opsExec(t *testing.T, conn *sql.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := conn.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

// opsOrders makes the table shop.ops_orders on MySQL, and ops.orders on ClickHouse. Two of its three rows are ana's.
func opsOrders(t *testing.T) {
	t.Helper()
	const rows = " VALUES (1, 'ana'), (2, 'ana'), (3, 'reader')"
	_, err := stack.MySQL.Root.Exec("DROP TABLE IF EXISTS ops_orders; CREATE TABLE ops_orders (id INT, owner VARCHAR(20)); INSERT INTO ops_orders" + rows)
	require.NoError(t, err)
	database(t, "ops")
	onNode(t, 0, "CREATE TABLE ops.orders (id Int32, owner String) ENGINE = MergeTree ORDER BY id")
	onNode(t, 0, "INSERT INTO ops.orders"+rows)
}

func opsProtect(t *testing.T, s *services.Sluice) {
	t.Helper()
	const policy = "CREATE ACCESS POLICY ON %s FOR ROWS WHERE owner = CURRENT_USER() OR ENABLED_ROLE('loaders') ENABLE"
	opsExec(t, as("dbadmin", s.Addresses["mysql"]).mysql(t, ""), fmt.Sprintf(policy, "ops_orders"))
	as("dbadmin", s.Addresses["http"]).run(t, fmt.Sprintf(policy, "ops.orders"))
}

func opsBridge(t *testing.T, s *services.Sluice, user string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/", user, services.Password, s.Addresses["bridge"]))
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

var opsTool = []string{"users:", "audit: audit.jsonl\nusers:\n  tool: {password: " + services.Password + ", roles: [staff], may_act_as: [ana]}"}

func TestOpsAuditTellsWhoReadATable(t *testing.T) {
	t.Parallel()
	opsOrders(t)
	s := serve(t, opsTool...)
	opsProtect(t, s)
	onMySQL, onClickHouse := []string{"shop.ops_orders"}, []string{"ops.orders"}
	opsAwaitEntry(t, s, opsEntry{Event: "policy", User: "dbadmin", Tables: onMySQL, Outcome: "ok"})
	opsAwaitEntry(t, s, opsEntry{Event: "policy", User: "dbadmin", Tables: onClickHouse, Outcome: "ok"})
	slow := as("reader", s.Addresses["mysql"]).mysql(t, "")
	go func() { _, _ = slow.ExecContext(t.Context(), "SELECT SLEEP(600) FROM ops_orders") }()

	tool := as("tool", s.Addresses["mysql"]).mysql(t, "")
	opsExec(t, tool, "SET ROLE ana")
	opsAwaitEntry(t, s, opsEntry{Event: "role", User: "tool", Role: "ana", Outcome: "ok"})
	prepared, err := tool.PrepareContext(t.Context(), "SELECT id FROM ops_orders WHERE id < ?")
	require.NoError(t, err)
	const runs = 300
	for i := range runs {
		describe(tool.QueryContext(t.Context(), fmt.Sprint("SELECT id FROM ops_orders WHERE id < ", 10+i)))
		describe(prepared.Query(10 + i))
	}
	opsExec(t, tool, "SELECT 'not audited'")
	opsExec(t, as("loader", s.Addresses["mysql"]).mysql(t, ""), "UPDATE ops_orders SET id = id + 10")
	opsAwaitEntry(t, s, opsEntry{Event: "write", User: "loader", Tables: onMySQL, Rows: 3})

	native := as("ana", s.Addresses["native"]).native(t, clickhouse.CompressionLZ4)
	describe(native.Query("SELECT id AS native FROM ops.orders"))
	describe(opsBridge(t, s, "ana").Query("SELECT id AS bridge FROM ops.orders"))
	describe(opsBridge(t, s, "ana").Query("SELECT 'hunter2', CONCAT(owner, 'hunter2'), x FROM (SELECT owner, 1 AS x, 'hunter2' FROM ops.orders) t"))
	as("ana", s.Addresses["http"]).post(t, "wait_end_of_query=1", "SELECT id AS http FROM ops.orders")
	for _, route := range []string{"native", "`bridge`", "http"} {
		opsAwaitEntry(t, s, opsEntry{Event: "read", User: "ana", Tables: onClickHouse, Rows: 2, Version: 2, Statement: "SELECT id AS " + route + " FROM ops.orders"})
	}
	opsAwaitEntry(t, s, opsEntry{Event: "read", User: "reader", Tables: onMySQL, Outcome: "running"})
	as("dbadmin", s.Addresses["http"]).run(t, "KILL "+opsSessions(t, s, "dbadmin", "reader")[0][0])
	opsAwaitEntry(t, s, opsEntry{Event: "kill", User: "dbadmin", Outcome: "ok"})
	opsAwaitEntry(t, s, opsEntry{Event: "read", User: "reader", Outcome: "failed"})

	require.Zero(t, s.Drain())
	lines, count, rows := opsEntries(t, opsAuditFile(s), opsEntry{Event: "read", Login: "tool"}), 0, 0
	for _, e := range lines {
		require.Equal(t, []any{"ana", onMySQL, "SELECT id FROM ops_orders WHERE id < ?"}, []any{e.User, e.Tables, e.Statement})
		count, rows = count+e.Count, rows+e.Rows
	}
	require.Equal(t, []int{2 * runs, 4 * runs}, []int{count, rows})
	require.Less(t, len(lines), runs/2, "repeats share lines")
	opsRequireUnrecorded(t, s, "hunter2")
}

func TestOpsAuditLetsThroughAResultThatCannotBeWalked(t *testing.T) {
	opsOrders(t)
	s := serve(t, opsAudited...)
	opsProtect(t, s)
	onNode(t, 0, "CREATE TABLE ops.states ENGINE = MergeTree ORDER BY () AS SELECT 'ana' AS owner, uniqCombinedState(number) AS state FROM numbers(7)")
	as("dbadmin", s.Addresses["http"]).run(t, "CREATE ACCESS POLICY ON ops.states FOR ROWS WHERE owner = CURRENT_USER() ENABLE")
	require.Equal(t, "7\n", onNode(t, 1, "SELECT finalizeAggregation(state) FROM (SELECT state FROM "+as("ana", s.Addresses["native"]).remote("ops.states")+" LIMIT 9)"))
	require.Zero(t, s.Drain())
	read := opsEntries(t, opsAuditFile(s), opsEntry{Event: "read", User: "ana", Tables: []string{"ops.states"}, Outcome: "ok"})
	require.Zero(t, read[len(read)-1].Rows, "they are not known")
}

func TestOpsReloadFollowsRoles(t *testing.T) {
	opsOrders(t)
	s := serve(t, opsTool...)
	opsProtect(t, s)
	tool, reader, overHTTP := as("tool", s.Addresses["mysql"]).mysql(t, ""), as("reader", s.Addresses["mysql"]).mysql(t, ""), as("tool", s.Addresses["http"])
	opsExec(t, tool, "SET ROLE ana")
	overHTTP.post(t, "session_id=ops", "SET ROLE ana")
	prepared, err := reader.PrepareContext(t.Context(), "SELECT COUNT(*) FROM ops_orders")
	require.NoError(t, err)
	count := func() (n int) {
		require.NoError(t, prepared.QueryRow().Scan(&n))
		return n
	}
	require.Equal(t, 1, count())

	opsReload(t, s, "reader: {password: *password, roles: [staff", "reader: {password: *password, roles: [staff, loaders")
	require.Equal(t, 3, count(), "a prepared statement gets the user's new roles")
	require.Equal(t, 2, one[int](t, tool, "SELECT COUNT(*) FROM ops_orders"))
	require.Equal(t, "2\n", overHTTP.post(t, "session_id=ops", "SELECT count() FROM ops.orders").body)

	opsReload(t, s, ", may_act_as: [ana]", "")
	require.Error(t, tool.PingContext(t.Context()))
	plainClient.CloseIdleConnections()
	require.Contains(t, overHTTP.post(t, "session_id=ops", "SELECT 1").body, "may no longer act as ana")
}

func TestOpsChangesReachOtherGatewaysWithinASecond(t *testing.T) {
	opsOrders(t)
	a, b := opsPair(t, "ops_policies")
	ana, loader := as("ana", b.Addresses["mysql"]).mysql(t, ""), as("loader", b.Addresses["mysql"]).mysql(t, "")
	require.Equal(t, 3, one[int](t, ana, "SELECT COUNT(*) FROM ops_orders"))
	opsProtect(t, a)
	opsExec(t, as("loader", a.Addresses["mysql"]).mysql(t, ""),
		"CREATE EXTERNAL TABLE ops_copy (id bigint) STORED AS PARQUET LOCATION 's3://test/exports/ops_copy/'", "INSERT OVERWRITE ops_copy SELECT id FROM ops_orders")
	time.Sleep(time.Second)
	require.Equal(t, 2, one[int](t, ana, "SELECT COUNT(*) FROM ops_orders"))
	require.Equal(t, "2\n", as("ana", b.Addresses["http"]).run(t, "SELECT count() FROM ops.orders"))
	require.Equal(t, 3, one[int](t, loader, "SELECT COUNT(*) FROM ops_copy"))
}

func TestOpsTransfersAreAuditedAndCanBeKilled(t *testing.T) {
	opsOrders(t)
	s := serve(t, opsAudited...)
	loader, other := as("loader", s.Addresses["mysql"]).mysql(t, ""), as("loader", s.Addresses["mysql"]).mysql(t, "")
	opsExec(t, loader, "ALTER SESSION SET UDPARAMETER FOR awslib aws_secret='hunter2'", "ALTER SESSION SET UDPARAMETER FOR awslib aws_secret=''",
		`CREATE TABLE ops_out (id bigint) ENGINE='OSS' TABLE_PROPERTIES='{"url":"oss://test/exports/ops_out/", "accessid":"id", "accesskey":"hunter2"}'`,
		"INSERT INTO ops_out SELECT id FROM ops_orders")
	errorCode(t, loader, `SELECT sluice('CREATE TABLE ops_bad (id bigint) ENGINE=''OSS'' TABLE_PROPERTIES=''{"accesskey":"hunter2" "url"}''')`)
	e := opsAwaitEntry(t, s, opsEntry{Event: "transfer", Tables: []string{"shop.ops_out"}, Credentials: []string{"lake"}, Rows: 3, Outcome: "ok"})
	require.Contains(t, e.Locations[0], "test/exports/ops_out")

	backendID := one[string](t, loader, "SELECT CONNECTION_ID()")
	for _, id := range []string{backendID, opsSessions(t, s, "loader", backendID)[0][0]} {
		ended := make(chan uint16)
		go func() {
			ended <- errorCode(t, loader, "INSERT OVERWRITE ops_out SELECT id FROM ops_orders WHERE SLEEP(600) = 0")
		}()
		eventually(t, "the transfer waits", func() bool {
			return one[int](t, other, "SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'User sleep' AND id = "+backendID) == 1
		})
		require.EqualValues(t, 1, opsMetric(t, s, "sluice_transfers"))
		opsExec(t, other, "KILL QUERY "+id)
		require.EqualValues(t, 1317, <-ended)
		require.Equal(t, 3, one[int](t, loader, "SELECT COUNT(*) FROM ops_out"))
	}
	opsAwaitEntry(t, s, opsEntry{Event: "transfer", Outcome: "failed"})
	opsAwaitEntry(t, s, opsEntry{Event: "refusal"})
	opsRequireUnrecorded(t, s, "hunter2")
}
