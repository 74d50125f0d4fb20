package tunnel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A stream is records, then a footer. It is made of protobuf's tags and varints, but is no
// protobuf message: some values have no length, so only the schema tells where they end.
// A record's checksum covers its decoded values, and the footer's those of the records.

// The numbers of the fields that are not columns.
const (
	fieldEndRecord  = 33553408
	fieldEndMetrics = 33554176
	fieldRowCount   = 33554430
	fieldChecksum   = 33554431
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("bad checksum")

	errRowSize = errors.New("the row is larger than limits.row_size")
)

// A record is one row. Both of its lists follow the order of the stream.
type record struct {
	// values holds the decoded values, as the checksum covers them: numbers
	// in little-endian order, and strings as they are.
	values []byte
	// shape holds what the checksum leaves out: lengths, counts, and 1 for a NULL inside a complex value.
	shape []uint32
	// starts says where each column's part of both begins. It is nowhere for a NULL.
	starts []position
	sum    uint32
}

type position struct{ value, shape int }

var nowhere = position{-1, -1}

// A decoder reads the records of one stream after another.
type decoder struct {
	input
	record
	types   []dataType
	maxSize int
	// count and sums cover the records of the present stream. The latest checksums wait in pending.
	count   int64
	sums    uint32
	pending []byte
}

func newDecoder(types []dataType, maxSize int) *decoder {
	return &decoder{types: types, maxSize: min(maxSize, 1<<31-1), record: record{starts: make([]position, len(types))}}
}

func (d *decoder) reset(source io.Reader) {
	d.input.reset(source)
	d.count, d.sums, d.pending = 0, 0, d.pending[:0]
}

// next reads and verifies a record. It returns io.EOF only after a footer that agrees with the records.
func (d *decoder) next() error {
	d.values, d.shape = d.values[:0], d.shape[:0]
	for i := range d.starts {
		d.starts[i] = nowhere
	}
	for d.err == nil {
		switch field := d.varint() >> 3; {
		case field == fieldEndRecord:
			return d.endRecord()
		case field == fieldRowCount && len(d.values) == 0:
			return d.footer()
		case field-1 >= uint64(len(d.types)) || d.starts[field-1] != nowhere:
			d.fail(errMalformed)
		default:
			d.values = binary.LittleEndian.AppendUint32(d.values, uint32(field))
			d.starts[field-1] = position{len(d.values), len(d.shape)}
			d.value(&d.types[field-1])
		}
	}
	return d.err
}

func (d *decoder) endRecord() error {
	d.sum = crc32.Checksum(d.values, castagnoli)
	if d.verify(d.sum, "on the row"); d.err != nil {
		return d.err
	}
	d.count++
	if d.pending = binary.LittleEndian.AppendUint32(d.pending, d.sum); len(d.pending) >= 4<<10 {
		d.sums, d.pending = crc32.Update(d.sums, castagnoli, d.pending), d.pending[:0]
	}
	return nil
}

func (d *decoder) verify(sum uint32, where string) {
	if sent := d.varint(); sent != uint64(sum) {
		d.fail(fmt.Errorf("%w %s: MaxCompute sent %08x, and the data gives %08x", errChecksum, where, sent, sum))
	}
}

func (d *decoder) footer() error {
	if count := d.zigzag(); count != d.count {
		d.fail(fmt.Errorf("the stream says that it had %d rows, but %d came", count, d.count))
	}
	tag := d.varint()
	if tag>>3 != fieldChecksum && tag&7 == 2 { // the server's metrics, as JSON
		d.values = binary.LittleEndian.AppendUint32(d.values, uint32(tag>>3))
		if d.bytes(); d.varint()>>3 != fieldEndMetrics {
			d.fail(errMalformed)
		}
		d.verify(crc32.Checksum(d.values, castagnoli), "on the stream's metrics")
		tag = d.varint()
	}
	if tag>>3 != fieldChecksum {
		d.fail(errMalformed)
	}
	d.verify(crc32.Update(d.sums, castagnoli, d.pending), "at the end of the stream")
	// Reading to the end also verifies the compression's own checksum.
	if len(d.window) > 0 || d.fill() {
		d.fail(errMalformed)
	} else if d.ended != io.EOF { //nolint:errorlint // a reader's end is never wrapped
		d.fail(endedEarly(d.ended))
	}
	d.fail(io.EOF)
	return d.err
}

func (d *decoder) value(t *dataType) {
	switch t.kind {
	case kindBoolean:
		d.values = append(d.values, byte(number(d.flag())))
	case kindInteger, kindDate, kindDatetime, kindMonths:
		d.values = binary.LittleEndian.AppendUint64(d.values, uint64(d.zigzag()))
	case kindFloat:
		d.values = d.appendBytes(d.values, 4)
	case kindDouble:
		d.values = d.appendBytes(d.values, 8)
	case kindTimestamp, kindDuration:
		d.values = binary.LittleEndian.AppendUint64(d.values, uint64(d.zigzag()))
		d.values = binary.LittleEndian.AppendUint32(d.values, uint32(d.zigzag()))
	case kindDecimal, kindString, kindBinary, kindJSON:
		d.bytes()
	case kindArray:
		d.array(&t.parts[0])
	case kindMap:
		if d.array(&t.parts[0]) != d.array(&t.parts[1]) {
			d.fail(errMalformed)
		}
	case kindStruct:
		for i := range t.parts {
			d.element(&t.parts[i])
		}
	}
}

// length reads a count of things that take a byte or more each.
func (d *decoder) length() int {
	n := d.varint()
	if !d.fits(n) {
		return 0
	}
	d.shape = append(d.shape, uint32(n))
	return int(n)
}

func (d *decoder) fits(more uint64) bool {
	if more > uint64(d.maxSize) || int(more)+len(d.values)+4*len(d.shape) > d.maxSize {
		d.fail(errRowSize)
	}
	return d.err == nil
}

func (d *decoder) bytes() {
	n := d.length()
	d.values = d.appendBytes(d.values, n)
}

func (d *decoder) array(t *dataType) int {
	n := d.length()
	for i := 0; i < n && d.fits(0); i++ {
		d.element(t)
	}
	return n
}

func (d *decoder) element(t *dataType) {
	null := d.flag()
	if d.shape = append(d.shape, number(null)); !null {
		d.value(t)
	}
}

func number(truth bool) uint32 {
	if truth {
		return 1
	}
	return 0
}
