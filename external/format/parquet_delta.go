package format

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go"
	compact "github.com/parquet-go/parquet-go/encoding/thrift"
	thrift "github.com/parquet-go/parquet-go/format"
)

// DuckDB takes the deltas of 32-bit integers in 64 bits, and the library decodes those into wrong
// values with no error. The encoding is the same for both widths, so such a chunk is read through
// a copy of the footer that calls it INT64, and the low half of each value is kept.

func onlyDeltas32(m *thrift.ColumnMetaData) bool {
	other := func(e thrift.Encoding) bool {
		return e != thrift.DeltaBinaryPacked && e != thrift.RLE && e != thrift.BitPacked // those two are for NULLs
	}
	return m.Type == thrift.Int32 && slices.Contains(m.Encoding, thrift.DeltaBinaryPacked) && !slices.ContainsFunc(m.Encoding, other)
}

// widenedGroups returns a file's row groups with every INT32 column as a plain INT64.
func widenedGroups(file *parquet.File) ([]parquet.RowGroup, error) {
	metadata := *file.Metadata()
	metadata.Schema = slices.Clone(metadata.Schema)
	for i, e := range metadata.Schema {
		if e.Type.Valid && e.Type.V == thrift.Int32 {
			e.Type.V = thrift.Int64
			metadata.Schema[i] = thrift.SchemaElement{Type: e.Type, RepetitionType: e.RepetitionType, Name: e.Name}
		}
	}
	footer, err := compact.Marshal(new(compact.CompactProtocol), &metadata)
	if err != nil {
		return nil, err
	}
	footer = append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), "PAR1"...)
	wide, err := parquet.OpenFile(bytes.NewReader(footer), int64(len(footer)), footerOnly...)
	if err != nil {
		return nil, err
	}
	return wide.RowGroups(), nil
}

func narrow(values []parquet.Value) {
	for i, v := range values {
		if !v.IsNull() {
			values[i] = parquet.Int32Value(int32(v.Int64()))
		}
	}
}
