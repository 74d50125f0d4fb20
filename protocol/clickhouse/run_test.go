package clickhouse

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNativeResultIsReadWholeOrNotAtAll(t *testing.T) {
	const block = "\x01\x02\x01s\x06String\x01a\x00"
	rows, err := ReadNative([]byte(block + block))
	require.NoError(t, err)
	require.Equal(t, [][]string{{"a"}, {""}, {"a"}, {""}}, rows)
	for n := 1; n < len(block); n++ {
		_, err := ReadNative([]byte(block[:n]))
		require.Error(t, err, "cut at %d", n)
	}
}

func FuzzReadNative(f *testing.F) {
	f.Add([]byte("\x02\x01\x01s\x06String\x01a\x01n\x05UInt8\x07"))
	f.Fuzz(func(t *testing.T, data []byte) {
		rows, _ := ReadNative(data)
		require.LessOrEqual(t, len(rows), len(data))
	})
}
