package integration

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	mc "sluice/integration/maxcompute"
	"sluice/integration/services"
	"sluice/sqltext"
)

func TestTunnelBadInput(t *testing.T) {
	r := startTunnel(t)
	database(t, "tunnel")
	loader := r.http("loader")
	for n, c := range []struct{ definition, want string }{
		{"(shop_name String)" + r.engine("test_tbl", "sale_date=1999-01-01,region=beijing", ""), "partition sale_date=1999-01-01,region=beijing: MaxCompute answered 404, NoSuchPartition"},
		{"(shop_name String)" + r.engine("test_tbl", "", ""), "MissingPartitionSpec"},
		{"(shop_name varchar)" + r.odps("test_tbl", ""), "partition_column"},
		{"(shop_name varchar, ds varchar)" + r.odps("test_tbl", `, "partition_column":"ds"`), "has no partition key ds"},
		{"(shop_name String)" + r.engine("absent", "", ""), "NoSuchTable"},
		{"(price Float64)" + r.engine("test_tbl", tunnelPartition, ""), "column price: MaxCompute has no such column"},
		{"(shop_name Int32)" + r.engine("test_tbl", tunnelPartition, ""), "column shop_name: it is string in MaxCompute"},
		{"(remark String)" + r.engine("test_tbl", tunnelPartition, ""), "row 1: column remark: NULL does not fit"},
	} {
		loader.run(t, fmt.Sprintf("CREATE TABLE tunnel.t%d %s", n, c.definition))
		loader.refused(t, fmt.Sprintf("SELECT * FROM tunnel.t%d", n), c.want)
	}
}

func TestTunnelFaults(t *testing.T) {
	const count = 300_000
	r := startTunnel(t)
	r.Put("test_project.counted", tunnelCounted(count))
	database(t, "tunnel")
	tunnelMySQLTable(t, "tunnel_dst", "(n bigint)")
	clickhouse, mysql := r.http("loader"), r.mysql("loader")
	clickhouse.run(t, "CREATE TABLE tunnel.src (n Int64)"+r.engine("counted", "", ""))
	clickhouse.run(t, "CREATE TABLE tunnel.dst (n Int64) ENGINE = MergeTree ORDER BY n")
	tunnelScript(t, mysql, "CREATE TABLE tunnel_src (n bigint)"+r.odps("counted", ""))
	const intoClickHouse, intoMySQL = "INSERT INTO tunnel.dst SELECT * FROM tunnel.src", "INSERT INTO tunnel_dst SELECT * FROM tunnel_src"

	for fault, want := range map[mc.Fault]string{mc.FlippedBit: "bad checksum", mc.WrongTotal: "bad checksum", mc.EarlyEnd: "ended early", mc.ShortCount: "ended early", mc.NoAnswer: "gave up"} {
		r.Set(mc.Options{Fault: fault, Row: 20_000})
		clickhouse.refused(t, intoClickHouse, want)
		text, err := mysql.mysqlClient(intoMySQL)
		require.Error(t, err)
		require.Contains(t, text, want)
		require.Equal(t, "0\n0\n", clickhouse.run(t, "SELECT count() FROM tunnel.dst")+tunnelScript(t, mysql, "SELECT count(*) FROM tunnel_dst"))
	}

	whole := fmt.Sprintf("%d\t%[1]d\t%d\n", count, count*(count-1)/2)
	r.Requests()
	r.Set(mc.Options{Fault: mc.Reset, Row: 20_000, Times: 2})
	clickhouse.run(t, intoClickHouse)
	require.Equal(t, whole, clickhouse.run(t, "SELECT count(), uniqExact(n), sum(n) FROM tunnel.dst"))
	ranges := r.asked("rowrange")
	require.Greater(t, len(ranges), 3, "several ranges, and two that resume the first")
	require.Equal(t, 2, strings.Count(strings.Join(ranges, ""), "rowrange=(19999,"))
	r.Set(mc.Options{Fault: mc.Throttled, Row: count - 1, Times: 2, Polls: 1})
	require.Equal(t, whole, tunnelScript(t, mysql, intoMySQL+"; SELECT count(*), count(DISTINCT n), sum(n) FROM tunnel_dst"))

	// A client that leaves ends a download that hangs.
	r.Set(mc.Options{Fault: mc.Hang, Row: 5})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	conn := mysql.mysql(t, "")
	go func() { _, _ = conn.ExecContext(ctx, intoMySQL) }()
	running := func() bool { return strings.Contains(tunnelScript(t, mysql, "SHOW JOBS"), "running") }
	eventually(t, "the job is listed", running)
	cancel()
	eventually(t, "the job ends", func() bool { return !running() })
}

func TestTunnelKeys(t *testing.T) {
	r := startTunnel(t, "type: maxcompute", "type: maxcompute\n    region: "+mc.Region)
	r.Put("test_project.counted", tunnelCounted(3))
	database(t, "tunnel")
	loader := r.http("loader")
	loader.run(t, "CREATE TABLE tunnel.src (n bigint)"+r.odps("counted", ""))
	check := func() string {
		text, _ := r.gateway.Command("check").CombinedOutput()
		return string(text)
	}
	require.Regexp(t, `ok .*warehouse.*asked the Tunnel about 1 granted`, check())

	// The server quotes a key that it does not know.
	issued := mc.Key{ID: "STS.Nk4Xp8Vd2Lq7", Secret: "Zr5Tm9Bc3Hw6Jy1F", Token: "CAIS7gF2q6Ft5B2yfSjIr4nB"}
	require.NoError(t, stack.Vault.Put("warehouse", issued.Fields()))
	var said string
	eventually(t, "the new key is tried", func() bool {
		said = loader.post(t, "", "SELECT sum(n) FROM tunnel.src").body
		return strings.Contains(said, "401, Unauthorized")
	})
	require.Contains(t, check(), "401, Unauthorized")
	requireNoSecret(t, "errors", said+check()+loader.run(t, "SHOW JOBS")+r.gateway.Log(), issued.ID, issued.Secret, issued.Token)
	r.Accept(issued)
	r.Requests()
	require.Equal(t, "3\n", loader.run(t, "SELECT sum(n) FROM tunnel.src"))
	for _, request := range r.Requests() {
		require.True(t, request.V4 && request.KeyID == issued.ID, request)
	}

	// Neither a statement, the router nor a redirect leads to an address that the configuration lacks.
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("Sluice went to another address") }))
	defer elsewhere.Close()
	host := strings.TrimPrefix(elsewhere.URL, "http://")
	loader.refused(t, "CREATE TABLE tunnel.other (n Int64) ENGINE = MaxCompute('"+elsewhere.URL+"', 'test_project', 'counted', '', 'id', 'secret')", "names its host")
	r.Set(mc.Options{Route: host})
	loader.refused(t, "SELECT * FROM tunnel.src", host+", which the credential warehouse does not name")
	r.Set(mc.Options{Fault: mc.Redirect, RedirectTo: elsewhere.URL})
	loader.refused(t, "SELECT * FROM tunnel.src", "307")
}

// No server with the engine can run here, so this reads what the backend received from its log.
func TestTunnelInlineKeys(t *testing.T) {
	r := startTunnel(t, "type: clickhouse", "type: clickhouse\n    inline_keys: true")
	key, quote := services.WarehouseKey, sqltext.ClickHouse.Quote
	place, keys := quote(r.Tunnel)+", 'test_project', 'test_tbl', 'ds=1'", quote(key.ID)+", "+quote(key.Secret)
	loader := r.http("loader")
	for n, c := range []struct{ sent, received string }{
		{"MaxCompute(" + place + ")", "MaxCompute(" + place + ", " + keys + ")"},
		{"MaxCompute(" + place + ", '<id>', '<secret>', '4', 'quota', 0, 10)", "MaxCompute(" + place + ", " + keys + ", '4', 'quota', 0, 10)"},
		{"MaxComputeRaw('', 'test_project', 't', '', 4)", "MaxComputeRaw(" + quote(r.Service) + ", 'test_project', 't', '', " + keys + ", 4)"},
		{"MaxCompute(c, endpoint = '', project = 'test_project', table = 't')", "table = 't', access_key_id = " + quote(key.ID) + ", access_key_secret = " + quote(key.Secret) + ")"},
	} {
		name := fmt.Sprint("tunnel_inline", n)
		said := loader.post(t, "", "CREATE TABLE "+name+" (n Int8) ENGINE = "+c.sent).body
		require.Contains(t, said, "UNKNOWN_STORAGE")
		requireNoSecret(t, "the backend's error", said+r.gateway.Log(), key.ID, key.Secret)
		eventually(t, "the backend logs "+c.received, func() bool { return strings.Contains(serverLog(t), c.received) })
	}
	said := loader.post(t, "", "CREATE TABLE tunnel_inline (n Int8) ENGINE = MaxCompute("+place+") SETINGS a = 1").body
	require.Contains(t, said, "Syntax error")
	requireNoSecret(t, "a syntax error", said, key.ID, key.Secret)
	loader.refused(t, "SELECT * FROM system.errors", "withheld")
	r.http("ana").refused(t, "CREATE TABLE tunnel_inline (n Int8) ENGINE = MaxCompute("+place+")", "user ana may not read test_project.test_tbl")

	require.NoError(t, stack.Vault.Put("warehouse", mc.Key{ID: "STS.id", Secret: "Zr5Tm9Bc3Hw6Jy1F", Token: "CAIS7gF2q6Ft5B2y"}.Fields()))
	eventually(t, "a token is refused a place", func() bool {
		return strings.Contains(loader.post(t, "", "CREATE TABLE tunnel_inline (n Int8) ENGINE = MaxCompute("+place+")").body, "have an STS token")
	})
	loader.post(t, "", "CREATE TABLE tunnel_inline (n Int8) ENGINE = MaxCompute(c, endpoint = '', project = 'test_project', table = 't')")
	eventually(t, "the backend logs the token", func() bool { return strings.Contains(serverLog(t), "sts_token = 'CAIS7gF2q6Ft5B2y')") })
	require.Empty(t, r.Requests())
}
