package tunnel

import (
	"errors"
	"math"
	"strconv"
	"time"

	"sluice/external/rows"
)

// A converter appends the value at a cursor in a column's spelling, or says why it does not fit.
type converter func(dst []byte, c *cursor) ([]byte, error)

// errWrongType is the failure to find a converter.
var errWrongType = errors.New("wrong type")

// newConverter returns one for a pair of types. It allows none that could change a value unnoticed.
func newConverter(from *dataType, to rows.Type) (converter, error) {
	textual := to.Kind == rows.Text || to.Kind == rows.Binary
	exact := to.Kind == rows.Int || to.Kind == rows.Decimal
	timed := (to.Kind == rows.DateTime || to.Kind == rows.Timestamp) && to.Scale <= 9
	switch k := from.kind; {
	case from.isComplex() && to.Kind == rows.Other:
		return newLiteral(from, to.Name)
	case from.isComplex() && textual:
		return fitted(to, func(dst []byte, c *cursor) ([]byte, error) { return appendJSON(dst, c, from) }), nil
	case k == kindInteger && to.Kind == rows.Int:
		return integer(to), nil
	case k == kindFloat && to.Kind == rows.Float, k == kindDouble && to.Kind == rows.Float && to.Bits == 64:
		return float(k, to), nil
	case k == kindDate && to.Kind == rows.Date, (k == kindDatetime || k == kindTimestamp) && timed:
		return moment(k, to), nil
	case (k == kindBoolean || k == kindInteger) && (exact || to.Kind == rows.Bool),
		(k == kindDecimal || k == kindMonths || k == kindDuration) && (exact || textual),
		(k == kindString || k == kindBinary || k == kindJSON) && textual:
		return fitted(to, func(dst []byte, c *cursor) ([]byte, error) { return appendScalar(dst, c, k), nil }), nil
	}
	return nil, errWrongType
}

// fitted checks what spell appends, and puts it in canonical form.
func fitted(to rows.Type, spell converter) converter {
	column := &rows.Column{Type: to}
	return func(dst []byte, c *cursor) ([]byte, error) {
		start := len(dst)
		dst, err := spell(dst, c)
		if err != nil {
			return nil, err
		}
		return fit(column, dst, start)
	}
}

func fit(column *rows.Column, dst []byte, start int) ([]byte, error) {
	value, err := column.Fit(dst, dst[start:], nil)
	return append(dst[:start], value...), err
}

// Integers, floats and times are checked as numbers. Fit would parse again what was just
// printed, so it is left to explain those that fail.

func integer(to rows.Type) converter {
	column := &rows.Column{Type: to}
	least, greatest := to.IntLimits()
	return func(dst []byte, c *cursor) ([]byte, error) {
		n, start := c.int64(), len(dst)
		if dst = strconv.AppendInt(dst, n, 10); n >= least && (n < 0 || uint64(n) <= greatest) {
			return dst, nil
		}
		return fit(column, dst, start)
	}
}

func float(k kind, to rows.Type) converter {
	column := &rows.Column{Type: to}
	return func(dst []byte, c *cursor) ([]byte, error) {
		f, start := c.float(k), len(dst)
		if dst = rows.AppendFloat(dst, f, to.Bits); !to.Unsigned && math.Abs(f) <= math.MaxFloat64 {
			return dst, nil
		}
		return fit(column, dst, start)
	}
}

func moment(k kind, to rows.Type) converter {
	column, finest := &rows.Column{Type: to}, rows.Type{Kind: to.Kind, Scale: 9}
	first, last := to.Limits()
	least, greatest := rows.Time([]byte(first)).Unix(), rows.Time([]byte(last)).Unix()
	unit := int(math.Pow10(9 - to.Scale))
	// A DATETIME's milliseconds are dropped for a column of whole seconds, as by the vendor's engine.
	drops := k == kindDatetime && to.Scale == 0
	return func(dst []byte, c *cursor) ([]byte, error) {
		at := c.time(k)
		if drops {
			at = at.Truncate(time.Second)
		}
		if second := at.Unix(); second >= least && second <= greatest && at.Nanosecond()%unit == 0 {
			return to.AppendTime(dst, at), nil
		}
		return fit(column, finest.AppendTime(dst, at), len(dst))
	}
}

func (c *cursor) time(k kind) time.Time {
	// No column holds a time this far off, and beyond it the arithmetic would wrap.
	const far = 1 << 40
	switch n := c.int64(); k {
	case kindDate:
		return time.Unix(min(max(n, -far), far)*24*60*60, 0).UTC()
	case kindDatetime:
		return time.UnixMilli(n).UTC()
	default:
		return time.Unix(min(max(n, -far), far), c.int32()).UTC()
	}
}

// appendScalar spells a value with all that it holds. An interval is a number of months or of seconds.
func appendScalar(dst []byte, c *cursor, k kind) []byte {
	switch k {
	case kindBoolean:
		return append(dst, '0'+c.take(1)[0])
	case kindInteger, kindMonths:
		return strconv.AppendInt(dst, c.int64(), 10)
	case kindFloat:
		return rows.AppendFloat(dst, c.float(k), 32)
	case kindDouble:
		return rows.AppendFloat(dst, c.float(k), 64)
	case kindDate:
		return rows.Type{Kind: rows.Date}.AppendTime(dst, c.time(k))
	case kindDatetime:
		return rows.Type{Kind: rows.Timestamp, Scale: 3}.AppendTime(dst, c.time(k))
	case kindTimestamp:
		return rows.Type{Kind: rows.Timestamp, Scale: 9}.AppendTime(dst, c.time(k))
	case kindDuration:
		return appendSeconds(dst, c.int64(), c.int32())
	}
	return append(dst, c.bytes()...)
}

func appendSeconds(dst []byte, seconds, nanos int64) []byte {
	seconds, nanos = seconds+nanos/1e9, nanos%1e9
	if seconds < 0 && nanos > 0 {
		seconds, nanos = seconds+1, nanos-1e9
	} else if seconds > 0 && nanos < 0 {
		seconds, nanos = seconds-1, nanos+1e9
	}
	if seconds == 0 && nanos < 0 {
		dst = append(dst, '-')
	}
	dst = strconv.AppendInt(dst, seconds, 10)
	point := len(dst)
	dst = strconv.AppendInt(dst, 1e9+max(nanos, -nanos), 10) // the leading 1 keeps the zeros
	dst[point] = '.'
	return dst
}
