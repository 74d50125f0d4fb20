package integration

import (
	"database/sql"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func TestFirstSteps(t *testing.T) {
	dir := t.TempDir()
	sluice := func(args ...string) (string, int) {
		cmd := exec.Command(stack.Sluice, args...)
		cmd.Dir = dir
		text, _ := cmd.CombinedOutput()
		return string(text), cmd.ProcessState.ExitCode()
	}
	expect := func(code int, want string, args ...string) {
		t.Helper()
		text, got := sluice(args...)
		require.Contains(t, text, want)
		require.Equal(t, code, got, text)
	}
	expect(0, "sluice ", "version")
	expect(0, "sluice ", "--version")
	expect(0, "--log-format", "help", "serve")
	expect(2, "see sluice --help", "srve")
	expect(1, "sluice.yaml does not exist; `sluice init` writes", "serve")
	expect(0, "created sluice.yaml\ncreated sluice.db\n", "init")
	expect(0, "kept sluice.yaml\nkept sluice.db\n", "init")
	expect(1, "FAIL  user loader: env:LOADER_PASSWORD is not set", "check")

	require.NoError(t, os.Remove(filepath.Join(dir, "sluice.db")))
	expect(1, "catalog sluice.db does not exist", "serve")
	require.NoFileExists(t, filepath.Join(dir, "sluice.db"))
	require.NoError(t, services.WriteFiles(dir, map[string]string{"sluice.yaml": "catalog: x\nlistener: []\n"}))
	expect(1, "sluice.yaml:2: listener is not a known key; did you mean listeners?", "check")
}

func TestCheck(t *testing.T) {
	text, err := configure(t).Command("check").CombinedOutput()
	require.NoError(t, err, string(text))
	for _, want := range []string{"ok    credential lake: listed 2", "ok    credential orders: logged in", "etl logs in at " + stack.ClickHouse[1].Native, "can keep named collections"} {
		require.Contains(t, string(text), want)
	}

	require.NoError(t, stack.Vault.Put("wrong", map[string]string{"access_key": "NOSUCHKEY", "secret_key": "wrong-secret", "username": "consumer", "password": "wrong-secret"}))
	text, err = configure(t, "secret/lake", "secret/wrong", "secret/kafka", "secret/wrong", "users:", "audit: .\nusers:", services.ETLPassword, "stale", stack.ClickHouse[1].Native, services.FreeAddress()).
		Command("check").CombinedOutput()
	require.Error(t, err)
	for _, want := range []string{"FAIL  credential lake: listing test/exports/", "FAIL  credential orders: logging in", "FAIL  backend shop, account of staff: Access denied",
		"FAIL  backend events, own account: backend events cannot be reached", "it is a folder"} {
		require.Contains(t, string(text), want)
	}
	require.NotContains(t, string(text), "wrong-secret")
}

func TestExplain(t *testing.T) {
	s, collections := configure(t), "SELECT name FROM system.named_collections WHERE create_query LIKE '%explained%' OR name LIKE 'sluice_stored%' ORDER BY name"
	before := onNode(t, 1, collections)
	for _, c := range []struct{ backend, user, sql, want string }{
		{"events", "loader", "CREATE TABLE t ENGINE = S3('s3://test/in/explained.csv', 'CSV')",
			"rewrite: CREATE TABLE t ENGINE = S3(<lake>, format = 'CSV')\nkeys: lake, to read " + object("in/explained.csv") + ", stored\n"},
		{"events", "ana", "SELECT * FROM s3('s3://test/in/a.csv')", "refuse: user ana may not read s3://test/in/a.csv: no grant covers it\n"},
		{"events", "ana", "SELECT * FROM s3('s3://test/a', 'id', 'my secret', 'Pretty')", "forward: SELECT * FROM s3('s3://test/a', 'id', '[HIDDEN]', '[HIDDEN]')\n"},
		{"shop", "ana", "SELECT 1; /*!80000 KILL 1 */", "forward: SELECT 1\nrefuse: Unknown thread id: 1\n"},
	} {
		text, err := s.Command("explain", "--backend", c.backend, "--user", c.user, c.sql).CombinedOutput()
		require.NoError(t, err, string(text))
		require.Equal(t, c.want, string(text))
	}
	require.Subset(t, strings.Fields(before), strings.Fields(onNode(t, 1, collections)), "it changes nothing")
}

// eachRoute runs a statement on each listener, and returns what came of it.
func eachRoute(t *testing.T, s *services.Sluice) []string {
	t.Helper()
	mysql, _ := as("ana", s.Addresses["mysql"]).mysqlClient("SELECT 'fine'", "-N")
	var native string
	if err := as("ana", s.Addresses["native"]).native(t, clickhouse.CompressionNone).QueryRow("SELECT 'fine'").Scan(&native); err != nil {
		native = err.Error()
	}
	return []string{strings.TrimSpace(mysql), native, strings.TrimSpace(as("ana", s.Addresses["http"]).post(t, "", "SELECT 'fine'").body)}
}

var allFine = []string{"fine", "fine", "fine"}

func TestUnreachableBackend(t *testing.T) {
	down, node := services.FreeAddress(), stack.ClickHouse[0]
	s := serve(t, stack.MySQL.Address, down, node.Native+", "+stack.ClickHouse[1].Native, down, node.HTTP, down)
	for _, text := range eachRoute(t, s) {
		require.Regexp(t, "Sluice: backend (shop|events) cannot be reached: dial tcp "+down+": connect: connection refused", text)
	}
	s = serve(t, stack.MySQL.Address, down+", "+stack.MySQL.Address, node.Native, down+", "+node.Native, node.HTTP, down+", "+node.HTTP)
	require.Equal(t, allFine, eachRoute(t, s), "addresses are tried in order")
	require.Equal(t, "1\n", readOne(t, s))
}

func TestHungNodeIsLeftOut(t *testing.T) {
	s := serve(t)
	require.Equal(t, "1\n", readOne(t, s))
	stack.ClickHouse[1].Signal(syscall.SIGSTOP)
	defer stack.ClickHouse[1].Signal(syscall.SIGCONT)
	for _, name := range []string{"a", "b"} {
		require.Equal(t, "1\n", as("loader", s.Addresses["http"]).run(t, "SELECT * FROM s3('s3://test/in/{one,"+name+"}*.csv')"))
	}
}

func TestMalformedPacketsEndOneConnection(t *testing.T) {
	s, random := serve(t, "users:", "limits: {login_time: 200ms}\nusers:"), rand.NewChaCha8([32]byte{1})
	held := as("ana", s.Addresses["mysql"]).mysql(t, "")
	var ending sync.WaitGroup
	nativeLogin := fmt.Sprintf("\x00\x01x\x01\x01\x8c\xa9\x03\x00\x03ana%c%s", len(services.Password), services.Password)
	for listener, starts := range map[string][]string{"mysql": {"", "\x20\x00\x00\x01"}, "native": {"", nativeLogin, nativeLogin + "\x01", nativeLogin + "\x02\x00"},
		"http": {"", "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"}} {
		for i := range 40 {
			junk := make([]byte, i*i)
			_, _ = random.Read(junk)
			conn, err := net.Dial("tcp", s.Addresses[listener])
			require.NoError(t, err)
			defer conn.Close()
			_, _ = conn.Write(append([]byte(starts[i%len(starts)]), junk...))
			if i > 0 { // the first stalls, until its time is up
				_ = conn.(*net.TCPConn).CloseWrite()
			}
			ending.Go(func() { _, _ = io.Copy(io.Discard, conn) }) // together, because some are failed logins, which wait
		}
	}
	ending.Wait()
	require.Equal(t, allFine, eachRoute(t, s))
	require.Equal(t, 1, one[int](t, held, "SELECT 1"))
}

func TestConnectionLimit(t *testing.T) {
	s := serve(t, "users:", "limits: {connections: 1, statement_size: 1KB}\nusers:")
	as("ana", s.Addresses["http"]).refused(t, "SELECT '"+strings.Repeat("x", 2000)+"'", "limits.statement_size")
	plainClient.CloseIdleConnections()
	var held *sql.Conn
	eventually(t, "there is room for one", func() bool {
		db, err := as("ana", s.Addresses["mysql"]).openMySQL("")
		require.NoError(t, err)
		held, err = db.Conn(t.Context())
		return err == nil
	})
	defer held.Close()
	for _, text := range eachRoute(t, s) {
		require.Contains(t, text, "too many connections; see limits.connections")
	}
}

func TestDrain(t *testing.T) {
	s := serve(t)
	idle, busy, ended := as("ana", s.Addresses["mysql"]).mysql(t, ""), as("ana", s.Addresses["mysql"]).mysql(t, ""), make(chan string)
	lock, err := stack.MySQL.Root.Conn(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, one[int](t, lock, "SELECT GET_LOCK('drain', 0)"))
	go func() {
		ended <- describe(busy.QueryContext(t.Context(), "SELECT CONCAT('got ', GET_LOCK('drain', 60))"))
	}()
	eventually(t, "the statement waits", func() bool {
		return one[int](t, lock, "SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'User lock'") == 1
	})

	onNode(t, 0, "CREATE TABLE drained (n UInt8) ENGINE = Memory")
	loader, err := clickhouse.Open(as("ana", s.Addresses["native"]).nativeOptions(clickhouse.CompressionNone))
	require.NoError(t, err)
	defer loader.Close()
	batch, err := loader.PrepareBatch(t.Context(), "INSERT INTO drained")
	require.NoError(t, err)

	s.Signal(syscall.SIGHUP)
	s.Signal(syscall.SIGTERM)
	eventually(t, "it is not ready, and idle sessions end", func() bool {
		_, err := services.Fetch(http.MethodGet, "http://"+s.Addresses["admin"]+"/readyz", nil, nil)
		return err != nil && strings.Contains(err.Error(), "draining") && idle.PingContext(t.Context()) != nil
	})
	_, err = services.Fetch(http.MethodGet, "http://"+s.Addresses["admin"]+"/healthz", nil, nil)
	require.NoError(t, err)
	require.Equal(t, 1, one[int](t, lock, "SELECT RELEASE_LOCK('drain')"))
	require.Contains(t, <-ended, "got 1")
	time.Sleep(1500 * time.Millisecond) // an INSERT that is silent has not ended
	require.NoError(t, batch.Append(uint8(1)))
	require.NoError(t, batch.Send())
	require.Zero(t, s.Wait())
}

func TestExplainInADatabase(t *testing.T) {
	t.Parallel()
	s := serve(t)
	_, err := stack.MySQL.Root.Exec("CREATE TABLE shop.explained (n INT)")
	require.NoError(t, err)
	defer func() { _, _ = stack.MySQL.Root.Exec("DROP TABLE shop.explained") }()
	said, err := as("dbadmin", s.Addresses["mysql"]).mysqlClient("CREATE ACCESS POLICY ON shop.explained FOR ROWS WHERE n = 1 ENABLE")
	require.NoError(t, err, said)
	for flag, want := range map[string]string{"--database=shop": "protected: shop.explained", "--database=": "see --database", "--database=none": "'none'"} {
		text, _ := s.Command("explain", "--backend", "shop", "--user", "ana", flag, "SELECT * FROM explained").CombinedOutput()
		require.Contains(t, string(text), want)
	}
}
