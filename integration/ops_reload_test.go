package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

func opsReload(t *testing.T, s *services.Sluice, replacements ...string) {
	t.Helper()
	line, err := s.Reload(replacements...)
	require.NoError(t, err)
	require.Contains(t, line, `msg="configuration reloaded"`)
}

func opsMetric(t *testing.T, s *services.Sluice, series string) float64 {
	t.Helper()
	value, err := s.Metric(series)
	require.NoError(t, err)
	return value
}

// opsLastWords sends some bytes, and returns all that comes back until the gateway hangs up.
func opsLastWords(t *testing.T, address, start string) string {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, start)
	require.NoError(t, err)
	text, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(text)
}

// opsStallMySQL sends half a statement, and requires the gateway to hang up.
func opsStallMySQL(t *testing.T, s *services.Sluice) {
	t.Helper()
	conn, err := client.Connect(s.Addresses["mysql"], "ana", services.Password, "shop")
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = conn.Write([]byte("\x40\x00\x00\x00\x03SELECT"))
	require.NoError(t, err)
	_, err = io.ReadAll(conn.Conn.Conn)
	require.NoError(t, err)
}

func TestOpsReloadKeepsSessions(t *testing.T) {
	s := serve(t)
	require.NoError(t, stack.S3.Put("in/ops.csv", "7\n"))
	const read = "SELECT n FROM s3('s3://test/in/ops.csv', 'CSV', 'n UInt8')"
	mysql, native := as("ana", s.Addresses["mysql"]).mysql(t, ""), as("ana", s.Addresses["native"]).native(t, clickhouse.CompressionNone)
	native.SetMaxOpenConns(1)
	id := one[int](t, mysql, "SELECT CONNECTION_ID()")
	_, err := native.Exec("CREATE TEMPORARY TABLE kept (n UInt8)")
	require.NoError(t, err)
	as("ana", s.Addresses["http"]).refused(t, read, "may not read")

	added := services.FreeAddress()
	opsReload(t, s, "to: [loaders]", "to: [loaders, ana]", "users:", "users:\n  newcomer: {password: fresh, roles: [staff]}",
		"backends:", "backends:\n  other: {type: mysql, addresses: ["+stack.MySQL.Address+"], account: {username: sluice, password: "+services.OwnPassword+
			"}, accounts: {newcomer: {username: etl, password: "+services.ETLPassword+"}}}",
		"listeners:", "listeners:\n  - {protocol: mysql, address: \""+added+"\", backend: other}")
	require.Equal(t, id, one[int](t, mysql, "SELECT CONNECTION_ID()"))
	var n int
	require.NoError(t, native.QueryRow(read+" WHERE n NOT IN kept").Scan(&n), "the same session has the new grant")
	require.Equal(t, "7\n", as("ana", s.Addresses["http"]).run(t, read))
	newcomer := login{added, "newcomer", "fresh"}.mysql(t, "")

	opsReload(t, s, "to: [loaders, ana]", "to: [loaders]", "\n  - {protocol: mysql, address: \""+added+"\", backend: other}", "")
	require.ErrorContains(t, native.QueryRow(read).Scan(&n), "may not read")
	require.Error(t, services.Accepts(added)())
	require.Equal(t, 1, one[int](t, newcomer, "SELECT 1"), "a session outlives its listener")
}

func TestOpsReloadEndsTheSessionsOfWhoLosesAccess(t *testing.T) {
	s := serve(t)
	ended, _ := opsStartEndless(t, s, "ana")
	demoted, kept := as("reader", s.Addresses["mysql"]).mysql(t, ""), as("loader", s.Addresses["mysql"]).mysql(t, "")
	opsReload(t, s, "  ana:", "  bob:", "reader: {password: *password, roles: [staff]}", "reader: {password: *password}")
	for _, result := range ended {
		require.Error(t, <-result)
	}
	opsAwaitEndless(t, 0)
	require.Error(t, demoted.PingContext(t.Context()))
	require.Equal(t, 1, one[int](t, kept, "SELECT 1"))
	as("ana", s.Addresses["http"]).refused(t, "SELECT 1", "access denied")
}

func TestOpsBadReloadChangesNothing(t *testing.T) {
	s := serve(t)
	held, free := as("ana", s.Addresses["mysql"]).mysql(t, ""), services.FreeAddress()
	for _, c := range [][3]string{
		{"roles: [staff, admin]", "role: [staff, admin]", "did you mean roles?"},
		{"backend: shop}", "backend: shop, tls: {cert: no.pem, key: no.key}}", "no.pem"},
		{"listeners:", fmt.Sprintf("listeners:\n  - {protocol: mysql, address: %q, backend: shop}\n  - {protocol: mysql, address: %q, backend: shop}", free, stack.Kafka.Address), "already in use"},
		{"vault:secret/lake", "vault:secret/lkae", "no such secret"},
		{"guest: {password: *password", `guest: {password: "env:NOT_SET"`, "env:NOT_SET is not set"},
		{"users:", "audit: missing/audit.jsonl\nusers:", "no such file"},
		{"users:", "catalog: other.db\nusers:", "catalog has changed, which takes a restart"},
	} {
		line, err := s.Reload(c[0], c[1], "  ana:", "  bob:")
		require.NoError(t, err)
		require.Contains(t, line, "nothing has changed")
		require.Contains(t, line, c[2])
		require.Equal(t, 1, one[int](t, held, "SELECT 1"))
		require.Error(t, services.Accepts(free)())
		require.EqualValues(t, 1, opsMetric(t, s, "sluice_last_reload_failed"))
		opsReload(t, s, c[1], c[0], "  bob:", "  ana:")
	}
	require.Equal(t, "1\n", readOne(t, s))
	require.Zero(t, opsMetric(t, s, "sluice_secrets_failing"))
}

func TestOpsNoStatementFailsDuringReloads(t *testing.T) {
	s := serve(t, "users:", "audit: audit.jsonl\nusers:")
	readOne(t, s)
	mysql, native := as("loader", s.Addresses["mysql"]).mysql(t, ""), as("loader", s.Addresses["native"]).native(t, clickhouse.CompressionLZ4)
	ctx, stop := context.WithCancel(t.Context())
	var traffic errgroup.Group
	for _, run := range []func() error{
		func() error { return mysql.QueryRowContext(t.Context(), "SELECT ?", 1).Scan(new(int)) },
		func() error { return native.QueryRow("SELECT 1").Scan(new(int)) },
		func() error { return native.QueryRow("SELECT count() FROM s3('s3://test/in/one.csv')").Scan(new(int)) },
		func() error {
			_, err := services.Fetch("POST", "http://loader:"+services.Password+"@"+s.Addresses["http"], strings.NewReader("SHOW SESSIONS"), map[string][]string{})
			return err
		},
	} {
		traffic.Go(func() (err error) {
			for err == nil && ctx.Err() == nil {
				err = run()
			}
			return err
		})
	}
	for range 20 {
		opsReload(t, s)
	}
	stop()
	require.NoError(t, traffic.Wait())
}

func TestOpsFailoverAndReadiness(t *testing.T) {
	t.Parallel()
	// The first address of each list is that of another gateway, which can be frozen.
	first, node := serve(t, "users:", "users:\n  etl: {password: "+services.ETLPassword+", roles: [staff]}"), stack.ClickHouse[0]
	s := serve(t, stack.MySQL.Address, first.Addresses["mysql"]+", "+stack.MySQL.Address,
		node.Native, first.Addresses["native"]+", "+node.Native, node.HTTP, first.Addresses["http"]+", "+node.HTTP)
	alone := serve(t, stack.MySQL.Address, first.Addresses["mysql"])
	awaitHealth := func(want float64) {
		for listener, backend := range map[string]string{"mysql": "shop", "native": "events", "http": "events"} {
			eventually(t, "the state of "+listener+" is known", func() bool {
				return opsMetric(t, s, fmt.Sprintf("sluice_backend_up{address=%q,backend=%q}", first.Addresses[listener], backend)) == want
			})
		}
	}
	server := func() string {
		text, err := as("ana", s.Addresses["mysql"]).mysqlClient("SHOW SESSIONS", "-N")
		require.NoError(t, err, text)
		return strings.Split(text, "\t")[6]
	}
	require.Equal(t, first.Addresses["mysql"], server())
	_, err := alone.Admin("/readyz")
	require.NoError(t, err)

	first.Signal(syscall.SIGSTOP)
	defer first.Signal(syscall.SIGCONT)
	awaitHealth(0)
	plainClient.CloseIdleConnections()
	require.Equal(t, allFine, eachRoute(t, s), "over HTTP a server that has hung would take the request, and never answer")
	require.Equal(t, stack.MySQL.Address, server())
	_, err = s.Admin("/readyz")
	require.NoError(t, err)
	eventually(t, "a gateway with no other address is not ready", func() bool {
		_, err := alone.Admin("/readyz")
		return err != nil && strings.Contains(err.Error(), "backend shop cannot be reached")
	})
	_, err = alone.Admin("/readyz?backend=events")
	require.NoError(t, err)

	first.Signal(syscall.SIGCONT)
	awaitHealth(1)
	require.Equal(t, first.Addresses["mysql"], server())
}
