package external

import (
	"encoding/binary"

	"sluice/external/rows"
)

// batchSize is about how many bytes of rows pass from one goroutine to another at once.
const batchSize = 256 << 10

// A batch is rows of one width. Each value is its length plus one, or zero for NULL, and then its bytes.
type batch []byte

func (b batch) add(row rows.Row) batch {
	for _, value := range row {
		if value == nil {
			b = append(b, 0)
		} else {
			b = append(binary.AppendUvarint(b, uint64(len(value))+1), value...)
		}
	}
	return b
}

// each fills row with each of the rows in turn.
func (b batch) each(row rows.Row, visit func(rows.Row) error) error {
	for len(b) > 0 {
		for i := range row {
			size, n := uint64(b[0]), 1
			if size >= 0x80 {
				size, n = binary.Uvarint(b)
			}
			if row[i], b = nil, b[n:]; size > 0 {
				row[i], b = b[:size-1:size-1], b[size-1:]
			}
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}
