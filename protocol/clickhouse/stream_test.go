package clickhouse

import (
	"encoding/binary"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
	"sluice/internal/wiretest"
)

// streamed returns the values of a reply with one column, whose one block has this data.
func streamed(typeName string, rows uint8, data []byte) (values []string, err error) {
	var reply encoder
	for _, n := range []uint8{0, rows} {
		reply.raw(serverData, 0, 0, 1)
		reply.varint(uint64(n))
		reply.text("c", typeName)
	}
	conn, _ := wiretest.Conn(append(append(reply, data...), serverEndOfStream))
	c := NewConn(conn)
	s, err := c.Stream(c.NewQuery(""), time.UTC)
	for err == nil {
		var n int
		n, err = s.Next()
		for row := range n {
			values = append(values, string(s.Columns[0].appendElement(nil, row)))
		}
	}
	return values, err
}

var streamSamples = []struct {
	typeName, data string
	want           []string
}{
	{"Nullable(Decimal(9, 3))", "\x00\x01\xf6\xff\xff\xff\x00\x00\x00\x00", []string{"-0.01", "NULL"}},
	{"Array(String)", "\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x01'\x00", []string{"[]", `['\'','']`}},
	{"Tuple(Date, Enum8('=' = -1))", "\x00\x00\xff\xff\xff\xff", []string{"('1970-01-01','=')", "('2149-06-06','=')"}},
	{"Variant(Bool, String)", "\x00\x00\x00\x00\x00\x00\x00\x00\xff\x00\x01", []string{"NULL", "true"}},
	{"LowCardinality(Nullable(String))", "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x06\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00\x01a\x02\x00\x00\x00\x00\x00\x00\x00\x01\x00",
		[]string{"'a'", "NULL"}},
}

func TestStream(t *testing.T) {
	for _, sample := range streamSamples {
		values, err := streamed(sample.typeName, 2, []byte(sample.data))
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, sample.want, values)
		for cut := range len(sample.data) {
			_, err := streamed(sample.typeName, 2, []byte(sample.data[:cut]))
			require.NotErrorIs(t, err, io.EOF, "a reply that is cut short must not pass for a whole one")
		}
	}
	_, err := streamed("Array(AggregateFunction(sum, Int8))", 0, nil)
	require.ErrorIs(t, err, ErrUnsupported)
}

func TestDigits(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		n, scale := rapid.Uint64().Draw(r, "n"), rapid.IntRange(0, 40).Draw(r, "scale")
		require.Equal(r, string(appendWide([]byte("x"), binary.LittleEndian.AppendUint64(nil, n), false, scale)), string(appendDigits([]byte("x"), n, scale)))
	})
}

func FuzzStream(f *testing.F) {
	for _, sample := range streamSamples {
		f.Add(sample.typeName, []byte(sample.data))
	}
	f.Add("Map(DateTime64(3, 'UTC'), Dynamic)", []byte{2, 0, 0, 0, 0, 0, 0, 0, 1, 4, 'U', 'U', 'I', 'D'})
	f.Fuzz(func(_ *testing.T, typeName string, data []byte) { _, _ = streamed(typeName, 2, data) })
}
