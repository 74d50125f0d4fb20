package tunnel

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/external/rows"
	mc "sluice/integration/maxcompute"
)

func BenchmarkRow(b *testing.B) {
	const count = 10000
	var records [][]mc.Value
	for i := range count {
		records = append(records, []mc.Value{"shop " + strconv.Itoa(i), "customer-" + strconv.Itoa(i*7919), float64(i*7919%100000) / 100, i, 1e12 + i*1000})
	}
	stream, session := encode(false, records...), &Session{}
	var columns []*rows.Column
	for i, types := range [][2]string{{"string", "String"}, {"string", "String"}, {"double", "Float64"}, {"bigint", "Int64"}, {"datetime", "DateTime"}} {
		t, _ := rows.ClickHouseType(types[1])
		session.schema.Columns, columns = append(session.schema.Columns, column{strconv.Itoa(i), types[0]}), append(columns, &rows.Column{Name: strconv.Itoa(i), Type: t})
	}
	selection, err := session.Select(columns)
	require.NoError(b, err)
	r := selection.Read(b.Context(), 0, count).(*reader)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i%count == 0 {
			r.decoder.reset(bytes.NewReader(stream))
		}
		if r.decoder.next() != nil || r.convert() != nil {
			b.Fatal("a row failed")
		}
	}
}
