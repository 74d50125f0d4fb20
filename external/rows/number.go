package rows

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// A number is decimal text taken apart. Its value is whole.fraction times ten to the exponent.
type number struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

func leadingDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return text[:n], text[n:]
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func parseNumber(text []byte) (n number, err error) {
	var rest []byte
	n.negative, rest = cutSign(bytes.TrimSpace(text))
	n.whole, rest = leadingDigits(rest)
	if len(rest) > 0 && rest[0] == '.' {
		n.fraction, rest = leadingDigits(rest[1:])
	}
	if len(n.whole)+len(n.fraction) == 0 {
		return n, errors.New("it is not a number")
	}
	if len(rest) > 1 && rest[0]|0x20 == 'e' {
		if exponent, err := strconv.ParseInt(string(rest[1:]), 10, 16); err == nil {
			n.exponent, rest = int(exponent), nil
		}
	}
	switch {
	case len(rest) == 0:
		return n, nil
	case rest[0] == ',':
		return n, errors.New("a comma can mark decimals or thousands; write a point for decimals and nothing between thousands")
	}
	return n, errors.New("it is not a plain number")
}

// digit returns the digit at an index of whole and fraction together, which zeros surround.
func (n *number) digit(i int) byte {
	switch {
	case i < 0 || i >= len(n.whole)+len(n.fraction):
		return '0'
	case i < len(n.whole):
		return n.whole[i]
	}
	return n.fraction[i-len(n.whole)]
}

// significant returns the indexes that bound the digits without the zeros around them.
func (n *number) significant() (start, end int) {
	end = len(n.whole) + len(n.fraction)
	for start < end && n.digit(start) == '0' {
		start++
	}
	for start < end && n.digit(end-1) == '0' {
		end--
	}
	return start, end
}

var errRange = errors.New("it is out of range")

// appendFixed spells n exactly, with at most width digits before the point and scale after it.
func (n *number) appendFixed(dst []byte, width, scale int) ([]byte, error) {
	start, end := n.significant()
	point := len(n.whole) + n.exponent
	switch {
	case start == end:
		point = start
	case point-start > width:
		return nil, errRange
	case end-point > scale && scale == 0:
		return nil, errors.New("it is not a whole number")
	case end-point > scale:
		return nil, fmt.Errorf("it has %d digits after the point", end-point)
	case n.negative:
		dst = append(dst, '-')
	}
	for i := min(start, point-1); i < point+scale; i++ {
		if i == point {
			dst = append(dst, '.')
		}
		dst = append(dst, n.digit(i))
	}
	return dst, nil
}

// plain splits text of the form -12.50, which has no needless zero or sign before the point.
func plain(text []byte) (negative bool, whole, fraction []byte, ok bool) {
	if negative = len(text) > 0 && text[0] == '-'; negative {
		text = text[1:]
	}
	whole, text = leadingDigits(text)
	if len(text) > 1 && text[0] == '.' {
		if fraction, text = leadingDigits(text[1:]); len(fraction) == 0 {
			return negative, nil, nil, false
		}
	}
	return negative, whole, fraction, len(text) == 0 && (len(whole) == 1 || len(whole) > 1 && whole[0] != '0')
}

// IntLimits returns the least and the greatest value of an Int.
func (t Type) IntLimits() (least int64, greatest uint64) {
	if t.Unsigned {
		return 0, math.MaxUint64 >> (64 - t.Bits)
	}
	return math.MinInt64 >> (64 - t.Bits), math.MaxInt64 >> (64 - t.Bits)
}

const maxUint64 = "18446744073709551615"

func (t *Type) fitInt(dst, text []byte) ([]byte, error) {
	negative, digits, fraction, ok := plain(text)
	if !ok || fraction != nil || negative && digits[0] == '0' {
		// MySQL's BOOLEAN is a TINYINT, and ClickHouse's often a UInt8.
		if t.Bits == 8 && (bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false"))) {
			return fitBool(dst, text)
		}
		n, err := parseNumber(text)
		if err == nil {
			text, err = n.appendFixed(dst, len(maxUint64), 0)
		}
		if err != nil {
			return nil, err
		}
		negative, digits = cutSign(text)
	}
	var magnitude uint64
	for _, d := range digits {
		magnitude = magnitude*10 + uint64(d-'0')
	}
	least, greatest := t.IntLimits()
	wrapped := len(digits) > len(maxUint64) || len(digits) == len(maxUint64) && string(digits) > maxUint64
	if wrapped || negative && magnitude > -uint64(least) || !negative && magnitude > greatest {
		return nil, fmt.Errorf("it is outside %d to %d", least, greatest)
	}
	return text, nil
}

func (t *Type) fitDecimal(dst, text []byte) ([]byte, error) {
	negative, whole, fraction, ok := plain(text)
	if !ok || len(fraction) != t.Scale || len(whole) > t.Length-t.Scale || negative && whole[0] == '0' {
		n, err := parseNumber(text)
		if err == nil {
			text, err = n.appendFixed(dst, t.Length-t.Scale, t.Scale)
		}
		if err != nil {
			return nil, err
		}
	}
	if t.Unsigned && text[0] == '-' {
		return nil, errRange
	}
	return text, nil
}

func (t *Type) fitFloat(dst, text []byte) ([]byte, error) {
	// So few digits always read back the same, and so are the shortest spelling.
	exact := 15
	if t.Bits == 32 {
		exact = 6
	}
	negative, whole, fraction, ok := plain(text)
	if ok && len(whole)+len(fraction) <= exact && (!negative || !t.Unsigned) &&
		(fraction == nil || fraction[len(fraction)-1] != '0' && !bytes.HasPrefix(fraction, []byte("000000"))) {
		return text, nil
	}
	f, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), t.Bits)
	if err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
		if t.Range == MySQLRange {
			return nil, errors.New("MySQL holds only finite numbers")
		}
	} else if n, malformed := parseNumber(text); malformed != nil {
		return nil, malformed
	} else if start, end := n.significant(); err != nil || f == 0 && start < end {
		return nil, errRange
	}
	if t.Unsigned && f < 0 {
		return nil, errRange
	}
	return AppendFloat(dst, f, t.Bits), nil
}

// AppendFloat appends the canonical spelling of a Float, which is also ClickHouse's.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	small, large := 1e-6, 1e21
	if bits == 32 {
		small, large = float64(float32(small)), float64(float32(large))
	}
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case size == 0 || size >= small && size < large:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, bits)
	e := bytes.LastIndexByte(dst, 'e') + 1
	exponent, _ := strconv.Atoi(string(dst[e:]))
	return strconv.AppendInt(dst[:e], int64(exponent), 10)
}
