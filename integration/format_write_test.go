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
)

// The Go writer and ClickHouse refuse the same tables, and both readers read what either writes.
func TestFormatWritersAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := formattest.Format(t)
		columns, all := formattest.Table(t)
		ours, refused := formattest.Write(f, columns, all)
		key, err := formatWrite(t, pushdown.Target{Format: f, Columns: columns, Query: formatValues(columns, all)}, "")
		if refused != nil {
			require.Error(t, err, refused)
			return
		}
		require.NoError(t, err)
		files := [][]byte{formatGet(t, key)}
		if f.Parquet || f.Compression != "" {
			files = append(files, ours)
		} else {
			require.Equal(t, string(ours), string(files[0]))
		}
		for _, data := range files {
			inGo, pushed := formatBoth(t, data, pushdown.Source{Format: f, Columns: columns})
			require.NoError(t, inGo.err)
			require.Equal(t, formattest.Show(all...), inGo.rows)
			if f.EscapeMark() == "" && pushed.err != nil {
				require.ErrorIs(t, pushed.err, errNotPushed)
			}
		}
	})
}

func TestFormatWriteChecksValues(t *testing.T) {
	for _, c := range []struct{ value, declared, want string }{
		{"toUInt64(255)", "tinyint unsigned", `"255"`},
		{"256", "tinyint unsigned", ""},
		{"-1", "bigint unsigned", ""},
		{"toUInt64(9223372036854775808)", "bigint", ""},
		{"toInt128(5)", "int", `"5"`},
		{"2.", "int", `"2"`},
		{"2.5", "int", ""},
		{"1", "boolean", `"1"`},
		{"true", "varchar", `"1"`},
		{"1e300", "float", ""},
		{"toFloat32(0.1)", "double", `"0.1"`},
		{"toDecimal128('1234567890123456.7891', 4)", "decimal(20,4)", `"1234567890123456.7891"`},
		{"toDecimal128('1234567890123456.7891', 4)", "decimal(6,4)", ""},
		{"toDecimal64('1.500', 3)", "decimal(6,2)", `"1.50"`},
		{"toDecimal64('1.505', 3)", "decimal(6,2)", ""},
		{"NULL", "date", "NULL"},
		{"NULL", "int not null", ""},
		{"toLowCardinality('abc')", "varchar(3)", `"abc"`},
		{"'abcd'", "varchar(3)", ""},
		{`'\xff'`, "varchar", ""},
		{`toFixedString('a', 2)`, "varbinary", `"a\x00"`},
		{"[1, 2]", "varchar", `"[1,2]"`},
		{"toDate('2031-02-03')", "timestamp", `"2031-02-03 00:00:00"`},
		{"'2031-02-30'", "date", ""},
		{"toDateTime('2031-02-03 01:30:00', 'Asia/Shanghai')", "timestamp", `"2031-02-02 17:30:00"`},
		{"toDateTime('2031-02-03 01:30:00', 'Asia/Shanghai')", "datetime(3)", `"2031-02-03 01:30:00.000"`},
		{"toDateTime('2031-02-03 01:30:00')", "date", ""},
		{"toDateTime64('2031-02-03 01:30:00.5', 3)", "timestamp", ""},
		{"toDateTime64('9999-12-31 00:00:00', 3)", "timestamp(3)", ""},
	} {
		columns := formattest.Columns("v " + c.declared)
		key, err := formatWrite(t, pushdown.Target{Format: format.Format{Parquet: true}, Columns: columns, Query: "SELECT materialize(" + c.value + ") -- a comment"}, "")
		if c.want == "" {
			assert.Regexp(t, "^column v: .*does not fit", formatCause(t, err), c)
		} else if assert.NoError(t, err, c) {
			shown, err := formattest.Read(formattest.Object(key, formatGet(t, key)), format.Format{Parquet: true}, columns, format.ReadOptions{})
			assert.NoError(t, err, c)
			assert.Equal(t, []string{c.want}, shown, c)
		}
	}
}

func TestFormatWriteStagesPartitions(t *testing.T) {
	for _, f := range []format.Format{format.CSV(), {Parquet: true}} {
		columns := formattest.Columns("a int", "b int")
		dir, err := formatWrite(t, pushdown.Target{Format: f, Columns: columns, Dynamic: formattest.Columns("region varchar", "hour datetime(2)"),
			Query: "SELECT number, number, [NULL, '', 'a/b'][number % 3 + 1], '2031-02-03 01:00:00.5' FROM numbers(6)"}, "/")
		require.NoError(t, err)
		found := map[string][]string{}
		for _, path := range strings.Fields(onNode(t, 0, "SELECT _path FROM "+formatCall(dir+"**")("format = 'One'"))) {
			key := strings.TrimPrefix(path, services.Bucket+"/")
			values, err := pushdown.ParseStaged(strings.TrimPrefix(key, dir))
			require.NoError(t, err)
			found[formattest.Show(rows.Row(values))[0]], err = formattest.Read(formattest.Object(key, formatGet(t, key)), f, columns, format.ReadOptions{})
			require.NoError(t, err)
		}
		const hour = ` "2031-02-03 01:00:00.50"`
		pair := func(n int) []string {
			return []string{fmt.Sprintf(`"%d" "%[1]d"`, n), fmt.Sprintf(`"%d" "%[1]d"`, n+3)}
		}
		assert.Equal(t, map[string][]string{`NULL` + hour: pair(0), `""` + hour: pair(1), `"a/b"` + hour: pair(2)}, found)
	}
}
