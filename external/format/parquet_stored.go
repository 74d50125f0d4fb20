package format

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"sluice/external/rows"
)

const (
	secondsPerDay = 24 * 60 * 60
	// julianEpoch is the Julian day of 1970-01-01, by which INT96 counts.
	julianEpoch = 2440588
	// maxDigits is the precision of the widest decimal that either backend has.
	maxDigits = 76
)

var powersOfTen = [...]int64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// convert spells a value as the file's type does and fits that text to the column,
// so that a change of type follows the same rules as a text file.
func (s *source) convert(v *parquet.Value, zone *time.Location) ([]byte, error) {
	if v.IsNull() {
		return s.column.Fit(nil, nil, nil)
	}
	text := s.text[:0]
	switch t := &s.stored.Type; t.Kind {
	case rows.Binary:
		if text = v.ByteArray(); text == nil {
			text = []byte{}
		}
		return s.column.Fit(s.spelt, text, zone)
	case rows.Bool:
		if text = append(text, '0'); v.Boolean() {
			text[0] = '1'
		}
	case rows.Int:
		switch {
		case !t.Unsigned:
			text = strconv.AppendInt(text, signed(v), 10)
		case t.Bits < 64:
			text = strconv.AppendUint(text, uint64(v.Uint32()), 10)
		default:
			text = strconv.AppendUint(text, v.Uint64(), 10)
		}
	case rows.Float:
		if t.Bits == 32 {
			text = rows.AppendFloat(text, float64(v.Float()), 32)
		} else {
			text = rows.AppendFloat(text, v.Double(), 64)
		}
	case rows.Decimal:
		text = appendDecimal(text, v, t.Scale)
	case rows.Date:
		text = t.AppendTime(text, time.Unix(signed(v)*secondsPerDay, 0).UTC())
	case rows.DateTime, rows.Timestamp:
		text = appendStoredTime(text, v, *t, s.column.Type)
		if t.Kind == rows.Timestamp && s.column.Type.Kind == rows.Timestamp {
			zone = nil
		}
	case rows.Other:
		id, err := uuid.FromBytes(v.ByteArray())
		if err != nil {
			return nil, err
		}
		text = append(text, id.String()...)
	}
	s.text = text
	return s.column.Fit(s.spelt, text, zone)
}

func signed(v *parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func appendStoredTime(dst []byte, v *parquet.Value, stored, target rows.Type) []byte {
	var at time.Time
	if v.Kind() == parquet.FixedLenByteArray { // INT96
		b := v.ByteArray()
		at = time.Unix((int64(binary.LittleEndian.Uint32(b[8:]))-julianEpoch)*secondsPerDay, int64(binary.LittleEndian.Uint64(b)))
	} else {
		perSecond := powersOfTen[stored.Scale]
		at = time.Unix(v.Int64()/perSecond, v.Int64()%perSecond*powersOfTen[9-stored.Scale])
	}
	if target.Kind == stored.Kind && int64(at.Nanosecond())%powersOfTen[9-target.Scale] == 0 {
		stored.Scale = target.Scale // which spares Fit spelling it again
	}
	if dst = stored.AppendTime(dst, at.UTC()); stored.Kind == rows.Timestamp && target.Kind == rows.DateTime {
		dst = append(dst, 'Z')
	}
	return dst
}

func appendDecimal(dst []byte, v *parquet.Value, scale int) []byte {
	var room [maxDigits + 4]byte
	var digits []byte
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		digits = strconv.AppendInt(room[:0], signed(v), 10)
	} else {
		digits = appendBigEndian(room[:0], v.ByteArray())
	}
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	whole := max(len(digits)-scale, 0)
	if dst = append(dst, digits[:whole]...); whole == 0 {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for range scale - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits[whole:]...)
}

// appendBigEndian appends the digits of an integer in two's complement.
func appendBigEndian(dst, b []byte) []byte {
	var sign byte
	if len(b) > 0 && b[0] >= 0x80 {
		sign = 0xff
	}
	for len(b) > 1 && b[0] == sign && b[1]>>7 == sign>>7 {
		b = b[1:]
	}
	switch {
	case len(b) <= 8:
		n := int64(int8(sign))
		for _, next := range b {
			n = n<<8 | int64(next)
		}
		return strconv.AppendInt(dst, n, 10)
	case len(b) > 32: // no column holds it, and its digits would be slow to find
		return fmt.Appendf(dst, "(a number of %d bytes)", len(b))
	}
	n := new(big.Int).SetBytes(b)
	if sign != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n.Append(dst, 10)
}
