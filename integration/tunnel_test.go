package integration

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	mc "sluice/integration/maxcompute"
	"sluice/integration/services"
)

// A tunnelRig is the stand-in for MaxCompute, and a gateway that has a credential for it.
type tunnelRig struct {
	*mc.Server
	gateway *services.Sluice
}

const tunnelPartition = "sale_date=2020-09-01,region=beijing"

func tunnelColumns(declared ...string) []mc.Column {
	var columns []mc.Column
	for _, text := range declared {
		name, kind, _ := strings.Cut(text, " ")
		columns = append(columns, mc.Column{Name: name, Type: kind})
	}
	return columns
}

// tunnelCounted has the numbers from 0 up to count.
func tunnelCounted(count int) *mc.Table {
	return &mc.Table{Columns: tunnelColumns("n bigint"), Partitions: map[string]mc.Rows{"": {Count: count, At: func(i int) []mc.Value { return []mc.Value{i} }}}}
}

func startTunnel(t *testing.T, replacements ...string) tunnelRig {
	t.Helper()
	server, credential, err := stack.StartMaxCompute()
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	server.Put("test_project.test_tbl", &mc.Table{
		Columns: tunnelColumns("shop_name string", "remark string", "customer_id string", "total_price double"),
		Keys:    tunnelColumns("sale_date string", "region string"),
		Partitions: map[string]mc.Rows{
			tunnelPartition:                        mc.List([]mc.Value{"tea\thouse", nil, "c1", 100.5}, []mc.Value{"书店", "", "c2", 20.25}),
			"sale_date=2020-09-01,region=hangzhou": mc.List([]mc.Value{"silk", "x", "c3", 7.0}),
			"sale_date=2020-09-02,region=beijing":  mc.List([]mc.Value{"", nil, "c1", nil}),
			"sale_date=2020-09-03,region=beijing":  mc.List(),
		},
	})
	config := []string{stack.Config(), services.WithCredential(stack.Config(), credential)}
	return tunnelRig{server, serve(t, append(config, replacements...)...)}
}

func (r tunnelRig) http(user string) login  { return as(user, r.gateway.Addresses["http"]) }
func (r tunnelRig) mysql(user string) login { return as(user, r.gateway.Addresses["mysql"]) }

// engine returns the clause for a table of test_project on ClickHouse.
func (r tunnelRig) engine(table, partition, more string) string {
	return fmt.Sprintf(" ENGINE = MaxCompute('%s', 'test_project', '%s', '%s'%s)", r.Tunnel, table, partition, more)
}

// odps returns the clause for either backend.
func (r tunnelRig) odps(table, more string) string {
	return fmt.Sprintf(` ENGINE='ODPS' TABLE_PROPERTIES='{"endpoint":"%s", "project_name":"test_project", "table_name":"%s"%s}'`, r.Service, table, more)
}

// asked returns the requests since the last call that hold a text.
func (r tunnelRig) asked(text string) (resources []string) {
	for _, request := range r.Requests() {
		if strings.Contains(request.Resource, text) {
			resources = append(resources, request.Resource)
		}
	}
	return resources
}

// tunnelScript runs statements with the mysql client, and returns what it printed.
func tunnelScript(t *testing.T, l login, script string) string {
	t.Helper()
	text, err := l.mysqlClient(script, "-N", "--default-character-set=utf8mb4", "--show-warnings")
	require.NoError(t, err, text)
	return text
}

func tunnelMySQLTable(t *testing.T, name, columns string) {
	t.Helper()
	_, err := stack.MySQL.Root.Exec("CREATE TABLE " + name + " " + columns)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = stack.MySQL.Root.Exec("DROP TABLE " + name) })
}

func TestTunnelImportIntoClickHouse(t *testing.T) {
	const columns = "(`shop_name` String, `customer_id` String, `total_price` Float64)"
	r := startTunnel(t)
	database(t, "tunnel")
	for node := range stack.ClickHouse {
		onNode(t, node, "CREATE TABLE tunnel.local "+columns+" ENGINE = MergeTree ORDER BY customer_id")
	}
	loader := r.http("loader")
	loader.run(t, "CREATE TABLE tunnel.src on cluster default\n"+columns+r.engine("test_tbl", tunnelPartition, ", '<your-access-key-id>', '<your-access-key-secret>'")+";")
	loader.run(t, "CREATE TABLE tunnel.dist AS tunnel.local ENGINE = Distributed(main, tunnel, local, rand())")
	loader.run(t, "insert into tunnel.dist select * from tunnel.src;")
	loader.run(t, "SYSTEM FLUSH DISTRIBUTED tunnel.dist")
	require.Equal(t, "tea\\thouse\tc1\t100.5\n书店\tc2\t20.25\n", loader.run(t, "SELECT * FROM tunnel.dist ORDER BY customer_id"))

	r.Requests()
	var total float64
	native := as("loader", r.gateway.Addresses["native"]).native(t, clickhouse.CompressionLZ4)
	require.NoError(t, native.QueryRow("SELECT sum(s.total_price) FROM tunnel.src s JOIN tunnel.dist d ON s.customer_id = d.customer_id").Scan(&total))
	require.Equal(t, 120.75, total)
	require.Len(t, r.asked("columns=customer_id,total_price&data"), 1, "only the needed columns")

	var progress atomic.Uint64
	r.Put("test_project.counted", tunnelCounted(100_000))
	loader.run(t, "CREATE TABLE tunnel.counted (n Int64)"+r.engine("counted", "", ""))
	loader.run(t, "CREATE TABLE tunnel.sink (n Int64) ENGINE = Null")
	_, err := native.ExecContext(clickhouse.Context(t.Context(), clickhouse.WithProgress(func(p *clickhouse.Progress) { progress.Add(p.Rows) })),
		"INSERT INTO tunnel.sink SELECT * FROM tunnel.counted")
	require.NoError(t, err)
	require.GreaterOrEqual(t, progress.Load(), uint64(100_000))

	require.Contains(t, loader.run(t, "SHOW JOBS"), "tunnel.src")
	require.Contains(t, loader.run(t, "DESCRIBE tunnel.src"), "total_price\tFloat64")
	r.http("ana").refused(t, "SELECT * FROM tunnel.src", "user ana may not read test_project.test_tbl")
	r.http("ana").refused(t, "CREATE TABLE tunnel.mine "+columns+r.engine("test_tbl", tunnelPartition, ", 'id', 'secret'"), "user ana may not read test_project.test_tbl")
	loader.refused(t, "INSERT INTO tunnel.src SELECT * FROM tunnel.local", "can only be read")

	// What SHOW CREATE prints makes the same table again, and both outlast the gateway.
	loader.run(t, "CREATE TABLE tunnel.part (region String, customer_id String, sale_date Date)"+r.engine("test_tbl", tunnelPartition, ", 'id', 'MINE-7Qw2Er9T', 2, 1, 5"))
	definition := loader.run(t, "SHOW CREATE TABLE tunnel.part FORMAT TSVRaw")
	loader.run(t, "DROP TABLE tunnel.part ON CLUSTER default")
	loader.run(t, definition)
	requireNoSecret(t, "the log and the definition", r.gateway.Log()+definition, "MINE-7Qw2Er9T", services.WarehouseKey.Secret)
	require.Zero(t, r.gateway.Drain())
	require.NoError(t, r.gateway.Start())
	require.Equal(t, "beijing\tc2\t2020-09-01\tDate\n", loader.run(t, "SELECT *, toTypeName(sale_date) FROM tunnel.part"))
}

func TestTunnelImportIntoMySQL(t *testing.T) {
	r := startTunnel(t)
	tunnelMySQLTable(t, "tunnel_dst", "(shop_name varchar(20), customer_id varchar(20), total_price double, sale_date date, region varchar(20))")
	loader := r.mysql("loader")
	require.Contains(t, tunnelScript(t, loader, "CREATE TABLE tunnel_src (shop_name varchar, customer_id varchar, total_price double, sale_date date, region varchar)"+
		r.odps("test_tbl", `, "accessid":"id", "accesskey":"MINE-7Qw2Er9T", "partition_column":"sale_date, region"`)), "dropped")
	require.Equal(t, "tea\\thouse\tc1\t100.5\t2020-09-01\tbeijing\n书店\tc2\t20.25\t2020-09-01\tbeijing\nsilk\tc3\t7\t2020-09-01\thangzhou\n\tc1\tNULL\t2020-09-02\tbeijing\n",
		tunnelScript(t, loader, "INSERT INTO tunnel_dst SELECT * FROM tunnel_src; SELECT * FROM tunnel_dst ORDER BY sale_date, customer_id"))

	r.Requests()
	require.Equal(t, "c3\tsilk\n", tunnelScript(t, loader,
		"SELECT s.customer_id, d.shop_name FROM tunnel_src s JOIN tunnel_dst d USING (customer_id) WHERE s.region = 'hangzhou'"))
	require.Len(t, r.asked("downloads"), 1, "other partitions are not opened")
	require.Equal(t, 3, one[int](t, loader.mysql(t, ""), "SELECT count(*) FROM tunnel_src WHERE sale_date = ?", "2020-09-01"))
	require.Len(t, strings.Fields(tunnelScript(t, loader, "SHOW PARTITIONS tunnel_src")), 4)
	requireNoSecret(t, "the log and the definition", r.gateway.Log()+tunnelScript(t, loader, "SHOW CREATE TABLE tunnel_src"), "MINE-7Qw2Er9T", services.WarehouseKey.Secret)

	tunnelScript(t, r.mysql("dbadmin"), "CREATE ACCESS POLICY ON tunnel_src FOR ROWS WHERE customer_id = 'c1' ENABLE")
	require.Equal(t, "2\n", tunnelScript(t, loader, "SELECT count(*) FROM tunnel_src"))
	text, _ := loader.mysqlClient("CREATE TABLE tunnel_twin (customer_id varchar, region varchar)" + r.odps("TEST_TBL", `, "partition_column":"region"`) + "; SELECT * FROM tunnel_twin")
	require.Contains(t, text, "only through the external table shop.tunnel_src")

	// The same definition serves ClickHouse, where that policy counts too.
	database(t, "tunnel")
	r.http("loader").run(t, "CREATE TABLE tunnel.src (total_price double, sale_date date)"+r.odps("test_tbl", `, "partition_column":"sale_date"`))
	r.http("loader").refused(t, "SELECT count() FROM tunnel.src", "only through the external table shop.tunnel_src")
	tunnelScript(t, r.mysql("dbadmin"), "DROP ACCESS POLICY ON tunnel_src FOR ROWS")
	require.Equal(t, "3\t127.75\n", r.http("loader").run(t, "SELECT count(), sum(total_price) FROM tunnel.src WHERE sale_date = '2020-09-01'"))
	bridge := as("loader", r.gateway.Addresses["bridge"])
	text, err := bridge.mysqlProgram(stack.Programs.MySQL, "SELECT sum(total_price) FROM tunnel.src", "-N")
	require.NoError(t, err, text)
	require.Equal(t, "127.75\n", text)
}

func TestTunnelTypes(t *testing.T) {
	r := startTunnel(t)
	r.Put("test_project.types", &mc.Table{
		Columns: tunnelColumns("b boolean", "i8 tinyint", "i16 smallint", "i32 int", "i64 bigint", "f float", "d double", "s string", "v varchar(9)", "c char(3)",
			"bin binary", "dc decimal(20,4)", "da date", "dt datetime", "ts timestamp", "a array<string>", "m map<string,bigint>", "n map<string,bigint>",
			"st struct<x:boolean,y:array<datetime>>", "j struct<x:int,y:array<string>>"),
		Partitions: map[string]mc.Rows{"": mc.List([]mc.Value{true, -128, 32767, 7, -1 << 63, float32(3.14), 1e-300, "a'\\\n", "é", "c  ",
			"\xff\x00", "-1234567890123456.5", 17481, 1510329600999, mc.Seconds{Whole: 1510329600, Nanos: 123456000}, mc.Array{"it's\t\\", nil},
			mc.Map{Keys: mc.Array{"k", "l"}, Values: mc.Array{1, nil}}, mc.Map{Keys: mc.Array{"k"}, Values: mc.Array{2}},
			mc.Struct{nil, mc.Array{1510329600000}}, mc.Struct{1, mc.Array{"\"", nil}}})},
	})
	database(t, "tunnel")
	const columns = `(b UInt8, i8 Int8, i16 Int16, i32 UInt32, i64 Int64, f Float32, d Float64, s String, v LowCardinality(String), c Nullable(String), bin String,
		dc Decimal(20, 4), da Date, dt DateTime('Asia/Shanghai'), ts DateTime64(9), a Array(Nullable(String)), m Map(String, Nullable(Int64)),
		n Nested(key Nullable(String), value Nullable(Int64)), st Tuple(x Nullable(Bool), y Array(DateTime('Asia/Shanghai'))), j String)`
	loader := r.http("loader")
	loader.run(t, "CREATE TABLE tunnel.src "+columns+r.engine("types", "", ""))
	loader.run(t, "CREATE TABLE tunnel.dst "+columns+" ENGINE = Memory")
	loader.run(t, "CREATE TABLE tunnel.want "+columns+" ENGINE = Memory")
	loader.run(t, `INSERT INTO tunnel.want VALUES (1, -128, 32767, 7, -9223372036854775808, 3.14, 1e-300, 'a\'\\\n', 'é', 'c  ', '\xff\0', '-1234567890123456.5',
		'2017-11-11', '2017-11-11 00:00:00', '2017-11-10 16:00:00.123456', ['it\'s\t\\', NULL], {'k':1, 'l':NULL}, ['k'], [2], (NULL, ['2017-11-11 00:00:00']), '{"x":1,"y":["\\"",null]}')`)
	loader.run(t, "INSERT INTO tunnel.dst SELECT * FROM tunnel.src")
	want := loader.run(t, "SELECT * FROM tunnel.want FORMAT TSVWithNamesAndTypes")
	require.Equal(t, want, loader.run(t, "SELECT * FROM tunnel.src FORMAT TSVWithNamesAndTypes"))
	require.Equal(t, want, loader.run(t, "SELECT * FROM tunnel.dst FORMAT TSVWithNamesAndTypes"))

	const onMySQL = `(b boolean, i8 tinyint, i16 smallint, i32 int, i64 bigint, f float, d double, s text, bin varbinary(2), dc decimal(20,4),
		da date, dt datetime(3), ts timestamp(6), a json, m json, j text)`
	tunnelMySQLTable(t, "tunnel_dst", onMySQL)
	require.Equal(t, "1\t-128\t32767\t7\t-9223372036854775808\t3.14\t1e-300\t61275C0A\tFF00\t-1234567890123456.5000\t2017-11-11\t2017-11-10 16:00:00.999\t"+
		"2017-11-11 00:00:00.123456\tnull\t1\t\"\n", tunnelScript(t, r.mysql("loader"), "SET time_zone = '+08:00'; CREATE TABLE tunnel_src "+onMySQL+r.odps("types", "")+
		"; INSERT INTO tunnel_dst SELECT * FROM tunnel_src; SELECT b, i8, i16, i32, i64, f, d, hex(s), hex(bin), dc, da, dt, ts, a->'$[1]', m->'$.k', j->>'$.y[0]' FROM tunnel_dst"))
}
