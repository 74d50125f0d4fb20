package clickhouse

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sluice/sqltext"
)

// maxTypeDepth bounds the nesting of a type, through Dynamic and JSON too.
const maxTypeDepth = 64

var sizes = map[string]fixed{
	"Nothing": 1, "Bool": 1, "Int8": 1, "UInt8": 1, "Enum8": 1,
	"Int16": 2, "UInt16": 2, "Enum16": 2, "Date": 2, "BFloat16": 2,
	"Int32": 4, "UInt32": 4, "Float32": 4, "Date32": 4, "DateTime": 4, "Time": 4, "IPv4": 4, "Decimal32": 4,
	"Int64": 8, "UInt64": 8, "Float64": 8, "DateTime64": 8, "Time64": 8, "Decimal64": 8,
	"Int128": 16, "UInt128": 16, "UUID": 16, "IPv6": 16, "Decimal128": 16,
	"Int256": 32, "UInt256": 32, "Decimal256": 32,
}

var aliases = map[string]string{
	"Point": "Tuple(Float64, Float64)", "Ring": "Array(Point)", "LineString": "Array(Point)",
	"Polygon": "Array(Ring)", "MultiLineString": "Array(Ring)", "MultiPolygon": "Array(Polygon)",
	"Geometry": "Variant(LineString, MultiLineString, MultiPolygon, Point, Polygon, Ring)",
}

// A term is a type, or one of its arguments, split at its top level.
type term struct {
	// label is the name of a tuple's element or a JSON path, if there is one.
	label string
	name  string
	args  []string
}

func splitTerm(text string) (t term) {
	lexer := sqltext.NewLexer(text, sqltext.Mode{})
	depth, start, dotted := 0, 0, false
	for token := lexer.Next(); token.Kind != sqltext.End; token = lexer.Next() {
		switch {
		case token.IsAny("(", "["):
			if depth++; depth == 1 {
				start = token.End()
			}
		case depth == 0 && token.Is("."):
			dotted = true
		case depth == 0 && dotted:
			t.name, dotted = t.name+"."+lexer.Value(token), false
		case depth == 0:
			t.label, t.name = t.label+t.name, lexer.Value(token)
		case depth == 1 && token.IsAny(",", ")"):
			if arg := strings.TrimSpace(text[start:token.Pos]); arg != "" {
				t.args = append(t.args, arg)
			}
			start = token.End()
		}
		if token.IsAny(")", "]") {
			depth--
		}
	}
	return t
}

// number returns the integer at args[i], or 0.
func (t term) number(i int) uint64 {
	if i >= len(t.args) {
		return 0
	}
	n, _ := strconv.ParseUint(t.args[i], 10, 24)
	return n
}

func parseType(text string, depth int) (column, error) {
	if size, ok := sizes[text]; ok {
		return size, nil
	}
	if depth > maxTypeDepth {
		return nil, fmt.Errorf("%w: types nest more than %d deep", ErrTooLarge, maxTypeDepth)
	}
	t := splitTerm(text)
	if alias, ok := aliases[t.name]; ok {
		return parseType(alias, depth+1)
	}
	switch size := sizes[t.name]; {
	case t.name == "DateTime" && t.number(0) > 0:
		return sizes["DateTime64"], nil
	case size > 0:
		return size, nil
	case t.name == "String":
		return counted{}, nil
	case strings.HasPrefix(t.name, "Interval"):
		return fixed(8), nil
	case t.name == "FixedString" && t.number(0) > 0:
		return fixed(t.number(0)), nil
	case t.name == "Decimal" && t.number(0) > 0:
		return decimalSize(t.number(0)), nil
	case t.name == "QBit" && len(t.args) == 2 && sizes[t.args[0]] > 0 && t.number(1) > 0:
		return 8 * sizes[t.args[0]] * fixed((t.number(1)+7)/8), nil // a plane of bytes for each bit of an element
	case t.name == "Dynamic":
		return &dynamic{depth: depth}, nil
	case t.name == "JSON":
		return parseObject(t.args, depth)
	case t.name == "AggregateFunction":
		return parseAggregate(t.args, depth)
	case t.name == "SimpleAggregateFunction" && len(t.args) == 2:
		return parseType(t.args[1], depth+1)
	}
	return parseComposite(t, depth)
}

func decimalSize(precision uint64) fixed {
	switch {
	case precision <= 9:
		return 4
	case precision <= 18:
		return 8
	case precision <= 38:
		return 16
	}
	return 32
}

func parseComposite(t term, depth int) (column, error) {
	members := make([]member, len(t.args))
	for i, arg := range t.args {
		var err error
		if members[i], err = parseMember(arg, depth+1); err != nil {
			return nil, err
		}
	}
	switch inner := columnsOf(members); {
	case t.name == "Tuple" && len(inner) == 0:
		return fixed(1), nil
	case t.name == "Tuple":
		return inner, nil
	case t.name == "Array" && len(inner) == 1, t.name == "Map" && len(inner) == 2, t.name == "Nested" && len(inner) > 0:
		return array{inner}, nil
	case t.name == "Nullable" && len(inner) == 1:
		return nullable{inner[0]}, nil
	case t.name == "LowCardinality" && len(inner) == 1:
		if n, ok := inner[0].(nullable); ok {
			return lowCardinality{n.column}, nil // NULL is a place in the dictionary
		}
		return lowCardinality{inner[0]}, nil
	case t.name == "Variant":
		return newVariant(members)
	}
	return nil, fmt.Errorf("the type %s is %w", t.name, ErrUnsupported)
}

func parseObject(args []string, depth int) (column, error) {
	var paths []member
	for _, arg := range args {
		// The rest are limits, such as max_dynamic_paths=8, and paths to SKIP.
		lexer := sqltext.NewLexer(arg, sqltext.Mode{})
		if lexer.Next().Is("SKIP") || lexer.Next().Is("=") {
			continue
		}
		c, err := parseType(arg, depth+1)
		if err != nil {
			return nil, err
		}
		paths = append(paths, member{splitTerm(arg).label, c})
	}
	sortMembers(paths)
	return &object{columnsOf(paths), depth}, nil
}

// A member is one of several columns whose order on the wire is that of their names.
type member struct {
	name   string
	column column
}

func parseMember(text string, depth int) (member, error) {
	c, err := parseType(text, depth)
	return member{text, c}, err
}

func sortMembers(members []member) {
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
}

func columnsOf(members []member) tuple {
	columns := make(tuple, len(members))
	for i, m := range members {
		columns[i] = m.column
	}
	return columns
}

// newVariant orders the members as the server will: by its own spelling of
// their names. If Sluice and the server disagreed, they would see the block
// end in different places, so any other spelling that could matter is refused.
func newVariant(members []member) (column, error) {
	sortMembers(members)
	for i := 1; i < len(members); i++ {
		a, b := members[i-1], members[i]
		shared := 0
		for shared < min(len(a.name), len(b.name)) && a.name[shared] == b.name[shared] {
			shared++
		}
		settled := !oddBefore(a.name, shared) && !oddBefore(b.name, shared)
		if a.name == b.name || !settled && !reflect.DeepEqual(a.column, b.column) {
			return nil, fmt.Errorf("a Variant of both %s and %s is %w", a.name, b.name, ErrUnsupported)
		}
	}
	return variant{columnsOf(members)}, nil
}

// oddSpelling finds what the server may spell otherwise: quoted text, stray
// characters and spaces, padded numbers, and the short names of decimals.
var oddSpelling = regexp.MustCompile(`[^\w(), ]|^ | [ (),]|\( |,[^ ]|\b0\w|\b\d+_|Decimal\d|DateTime\(\d`)

func oddBefore(name string, offset int) bool {
	found := oddSpelling.FindStringIndex(name)
	return found != nil && found[0] <= offset
}
