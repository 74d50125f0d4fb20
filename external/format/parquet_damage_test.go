package format_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/external/format"
	"sluice/external/format/formattest"
)

var (
	encodedColumns = formattest.Columns("a int", "b varchar", "c boolean", "d double")
	pageCodecs     = []compress.Codec{&parquet.Uncompressed, &parquet.Snappy, &parquet.Gzip, &parquet.Zstd, &parquet.Brotli, &parquet.Lz4Raw}
	// pageEncodings has one for each of encodedColumns.
	pageEncodings = [][4]encoding.Encoding{
		{&parquet.Plain, &parquet.Plain, &parquet.Plain, &parquet.Plain},
		{&parquet.RLEDictionary, &parquet.RLEDictionary, &parquet.RLE, &parquet.RLEDictionary},
		{&parquet.DeltaBinaryPacked, &parquet.DeltaByteArray, &parquet.RLE, &parquet.ByteStreamSplit},
		{&parquet.ByteStreamSplit, &parquet.DeltaLengthByteArray, &parquet.Plain, &parquet.Plain},
	}
)

// encodedFile returns one that the library wrote, and its rows as formattest.Read gives them.
func encodedFile(t testing.TB, codec compress.Codec, encodings [4]encoding.Encoding, version, count int) (file []byte, want []string) {
	schema := parquet.Group{}
	for i, node := range []parquet.Node{parquet.Int(32), parquet.String(), parquet.Leaf(parquet.BooleanType), parquet.Leaf(parquet.DoubleType)} {
		schema[encodedColumns[i].Name] = parquet.Optional(parquet.Encoded(node, encodings[i]))
	}
	var out bytes.Buffer
	w := parquet.NewWriter(&out, parquet.NewSchema("s", schema), parquet.Compression(codec), parquet.DataPageVersion(version),
		parquet.PageBufferSize(2<<10), parquet.MaxRowsPerRowGroup(700))
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		n := random.IntN(300) - 150
		text := strings.Repeat("ab", random.IntN(4))
		row := parquet.Row{parquet.ValueOf(int32(n)), parquet.ValueOf(text), parquet.ValueOf(n&1 == 1), parquet.ValueOf(float64(n))}
		fields := strings.Fields(fmt.Sprintf(`"%d" %q "%d" "%[1]d"`, n, text, n&1))
		for i := range row {
			if row[i] = row[i].Level(0, 1, i); random.IntN(5) == 0 {
				row[i], fields[i] = parquet.NullValue().Level(0, 0, i), "NULL"
			}
		}
		_, err := w.WriteRows([]parquet.Row{row})
		require.NoError(t, err)
		want = append(want, strings.Join(fields, " "))
	}
	require.NoError(t, w.Close())
	return out.Bytes(), want
}

func readEncoded(file []byte) ([]string, error) {
	return formattest.Read(formattest.Object("o", file), parquetFormat, encodedColumns, format.ReadOptions{})
}

func TestEveryEncodingAndCodec(t *testing.T) {
	for _, codec := range pageCodecs {
		for _, encodings := range pageEncodings {
			for version := 1; version <= 2; version++ {
				file, want := encodedFile(t, codec, encodings, version, 1500)
				got, err := readEncoded(file)
				require.NoError(t, err, "%s %s %d", codec, encodings, version)
				require.Equal(t, want, got, "%s %s %d", codec, encodings, version)
			}
		}
	}
}

// craftedFile has one page in a required column a, with sizes that need not be true. A
// header's fields are its type, size and stored size, and then its count and encoding.
func craftedFile(codec, size, count, encoding int64, stored string) []byte {
	field := func(head byte, n int64) string { return string(binary.AppendVarint([]byte{head}, n)) }
	page := field(0x15, 0) + field(0x15, size) + field(0x15, int64(len(stored))) +
		"\x2c" + field(0x15, count) + field(0x15, encoding) + "\x15\x06\x15\x06\x00\x00" + stored
	chunk := "\x26\x08\x1c\x15\x02\x19\x15\x00\x19\x18\x01a" + field(0x15, codec) + "\x16\x02\x16\x02" + field(0x16, int64(len(page))) + "\x26\x08\x00\x00"
	return withFooter("PAR1"+page, "\x15\x02\x19\x2c\x48\x01s\x15\x02\x00\x15\x02\x25\x00\x18\x01a\x00\x16\x02\x19\x1c\x19\x1c"+chunk+"\x16\x02\x16\x02\x00\x00")
}

func withFooter(body, footer string) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte(body+footer), uint32(len(footer))), "PAR1"...)
}

func TestFalseSizesAreRefused(t *testing.T) {
	const plain, deltas, zstd, lz4, huge = 0, 5, 6, 7, "\xff\xff\xff\xff\x07"
	got, err := readEncoded(craftedFile(0, 4, 1, plain, "\x07\x00\x00\x00"))
	require.NoError(t, err)
	require.Equal(t, []string{`"7" NULL NULL NULL`}, got)

	zeros, err := parquet.Zstd.Encode(nil, make([]byte, 1<<20))
	require.NoError(t, err)
	for words, file := range map[string][]byte{
		"cannot be read as LZ4_RAW":  craftedFile(lz4, 4, 1, plain, "\xf0\xff\xff"),
		"cannot be read as ZSTD":     craftedFile(zstd, 4, 1, plain, string(zeros)),
		"need over 1024 MB":          craftedFile(zstd, 1<<31-1, 1, plain, string(zeros)),
		"write it with smaller":      craftedFile(0, 4, 1<<31-1, plain, "\x07\x00\x00\x00"),
		"sizes do not agree":         craftedFile(0, 9, 1, deltas, "\x80\x01\x04"+huge+"\x00"),
		"lists more than":            withFooter("PAR1", "\x15\x02\x19\xfc"+huge+"\x00"),
		"nested too deeply":          withFooter("PAR1", strings.Repeat("\xfc", 1<<20)),
		"schema is no tree":          withFooter("PAR1", "\x15\x02\x19\x1c\x48\x01s\x15\xfe\xff\xff\xff\x0f\x00\x16\x00\x19\x0c\x00"),
		"its footer lies outside it": []byte("PAR1\xff\xff\xff\x00PAR1"),
	} {
		_, err := readEncoded(file)
		assert.ErrorContains(t, err, words)
	}
}
