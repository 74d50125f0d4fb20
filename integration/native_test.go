package integration

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func (l login) nativeOptions(method clickhouse.CompressionMethod) *clickhouse.Options {
	return &clickhouse.Options{Addr: []string{l.address}, Auth: clickhouse.Auth{Username: l.user, Password: l.password},
		Compression: &clickhouse.Compression{Method: method}, MaxOpenConns: 1}
}

// native returns one connection, on which session state lasts.
func (l login) native(t *testing.T, method clickhouse.CompressionMethod) *sql.DB {
	t.Helper()
	options := l.nativeOptions(method)
	options.MaxOpenConns = 0
	db := clickhouse.OpenDB(options)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// remote makes the second node a client of the newest revision, of a table behind l.
func (l login) remote(table string) string {
	return fmt.Sprintf("remote('%s', %s, '%s', '%s')", l.address, table, l.user, l.password)
}

var compressions = []clickhouse.CompressionMethod{clickhouse.CompressionNone, clickhouse.CompressionLZ4, clickhouse.CompressionZSTD}

func sameNative(t *testing.T, see func(login) string) string {
	t.Helper()
	want := see(direct(stack.ClickHouse[0].Native))
	require.Equal(t, want, see(as("ana", gateway.Addresses["native"])))
	return want
}

func TestNativeStatementsAreUntouched(t *testing.T) {
	for _, method := range compressions {
		seen := sameNative(t, func(l login) (out string) {
			db := l.native(t, method)
			for _, s := range statements(t, "clickhouse.sql") {
				if strings.HasPrefix(s, "DROP") || strings.HasPrefix(s, "CREATE") || strings.HasPrefix(s, "INSERT") {
					_, err := db.Exec(s)
					require.NoError(t, err)
				} else {
					out += describe(db.Query(s))
				}
			}
			return out
		})
		require.Contains(t, seen, "1000000")
		require.Contains(t, seen, "code: 47")
	}
}

// everyType is a value of each type, as a function of n.
var everyType = []string{
	"toInt8(n)", "toUInt16(n)", "toInt32(n)", "toUInt64(n)", "toInt128(n)", "toUInt256(n)", "toFloat32(n)", "toFloat64(n)", "toBFloat16(n)", "n > 3",
	"toDecimal32(n, 2)", "toDecimal64(n, 2)", "toDecimal128(n, 2)", "toDecimal256(n, 2)", "repeat('s', n % 300)", "toFixedString(toString(n % 10), 5)",
	"toDate(n)", "toDate32(n)", "toDateTime(n, 'Asia/Tokyo')", "toDateTime64(n, 6, 'UTC')", "toTime64(n, 3)", "CAST(n, 'Time')",
	"reinterpretAsUUID(toString(n))", "toIPv4(toUInt32(n))", "toIPv6('::1')", `CAST(n % 2, 'Enum8(\'a,)\' = 0, \'b\\\'\' = 1)')`, "CAST(300, 'Enum16(\\'c\\' = 300)')",
	"toIntervalDay(n)", "nullIf(n, 2)", "range(n % 4)", "[[toString(n)], []]", "emptyArrayString()", "tuple(n, 'a')", "tuple()",
	"CAST(tuple(n, [NULL]), 'Tuple(`a b` UInt64, String Array(Nullable(String)))')", "map(toString(n), [n])",
	"toLowCardinality(toString(n))", "toLowCardinality(nullIf(toString(n % 3), '1'))", "CAST([], 'Array(LowCardinality(String))')",
	"map(toLowCardinality('k'), [toLowCardinality(toString(n))])", "CAST([(n, 'x')], 'Nested(a UInt64, b String)')",
	"CAST((n, n), 'Point')", "CAST([[[(n, 1)]]], 'MultiPolygon')", "CAST([(n, 1)], 'LineString')", "CAST(CAST((n, n), 'Point'), 'Geometry')",
	"CAST(multiIf(n % 3 = 0, NULL, n % 3 = 1, '[1]', toString(n)), 'Variant(Array(UInt8), LowCardinality(String), UInt64)')",
	"CAST(n, 'Variant(DateTime(\\'UTC\\'), Enum8(\\'a\\' = 1), UInt64)')", "if(n % 2, n::Dynamic, [toString(n)]::Dynamic)",
	"CAST(if(n % 2, n::Dynamic, toString(n)::Dynamic), 'Dynamic(max_types=1)')",
	`CAST(format('{{"a": {0}, "z": {{"y": "s"}}, "k{1}": [{{"d": 1}}], "m": null}}', n, n % 5), 'JSON(max_dynamic_paths=3, z.y LowCardinality(String), a UInt32, SKIP q)')`,
	"CAST([1, 2, 3, 4, 5, 6, 7, 8, n], 'QBit(Float32, 9)')", "CAST(n, 'SimpleAggregateFunction(sum, UInt64)')",
}

// everyState is each aggregate state that the native route can carry.
var everyState = []string{
	"countState()", "countState(nullIf(n, 1))", "sumState(toInt8(n))", "sumState(n / 3)", "sumState(toDecimal32(n, 2))", "sumState(toInt256(n))", "sumState(nullIf(n, n))",
	"sumIfState(n, n > 5)", "avgState(n)", "avgState(toDecimal64(n, 1))", "avgState(nullIf(n, 2))", "minState(toDate(n))", "maxState(toString(n))", "anyIfState(toString(n), 0)",
	"anyLastState(toDateTime64(n, 3))", "maxState(reinterpretAsUUID(toString(n)))", "minState(nullIf(n, n))", "argMinState(toString(n), n)", "argMaxState(n, toDateTime(n))",
	"uniqState(n)", "uniqState(toString(n))", "uniqState(nullIf(n, 3))", "uniqExactState(toUInt16(n))", "uniqExactState(toString(n))", "uniqExactState(nullIf(n, 3))",
	"groupArrayState(n)", "groupArrayState(3)(toString(n))", "groupUniqArrayState(toUInt8(n))", "groupUniqArrayState(toString(n))",
	"groupBitmapState(toUInt32(n))", "groupBitmapState(toUInt8(n % 3))", "quantileState(0.9)(n)", "quantilesState(0.1, 0.9)(toFloat32(n))", "quantileTDigestState(n)",
}

func columns(expressions []string) string {
	var list []string
	for i, expression := range expressions {
		list = append(list, fmt.Sprintf("%s AS c%d", expression, i))
	}
	return strings.Join(list, ", ")
}

const experimental = " SETTINGS allow_suspicious_variant_types = 1, allow_suspicious_low_cardinality_types = 1, flatten_nested = 0, enable_time_time64_type = 1, allow_experimental_qbit_type = 1"

func TestNativeInsertOfEveryType(t *testing.T) {
	through := as("ana", gateway.Addresses["native"])
	for name, source := range map[string]struct{ rows, digest string }{
		"types":  {"SELECT " + columns(everyType) + " FROM (SELECT number AS n FROM numbers(5000))", "COLUMNS('c') APPLY (c -> sum(cityHash64(toString(c))))"},
		"states": {"SELECT " + columns(everyState) + " FROM (SELECT number AS n FROM numbers(5000)) GROUP BY n % 7", "COLUMNS('c') APPLY (c -> sum(length(toString(finalizeAggregation(c)))))"},
	} {
		for _, method := range []string{"LZ4", "ZSTD", "NONE"} {
			onNode(t, 0, "CREATE OR REPLACE TABLE "+name+" ENGINE = Memory EMPTY AS "+source.rows+experimental)
			onNode(t, 1, "INSERT INTO FUNCTION "+through.remote("default."+name)+" "+source.rows+experimental+", network_compression_method = '"+method+"'")
			want := onNode(t, 0, "SELECT count(), "+source.digest+" FROM ("+source.rows+")"+experimental)
			require.Equal(t, want, onNode(t, 0, "SELECT count(), "+source.digest+" FROM "+name))
			require.Equal(t, want, onNode(t, 1, "SELECT count(), "+source.digest+" FROM (SELECT * FROM "+through.remote("default."+name)+" LIMIT 9999)"+experimental))
		}
	}

	const unknown = "SELECT topKState(number) AS s FROM numbers(9)"
	onNode(t, 0, "CREATE TABLE rare ENGINE = Memory AS "+unknown)
	_, err := stack.ClickHouse[1].Query("INSERT INTO FUNCTION " + through.remote("default.rare") + " " + unknown)
	require.ErrorContains(t, err, "this aggregate state is not supported over the native protocol; use HTTP")
	require.Equal(t, "1\n", onNode(t, 1, "SELECT count() FROM (SELECT s FROM "+through.remote("default.rare")+" LIMIT 9) WHERE NOT ignore(s)"), "any state can be read")
	require.NoError(t, stack.S3.Put("in/one.csv", "1\n"))
	_, err = as("loader", through.address).native(t, clickhouse.CompressionLZ4).Exec("SELECT topKState(c1) FROM s3('" + object("in/one.csv") + "')")
	require.ErrorContains(t, err, "this aggregate state is not supported", "but not in a reply that must be redacted")
}

func TestNativeDriverFeatures(t *testing.T) {
	for _, method := range compressions {
		conn, err := clickhouse.Open(as("ana", gateway.Addresses["native"]).nativeOptions(method))
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.Ping(t.Context()))

		require.NoError(t, conn.Exec(t.Context(), "CREATE OR REPLACE TABLE batched (n UInt64, s String, d Dynamic, j JSON) ENGINE = Memory"))
		flat := clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{"output_format_native_use_flattened_dynamic_and_json_serialization": 1}))
		batch, err := conn.PrepareBatch(flat, "INSERT INTO batched")
		require.NoError(t, err)
		for n := range uint64(100_000) {
			document := clickhouse.NewJSON()
			document.SetValueAtPath("a.b", int64(n))
			require.NoError(t, batch.Append(n, "\x01SELECT 1", clickhouse.NewDynamic(int64(n)), document))
		}
		require.NoError(t, batch.Send())

		table, err := ext.NewTable("wanted", ext.Column("n", "UInt64"))
		require.NoError(t, err)
		require.NoError(t, table.Append(uint64(7)))
		require.NoError(t, table.Append(uint64(9)))
		var progress atomic.Uint64
		ctx := clickhouse.Context(t.Context(), clickhouse.WithExternalTable(table), clickhouse.WithQueryID("mine"),
			clickhouse.WithParameters(clickhouse.Parameters{"s": `x\ty`, "t": "batched"}),
			clickhouse.WithProgress(func(p *clickhouse.Progress) { progress.Add(p.Rows) }))
		var seen string
		require.NoError(t, conn.QueryRow(ctx, "SELECT concat(sum(j.a.b::Int64), ' ', length({s:String}), ' ', any(queryID())) FROM {t:Identifier} WHERE n IN wanted").Scan(&seen))
		require.Equal(t, "16 3 mine", seen)
		require.NoError(t, conn.Ping(t.Context()))
		require.GreaterOrEqual(t, progress.Load(), uint64(100_000))
	}
}

func running(t *testing.T, id string) bool {
	t.Helper()
	return onNode(t, 0, "SELECT count() FROM system.processes WHERE query_id = '"+id+"'") != "0\n"
}

const endless = "SELECT sum(sleepEachRow(0.01)) FROM system.numbers SETTINGS max_block_size = 1"

func TestNativeCancel(t *testing.T) {
	onNode(t, 0, "CREATE TABLE IF NOT EXISTS sink (n UInt64) ENGINE = Null")
	for _, statement := range []string{endless, "INSERT INTO sink " + endless} {
		ctx, cancel := context.WithCancel(clickhouse.Context(t.Context(), clickhouse.WithQueryID("cancelled")))
		db, ended := as("ana", gateway.Addresses["native"]).native(t, clickhouse.CompressionLZ4), make(chan error)
		go func() { _, err := db.ExecContext(ctx, statement); ended <- err }()
		eventually(t, "the query runs", func() bool { return running(t, "cancelled") })
		cancel()
		require.ErrorIs(t, <-ended, context.Canceled)
		eventually(t, "the query ends", func() bool { return !running(t, "cancelled") })
	}
}

func TestNativeRefusalsLeaveTheSessionUsable(t *testing.T) {
	require.NoError(t, stack.S3.Put("in/one.csv", "1\n"))
	for _, method := range compressions {
		db := as("loader", gateway.Addresses["native"]).native(t, method)
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.ExecContext(t.Context(), "SET max_threads = 3")
		require.NoError(t, err)
		// A statement with keys has its reply read, and one without does not. Either may follow the other.
		for range 3 {
			require.Equal(t, "3", one[string](t, conn, "SELECT toString(getSetting('max_threads')) FROM s3('"+object("in/one.csv")+"')"))
			require.Equal(t, "1", one[string](t, conn, "SELECT toString(c1) FROM s3('"+object("in/one.csv")+"')"))
			require.Equal(t, "3", one[string](t, conn, "SELECT toString(getSetting('max_threads'))"))
		}
		_, err = conn.ExecContext(t.Context(), "SET dialect = 'kusto'")
		require.ErrorContains(t, err, "the setting dialect must stay")
	}
}

func TestClickHouseLogins(t *testing.T) {
	stale := serve(t, "{staff: ", "{ana: {username: etl, password: stale}, staff: ")
	for want, l := range map[string]login{
		"wrong password, or no such user":                                    {gateway.Addresses["native"], "ana", "wrong"},
		"user guest has no account":                                          as("guest", gateway.Addresses["native"]),
		"access denied for user \"etl\"":                                     {gateway.Addresses["native"], "etl", services.ETLPassword},
		"backend events refused the account that is configured for user ana": as("ana", stale.Addresses["native"]),
	} {
		require.ErrorContains(t, l.native(t, clickhouse.CompressionNone).Ping(), want)
	}
}

func TestNativeQueryIDIsFreeOnceItsQueryEnds(t *testing.T) {
	ctx := clickhouse.Context(t.Context(), clickhouse.WithQueryID("nightly"))
	for _, user := range []string{"ana", "loader"} {
		_, err := as(user, gateway.Addresses["native"]).native(t, clickhouse.CompressionNone).ExecContext(ctx, "SELECT 1")
		require.NoError(t, err)
	}
}
