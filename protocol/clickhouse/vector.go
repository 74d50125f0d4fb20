package clickhouse

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"time"
)

// A Vector holds one column of a block. Its memory serves each block in turn.
type Vector struct {
	Name string
	*ValueType
	// local is the zone in which it shows moments.
	local *time.Location
	depth int
	// dayText is that of the date written last.
	day     int64
	dayText [len(time.DateOnly)]byte

	// data holds values of one size, strings, the end of each array, or the member of each variant.
	data []byte
	// places holds the start and end of each string, or each variant's row in its member.
	places []int
	nulls  []byte
	// keys holds each row's place in a dictionary, in keySize bytes.
	keys    []byte
	keySize int
	parts   []*Vector
}

// sharedVariant is where Dynamic keeps the values of the types that it has no room to list.
const sharedVariant = "SharedVariant"

func newVector(t *ValueType, zone *time.Location, depth int) *Vector {
	v := &Vector{ValueType: t, local: zone, depth: depth}
	if t.zone != nil {
		v.local = t.zone
	}
	for _, element := range t.elements {
		v.parts = append(v.parts, newVector(element, zone, depth+1))
	}
	return v
}

// MayBeNull reports whether Null can hold for a row.
func (t *ValueType) MayBeNull() bool {
	return t.Nullable || t.kind == kindNothing || t.kind >= kindVariant
}

// Null reports whether a row has no value.
func (v *Vector) Null(row int) bool {
	switch {
	case v.Nullable && v.dictionary:
		return v.place(row) == 0
	case v.Nullable:
		return v.nulls[row] != 0
	case v.kind >= kindVariant:
		return int(v.data[row]) >= len(v.parts)
	}
	return v.kind == kindNothing
}

func (v *Vector) place(row int) int {
	if !v.dictionary {
		return row
	}
	return int(unsigned(v.keys[row*v.keySize:][:v.keySize]))
}

// Bytes returns a string, or the little-endian bytes of a value whose type has a Size.
func (v *Vector) Bytes(row int) []byte {
	i := v.place(row)
	if v.Size == 0 {
		return v.data[v.places[2*i]:v.places[2*i+1]]
	}
	return v.data[i*v.Size:][:v.Size]
}

func unsigned(b []byte) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	}
	return binary.LittleEndian.Uint64(b)
}

func signed(b []byte) int64 {
	spare := 64 - 8*min(len(b), 8)
	return int64(unsigned(b)<<spare) >> spare
}

func (v *Vector) readPrefix(d *decoder) {
	const jsonAsString, dynamicV1, dynamicV2 = 1, 1, 2
	switch {
	case v.dictionary:
		d.version("LowCardinality", 1)
	case v.kind == kindJSON:
		d.version("JSON", jsonAsString)
	case v.kind == kindDynamic:
		if d.version("Dynamic", dynamicV1, dynamicV2) == dynamicV1 {
			d.varint() // the most types that it may hold
		}
		v.readMembers(d)
		fallthrough
	case v.kind == kindVariant:
		d.version("Variant", 0)
	}
	for _, part := range v.parts {
		part.readPrefix(d)
	}
}

func (v *Vector) readMembers(d *decoder) {
	names := []string{sharedVariant}
	for count := d.listLength(); count > 0 && d.err == nil; count-- {
		names = append(names, d.short())
	}
	slices.Sort(names)
	v.parts = nil
	for _, name := range names {
		t, err := &ValueType{Family: sharedVariant}, error(nil)
		if name != sharedVariant {
			t, err = parseValueType(name, v.depth+1)
		}
		if d.fail(err); d.err == nil {
			v.parts = append(v.parts, newVector(t, v.local, v.depth+1))
		}
	}
}

func (v *Vector) read(d *decoder, rows uint64) {
	switch {
	case rows == 0 || d.err != nil:
	case v.dictionary:
		v.readDictionary(d, rows)
	case v.Nullable:
		v.nulls = d.take(v.nulls[:0], rows, 1)
		fallthrough
	default:
		v.readValues(d, rows)
	}
}

func (v *Vector) readDictionary(d *decoder, rows uint64) {
	v.keySize = 1 << (d.fixed(8) & 3)
	size := d.fixed(8)
	if v.readValues(d, size); d.fixed(8) != rows {
		d.malformed("a LowCardinality column's length")
	}
	v.keys = d.take(v.keys[:0], rows, v.keySize)
	for key := range slices.Chunk(v.keys, v.keySize) {
		if d.err == nil && unsigned(key) >= size {
			d.malformed("a key outside its dictionary")
		}
	}
}

func (v *Vector) readValues(d *decoder, rows uint64) {
	switch v.data, v.places = v.data[:0], v.places[:0]; {
	case v.Size > 0:
		v.data = d.take(v.data, rows, v.Size)
	case v.kind == kindString, v.kind == kindJSON:
		v.readStrings(d, rows)
	case v.dictionary:
		d.malformed("a dictionary of composite values")
	case v.Family == sharedVariant:
		d.fail(fmt.Errorf("a Dynamic value past max_types is %w", ErrUnsupported))
	case v.kind >= kindVariant:
		counts := make([]int, max(256, len(v.parts)))
		v.data = d.take(v.data, rows, 1)
		for _, member := range v.data {
			v.places = append(v.places, counts[member])
			counts[member]++
		}
		for i, part := range v.parts {
			part.read(d, uint64(counts[i]))
		}
	case v.kind == kindTuple && len(v.parts) == 0:
		d.skip(rows, 1)
	default:
		if v.kind != kindTuple {
			rows = v.readEnds(d, rows)
		}
		for _, part := range v.parts {
			part.read(d, rows)
		}
	}
}

// readEnds reads where each array ends, and returns how many elements they have in all.
func (v *Vector) readEnds(d *decoder, rows uint64) (total uint64) {
	v.data = d.take(v.data, rows, 8)
	for end := range slices.Chunk(v.data, 8) {
		if d.err != nil || unsigned(end) < total {
			d.malformed("an array that ends before it starts")
			return 0
		}
		total = unsigned(end)
	}
	return total
}

func (v *Vector) readStrings(d *decoder, rows uint64) {
	for rows > 0 && d.err == nil {
		// Strings that are already here are copied in one run, lengths and all.
		buf, n := d.in.Buffered(), 0
		for ; rows > 0; rows-- {
			size, width := binary.Uvarint(buf[n:])
			if width <= 0 || size > uint64(len(buf)-n-width) {
				break
			}
			start := len(v.data) + n + width
			v.places, n = append(v.places, start, start+int(size)), n+width+int(size)
		}
		v.data = append(v.data, buf[:n]...)
		if d.in.Advance(n); rows > 0 {
			start := len(v.data)
			v.data = d.take(v.data, d.varint(), 1)
			v.places, rows = append(v.places, start, len(v.data)), rows-1
		}
	}
}

// take appends count values of a size to b, which grows only as they arrive.
func (d *decoder) take(b []byte, count uint64, size int) []byte {
	overflow, n := bits.Mul64(count, uint64(size))
	if overflow != 0 {
		d.malformed("a column too long to exist")
	}
	for n > 0 && d.err == nil {
		run := d.bytes(int(min(n, uint64(max(1, len(d.in.Buffered()))))))
		b, n = append(b, run...), n-uint64(len(run))
	}
	return b
}
