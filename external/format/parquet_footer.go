package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	compact "github.com/parquet-go/parquet-go/encoding/thrift"
	thrift "github.com/parquet-go/parquet-go/format"
)

const (
	maxFooter      = 128 << 20
	maxSchemaDepth = 100
)

// readFooter returns a file's metadata. tail is the end of its object.
func readFooter(tail *span) (*thrift.FileMetaData, error) {
	end := make([]byte, 8)
	if tail.end > int64(len(end)) {
		if _, err := tail.ReadAt(end, tail.end-int64(len(end))); err != nil {
			return nil, err
		}
	}
	length := int64(binary.LittleEndian.Uint32(end))
	start, from := tail.end-int64(len(end))-length, tail
	switch magic := string(end[4:]); {
	case magic == "PARE":
		return nil, errors.New("it is an encrypted Parquet file, which is not supported")
	case magic != "PAR1":
		return nil, errors.New("it is not a Parquet file, or its end is missing")
	case start < 0 || length == 0:
		return nil, fmt.Errorf("%w: its footer lies outside it", errDamaged)
	case length > maxFooter:
		return nil, fmt.Errorf("its footer is over %d MB", maxFooter>>20)
	case start < tail.offset:
		from = &span{object: tail.object, offset: start, end: start + length, streamed: true}
		defer from.close()
	}
	footer, metadata := make([]byte, length), new(thrift.FileMetaData)
	if _, err := from.ReadAt(footer, start); err != nil {
		return nil, err
	}
	_, err := unmarshalThrift(footer, metadata)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: its footer ends early", errDamaged)
	}
	return metadata, err
}

// columnTree has the library work out a schema's types, old annotations included. It does
// that only for a file, so it is given one with no rows.
func columnTree(schema []thrift.SchemaElement) (*parquet.Column, error) {
	if !isTree(schema) {
		return nil, fmt.Errorf("%w: its schema is no tree of at most %d levels", errDamaged, maxSchemaDepth)
	}
	footer, err := compact.Marshal(new(compact.CompactProtocol), &thrift.FileMetaData{Schema: schema})
	if err != nil {
		return nil, err
	}
	footer = append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), "PAR1"...)
	file, err := parquet.OpenFile(bytes.NewReader(footer), int64(len(footer)), parquet.SkipMagicBytes(true))
	if err != nil {
		return nil, err
	}
	return file.Root(), nil
}

// countsAgree reports whether each plain column has a value for each row. A false count of rows would cut a result short, or make rows up.
func countsAgree(groups []thrift.RowGroup, root *parquet.Column) bool {
	for _, leaf := range root.Columns() {
		if leaf.Leaf() && !leaf.Repeated() && slices.ContainsFunc(groups, func(g thrift.RowGroup) bool {
			if leaf.Index() >= len(g.Columns) {
				return g.NumRows != 0
			}
			return g.NumRows < 0 || g.Columns[leaf.Index()].MetaData.NumValues != g.NumRows
		}) {
			return false
		}
	}
	return true
}

// isTree reports whether each element has the children that it claims, which the library takes on trust.
func isTree(schema []thrift.SchemaElement) bool {
	owed := []int32{1} // at each level
	for _, e := range schema {
		if len(owed) == 0 || len(owed) > maxSchemaDepth || e.NumChildren.V < 0 {
			return false
		}
		owed[len(owed)-1]--
		for owed = append(owed, e.NumChildren.V); len(owed) > 0 && owed[len(owed)-1] == 0; {
			owed = owed[:len(owed)-1]
		}
	}
	return len(owed) == 0
}
