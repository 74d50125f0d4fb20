package clickhouse

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// AppendText appends a value that is not NULL, with no quotes or escapes. A
// decimal has all the digits of its scale, and a Bool is 0 or 1. Arrays, maps
// and tuples are written as ClickHouse writes them.
func (v *Vector) AppendText(b []byte, row int) []byte {
	if v.kind >= kindArray {
		return v.appendComposite(b, row)
	}
	switch raw := v.Bytes(row); v.kind {
	case kindSigned, kindUnsigned, kindBool:
		switch {
		case v.kind != kindSigned && len(raw) <= 8:
			return appendDigits(b, unsigned(raw), 0)
		case v.kind != kindSigned || len(raw) > 8 && !fitsInt64(raw):
			return appendWide(b, raw, v.kind == kindSigned, v.Scale)
		case signed(raw) < 0:
			return appendDigits(append(b, '-'), -uint64(signed(raw)), v.Scale)
		}
		return appendDigits(b, uint64(signed(raw)), v.Scale)
	case kindFloat:
		return appendFloat(b, raw)
	case kindDate:
		days := signed(raw)
		if v.Size == 2 {
			days = int64(unsigned(raw))
		}
		return v.appendDate(b, days)
	case kindDateTime:
		return v.appendMoment(b, raw)
	case kindTime:
		ticks := max(signed(raw), -math.MaxInt64)
		if ticks < 0 {
			b, ticks = append(b, '-'), -ticks
		}
		return v.appendClock(b, ticks/powersOfTen[v.Scale], ticks%powersOfTen[v.Scale])
	case kindEnum:
		return append(b, v.labels[signed(raw)]...)
	case kindUUID:
		var id uuid.UUID
		binary.BigEndian.PutUint64(id[:], unsigned(raw))
		binary.BigEndian.PutUint64(id[8:], unsigned(raw[8:]))
		return append(b, id.String()...)
	case kindIPv4:
		return netip.AddrFrom4([4]byte{raw[3], raw[2], raw[1], raw[0]}).AppendTo(b)
	case kindIPv6:
		if !slices.ContainsFunc(raw[:12], func(c byte) bool { return c != 0 }) && raw[12]|raw[13] != 0 {
			return netip.AddrFrom4([4]byte(raw[12:])).AppendTo(append(b, "::"...))
		}
		return netip.AddrFrom16([16]byte(raw)).AppendTo(b)
	default:
		return append(b, raw...)
	}
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

const pairs = "00010203040506070809101112131415161718192021222324252627282930313233343536373839404142434445464748495051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899"

// appendDigits writes n in place, with a point before its last scale digits. It is the inner loop of most results.
func appendDigits(b []byte, n uint64, scale int) []byte {
	digits := 1
	for limit := uint64(10); digits < 20 && n >= limit; limit *= 10 {
		digits++
	}
	start, end := len(b), len(b)+max(digits, scale+1)+min(scale, 1)
	b = slices.Grow(b, end-start)[:end]
	if scale > 0 {
		for range scale {
			end--
			b[end], n = byte('0'+n%10), n/10
		}
		end--
		b[end] = '.'
	}
	for ; end-start >= 2; end, n = end-2, n/100 {
		b[end-2], b[end-1] = pairs[n%100*2], pairs[n%100*2+1]
	}
	if end > start {
		b[start] = byte('0' + n)
	}
	return b
}

func appendWide(b, raw []byte, isSigned bool, scale int) []byte {
	reversed := slices.Clone(raw)
	slices.Reverse(reversed)
	n := new(big.Int).SetBytes(reversed)
	if isSigned && reversed[0] >= 0x80 {
		b = append(b, '-')
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))), n)
	}
	start := len(b)
	if b = n.Append(b, 10); scale == 0 {
		return b
	}
	for len(b)-start <= scale {
		b = slices.Insert(b, start, '0')
	}
	return slices.Insert(b, len(b)-scale, '.')
}

func fitsInt64(raw []byte) bool {
	for i := 8; i < len(raw); i += 8 {
		if signed(raw[i:]) != signed(raw)>>63 {
			return false
		}
	}
	return true
}

// appendFloat writes the fewest digits that read back as the same number.
func appendFloat(b, raw []byte) []byte {
	x, size := math.Float64frombits(unsigned(raw)), 64
	if len(raw) < 8 { // a BFloat16 is the high half of a Float32
		x, size = float64(math.Float32frombits(uint32(unsigned(raw)<<(32-8*len(raw))))), 32
	}
	switch abs := math.Abs(x); {
	case math.IsNaN(x):
		return append(b, "nan"...)
	case math.IsInf(x, -1):
		return append(b, "-inf"...)
	case math.IsInf(x, 1):
		return append(b, "inf"...)
	case abs == 0, abs < 1e21 && (abs >= 1e-6 || size == 32 && float32(abs) == 1e-6):
		return strconv.AppendFloat(b, x, 'f', -1, size)
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', -1, size), "e")
	n, _ := strconv.ParseInt(exponent, 10, 64)
	return strconv.AppendInt(append(append(b, digits...), 'e'), n, 10)
}

func appendPair(b []byte, n int) []byte { return append(b, pairs[2*n], pairs[2*n+1]) }

// appendDate keeps the text of the last day, since neighboring rows mostly share it.
func (v *Vector) appendDate(b []byte, days int64) []byte {
	if days != v.day || v.dayText[0] == 0 {
		year, month, day := time.Unix(days*86400, 0).UTC().Date()
		year = min(max(year, 0), 9999) // as ClickHouse shows what lies outside
		text := appendPair(appendPair(v.dayText[:0], year/100), year%100)
		appendPair(append(appendPair(append(text, '-'), int(month)), '-'), day)
		v.day = days
	}
	return append(b, v.dayText[:]...)
}

func (v *Vector) appendMoment(b, raw []byte) []byte {
	seconds, fraction := int64(unsigned(raw)), int64(0)
	if unit := powersOfTen[v.Scale]; unit > 1 {
		if seconds, fraction = seconds/unit, seconds%unit; fraction < 0 {
			seconds, fraction = seconds-1, fraction+unit
		}
	}
	if v.local != time.UTC {
		_, offset := time.Unix(seconds, 0).In(v.local).Zone()
		seconds += int64(offset)
	}
	clock := (seconds%86400 + 86400) % 86400
	return v.appendClock(append(v.appendDate(b, (seconds-clock)/86400), ' '), clock, fraction)
}

func (v *Vector) appendClock(b []byte, seconds, fraction int64) []byte {
	if hours := seconds / 3600; hours < 100 {
		b = appendPair(b, int(hours))
	} else {
		b = strconv.AppendInt(b, hours, 10)
	}
	b = appendPair(append(appendPair(append(b, ':'), int(seconds/60%60)), ':'), int(seconds%60))
	if v.Scale > 0 { // the leading 1 keeps the zeros, and makes way for the point
		point := len(b)
		b = strconv.AppendInt(b, powersOfTen[v.Scale]+fraction, 10)
		b[point] = '.'
	}
	return b
}

func (v *Vector) appendComposite(b []byte, row int) []byte {
	from, to, brackets, between := row, row+1, "()", byte(',')
	switch v.kind {
	case kindVariant, kindDynamic:
		return v.parts[v.data[row]].appendMember(b, v.places[row])
	case kindArray, kindMap:
		if from, to, brackets = 0, int(unsigned(v.data[8*row:])), "[]"; row > 0 {
			from = int(unsigned(v.data[8*row-8:]))
		}
		if v.kind == kindMap {
			brackets, between = "{}", ':'
		}
	}
	b = append(b, brackets[0])
	for i := from; i < to; i++ {
		for n, part := range v.parts {
			if n > 0 {
				b = append(b, between)
			} else if i > from {
				b = append(b, ',')
			}
			b = part.appendElement(b, i)
		}
	}
	return append(b, brackets[1])
}

// appendMember writes a variant's value, which has no column type to say that it is a Bool.
func (v *Vector) appendMember(b []byte, row int) []byte {
	if v.kind == kindBool {
		return v.appendElement(b, row)
	}
	return v.AppendText(b, row)
}

var elementEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\b", `\b`, "\f", `\f`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\x00", `\0`)

// appendElement writes a value that stands inside another.
func (v *Vector) appendElement(b []byte, row int) []byte {
	switch {
	case v.Null(row):
		return append(b, "NULL"...)
	case v.kind >= kindVariant:
		return v.parts[v.data[row]].appendElement(b, v.places[row])
	case v.kind == kindBool:
		return strconv.AppendBool(b, v.Bytes(row)[0] != 0)
	case v.kind == kindSigned && v.Scale > 0:
		return bytes.TrimSuffix(bytes.TrimRight(v.AppendText(b, row), "0"), []byte("."))
	case v.kind < kindDate || v.kind > kindIPv6:
		return v.AppendText(b, row)
	}
	start := len(b) + 1
	if b = v.AppendText(append(b, '\''), row); slices.ContainsFunc(b[start:], func(c byte) bool { return c < ' ' || c == '\\' || c == '\'' }) {
		b = append(b[:start], elementEscaper.Replace(string(b[start:]))...)
	}
	return append(b, '\'')
}
