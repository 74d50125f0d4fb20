package tunnel

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/external/rows"
	mc "sluice/integration/maxcompute"
)

func TestConversions(t *testing.T) {
	const day = 24 * 60 * 60
	pairs := mc.Map{Keys: mc.Array{"a", "b"}, Values: mc.Array{1, nil}}
	for _, c := range []struct {
		from  string
		value mc.Value
		to    string
		// Exactly one is set.
		want, failure string
	}{
		{"boolean", true, "UInt8", "1", ""},
		{"tinyint", 2, "Bool", "", "not true, false"},
		{"bigint", math.MinInt64, "Int64", "-9223372036854775808", ""},
		{"bigint", -1, "UInt64", "", `"-1" does not fit`},
		{"int", 128, "Int8", "", "outside -128 to 127"},
		{"int", 7, "Decimal(3, 2)", "7.00", ""},
		{"bigint", 7, "Float64", "", "wrong type"},
		{"string", "7", "Int32", "", "wrong type"},
		{"float", float32(0.1), "Float32", "0.1", ""},
		{"float", float32(0.1), "Float64", "0.10000000149011612", ""},
		{"double", 0.1, "Float32", "", "wrong type"},
		{"double", math.Inf(-1), "Float64", "-inf", ""},
		{"decimal(38,18)", "-1.5E+2", "Decimal(5, 2)", "-150.00", ""},
		{"decimal", "1.005", "Decimal(5, 2)", "", "does not fit"},
		{"decimal", "1.005", "String", "1.005", ""},
		{"char(3)", "a  ", "FixedString(2)", "", "3 bytes"},
		{"binary", "\xff", "String", "", "not UTF-8"},
		{"date", 65535, "Date", "2149-06-06", ""},
		{"date", 65536, "Date", "", "outside 1970-01-01 to 2149-06-06"},
		{"date", -1, "Date32", "1969-12-31", ""},
		{"date", 1 << 57, "Date32", "", "does not fit"},
		{"datetime", 1999, "DateTime", "1970-01-01 00:00:01", ""},
		{"datetime", -1, "DateTime", "", "outside"},
		{"datetime", -1, "DateTime64(3)", "1969-12-31 23:59:59.999", ""},
		{"datetime", 1999, "DateTime64(1)", "", "fraction"},
		{"datetime", 0, "Date", "", "wrong type"},
		{"timestamp", mc.Seconds{Whole: day, Nanos: 1}, "DateTime64(9)", "1970-01-02 00:00:00.000000001", ""},
		{"timestamp_ntz", mc.Seconds{Nanos: 1}, "DateTime64(6)", "", "fraction"},
		{"interval_year_month", -14, "Int32", "-14", ""},
		{"interval_day_time", mc.Seconds{Whole: -1, Nanos: 25e7}, "Decimal(9, 3)", "-0.750", ""},
		{"array<string>", mc.Array{"it's\t\\\xff", nil}, "Array(Nullable(String))", `['it\'s\t\\` + "\xff',NULL]", ""},
		{"array<int>", mc.Array{nil}, "Array(Int32)", "", "NULL inside it does not fit Int32"},
		{"array<int>", mc.Array{300}, "Array(Int8)", "", "outside -128 to 127"},
		{"array<int>", mc.Array{}, "Array(String)", "", "wrong type"},
		{"map<string,int>", pairs, "Map(LowCardinality(String), Nullable(Int8))", "{'a':1,'b':NULL}", ""},
		{"map<string,int>", pairs, "Nested(key Nullable(String), value Nullable(Int8))", "[('a',1),('b',NULL)]", ""},
		{"map<string,int>", pairs, "String", `{"a":1,"b":null}`, ""},
		{"struct<a:boolean,b:datetime,c:date>", mc.Struct{true, 1, 0}, "Tuple(a Bool, `b c` DateTime64(3, 'Asia/Shanghai'), Date)",
			"(true,'1970-01-01 00:00:00.001','1970-01-01')", ""},
		{"struct<a:int>", mc.Struct{1}, "Tuple(Int8, Int8)", "", "wrong type"},
		{"struct<a:double,b:binary,c:json,d:string>", mc.Struct{math.NaN(), "\xff", `{"x": 1}`, "\n\""}, "String",
			`{"a":"nan","b":"/w==","c":{"x": 1},"d":"\u000a\""}`, ""},
	} {
		d := newDecoder(mustParse(t, c.from), 1<<20)
		d.reset(bytes.NewReader(encode(false, []mc.Value{c.value})))
		require.NoError(t, d.next())
		to, _ := rows.ClickHouseType(c.to)
		convert, err := newConverter(&d.types[0], to)
		var got []byte
		if cursor := d.cursor(d.starts[0]); err == nil {
			got, err = convert([]byte("kept:"), &cursor)
		}
		if c.failure != "" {
			require.ErrorContains(t, err, c.failure, "%s as %s", c.from, c.to)
		} else {
			require.NoError(t, err, "%s as %s", c.from, c.to)
			require.Equal(t, "kept:"+c.want, string(got))
		}
	}
}
