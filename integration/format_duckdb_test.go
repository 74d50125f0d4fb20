package integration

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/external/format"
	"sluice/external/format/formattest"
	"sluice/external/pushdown"
	"sluice/external/rows"
	"sluice/integration/services"
)

var formatDuckDBProgram = sync.OnceValues(func() (string, error) {
	return services.InstallDuckDB(func(step string) { log.Print(step) })
})

func formatDuckDB(t *testing.T, sql string) string {
	t.Helper()
	program, err := formatDuckDBProgram()
	require.NoError(t, err)
	text, err := exec.CommandContext(t.Context(), program, "-no-init", "-list", "-noheader", "-c",
		"SET autoinstall_known_extensions = false; "+sql).CombinedOutput()
	require.NoError(t, err, "%s", text)
	return strings.TrimSpace(string(text))
}

func formatFromDuckDB(t *testing.T, query, options string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	formatDuckDB(t, fmt.Sprintf("COPY (%s) TO '%s' (%s)", query, path, options))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// formatSample has a value of each kind, as DuckDB writes it and as Sluice spells it.
var formatSample = []struct{ declared, duck, canonical string }{
	{"boolean", "true", "1"},
	{"tinyint", "(-128)::TINYINT", "-128"},
	{"int unsigned", "4294967295::UINTEGER", "4294967295"},
	{"bigint unsigned", "18446744073709551615::UBIGINT", "18446744073709551615"},
	{"float", "0.1::FLOAT", "0.1"},
	{"double", "1.5e300", "1.5e300"},
	{"decimal(6,2)", "(-0.05)::DECIMAL(6,2)", "-0.05"},
	{"decimal(18,3)", "123456789012345.678::DECIMAL(18,3)", "123456789012345.678"},
	{"decimal(20,4)", "(-1234567890123456.7891)::DECIMAL(20,4)", "-1234567890123456.7891"},
	{"date", "DATE '1900-01-01'", "1900-01-01"},
	{"datetime(6)", "TIMESTAMP '1969-12-31 23:59:59.999999'", "1969-12-31 23:59:59.999999"},
	{"timestamp", "TIMESTAMPTZ '2031-02-03 01:30:00+08'", "2031-02-02 17:30:00"},
	{"varchar", "''", ""},
	{"varchar", `'a,"中"' || chr(10)`, "a,\"中\"\n"},
}

func TestFormatDuckDB(t *testing.T) {
	var columns []rows.Column
	var values []string
	all := []rows.Row{nil, make(rows.Row, len(formatSample))}
	for i, s := range formatSample {
		columns = append(columns, formattest.Columns(fmt.Sprint("c", i, " ", s.declared))...)
		values, all[0] = append(values, fmt.Sprint(s.duck, " AS C", i)), append(all[0], []byte(s.canonical))
	}
	query := "SELECT " + strings.Join(values, ", ") + " UNION ALL BY NAME SELECT NULL AS C0"
	parquet := format.Format{Parquet: true}

	for options, f := range map[string]format.Format{
		"FORMAT csv, HEADER false": format.CSV(), "FORMAT parquet": parquet, "FORMAT parquet, COMPRESSION gzip": parquet,
		"FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2": parquet, "FORMAT parquet, COMPRESSION lz4_raw": parquet,
	} {
		_, pushed := formatBoth(t, formatFromDuckDB(t, query, options), pushdown.Source{Format: f, Columns: columns})
		require.NoError(t, pushed.err, options)
		assert.Equal(t, formattest.Show(all...), pushed.rows, options)
	}

	for reader, f := range map[string]format.Format{"COPY u FROM '%s' (HEADER false, ALLOW_QUOTED_NULLS false)": format.CSV(), "INSERT INTO u FROM read_parquet('%s')": parquet} {
		ours, err := formattest.Write(f, columns, all)
		require.NoError(t, err)
		key, err := formatWrite(t, pushdown.Target{Format: f, Columns: columns, Query: formatValues(columns, all)}, "")
		require.NoError(t, err)
		for _, data := range [][]byte{ours, formatGet(t, key)} {
			path := filepath.Join(t.TempDir(), "file")
			require.NoError(t, os.WriteFile(path, data, 0o600))
			assert.Equal(t, "2|0", formatDuckDB(t, fmt.Sprintf("SET TimeZone = 'UTC'; CREATE TABLE t AS %s; CREATE TABLE u AS FROM t LIMIT 0; %s; "+
				"SELECT count(*), (SELECT count(*) FROM (FROM t EXCEPT FROM u)) FROM u", query, fmt.Sprintf(reader, path))), reader)
		}
	}
}

// Many pages and row groups, with dictionaries and with pages that are only Huffman-coded.
func TestFormatLargeParquet(t *testing.T) {
	columns := formattest.Columns("id bigint not null", "key varchar", "kind varchar", "n int", "x double")
	const query = "SELECT range AS id, hash(range)::VARCHAR AS key, CASE WHEN range % 7 > 0 THEN 'k' || range % 5 END AS kind, " +
		"((hash(range) >> 32)::BIGINT - 2147483648)::INT AS n, range / 7 AS x FROM range(150000)"
	r, err := format.NewReader(formattest.Object("file", formatFromDuckDB(t, query, "FORMAT parquet, ROW_GROUP_SIZE 20000, PARQUET_VERSION v2")), format.Format{Parquet: true}, columns, format.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer file.Close()
	w, err := format.NewWriter(file, format.Format{Parquet: true}, columns)
	require.NoError(t, err)
	for row, err := r.Next(); err == nil; row, err = r.Next() {
		require.NoError(t, w.Write(row))
	}
	require.NoError(t, w.Close())
	assert.Equal(t, "150000|0", formatDuckDB(t, fmt.Sprintf("SELECT count(*), (SELECT count(*) FROM (%s EXCEPT FROM read_parquet('%s'))) FROM read_parquet('%[2]s')", query, file.Name())))
	data, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	assert.Equal(t, formatDuckDB(t, "SELECT count(*), sum(length(key)), count(kind) FROM ("+query+")"),
		strings.TrimSpace(onNode(t, 0, "SELECT concat_ws('|', count(), sum(length(key)), count(kind)) FROM "+formatCall(formatPut(t, data))("format = 'Parquet'"))))
}

func TestFormatParquetOfAnotherType(t *testing.T) {
	cases := []struct{ value, declared, want string }{
		{"5::BIGINT", "tinyint", `"5"`},
		{"300::BIGINT", "tinyint", ""},
		{"5::TINYINT", "decimal(4,1)", `"5.0"`},
		{"2.5::DOUBLE", "int", ""},
		{"1234567890123456.7891::DECIMAL(20,4)", "decimal(6,2)", ""},
		{"1.5::DECIMAL(6,2)", "varchar", `"1.50"`},
		{"0.1::FLOAT", "double", `"0.1"`},
		{"true", "varchar", `"1"`},
		{"'12'", "int", `"12"`},
		{`'\xff'::BLOB`, "varbinary", `"\xff"`},
		{`'\xff'::BLOB`, "varchar", ""},
		{`'{"a": 1}'::JSON`, "json", `"{\"a\": 1}"`},
		{"'00000000-0000-0000-0000-00000000000a'::UUID", "varchar", `"00000000-0000-0000-0000-00000000000a"`},
		{"[1]", "varchar", ""},
		{"TIME '01:30:00'", "varchar", ""},
		{"DATE '9999-12-31'", "date", ""},
		{"DATE '9999-12-31'", "datetime", ""},
		{"DATE '2031-02-03'", "timestamp", `"2031-02-02 16:00:00"`},
		{"TIMESTAMP '9999-12-31 00:00:00'", "datetime(6)", ""},
		{"TIMESTAMP '2031-02-03 01:30:00.5'", "datetime", ""},
		{"TIMESTAMP '2031-02-03 01:30:00'", "datetime", `"2031-02-03 01:30:00"`},
		{"TIMESTAMP '2031-02-03 01:30:00'", "timestamp", `"2031-02-02 17:30:00"`},
		{"TIMESTAMPTZ '2031-02-02 17:30:00Z'", "datetime", `"2031-02-03 01:30:00"`},
		{"TIMESTAMPTZ '2031-02-02 17:30:00Z'", "timestamp(3)", `"2031-02-02 17:30:00.000"`},
	}
	var values []string
	for i, c := range cases {
		values = append(values, fmt.Sprint(c.value, " AS c", i))
	}
	data := formatFromDuckDB(t, "SELECT "+strings.Join(values, ", "), "FORMAT parquet")
	for i, c := range cases {
		source := pushdown.Source{Format: format.Format{Parquet: true, LocalTimes: true}, Zone: "Asia/Shanghai", Columns: formattest.Columns(fmt.Sprint("c", i, " ", c.declared))}
		if inGo, pushed := formatBoth(t, data, source); c.want == "" {
			assert.Error(t, inGo.err, c)
		} else if assert.NoError(t, pushed.err, c) {
			assert.Equal(t, []string{c.want}, pushed.rows, c)
		}
	}

	source := pushdown.Source{Format: format.Format{Parquet: true}, Columns: formattest.Columns("absent date", "C0 int")}
	_, pushed := formatBoth(t, data, source)
	assert.Equal(t, formatOutcome{rows: []string{`NULL "5"`}}, pushed)
	source.Columns = source.Columns[:1]
	_, pushed = formatBoth(t, data, source)
	assert.Contains(t, formatCause(t, pushed.err), "none of the table's columns is there")
}

// Hive and Spark write INT96, and often a last day of 9999-12-31, which overflows nanoseconds.
func TestFormatInt96(t *testing.T) {
	for julianDay, want := range map[uint32][]string{2462901: {`"2031-02-03 00:00:01.005"`}, 5373484: nil, 2654092: nil} {
		var file bytes.Buffer
		w := parquet.NewWriter(&file, parquet.NewSchema("s", parquet.Group{"v": parquet.Leaf(parquet.Int96Type)}))
		_, err := w.WriteRows([]parquet.Row{{parquet.Int96Value(deprecated.Int96{1e9 + 5e6, 0, julianDay}).Level(0, 0, 0)}})
		require.NoError(t, errors.Join(err, w.Close()))
		_, pushed := formatBoth(t, file.Bytes(), pushdown.Source{Format: format.Format{Parquet: true}, Columns: formattest.Columns("v timestamp(3)")})
		assert.Equal(t, want, pushed.rows, pushed.err)
	}
}
