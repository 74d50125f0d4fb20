package format_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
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
		"disagree on the number":     bytes.Replace(craftedFile(0, 4, 1, plain, "\x07\x00\x00\x00"), []byte("\x16\x02\x00\x00"), []byte("\x16\x00\x00\x00"), 1),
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

// A claim that is below the limit on memory must be no more believed than one above it.
func TestClaimsTakeNoMemory(t *testing.T) {
	const claim, plain, dictionary = 100 << 20, 0, 8
	small, large := "\x15\x08", string(binary.AppendVarint([]byte{0x15}, claim))
	files := map[string][]byte{
		"values":         craftedFile(0, 1, claim, dictionary, "\x00"),
		"stored size":    bytes.Replace(craftedFile(0, claim, 1, plain, "abcd"), []byte(large+small), []byte(small+large), 1),
		"Snappy's claim": craftedFile(1, claim, 1, plain, string(binary.AppendUvarint(nil, claim))+"\x0cabcd"),
	}
	for _, codec := range pageCodecs[1:] {
		stored, err := codec.Encode(nil, []byte("abcd"))
		require.NoError(t, err)
		files[codec.String()] = craftedFile(int64(codec.CompressionCodec()), claim, 1, plain, string(stored))
	}
	for name, file := range files {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readEncoded(file)
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, "is damaged", name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(claim/4), name)
	}
}

func TestPagesOfOtherWriters(t *testing.T) {
	const plain = 0
	// The value is followed by padding that compresses as well as anything can.
	padded := "\x07" + strings.Repeat("\x00", 1<<20+2)
	var streamed bytes.Buffer // as Spark's, this frame does not tell its size
	z, err := zstd.NewWriter(&streamed)
	require.NoError(t, err)
	_, err = z.Write([]byte(padded))
	require.NoError(t, errors.Join(err, z.Close()))
	files := [][]byte{craftedFile(int64(parquet.Zstd.CompressionCodec()), int64(len(padded)), 1, plain, streamed.String())}
	for _, codec := range pageCodecs {
		stored, err := codec.Encode(nil, []byte(padded))
		require.NoError(t, err)
		files = append(files, craftedFile(int64(codec.CompressionCodec()), int64(len(padded)), 1, plain, string(stored)))
	}
	for i, file := range files {
		got, err := readEncoded(file)
		require.NoError(t, err, i)
		require.Equal(t, []string{`"7" NULL NULL NULL`}, got, i)
	}
}

func TestLongValuesInPageHeaders(t *testing.T) {
	var file bytes.Buffer
	var want []string
	w := parquet.NewWriter(&file, parquet.NewSchema("s", parquet.Group{"b": parquet.String()}), parquet.DataPageStatistics(true), parquet.MaxRowsPerRowGroup(2))
	for _, text := range []string{"a", strings.Repeat("b", 100_000), "c", "d", strings.Repeat("e", 300_000)} {
		_, err := w.WriteRows([]parquet.Row{{parquet.ValueOf(text).Level(0, 0, 0)}})
		require.NoError(t, err)
		want = append(want, fmt.Sprintf("NULL %q NULL NULL", text))
	}
	require.NoError(t, w.Close())
	got, err := readEncoded(file.Bytes())
	require.NoError(t, err)
	require.Equal(t, want, got)
}
