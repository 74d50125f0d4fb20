package format

import (
	"encoding/binary"
	"fmt"
	"io"

	compact "github.com/parquet-go/parquet-go/encoding/thrift"
)

const (
	// maxThriftDepth is well above that of any Parquet structure.
	maxThriftDepth = 16
	// maxListItems allows for a footer of 200,000 column chunks.
	maxListItems = 2 << 20
)

// unmarshalThrift decodes the structure that data starts with, and returns its length, or
// io.ErrUnexpectedEOF. The library allocates whatever a list says it needs, and follows any
// nesting, so the bytes are walked first.
func unmarshalThrift[T any](data []byte, into *T) (int, error) {
	w := thriftWalker{data: data}
	if w.value(compact.STRUCT, 0); w.err != nil {
		return 0, w.err
	}
	length := len(data) - len(w.data)
	if err := compact.Unmarshal(new(compact.CompactProtocol), data[:length], into); err != nil {
		return 0, fmt.Errorf("%w: %s", errDamaged, err.Error())
	}
	return length, nil
}

// A thriftWalker passes over Thrift's compact protocol.
type thriftWalker struct {
	data  []byte
	items uint64
	err   error
}

func (w *thriftWalker) fail(err error) {
	if w.data = nil; w.err == nil {
		w.err = err
	}
}

func (w *thriftWalker) skip(n uint64) (first byte) {
	if n > uint64(len(w.data)) {
		w.fail(io.ErrUnexpectedEOF)
	} else if n > 0 {
		first, w.data = w.data[0], w.data[n:]
	}
	return first
}

func (w *thriftWalker) varint() uint64 {
	n, size := binary.Uvarint(w.data)
	if size <= 0 {
		w.fail(io.ErrUnexpectedEOF)
		return 0
	}
	w.data = w.data[size:]
	return n
}

func (w *thriftWalker) value(t compact.Type, depth int) {
	switch {
	case depth > maxThriftDepth:
		w.fail(fmt.Errorf("%w: its metadata is nested too deeply", errDamaged))
	case t == compact.TRUE, t == compact.FALSE, t == compact.I8:
		w.skip(1)
	case t == compact.I16, t == compact.I32, t == compact.I64:
		w.varint()
	case t == compact.DOUBLE:
		w.skip(8)
	case t == compact.BINARY:
		w.skip(w.varint())
	case t == compact.LIST:
		w.list(depth)
	case t == compact.STRUCT:
		for field := w.skip(1); field != 0; field = w.skip(1) {
			if field>>4 == 0 {
				w.varint() // its id
			}
			if t := compact.Type(field & 15); t != compact.TRUE && t != compact.FALSE { // there the type is the value
				w.value(t, depth+1)
			}
		}
	default: // Parquet has no sets or maps
		w.fail(fmt.Errorf("%w: its metadata holds a value of type %d", errDamaged, t))
	}
}

func (w *thriftWalker) list(depth int) {
	head := w.skip(1)
	count := uint64(head >> 4)
	if count == 15 {
		count = w.varint()
	}
	if w.items += min(count, maxListItems+1); w.items > maxListItems {
		w.fail(fmt.Errorf("its metadata lists more than %d items", maxListItems))
	}
	for ; count > 0 && w.err == nil; count-- {
		w.value(compact.Type(head&15), depth+1)
	}
}
