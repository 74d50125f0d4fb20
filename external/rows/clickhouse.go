package rows

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var clickhouseTypes = map[string]Type{
	"Bool": {Kind: Bool}, "String": {Kind: Text},
	"Int8": {Kind: Int, Bits: 8}, "UInt8": {Kind: Int, Bits: 8, Unsigned: true},
	"Int16": {Kind: Int, Bits: 16}, "UInt16": {Kind: Int, Bits: 16, Unsigned: true},
	"Int32": {Kind: Int, Bits: 32}, "UInt32": {Kind: Int, Bits: 32, Unsigned: true},
	"Int64": {Kind: Int, Bits: 64}, "UInt64": {Kind: Int, Bits: 64, Unsigned: true},
	"Float32": {Kind: Float, Bits: 32}, "Float64": {Kind: Float, Bits: 64},
	"Date": {Kind: Date, Range: ClickHouseShort}, "Date32": {Kind: Date},
	"DateTime": {Kind: Timestamp, Range: ClickHouseShort}, "DateTime64": {Kind: Timestamp, Scale: 3},
}

var (
	clickhouseWrapper = regexp.MustCompile(`^(Nullable|LowCardinality) ?\( ?(.*?) ?\)$`)
	clickhouseCall    = regexp.MustCompile(`^(\w+) ?\( ?(\d{1,9})? ?(?:, ?(\d{1,9}))? ?(?:,? ?'[^']*')? ?\)$`)
	decimalDigits     = map[string]int{"Decimal32": 9, "Decimal64": 18, "Decimal128": 38, "Decimal256": 76}
)

// ClickHouseType returns the type of a ClickHouse column, given as DESCRIBE prints it.
// The name of an Other is without Nullable and LowCardinality.
func ClickHouseType(name string) (t Type, nullable bool) {
	for range 2 {
		if m := clickhouseWrapper.FindStringSubmatch(name); m != nil {
			name, nullable = m[2], nullable || m[1] == "Nullable"
		}
	}
	if t, ok := clickhouseTypes[name]; ok {
		return t, nullable
	}
	t = Type{Kind: Other, Name: name}
	m := clickhouseCall.FindStringSubmatch(name)
	if m == nil {
		return t, nullable
	}
	first, _ := strconv.Atoi(m[2])
	second, _ := strconv.Atoi(m[3])
	switch family := m[1]; {
	case family == "DateTime" && m[2] == "":
		t = clickhouseTypes[family]
	case family == "DateTime", family == "DateTime64":
		t = Type{Kind: Timestamp, Scale: first}
	case family == "FixedString" && first > 0:
		t = Type{Kind: Binary, Length: first}
	case family == "Decimal":
		t = Type{Kind: Decimal, Length: first, Scale: second}
	case decimalDigits[family] > 0:
		t = Type{Kind: Decimal, Length: decimalDigits[family], Scale: first}
	}
	return t, nullable
}

// HoldsNull reports whether a type is one of ClickHouse's that have a NULL of their own, and cannot be Nullable.
func (t Type) HoldsNull() bool {
	family, _, _ := strings.Cut(t.Name, "(")
	return family == "Variant" || family == "Dynamic" || family == "Geometry"
}

// ClickHouse returns the column's type there.
func (c Column) ClickHouse() string {
	if c.NotNull || c.Type.HoldsNull() {
		return c.Type.ClickHouse()
	}
	return "Nullable(" + c.Type.ClickHouse() + ")"
}

// ClickHouse returns a type that holds every value, without Nullable. A wall clock
// is pinned to UTC, so that it shows unchanged in every session.
func (t Type) ClickHouse() string {
	switch t.Kind {
	case Bool:
		return "Bool"
	case Int:
		name := "Int" + strconv.Itoa(t.StorageBits())
		if t.Unsigned {
			return "U" + name
		}
		return name
	case Float:
		return "Float" + strconv.Itoa(t.Bits)
	case Decimal:
		return fmt.Sprintf("Decimal(%d, %d)", t.Length, t.Scale)
	case Text, Binary:
		return "String"
	case Date:
		return "Date32"
	case DateTime:
		return fmt.Sprintf("DateTime64(%d, 'UTC')", t.Scale)
	case Timestamp:
		return fmt.Sprintf("DateTime64(%d)", t.Scale)
	}
	return t.Name
}

// StorageBits is Bits, for a system that has no 24-bit integer.
func (t Type) StorageBits() int {
	if t.Bits == 24 {
		return 32
	}
	return t.Bits
}
