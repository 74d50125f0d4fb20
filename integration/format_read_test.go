package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sluice/external/format"
	"sluice/external/format/formattest"
	"sluice/external/pushdown"
	"sluice/external/rows"
	"sluice/integration/services"
	_ "sluice/internal/seeded"
)

// Whatever bytes a file has, ClickHouse reads the rows that Go does, or fails.
func TestFormatMessyFiles(t *testing.T) {
	pieces := []string{"a", "1", "D", "D", "D", "\n", "\n", "\r\n", `"`, `""`, `"x"`, " ", "\r", `\`, `\N`, `\E`, "x", "y", "\xff"}
	read := 0
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.SampledFrom([]format.Format{format.CSV(), format.Delimited(), {Delimiter: "\t", Null: `\N`}, {Delimiter: ";", Quote: `"`, Escape: `\`}}).Draw(t, "format")
		f.NullMode = format.NullMode(rapid.IntRange(1, 4).Draw(t, "mode"))
		f.Skip = rapid.SampledFrom([]int{0, 0, 1}).Draw(t, "skip")
		f.TrailingNulls = rapid.Bool().Draw(t, "trailing")
		columns := formattest.Columns("x varchar", "y "+rapid.SampledFrom([]string{"varchar", "int"}).Draw(t, "type"), "z varbinary")
		text := rapid.SampledFrom([]string{"", "", "\ufeff"}).Draw(t, "mark") + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 9).Draw(t, "text"), "")
		if f.Skip > 0 { // ClickHouse does not see a carriage return among a skipped line's surplus fields
			text = strings.ReplaceAll(text, "\r", "")
		}
		source := pushdown.Source{Format: f, Columns: columns[:rapid.IntRange(1, 3).Draw(t, "columns")]}
		if _, pushed := formatBoth(t, []byte(strings.ReplaceAll(text, "D", f.Delimiter)), source); pushed.err == nil {
			read++
		}
	})
	require.Positive(t, read)
}

func formatInDoubt(err error) bool {
	message, _ := pushdown.Explain(err.Error())
	return strings.HasSuffix(message, "a quote may not be closed")
}

// The same holds without the second pass, for files that end in a line feed.
func TestFormatHastyReads(t *testing.T) {
	field := rapid.SampledFrom([]string{"", "a", "a", "1", `"x"`, `""`, `"`, `"a`, `a"`, `"a""`, "\"a\n\"", "\"a\nb\"", `"a,b"`, " ", "\r"})
	read, doubted := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		source := pushdown.Source{Format: format.CSV(), Hasty: true, Columns: formattest.Columns("x varchar", "y varchar", "z varchar")[:rapid.IntRange(2, 3).Draw(t, "columns")]}
		source.Format.NullMode, source.Format.Skip = format.NullMode(rapid.IntRange(1, 4).Draw(t, "mode")), rapid.IntRange(0, 1).Draw(t, "skip")
		require.True(t, source.MayHasten())
		text := rapid.SampledFrom([]string{"", "", "\ufeff"}).Draw(t, "mark")
		for range rapid.IntRange(1, 3).Draw(t, "lines") {
			width := len(source.Columns) + rapid.SampledFrom([]int{0, 0, 0, 0, -1, 1, 2}).Draw(t, "surplus")
			text += strings.Join(rapid.SliceOfN(field, width, width).Draw(t, "fields"), ",") + rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
		}
		if _, pushed := formatBoth(t, []byte(text), source); pushed.err == nil {
			read++
		} else if formatInDoubt(pushed.err) {
			doubted++
		}
	})
	require.Positive(t, read)
	require.Positive(t, doubted)
}

func TestFormatLinesThatEndInTwoCarriageReturns(t *testing.T) {
	source, text := pushdown.Source{Format: format.CSV(), Columns: formattest.Columns("x varchar", "y varchar")}, []byte("1,a\r\r\n")
	formatBoth(t, text, source)
	formatBoth(t, []byte("1,\r\r\n"), source)
	source.Hasty = true
	_, pushed := formatBoth(t, text, source)
	require.Error(t, pushed.err)
	require.True(t, formatInDoubt(pushed.err), pushed.err)
}

func TestFormatQuotesThatOnlySeemClosed(t *testing.T) {
	for _, hasty := range []bool{false, true} {
		source := pushdown.Source{Format: format.CSV(), Hasty: hasty, Columns: formattest.Columns("x varchar", "y varchar")}
		source.Format.Skip = 1
		for _, text := range []string{"\ufeff\"x,y\"\"\n1,a\n", "\ufeff\"x,\"\"\"\"\n1,a\"\n", "x,y\n5\" pipe,\"a\n2,\"\"\n"} {
			_, pushed := formatBoth(t, []byte(text), source)
			require.Error(t, pushed.err, text)
		}
		for _, text := range []string{"\ufeff\"x, y\",z\n1,a\n", "x,y\n5\" pipe,\"a\"\n", "x,y\n1,\"a,\"\n", "x,y\n\"a\nb\",\"c\nd\"\n"} {
			_, pushed := formatBoth(t, []byte(text), source)
			require.True(t, pushed.err == nil || hasty && formatInDoubt(pushed.err), "%q: %v", text, pushed.err)
		}
	}
}

func TestFormatFilesAsPeopleSaveThem(t *testing.T) {
	source := pushdown.Source{Format: format.CSV(), Columns: formattest.Columns("id int not null", "note varchar")}
	for _, text := range []string{
		"1,a\n2,\n", "1,a\n2,", "\ufeff1,a\r\n2,\r\n", "\n1,a\n\n \r\n2,\n\n", "\ufeff\"1\",\"a\"\n\"2\",\n", "\ufeff\n1,a\n+2.0,\n",
	} {
		_, pushed := formatBoth(t, []byte(text), source)
		require.NoError(t, pushed.err, text)
		assert.Equal(t, []string{`"1" "a"`, `"2" NULL`}, pushed.rows, text)
	}
	for text, cause := range map[string]string{
		"1,a\n2,b,\n":             "row 2: the row has more than 2 fields",
		"1,a\n2\n":                "row 2: the row has fewer than 2 fields",
		"\nID,Note\n1,a\n":        "row 2: the row holds the names of the columns",
		"1,\"a\n2,b\n":            ": a quote is never closed",
		"1,5\"\n2,\"\n3,b\n":      ": a quote is never closed",
		"1,a\n4294967297,b\n":     `row 2, column id: "4294967297" does not fit int`,
		",a\n":                    "row 1, column id: NULL does not fit",
		"1,it's \\ \xe9\n":        "row 1, column note: \"it's \\ \ufffd\" does not fit varchar: it is not UTF-8",
		"\xff\xfe1\x00,\x00a\x00": "the file is UTF-16",
	} {
		_, pushed := formatBoth(t, []byte(text), source)
		assert.Regexp(t, `^test/formats/\w+`, formatCause(t, pushed.err), text)
		assert.Contains(t, formatCause(t, pushed.err), cause, text)
	}

	source.Format.Skip = 1
	_, pushed := formatBoth(t, []byte("Note,ID\n1,2\n"), source)
	assert.Contains(t, formatCause(t, pushed.err), "row 1: the header has the columns in another order")
	_, pushed = formatBoth(t, []byte("\ufeff\"id\",\"note\"\r\n1,\"up\r\ndown\"\r\n2,\"\"\"q\"\" r\"\r\n3,\"\"\r\n4,\r\n5,\"\\N\""), source)
	require.NoError(t, pushed.err)
	assert.Equal(t, []string{`"1" "up\r\ndown"`, `"2" "\"q\" r"`, `"3" ""`, `"4" NULL`, `"5" "\\N"`}, pushed.rows)
}

func TestFormatSpellings(t *testing.T) {
	for _, c := range []struct{ declared, good, bad string }{
		{"boolean", "TRUE;f; 1;No", "2;tr;-1"},
		{"tinyint", "-128;+5;007;5.0; 5 ;-0;true", "128;256;5.5;-;+;1,5;0x1;5 5;--5"},
		{"mediumint unsigned", "16777215", "16777216;-1"},
		{"bigint unsigned", "18446744073709551615", "18446744073709551616;36893488147419103233;-1"},
		{"decimal(6,2)", "1.5;-.5;+1.500;0009999.99;5.;-0.00", "10000;1.234;.;-;1,5;1e9"},
		{"decimal(38,10)", "9999999999999999999999999999.9999999999000;0000000000000000000000000000000000000001", "10000000000000000000000000000"},
		{"float", "0.1;1E3;+.5;16777217;-Infinity;NaN;-0", "1e39;1e-60;e;.;1e;1,5;-"},
		{"double", "0.30000000000000004;5e-324;1.7976931348623157e308", "1e309;1e-400;0x10;1_0"},
		{"date", "2031/2/3;20310203;2031-02-03 00:00:00;1900-01-01;2299-12-31", "2031-02-30;1899-12-31;2300-01-01;03/02/2031;2031-02-03 00:00:01;0000-00-00;12345"},
		{"datetime", "2031-02-03T01:30;2031-02-03;2031-02-03 01:30:00.000;2031-02-03T01:30:00Z", "2031-02-03 24:00:00;2031-02-03 01:30:00.5;2031-02-03 23:59:60;9999-12-31 00:00:00;1700000000"},
		{"timestamp(3)", "2031-02-03 01:30:00.5+08:00;2031-02-03 01:30:00.500+00:00;2031-02-03 01:30:00-0330;2031-11-02 01:30:00;1969-12-31 23:59:59.999Z",
			"2031-03-09 02:30:00;2031-02-03 01:30:00.0001;2299-12-31 23:00:00-05"},
		{"timestamp(9)", "2262-04-11 23:47:15.999999999Z", "2262-04-12 00:00:00Z;2299-01-01 00:00:00Z"},
		{"varchar(2)", "中文", "abc"},
	} {
		source := pushdown.Source{Format: format.Delimited(), Columns: formattest.Columns("v " + c.declared), Zone: "America/New_York"}
		_, pushed := formatBoth(t, []byte(strings.ReplaceAll(c.good, ";", "\n")), source)
		assert.NoError(t, pushed.err, c.declared)
		for text := range strings.SplitSeq(c.bad, ";") {
			inGo, _ := formatBoth(t, []byte(text), source)
			assert.Error(t, inGo.err, "%s as %s", text, c.declared)
		}
	}
}

func TestFormatReadKeepsItsMeaning(t *testing.T) {
	columns := formattest.Columns("_file varchar", "n decimal(6,2) not null", "wall datetime", "at timestamp(3)", "note varchar")
	partitions := formattest.Columns("day date", "region varchar", "hour datetime")
	row := rows.Row{[]byte("p"), []byte("1.50"), []byte("2031-02-03 01:30:00"), []byte("2031-02-02 17:30:00.000"), nil}
	for _, f := range []format.Format{format.CSV(), {Parquet: true}} {
		data, err := formattest.Write(f, columns, []rows.Row{row})
		require.NoError(t, err)
		dir := formatKey()
		require.NoError(t, stack.S3.Put(dir+"/day=2031-02-03/region=a%2Fb+c=d/hour=2031-02-03 01%3A00%3A00/n=7", string(data)))
		require.NoError(t, stack.S3.Put(dir+"/day=__HIVE_DEFAULT_PARTITION__/region=x/hour=2031-02-03/n=7", string(data)))
		source := pushdown.Source{Format: f, Columns: columns, Partitions: partitions, Depth: 3}
		if f.Parquet {
			source.Schema, err = format.ReadSchema(formattest.Object("object", data), columns, format.ReadOptions{})
			require.NoError(t, err)
		}
		collection := strings.ReplaceAll(dir, "/", "_")
		for node := range stack.ClickHouse {
			onNode(t, node, fmt.Sprintf("CREATE NAMED COLLECTION %s AS url = '%s/%s/%s/**', access_key_id = '%s', secret_access_key = '%s'",
				collection, stack.S3.URL, services.Bucket, dir, services.RootKey.ID, services.RootKey.Secret))
			defer onNode(t, node, "DROP NAMED COLLECTION "+collection)
		}
		cluster := func(arguments string) string { return "s3Cluster('main', " + collection + ", " + arguments + ")" }
		for _, call := range []pushdown.Call{formatCall(dir + "/**"), cluster} {
			sql, ok := pushdown.Read(source, call)
			require.True(t, ok)
			shown, err := formatShow("WITH 'x' AS _row_number, 7 AS n0 SELECT * FROM ("+sql+") ORDER BY region", append(columns, partitions...),
				"SETTINGS session_timezone = 'Asia/Shanghai', format_csv_delimiter = '.', format_csv_null_representation = 'p', "+
					"input_format_csv_skip_first_lines = 1, short_circuit_function_evaluation = 'disable', prefer_column_name_to_alias = 1, readonly = 2")
			require.NoError(t, err)
			data := formattest.Show(row)[0]
			assert.Equal(t, []string{data + ` "2031-02-03" "a/b+c=d" "2031-02-03 01:00:00"`, data + ` NULL "x" "2031-02-03 00:00:00"`}, shown)
			assert.Equal(t, "Nullable(String) Decimal(6, 2) Nullable(DateTime64(0, 'UTC')) Nullable(DateTime64(3)) Nullable(String) "+
				"Nullable(Date32) Nullable(String) Nullable(DateTime64(0, 'UTC'))",
				strings.TrimSpace(onNode(t, 0, "SELECT concat_ws(' ', * APPLY toTypeName) FROM ("+sql+") LIMIT 1 FORMAT TSVRaw")))
		}
	}
}

// A filter or a count must not let a malformed file pass.
func TestFormatChecksOutliveFilters(t *testing.T) {
	source := pushdown.Source{Format: format.CSV(), Columns: formattest.Columns("id int not null", "note varchar")}
	run := func(text, query string) (string, error) {
		sql, _ := pushdown.Read(source, formatCall(formatPut(t, []byte(text))))
		return stack.ClickHouse[0].Query(fmt.Sprintf(query, sql))
	}
	for _, query := range []string{"SELECT count() FROM (%s)", "SELECT note FROM (%s) WHERE id = 2"} {
		_, err := run("1,\"a\n2,b\n", query)
		assert.Contains(t, formatCause(t, err), "never closed", query)
		_, err = run("id,note\n2,b\n", query)
		assert.Error(t, err, query)
	}
	source.Format.Skip = 1
	found, err := run("id,note\n\n1,a\n2,b\n", "SELECT note FROM (%s) WHERE id = 2")
	require.NoError(t, err)
	assert.Equal(t, "b", strings.TrimSpace(found))
}

func TestFormatOtherTypes(t *testing.T) {
	source := pushdown.Source{Format: format.Delimited()}
	for i, name := range []string{"Nullable(UUID)", "Array(UInt8)", "Enum8('a' = 1)", "Map(String, DateTime('Asia/Tokyo'))"} {
		kind, nullable := rows.ClickHouseType(name)
		source.Columns = append(source.Columns, rows.Column{Name: fmt.Sprint("c", i), Type: kind, NotNull: !nullable})
	}
	const text = "00000000-0000-0000-0000-00000000000a|[1,2]|a|{'k':'2031-02-03 01:30:00'}\n|[]|a|{}\n"
	sql, _ := pushdown.Read(source, formatCall(formatPut(t, []byte(text))))
	assert.Contains(t, onNode(t, 0, sql), "{'k':'2031-02-03 10:30:00'}")
	key, err := formatWrite(t, pushdown.Target{Format: source.Format, Columns: source.Columns, Query: sql}, "")
	require.NoError(t, err)
	assert.Equal(t, text, string(formatGet(t, key)))
	for _, text := range []string{"zz|[]|a|{}", "|[x]|a|{}", "|[]|b|{}", "||a|{}", "|[]|a|{},{}"} {
		_, pushed := formatBoth(t, []byte(text), source)
		assert.Error(t, pushed.err, text)
	}
}
