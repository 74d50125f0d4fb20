package rows

import (
	"fmt"
	"strconv"
)

// A Kind is a family of types.
type Kind uint8

// The kinds, with their canonical spelling.
const (
	Bool      Kind = iota // 0 or 1
	Int                   // -12
	Float                 // the shortest that reads back the same, such as 0.25, 1.5e300, 1e-7, nan or -inf
	Decimal               // 1.50, with exactly Scale digits after the point
	Text                  // UTF-8
	Binary                // the bytes
	Date                  // 2031-02-03
	DateTime              // 2031-02-03 01:30:00.123 on a wall clock, with exactly Scale digits after the point
	Timestamp             // the same, of an instant in UTC
	Other                 // as the backend that has the type reads it
)

// A Type is what a column can hold.
type Type struct {
	Kind Kind
	// Bits is the width of an Int or a Float.
	Bits     int
	Unsigned bool
	// Length caps the characters of Text, the bytes of Binary or the digits of a Decimal. Zero is no cap.
	Length int
	// Scale is the digits after the point of a Decimal, a DateTime or a Timestamp, or of MySQL's time and float(m,d).
	Scale int
	// Bytes caps the bytes of Text, as MySQL's TEXT types do. Zero is no cap.
	Bytes int
	// Range narrows or widens what a Float or a time can be.
	Range Range
	// Name is the backend's own name for a type of kind Other.
	Name string
}

// A Range is the span of values that one backend's type holds.
type Range uint8

const (
	// Common is the years 1900 to 2299, which both backends hold, and every float.
	Common Range = iota
	// MySQLRange is the years 1 to 9999, finite floats, and of an Other the values that MySQL stores unchanged.
	MySQLRange
	// MySQLTimestamp is 1970 to January 2038.
	MySQLTimestamp
	// ClickHouseShort is 1970 to 2149 for a Date, and to 2106 for a Timestamp.
	ClickHouseShort
)

// Limits returns the first and the last second of a time type, spelt without a fraction.
func (t Type) Limits() (first, last string) {
	switch {
	case t.Range == MySQLRange:
		return "0001-01-01 00:00:00", "9999-12-31 23:59:59"
	case t.Range == MySQLTimestamp:
		return "1970-01-01 00:00:01", "2038-01-19 03:14:07"
	case t.Range == ClickHouseShort && t.Kind == Date:
		return "1970-01-01 00:00:00", "2149-06-06 23:59:59"
	case t.Range == ClickHouseShort:
		return "1970-01-01 00:00:00", "2106-02-07 06:28:15"
	case t.Scale > 6: // nanoseconds in 64 bits
		return "1900-01-01 00:00:00", "2262-04-11 23:47:15"
	}
	return "1900-01-01 00:00:00", "2299-12-31 23:59:59"
}

// Textual reports whether the type's values are any text, the empty string included.
func (t Type) Textual() bool { return t.Kind == Text || t.Kind == Binary || t.Kind == Other }

// HasClock reports whether the type has a time of day.
func (t Type) HasClock() bool { return t.Kind == DateTime || t.Kind == Timestamp }

var intNames = map[int]string{8: "tinyint", 16: "smallint", 24: "mediumint", 32: "int", 64: "bigint"}

// String returns the type's name. ParseType reads back those that it can return.
func (t Type) String() string {
	switch t.Kind {
	case Bool:
		return "boolean"
	case Int:
		return intNames[t.Bits] + t.sign()
	case Float:
		if t.Bits == 32 {
			return "float" + t.sign()
		}
		return "double" + t.sign()
	case Decimal:
		return fmt.Sprintf("decimal(%d,%d)%s", t.Length, t.Scale, t.sign())
	case Text:
		return sized("varchar", t.Length)
	case Binary:
		return sized("varbinary", t.Length)
	case Date:
		return "date"
	case DateTime:
		return sized("datetime", t.Scale)
	case Timestamp:
		return sized("timestamp", t.Scale)
	}
	return t.Name
}

func (t Type) sign() string {
	if t.Unsigned {
		return " unsigned"
	}
	return ""
}

func sized(name string, n int) string {
	if n == 0 {
		return name
	}
	return name + "(" + strconv.Itoa(n) + ")"
}

// MarshalText returns the name of a type that ParseType can return.
func (t Type) MarshalText() ([]byte, error) {
	if back, _, err := ParseType(t.String()); err != nil || back != t {
		return nil, fmt.Errorf("the type %s belongs to one backend and cannot be stored", t)
	}
	return []byte(t.String()), nil
}

// UnmarshalText reads what MarshalText wrote.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, _, err = ParseType(string(text))
	return err
}
