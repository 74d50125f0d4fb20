package integration

import (
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
)

// bridgeTypes gives each type that ClickHouse can make random values of, and what a driver calls its MySQL type.
var bridgeTypes = [][2]string{
	{"Int8", "TINYINT"}, {"Int16", "SMALLINT"}, {"Int32", "INT"}, {"Int64", "BIGINT"}, {"Int128", "DECIMAL"}, {"Int256", "DECIMAL"},
	{"UInt8", "UNSIGNED TINYINT"}, {"UInt16", "UNSIGNED SMALLINT"}, {"UInt32", "UNSIGNED INT"}, {"UInt64", "UNSIGNED BIGINT"}, {"UInt128", "DECIMAL"}, {"UInt256", "DECIMAL"},
	{"Float32", "FLOAT"}, {"Float64", "DOUBLE"}, {"Bool", "TINYINT"},
	{"Decimal(9, 9)", "DECIMAL"}, {"Decimal(18, 2)", "DECIMAL"}, {"Decimal(38, 0)", "DECIMAL"}, {"Decimal(76, 30)", "DECIMAL"},
	{"Date", "DATE"}, {"Date32", "DATE"}, {"DateTime", "DATETIME"}, {"DateTime('America/St_Johns')", "DATETIME"},
	{"DateTime64(0)", "DATETIME"}, {"DateTime64(3, 'Asia/Kolkata')", "DATETIME"}, {"DateTime64(6)", "DATETIME"}, {"DateTime64(9)", "VARCHAR"},
	{"String", "VARCHAR"}, {"FixedString(3)", "VARCHAR"}, {"Enum8('a' = -1, 'it''s = b' = 2)", "VARCHAR"}, {"Enum16('c' = 1000)", "VARCHAR"},
	{"UUID", "CHAR"}, {"IPv4", "VARCHAR"}, {"IPv6", "VARCHAR"},
}

// bridgeSameValues requires that an expression arrives, in text rows and in binary rows, as ClickHouse itself prints it.
func bridgeSameValues(t *testing.T, r require.TestingT, conn *sql.Conn, expression, from, mysqlType string) {
	printed := "toString(v)"
	if mysqlType == "TINYINT" {
		printed = "toString(toInt8(v))"
	}
	query := fmt.Sprintf("SELECT v, hex(%s) FROM (SELECT %s AS v %s)", printed, expression, from)
	prepared, err := conn.PrepareContext(t.Context(), query)
	require.NoError(r, err, query)
	defer prepared.Close()
	for _, run := range []func() (*sql.Rows, error){func() (*sql.Rows, error) { return conn.QueryContext(t.Context(), query) }, func() (*sql.Rows, error) { return prepared.Query() }} {
		func() {
			rows, err := run()
			require.NoError(r, err, query)
			defer rows.Close()
			columns, _ := rows.ColumnTypes()
			require.Equal(r, mysqlType, columns[0].DatabaseTypeName(), query)
			count := 0
			for ; rows.Next(); count++ {
				var got, wantHex sql.NullString
				require.NoError(r, rows.Scan(&got, &wantHex), query)
				var want string
				_, _ = fmt.Sscanf(wantHex.String, "%X", &want)
				require.Equal(r, bridgeCanonical(want, mysqlType), bridgeCanonical(got.String, mysqlType), query)
				require.True(r, got.Valid == wantHex.Valid || want == "", query)
			}
			require.NoError(r, rows.Err(), query)
			require.Positive(r, count, query)
		}()
	}
}

func bridgeCanonical(text, mysqlType string) string {
	switch {
	case mysqlType == "FLOAT", mysqlType == "DOUBLE":
		x, err := strconv.ParseFloat(strings.Replace(text, "-nan", "nan", 1), map[string]int{"FLOAT": 32, "DOUBLE": 64}[mysqlType])
		return fmt.Sprint(x, err)
	case mysqlType == "DECIMAL" && strings.Contains(text, "."):
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return strings.TrimRight(text, "\x00") // toString cuts these off a FixedString
}

func TestBridgeTypes(t *testing.T) {
	conn := bridgeConn(t, "ana", "")
	bridgeExec(t, conn, "SET allow_suspicious_low_cardinality_types = 1, time_zone = 'Europe/Lisbon'")
	check := func(r require.TestingT, structure, mysqlType string, seed uint32) {
		from := fmt.Sprintf("FROM generateRandom('x %s', %d, 300, 3) LIMIT 100 SETTINGS max_block_size = 40", strings.ReplaceAll(structure, "'", "''"), seed)
		bridgeSameValues(t, r, conn, "x", from, mysqlType)
	}
	for _, pair := range bridgeTypes {
		check(t, pair[0], pair[1], 1)
	}
	var nested func(r *rapid.T, depth int) (structure, mysqlType string)
	nested = func(r *rapid.T, depth int) (string, string) {
		pair := rapid.SampledFrom(bridgeTypes).Draw(r, "type")
		inner := func() string {
			structure, _ := nested(r, depth+1)
			return structure
		}
		switch rapid.IntRange(0, 6-2*depth).Draw(r, "wrapper") {
		case 1:
			return "Nullable(" + pair[0] + ")", pair[1]
		case 2:
			return "LowCardinality(" + rapid.SampledFrom([]string{"String", "Nullable(String)", "FixedString(1)"}).Draw(r, "values") + ")", "VARCHAR"
		case 3, 4:
			return "Array(" + inner() + ")", "VARCHAR"
		case 5:
			return "Map(String, " + inner() + ")", "VARCHAR"
		case 6:
			return "Tuple(a " + inner() + ", `b c` " + inner() + ")", "VARCHAR"
		}
		return pair[0], pair[1]
	}
	rapid.Check(t, func(r *rapid.T) {
		structure, mysqlType := nested(r, 0)
		check(r, structure, mysqlType, rapid.Uint32().Draw(r, "seed"))
	})

	const mixed = "multiIf(number % 4 = 0, NULL::%[1]s, number % 4 = 1, (number::Int64)::%[1]s, number % 4 = 2, materialize('s')::%[1]s, [toInt8(number)]::%[1]s)"
	for expression, mysqlType := range map[string]string{
		"toBFloat16(number / 4)": "FLOAT", "[nan, inf, -inf, 1e21, 1e-7][number + 1]": "DOUBLE", "NULL": "NULL", "[]": "VARCHAR", "tuple()": "VARCHAR",
		"toTime64(number * 70000.25 - 200000, 3)": "TIME", "CAST(toInt32(number * 9000), 'Time')": "TIME", "toIntervalDay(number)": "BIGINT",
		"toLowCardinality(toNullable(toInt32(number)))": "INT", "toDateTime64(number - 3.25, 2)": "DATETIME", "toIPv6(['::1.2.3.4', '::ffff:1.2.3.4', '::1'][number % 3 + 1])": "VARCHAR",
		"[(number, 2)]::Ring": "VARCHAR", "(1, 2)::Point::Geometry": "VARCHAR", "[(1, 'a')]::Nested(n Int8, s String)": "VARCHAR",
		"sumSimpleState(number)": "UNSIGNED BIGINT", `concat('{"a":[', toString(number), '],"b":{"c":"d"}}')::JSON`: "VARCHAR",
		strings.ReplaceAll(mixed, "%[1]s", "Dynamic"): "VARCHAR", strings.ReplaceAll(mixed, "%[1]s", "Variant(Int64, String, Array(Int8))"): "VARCHAR",
	} {
		bridgeSameValues(t, t, conn, expression, "FROM numbers(8)", mysqlType)
	}
}
