package clickhouse

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/stretchr/testify/require"

	"sluice/internal/wiretest"
)

func open(input []byte, revision Revision) *Conn {
	conn, _ := wiretest.Conn(input)
	return &Conn{Conn: conn, Revision: revision}
}

// dataPacket is encoded by ch-go, which shares no code with the walker.
func dataPacket(t testing.TB, method *compress.Method) []byte {
	tags, lists := new(proto.ColStr).LowCardinality(), new(proto.ColStr).Nullable().Array()
	pairs := proto.NewMap(new(proto.ColStr), new(proto.ColUInt16))
	for _, s := range []string{"a", strings.Repeat("long", 50)} {
		tags.Append(s)
		lists.Append([]proto.Nullable[string]{proto.NewNullable(s), proto.Null[string]()})
		pairs.Append(map[string]uint16{s: 1})
	}
	var block proto.Buffer
	require.NoError(t, proto.Block{Columns: 4, Rows: 2}.EncodeBlock(&block, int(elapsedInProgress), []proto.InputColumn{
		{Name: "n", Data: &proto.ColInt64{1, 2}}, {Name: "tags", Data: tags}, {Name: "lists", Data: lists}, {Name: "pairs", Data: pairs}}))
	packet := []byte{byte(ClientData), 0}
	if method == nil {
		return append(packet, block.Buf...)
	}
	w := compress.NewWriter(0, *method)
	for _, part := range [][]byte{block.Buf[:40], block.Buf[40:]} {
		require.NoError(t, w.Compress(part))
		packet = append(packet, w.Data...)
	}
	return packet
}

func TestDataEndsWhereItEnds(t *testing.T) {
	for _, method := range []*compress.Method{nil, new(compress.None), new(compress.LZ4), new(compress.ZSTD)} {
		packet := dataPacket(t, method)
		c := open(append(packet, "next"...), Newest)
		require.NoError(t, c.SkipPacket(method != nil))
		require.Equal(t, "next", string(c.Buffered()))
		for n := range len(packet) {
			require.Error(t, open(packet[:n], Newest).SkipPacket(method != nil), "cut after %d bytes", n)
		}
	}
}

func TestNothingHidesInAFrame(t *testing.T) {
	w := compress.NewWriter(0, compress.LZ4)
	require.NoError(t, w.Compress(append(dataPacket(t, nil)[2:], "more"...)))
	require.ErrorContains(t, open(append([]byte{byte(ClientData), 0}, w.Data...), Newest).SkipPacket(true), "goes on past its block")

	w = compress.NewWriter(0, compress.ZSTD)
	require.NoError(t, w.Compress(make([]byte, 1<<20)))
	copy(w.Data[frameHeaderSize-4:], "\x01\x00\x00\x00")
	_, err := io.ReadAll(NewFrameReader(bytes.NewReader(w.Data), false))
	require.ErrorContains(t, err, "corrupt", "it expands past its declared size")
}

func TestTypesThatCouldBeMisreadAreRefused(t *testing.T) {
	for _, name := range []string{"TEXT", "Array(BIGINT)", "FixedString(0x10)", "AggregateFunction(topK, UInt8)", "AggregateFunction(1, sum, UInt8)", "Variant(String, String)",
		"Variant(Array( UInt8), Array(String))", `Variant(Tuple(Enum8('b' = 1), String), Tuple(Enum8('\x61' = 1), UInt8))`, "Variant(Decimal32(2), Decimal(18, 2))",
		strings.Repeat("Array(", 100) + "UInt8" + strings.Repeat(")", 100)} {
		_, err := parseType(name, 0)
		require.Error(t, err, name)
	}
}

func anyEncoding(name string) (Encoding, error) { return Encoding(len(name) % 3), nil }

func queryPacket(revision Revision) []byte {
	var b proto.Buffer
	proto.Query{ID: "id", Body: "SELECT {p:String}", Stage: proto.StageComplete, Compression: proto.CompressionEnabled,
		Info:     proto.ClientInfo{Query: proto.ClientQueryInitial, Interface: proto.InterfaceTCP, ClientName: "test", QuotaKey: "key"},
		Settings: []proto.Setting{{Key: "max_threads", Value: "1", Important: true}}, Parameters: []proto.Parameter{{Key: "p", Value: "'v'"}},
	}.EncodeAware(&b, int(revision))
	return b.Buf
}

func TestQueryAtEachRevision(t *testing.T) {
	for revision := settingsAsStrings; revision <= elapsedInProgress; revision++ {
		packet := queryPacket(revision)
		q, err := open(packet, revision).ReadQuery(1<<10, anyEncoding)
		require.NoError(t, err, revision)
		require.Equal(t, "SELECT {p:String}", q.Text)
		require.Equal(t, packet, []byte(q.encode(revision)))
		for n := range len(packet) {
			_, err := open(packet[:n], revision).ReadQuery(1<<10, anyEncoding)
			require.Error(t, err)
		}
	}
}

func FuzzFromClient(f *testing.F) {
	f.Add(dataPacket(f, nil), byte(0))
	f.Add(dataPacket(f, new(compress.LZ4)), byte(0))
	f.Add(queryPacket(elapsedInProgress), byte(4))
	f.Fuzz(func(t *testing.T, input []byte, age byte) {
		revision := Newest - Revision(age)
		_, _ = open(input, revision).ReadHello()
		_ = open(input, revision).SkipPacket(false)
		_ = open(input, revision).SkipPacket(true)
		if q, err := open(input, revision).ReadQuery(1<<16, anyEncoding); err == nil {
			again, err := open(q.encode(revision), revision).ReadQuery(1<<16, anyEncoding)
			require.NoError(t, err)
			require.Equal(t, q, again, "the server must read what Sluice read")
		}
	})
}

func FuzzColumn(f *testing.F) {
	for _, name := range []string{"JSON(a.b UInt8, SKIP c)", "Dynamic", "Geometry", "QBit(Float32, 9)", "Map(String, LowCardinality(Nullable(String)))",
		"AggregateFunction(quantilesIf(0.5), UInt8, UInt8)", "AggregateFunction(argMax, String, Nullable(Date))"} {
		f.Add(name, []byte("\x01\x00\x00\x00\x00\x00\x00\x00\x01\x01\x06String"), uint16(1))
	}
	f.Fuzz(func(t *testing.T, name string, data []byte, rows uint16) {
		d := open(data, Newest).decoder()
		if d.skipColumn("c", name, uint64(rows)); d.err == nil && rows > 0 {
			require.Less(t, len(d.in.Buffered()), len(data), "rows take bytes")
		}
	})
}

func FuzzFromServer(f *testing.F) {
	f.Add(append(append([]byte{serverData}, dataPacket(f, nil)[1:]...), serverProgress, 1, 2, 3, 4, 5, 6, 7, serverEndOfStream))
	f.Fuzz(func(t *testing.T, input []byte) {
		var got bytes.Buffer
		_ = open(input, Newest).RelayReply(&got, false, func([]byte) {}, func(Summary) {})
		require.True(t, bytes.HasPrefix(input, got.Bytes()))
		c := open(input, Newest)
		_, _ = c.Ask(c.NewQuery(""))
		_, _ = open(input, 0).Greet(Hello{Revision: Newest})
	})
}
