package mysql

import (
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
)

func TestBinaryRowsAreSpeltAsText(t *testing.T) {
	r := &RowReader{row: make([][]byte, 6), Fields: []Field{
		{Type: gomysql.MYSQL_TYPE_TINY}, {Type: gomysql.MYSQL_TYPE_SHORT, Unsigned: true}, {Type: gomysql.MYSQL_TYPE_LONG},
		{Type: gomysql.MYSQL_TYPE_DATETIME, Decimals: 3}, {Type: gomysql.MYSQL_TYPE_BIT}, {Type: gomysql.MYSQL_TYPE_VAR_STRING},
	}}
	payload := []byte("\x00\x10" + "\xff" + "\xff\xff" + "\x0b\xef\x07\x02\x03\x01\x1e\x00\xb8\x0b\x00\x00" + "\x02\x01\x00" + "\x00")
	require.NoError(t, r.decode(payload))
	require.Equal(t, [][]byte{[]byte("-1"), []byte("65535"), nil, []byte("2031-02-03 01:30:00.003"), []byte("256"), {}}, r.row)
	for n := 1; n < len(payload); n++ {
		require.Error(t, r.decode(payload[:n]), "cut at %d", n)
	}
}

func FuzzBinaryRow(f *testing.F) {
	f.Add([]byte{gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIME, gomysql.MYSQL_TYPE_BIT}, []byte("\x00\x04\xef\x07\x02\x03\x00\x01\x01"))
	f.Fuzz(func(t *testing.T, types, payload []byte) {
		r := &RowReader{row: make([][]byte, len(types))}
		for _, kind := range types {
			r.Fields = append(r.Fields, Field{Type: kind, Decimals: int(kind) % 8})
		}
		if err := r.decode(append([]byte{0}, payload...)); err != nil {
			require.ErrorIs(t, err, ErrMalformed)
		}
	})
}

// The quick look at an execution's arguments must find the strings that decoding it does.
func FuzzExecutePacket(f *testing.F) {
	f.Add(uint8(2), []byte("\x17\x01\x00\x00\x00\x00\x01\x00\x00\x00\x00\x01\x03\x00\xfd\x00\x07\x00\x00\x00\x01a"))
	f.Fuzz(func(t *testing.T, count uint8, payload []byte) {
		packet, texts := ExecutePacket{Payload: payload, Count: int(count)}, map[int]string{}
		walked := packet.All(packet.Types(), func(i int, _ byte, text []byte) bool {
			if text != nil {
				texts[i] = string(text)
			}
			return true
		})
		if decoded, err := (&Parameters{Count: packet.Count}).Decode(payload); err == nil {
			require.True(t, walked)
			for i, text := range texts {
				require.Equal(t, decoded.Values[i].Text, text)
			}
		}
	})
}
