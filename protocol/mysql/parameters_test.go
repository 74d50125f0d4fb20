package mysql

import (
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"sluice/sqltext"
)

// execution returns a COM_STMT_EXECUTE of statement 9 with one parameter.
func execution(rest ...byte) []byte {
	return append([]byte{gomysql.COM_STMT_EXECUTE, 9, 0, 0, 0, 0, 1, 0, 0, 0}, rest...)
}

func TestParameterValues(t *testing.T) {
	for _, c := range []struct {
		value             string
		clickHouse, mysql string
	}{
		{"\x01\x00\xff", "-1", "-1"},
		{"\x01\x80\xff", "255", "255"},
		{"\x08\x80\xff\xff\xff\xff\xff\xff\xff\xff", "18446744073709551615", "18446744073709551615"},
		{"\x04\x00\x00\x00\xc0\xbf", "-1.5e+00", "-1.5e+00"},
		{"\xf6\x00\x061.5E-3", "CAST('0.0015', 'Decimal(18, 4)')", "0.0015"},
		{"\x0a\x00\x04\xe8\x07\x02\x1d", "toDate32('2024-02-29')", "DATE '2024-02-29'"},
		{"\x0c\x00\x0b\xe8\x07\x02\x1d\x01\x02\x03\x04\x00\x00\x00", "toDateTime64('2024-02-29 01:02:03.000004', 6)", "TIMESTAMP '2024-02-29 01:02:03.000004'"},
		{"\x0b\x00\x08\x01\x02\x00\x00\x00\x01\x02\x03", "'-49:02:03'", "TIME '-49:02:03'"},
		{"\xfe\x00\x01'", `'\''`, "_utf8mb4 X'27'"},
		{"\xfe\x00\x01\xff", "'\xff'", "_binary X'ff'"},
		{"\xfc\x00\x01a", "'a'", "_binary X'61'"},
	} {
		payload := execution(append([]byte{0, 1}, c.value...)...)
		e, err := (&Parameters{Count: 1}).Decode(payload)
		require.NoError(t, err)
		require.Equal(t, "1- "+c.clickHouse+" ", sqltext.ClickHouse.Fill("1-?", []int{2}, e.Values))
		require.Equal(t, c.mysql, sqltext.MySQL.Spell(e.Values[0]))
		for cut := range payload {
			_, err := (&Parameters{Count: 1}).Decode(payload[:cut])
			require.Error(t, err)
		}
	}
	_, err := (&Parameters{Count: 1}).Decode(execution(append([]byte{0, 1}, "\xf6\x00\x061 OR 1"...)...))
	require.ErrorContains(t, err, "no valid value")
}

func TestParametersBetweenExecutions(t *testing.T) {
	p := &Parameters{Count: 1}
	value := func(rest ...byte) string {
		e, err := p.Decode(execution(rest...))
		if err != nil {
			return err.Error()
		}
		return sqltext.ClickHouse.Spell(e.Values[0])
	}
	require.Contains(t, value(0, 0, 5), "never sent")
	require.Equal(t, []string{"1", "5", "NULL", "7"}, []string{value(0, 1, 1, 0, 1), value(0, 0, 5), value(1, 0), value(0, 0, 7)})

	long := []byte{gomysql.COM_STMT_SEND_LONG_DATA, 9, 0, 0, 0, 0, 0, 'a', 'b'}
	p.AddLongData(long, 4)
	p.AddLongData(long, 4)
	require.Equal(t, "'abab'", value(0, 1, 0xFE, 0))
	p.AddLongData(long, 1)
	require.Contains(t, value(0, 0), "longer than 1 bytes")
	require.Equal(t, "'c'", value(0, 0, 1, 'c'))
}

func FuzzParameters(f *testing.F) {
	f.Add(execution(0, 1, 0xF6, 0, 0x0C, 0, 1, '1', 4, 1, 2, 3, 4))
	f.Fuzz(func(t *testing.T, payload []byte) {
		p := &Parameters{Count: 2}
		if e, err := p.Decode(payload); err == nil {
			text := sqltext.ClickHouse.Fill("?, ?, ?", []int{0, 3}, e.Values)
			require.Equal(t, []int{len(text) - 1}, sqltext.Marks(text, sqltext.Mode{}))
		}
	})
}
