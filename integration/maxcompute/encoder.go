package maxcompute

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
)

// A Value is nil, or a bool, int, float32, float64, string, Seconds, Array, Map or Struct. Dates are
// days, a DATETIME is milliseconds and a decimal is its text. It must suit its column's type.
type Value any

// The values that Go has no type for.
type (
	// Seconds is a TIMESTAMP or an INTERVAL_DAY_TIME.
	Seconds struct{ Whole, Nanos int }
	// An Array is its elements.
	Array []Value
	// A Map is its keys, and their values in the same order.
	Map struct{ Keys, Values Array }
	// A Struct is its fields in order.
	Struct []Value
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An Encoder writes one stream of records. What it returns is valid until its next call.
type Encoder struct {
	// summed is what the checksum of the present record covers.
	out, summed []byte
	// valuesEnd is where the last record's checksum starts.
	valuesEnd int
	count     int64
	total     uint32
}

// Record returns a row as it goes on the wire.
func (e *Encoder) Record(row []Value) []byte {
	e.out, e.summed = e.out[:0], e.summed[:0]
	for i, v := range row {
		if v != nil {
			e.field(i+1, v)
		}
	}
	e.valuesEnd = len(e.out)
	sum := e.checksum(33553408, crc32.Checksum(e.summed, castagnoli))
	e.summed = binary.LittleEndian.AppendUint32(e.summed[:0], sum)
	e.count, e.total = e.count+1, crc32.Update(e.total, castagnoli, e.summed)
	return e.out
}

// Footer returns the end of the stream.
func (e *Encoder) Footer(metrics bool) []byte {
	e.out, e.summed = binary.AppendVarint(binary.AppendUvarint(e.out[:0], 33554430<<3), e.count), e.summed[:0]
	if metrics {
		e.field(1, `{"StorageCost":1}`)
		e.checksum(33554176, crc32.Checksum(e.summed, castagnoli))
	}
	e.checksum(33554431, e.total)
	return e.out
}

func (e *Encoder) checksum(field uint64, sum uint32) uint32 {
	e.out = binary.AppendUvarint(binary.AppendUvarint(e.out, field<<3), uint64(sum))
	return sum
}

func (e *Encoder) field(number int, v Value) {
	wireType := 2
	switch v.(type) {
	case bool, int:
		wireType = 0
	case float64:
		wireType = 1
	case float32:
		wireType = 5
	}
	e.out, e.summed = binary.AppendUvarint(e.out, uint64(number<<3|wireType)), binary.LittleEndian.AppendUint32(e.summed, uint32(number))
	e.value(v)
}

func (e *Encoder) value(v Value) {
	le := binary.LittleEndian
	switch v := v.(type) {
	case bool:
		e.out, e.summed = append(e.out, flag(v)), append(e.summed, flag(v))
	case int:
		e.out, e.summed = binary.AppendVarint(e.out, int64(v)), le.AppendUint64(e.summed, uint64(v))
	case float32:
		e.out, e.summed = le.AppendUint32(e.out, math.Float32bits(v)), le.AppendUint32(e.summed, math.Float32bits(v))
	case float64:
		e.out, e.summed = le.AppendUint64(e.out, math.Float64bits(v)), le.AppendUint64(e.summed, math.Float64bits(v))
	case string:
		e.out, e.summed = append(binary.AppendUvarint(e.out, uint64(len(v))), v...), append(e.summed, v...)
	case Seconds:
		e.value(v.Whole)
		e.out, e.summed = binary.AppendVarint(e.out, int64(v.Nanos)), le.AppendUint32(e.summed, uint32(v.Nanos))
	case Array:
		e.out = binary.AppendUvarint(e.out, uint64(len(v)))
		e.value(Struct(v))
	case Map:
		e.value(v.Keys)
		e.value(v.Values)
	case Struct:
		for _, element := range v {
			if e.out = append(e.out, flag(element == nil)); element != nil {
				e.value(element)
			}
		}
	default:
		panic(fmt.Sprintf("a value cannot be a %T", v))
	}
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
