package format_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/external/format"
	"sluice/external/format/formattest"
	"sluice/external/rows"
)

var parquetFormat = format.Format{Parquet: true}

// oneValue returns a file that the library wrote, with one value in a column named V.
func oneValue(t *testing.T, node parquet.Node, v parquet.Value) format.Object {
	var file bytes.Buffer
	w := parquet.NewWriter(&file, parquet.NewSchema("s", parquet.Group{"V": node}))
	_, err := w.WriteRows([]parquet.Row{{v.Level(0, 0, 0)}})
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return formattest.Object("o", file.Bytes())
}

func TestOlderEncodings(t *testing.T) {
	for _, c := range []struct {
		node           parquet.Node
		value          parquet.Value
		declared, want string
	}{
		{parquet.Leaf(parquet.Int96Type), parquet.Int96Value(deprecated.Int96{1e9 + 5e6, 0, 2440587}), "timestamp(3)", "1969-12-31 00:00:01.005"},
		{parquet.Decimal(2, 5, parquet.ByteArrayType), parquet.ByteArrayValue([]byte{0xff, 0x7f}), "decimal(5,2)", "-1.29"},
		{parquet.Decimal(3, 5, parquet.FixedLenByteArrayType(3)), parquet.FixedLenByteArrayValue([]byte{0, 0, 0x80}), "double", "0.128"},
		{parquet.Int(8), parquet.Int32Value(-5), "bigint", "-5"},
		{parquet.Timestamp(parquet.Nanosecond), parquet.Int64Value(-1), "datetime(9)", "1969-12-31 23:59:59.999999999"},
	} {
		got, err := formattest.Read(oneValue(t, c.node, c.value), parquetFormat, formattest.Columns("v "+c.declared), format.ReadOptions{})
		assert.NoError(t, err)
		assert.Equal(t, []string{fmt.Sprintf("%q", c.want)}, got)
	}
}

func TestParquetColumns(t *testing.T) {
	o := oneValue(t, parquet.Int(32), parquet.Int32Value(300))
	read := func(copying bool, columns ...string) ([]string, error) {
		return formattest.Read(o, parquetFormat, formattest.Columns(columns...), format.ReadOptions{Copy: copying})
	}
	got, err := read(false, "w date", "v int")
	require.NoError(t, err)
	assert.Equal(t, []string{`NULL "300"`}, got)
	_, err = read(true, "w date", "v int")
	assert.ErrorContains(t, err, "there is no column w; the file has V")
	_, err = read(false, "w date not null", "v int")
	assert.ErrorContains(t, err, "which is NOT NULL")
	_, err = read(false, "w date")
	assert.ErrorContains(t, err, "none of the table's columns")
	_, err = read(false, "v tinyint")
	assert.ErrorContains(t, err, `o, row 1, column v: "300" does not fit tinyint`)
}

var sysbench = formattest.Columns("id int", "k int", "c varchar(120)", "pad varchar(60)")

func sysbenchRows(n int) []rows.Row {
	random := rand.New(rand.NewPCG(1, 2))
	groups := func(n int) (text []byte) {
		for range n {
			text = fmt.Appendf(text, "-%011d", random.Int64N(1e11))
		}
		return text[1:]
	}
	all := make([]rows.Row, n)
	for i := range all {
		all[i] = rows.Row{fmt.Append(nil, i), fmt.Append(nil, random.IntN(n)), groups(10), groups(5)}
	}
	return all
}

func TestParquetFetchesLittle(t *testing.T) {
	all := sysbenchRows(200_000)
	data, err := formattest.Write(parquetFormat, sysbench, all)
	require.NoError(t, err)
	read := func(wanted ...bool) (requests, fetched int64) {
		o := formattest.Object("o", data)
		open := o.Open
		o.Open = func(offset, length int64) (io.ReadCloser, error) {
			requests, fetched = requests+1, fetched+length
			return open(offset, length)
		}
		r, err := format.NewReader(o, parquetFormat, sysbench, format.ReadOptions{Wanted: wanted})
		require.NoError(t, err)
		defer r.Close()
		for _, want := range all {
			row, err := r.Next()
			if err != nil || !bytes.Equal(row[0], want[0]) || wanted == nil && !bytes.Equal(row[2], want[2]) {
				t.Fatalf("got %q and %v for %q", row, err, want)
			}
		}
		_, err = r.Next()
		require.ErrorIs(t, err, io.EOF)
		return requests, fetched
	}
	requests, _ := read()
	assert.LessOrEqual(t, requests, int64(5))
	_, fetched := read(true, false, false, false)
	assert.Less(t, fetched, int64(len(data)/10))
}

func FuzzReadParquet(f *testing.F) {
	columns := formattest.Columns("a int", "b varchar", "c decimal(20,4)", "d timestamp(3)")
	var all []rows.Row
	for range 70 {
		all = append(all, rows.Row{[]byte("1"), nil, []byte("-1.5000"), []byte("2031-02-03 01:30:00.000")})
	}
	for _, n := range []int{1, len(all)} {
		data, err := formattest.Write(parquetFormat, columns, all[:n])
		require.NoError(f, err)
		f.Add(data)
	}
	for i, codec := range pageCodecs {
		for _, encodings := range pageEncodings {
			data, _ := encodedFile(f, codec, encodings, 1+i%2, 9)
			f.Add(data)
		}
	}
	for encoding := range int64(10) { // these pages have no checksum to stop a change
		f.Add(craftedFile(0, 5, 1, encoding, "\x80\x01\x04\x01\x02"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := format.NewReader(formattest.Object("o", data), parquetFormat, columns, format.ReadOptions{})
		if err != nil {
			return
		}
		defer r.Close()
		for range 1000 {
			row, err := r.Next()
			for i := 0; err == nil && i < len(columns); i++ {
				again, err := columns[i].Fit(nil, row[i], nil)
				require.NoError(t, err)
				require.Equal(t, row[i], again)
			}
		}
	})
}

func BenchmarkFiles(b *testing.B) {
	all := sysbenchRows(200_000)
	text, _ := formattest.Write(format.CSV(), sysbench, all)
	for name, f := range map[string]format.Format{"csv": format.CSV(), "parquet": parquetFormat} {
		data, err := formattest.Write(f, sysbench, all)
		require.NoError(b, err)
		write := func(all []rows.Row) {
			w, _ := format.NewWriter(io.Discard, f, sysbench)
			for _, row := range all {
				_ = w.Write(row)
			}
			require.NoError(b, w.Close())
		}
		b.Run("write "+name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				write(all)
			}
			b.ReportMetric(float64(len(data))/float64(len(text)), "size/csv")
		})
		b.Run("write ten rows of "+name, func(b *testing.B) {
			for b.Loop() {
				write(all[:10])
			}
		})
		b.Run("read "+name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				r, err := format.NewReader(formattest.Object("o", data), f, sysbench, format.ReadOptions{})
				for err == nil {
					_, err = r.Next()
				}
				require.ErrorIs(b, err, io.EOF)
				r.Close()
			}
		})
	}
}
