package format

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	thrift "github.com/parquet-go/parquet-go/format"
)

var errSizes = fmt.Errorf("%w: a page's sizes do not agree", errDamaged)

// A vector is the decoded values of a page, without its NULLs.
type vector struct {
	kind parquet.Kind
	// width is the bytes of each value, unless they are strings or booleans.
	width   int
	count   int
	data    []byte
	offsets []uint32
	memory  allowance
}

var plainWidths = map[parquet.Kind]int{parquet.Int32: 4, parquet.Int64: 8, parquet.Int96: 12, parquet.Float: 4, parquet.Double: 8}

// decode replaces the values with count of a type.
func (v *vector) decode(t parquet.Type, e thrift.Encoding, src []byte, count int) (err error) {
	v.kind, v.width, v.count = t.Kind(), plainWidths[t.Kind()], count
	switch {
	case count == 0:
		return nil
	case v.kind == parquet.FixedLenByteArray:
		v.width = t.Length()
	case v.kind == parquet.Int32 && e == thrift.DeltaBinaryPacked:
		// DuckDB takes these deltas in 64 bits, which the library's 32-bit decoder gets wrong with no error.
		t, v.width = parquet.Int64Type, 8
	}
	if e == thrift.Plain && v.width > 0 { // fastparquet pads its pages
		src = src[:min(len(src), count*v.width)]
	}
	// The bytes of a plain string page may turn out to be more strings than count, each with an offset.
	size := 2*int64(len(src)) + int64(count)*int64(max(v.width, 4))
	if err := v.memory.need(size); err != nil {
		return err
	}
	if err := v.measure(e, src, size); err != nil {
		return err
	}
	decoded, err := t.Decode(t.NewValues(v.data[:0], v.offsets[:0]), src, parquet.LookupEncoding(e))
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	v.data, v.offsets = decoded.Data()
	if len(v.data) < count*v.width || v.kind == parquet.Boolean && 8*len(v.data) < count || v.kind == parquet.ByteArray && len(v.offsets) <= count {
		return errSizes
	}
	return nil
}

// measure checks the counts inside an encoding that can expand. size is what the values have been allowed so far.
func (v *vector) measure(e thrift.Encoding, src []byte, size int64) error {
	switch e {
	case thrift.Plain, thrift.ByteStreamSplit:
		return nil
	case thrift.RLE:
		runs, _, err := cutPrefixed(src)
		if kept, ok := trimRuns(runs, 1, v.count); err != nil || !ok || len(kept) < len(runs) || v.kind != parquet.Boolean {
			return errSizes
		}
	case thrift.DeltaBinaryPacked, thrift.DeltaLengthByteArray:
		if _, ok := skipDeltas(src, v.count); !ok {
			return errSizes
		}
	case thrift.DeltaByteArray: // each string repeats a prefix of the one before
		suffixes, ok := skipDeltas(src, v.count)
		if _, both := skipDeltas(suffixes, v.count); !ok || !both {
			return errSizes
		}
		prefixes, err := parquet.DeltaBinaryPacked.DecodeInt32(nil, src)
		if err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		for _, n := range prefixes {
			size += 8 + int64(uint32(n))
		}
		return v.memory.need(size)
	default:
		return fmt.Errorf("it has the encoding %s, which is not supported", e)
	}
	return nil
}

func (v *vector) at(i int) parquet.Value {
	switch b := v.data[i*v.width:]; v.kind {
	case parquet.ByteArray:
		return parquet.ByteArrayValue(v.data[v.offsets[i]:v.offsets[i+1]])
	case parquet.Boolean:
		return parquet.BooleanValue(v.data[i/8]>>(i%8)&1 != 0)
	case parquet.Int32:
		return parquet.Int32Value(int32(binary.LittleEndian.Uint32(b)))
	case parquet.Int64:
		return parquet.Int64Value(int64(binary.LittleEndian.Uint64(b)))
	case parquet.Float:
		return parquet.FloatValue(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	case parquet.Double:
		return parquet.DoubleValue(math.Float64frombits(binary.LittleEndian.Uint64(b)))
	default:
		return parquet.FixedLenByteArrayValue(b[:v.width])
	}
}

// decodeRuns returns count integers from the hybrid of repeats and packed bits that holds levels and dictionary indexes.
func decodeRuns(dst []int32, src []byte, width, count int) ([]int32, error) {
	if width == 0 || count == 0 {
		dst = slices.Grow(dst[:0], count)[:count]
		clear(dst)
		return dst, nil
	}
	src, ok := trimRuns(src, width, count)
	if !ok {
		return nil, errSizes
	}
	dst, err := (&rle.Encoding{BitWidth: width}).DecodeInt32(dst[:0], src)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return dst[:count], nil
}

// trimRuns returns the runs that hold count values, and false if there are too few or far too many.
func trimRuns(src []byte, width, count int) ([]byte, bool) {
	const padding = 1 << 16 // of the last run
	end := 0
	for count > 0 {
		head, size := binary.Uvarint(src[end:])
		values, length := int(min(head>>1, math.MaxInt32)), (width+7)/8
		needed := length
		if head&1 != 0 {
			values, length = 8*values, width*values
			needed = min(length, (width*count+7)/8)
		}
		if size <= 0 || values == 0 || values > count+padding || end+size+needed > len(src) {
			return nil, false
		}
		if end, count = end+size+length, count-values; end > len(src) { // a writer may leave the padding out
			return append(slices.Clip(src), make([]byte, end-len(src))...), true
		}
	}
	return src[:end], true
}

// skipDeltas returns what follows count integers in DELTA_BINARY_PACKED, and false if it holds another number.
func skipDeltas(src []byte, count int) ([]byte, bool) {
	const maxBlock = 1 << 16
	w := thriftWalker{data: src} // for its varints
	block, parts, total, _ := w.varint(), w.varint(), w.varint(), w.varint()
	if total != uint64(count) || block > maxBlock || parts == 0 || parts > block {
		return nil, false
	}
	for left, each := count-1, int(block/parts); left > 0 && w.err == nil; {
		w.varint()
		widths := w.data
		w.skip(parts)
		for i := 0; i < int(parts) && left > 0 && w.err == nil; i, left = i+1, left-each {
			// The last part may lack its padding.
			w.skip(uint64(min(each*int(widths[i])/8, len(w.data))))
		}
	}
	return w.data, w.err == nil
}
