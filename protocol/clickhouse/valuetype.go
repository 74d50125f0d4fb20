package clickhouse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // the machine may have no zone files

	"sluice/sqltext"
)

// A ValueType is a type whose values a Vector can hold.
type ValueType struct {
	// Family is its name without arguments or wrappers, such as Int8, Decimal or Array.
	Family   string
	Nullable bool
	// Size is the length of each value on the wire, where they all have one.
	Size             int
	Precision, Scale int

	kind valueKind
	// zone is nil if the type names none.
	zone     *time.Location
	labels   map[int64]string
	elements []*ValueType
	// dictionary means LowCardinality.
	dictionary bool
}

type valueKind uint8

const (
	kindNothing valueKind = iota + 1
	kindBool
	kindSigned // decimals too
	kindUnsigned
	kindFloat
	// From here to kindIPv6, a value inside another is written in quotes.
	kindDate
	kindDateTime
	kindTime
	kindString
	kindFixedString
	kindEnum
	kindJSON
	kindUUID
	kindIPv4
	kindIPv6
	kindArray
	kindMap
	kindTuple
	kindVariant
	kindDynamic
)

// valueKinds goes by a family's name without the digits that end it.
var valueKinds = map[string]valueKind{
	"Nothing": kindNothing, "Bool": kindBool, "Int": kindSigned, "Interval": kindSigned, "Decimal": kindSigned, "UInt": kindUnsigned,
	"Float": kindFloat, "BFloat": kindFloat, "Date": kindDate, "DateTime": kindDateTime, "Time": kindTime,
	"String": kindString, "FixedString": kindFixedString, "Enum": kindEnum, "JSON": kindJSON, "UUID": kindUUID, "IPv": kindIPv4,
	"Array": kindArray, "Nested": kindArray, "Map": kindMap, "Tuple": kindTuple, "Variant": kindVariant, "Dynamic": kindDynamic,
}

// ParseValueType reads a type's name as the server spells it.
func ParseValueType(text string) (*ValueType, error) { return parseValueType(text, 0) }

func parseValueType(text string, depth int) (*ValueType, error) {
	if depth > maxTypeDepth {
		return nil, fmt.Errorf("%w: types nest more than %d deep", ErrTooLarge, maxTypeDepth)
	}
	t := splitTerm(text)
	switch {
	case aliases[t.name] != "":
		return parseValueType(aliases[t.name], depth+1)
	case t.name == "SimpleAggregateFunction" && len(t.args) == 2:
		return parseValueType(t.args[1], depth+1)
	case (t.name == "Nullable" || t.name == "LowCardinality") && len(t.args) == 1:
		v, err := parseValueType(t.args[0], depth+1)
		if err == nil {
			v.Nullable, v.dictionary = v.Nullable || t.name == "Nullable", t.name == "LowCardinality"
		}
		return v, err
	}
	v := &ValueType{Family: t.name, Size: int(sizes[t.name])}
	if strings.HasPrefix(t.name, "Interval") {
		v.Family, v.Size = "Interval", 8
	}
	v.kind = valueKinds[strings.TrimRight(v.Family, "0123456789")]
	err := v.takeArguments(t, depth)
	sized := v.kind < kindArray && v.kind != kindString && v.kind != kindJSON
	if err == nil && (v.kind == 0 || sized && v.Size == 0 || v.Scale > max(9, v.Precision) || v.Precision > 76) {
		err = fmt.Errorf("the type %s is %w", t.name, ErrUnsupported)
	}
	return v, err
}

func (v *ValueType) takeArguments(t term, depth int) (err error) {
	switch {
	case t.name == "IPv6":
		v.kind = kindIPv6
	case t.name == "FixedString":
		v.Size = int(t.number(0))
	case t.name == "Decimal":
		v.Size, v.Precision, v.Scale = int(decimalSize(t.number(0))), int(t.number(0)), int(t.number(1))
	case v.kind == kindEnum:
		v.labels = map[int64]string{}
		for _, arg := range t.args {
			n, _ := strconv.ParseInt(strings.TrimSpace(arg[strings.LastIndexByte(arg, '=')+1:]), 10, 16)
			v.labels[n] = firstValue(arg)
		}
	case v.kind == kindDateTime, v.kind == kindTime:
		if v.Scale = int(t.number(0)); len(t.args) > 0 && t.args[len(t.args)-1][0] == '\'' {
			v.zone, err = LoadZone(firstValue(t.args[len(t.args)-1]))
		}
	case v.kind >= kindArray && v.kind != kindDynamic:
		v.elements = make([]*ValueType, len(t.args))
		for i := 0; i < len(t.args) && err == nil; i++ {
			v.elements[i], err = parseValueType(t.args[i], depth+1)
		}
		if t.name == "Nested" {
			v.elements = []*ValueType{{kind: kindTuple, elements: v.elements}}
		}
		if v.kind == kindArray && len(v.elements) != 1 || v.kind == kindMap && len(v.elements) != 2 {
			v.kind = 0
		}
	}
	return err
}

func firstValue(text string) string {
	lexer := sqltext.NewLexer(text, sqltext.Mode{})
	return lexer.Value(lexer.Next())
}

var (
	fixedZone = regexp.MustCompile(`^Fixed/UTC([-+])(\d\d):(\d\d):(\d\d)$`)
	zones     sync.Map
)

// LoadZone returns a time zone by the name that ClickHouse has for it.
func LoadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if m := fixedZone.FindStringSubmatch(name); m != nil {
		offset, _ := time.ParseDuration(m[1] + m[2] + "h" + m[3] + "m" + m[4] + "s")
		return time.FixedZone(name, int(offset.Seconds())), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("the time zone %s is %w", name, ErrUnsupported)
	}
	zones.Store(name, zone)
	return zone, nil
}
