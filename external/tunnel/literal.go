package tunnel

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"sluice/external/rows"
)

// This file spells complex values as ClickHouse prints them, with times in UTC. ClickHouse would
// take NULL for zero and wrap a number that is too large, so each element is checked here.

// newLiteral returns a converter to an Array, Map, Nested or Tuple.
func newLiteral(from *dataType, to string) (converter, error) {
	family, arguments := splitType(to)
	if family == "Nested" {
		family, arguments = "Array", []string{"Tuple(" + strings.Join(arguments, ", ") + ")"}
	}
	switch {
	case from.kind == kindArray && family == "Array" && len(arguments) == 1:
		parts, err := newElements(from.parts, arguments)
		return array(parts), err
	case from.kind == kindMap && family == "Map":
		parts, err := newElements(from.parts, arguments)
		return pairs(from, parts, "{", "", ":", "", "}"), err
	case from.kind == kindMap && family == "Array" && len(arguments) == 1:
		if family, arguments = splitType(arguments[0]); family == "Tuple" {
			parts, err := newElements(from.parts, arguments)
			return pairs(from, parts, "[", "(", ",", ")", "]"), err
		}
	case from.kind == kindStruct && family == "Tuple":
		parts, err := newElements(from.parts, arguments)
		return tuple(parts), err
	}
	return nil, errWrongType
}

// newHalf returns a converter of the keys (0) or the values (1) of a map to an Array,
// which is how ClickHouse keeps a Nested column.
func newHalf(from *dataType, half int, to rows.Type) (converter, error) {
	convert, err := newConverter(&dataType{kind: kindArray, parts: from.parts[half : half+1]}, to)
	if err != nil || half == 0 {
		return convert, err
	}
	return func(dst []byte, c *cursor) ([]byte, error) {
		c.skipArray(&from.parts[0])
		return convert(dst, c)
	}, nil
}

// fieldName matches what comes before the type in a named Tuple.
var fieldName = regexp.MustCompile("^(`[^`]*`|\"[^\"]*\"|\\w+\\s)\\s*([^(\\s])")

func newElements(from []dataType, to []string) ([]converter, error) {
	if len(from) != len(to) {
		return nil, errWrongType
	}
	parts := make([]converter, len(from))
	for i := range from {
		var err error
		if parts[i], err = newElement(&from[i], fieldName.ReplaceAllString(to[i], "$2")); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func newElement(from *dataType, name string) (converter, error) {
	to, nullable := rows.ClickHouseType(name)
	if to.Kind == rows.Text {
		to.Kind = rows.Binary // a String holds any bytes
	}
	convert, err := newConverter(from, to)
	return func(dst []byte, c *cursor) ([]byte, error) {
		if c.null() {
			if !nullable {
				return nil, fmt.Errorf("a NULL inside it does not fit %s; declare that Nullable", name)
			}
			return append(dst, "NULL"...), nil
		}
		start := len(dst)
		dst, err := convert(dst, c)
		if err != nil {
			return nil, err
		}
		switch to.Kind {
		case rows.Bool:
			return strconv.AppendBool(dst[:start], dst[start] == '1'), nil
		case rows.Binary, rows.Date, rows.Timestamp:
			return requote(dst, start, appendQuoted), nil
		}
		return dst, nil
	}, err
}

func array(parts []converter) converter {
	return func(dst []byte, c *cursor) (_ []byte, err error) {
		dst = append(dst, '[')
		for i, n := 0, c.count(); i < n && err == nil; i++ {
			dst, err = parts[0](comma(dst, i), c)
		}
		return append(dst, ']'), err
	}
}

func tuple(parts []converter) converter {
	return func(dst []byte, c *cursor) (_ []byte, err error) {
		dst = append(dst, '(')
		for i := 0; i < len(parts) && err == nil; i++ {
			dst, err = parts[i](comma(dst, i), c)
		}
		return append(dst, ')'), err
	}
}

func pairs(from *dataType, parts []converter, start, before, between, after, end string) converter {
	return func(dst []byte, c *cursor) (_ []byte, err error) {
		n, keys := c.entries(from)
		dst = append(dst, start...)
		for i := 0; i < n && err == nil; i++ {
			if dst, err = parts[0](append(comma(dst, i), before...), &keys); err == nil {
				dst, err = parts[1](append(dst, between...), c)
			}
			dst = append(dst, after...)
		}
		return append(dst, end...), err
	}
}

var escapes = [256]byte{'\\': '\\', '\'': '\'', '\n': 'n', '\r': 'r', '\t': 't', 0: '0'}

func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '\'')
	for _, b := range text {
		if escape := escapes[b]; escape != 0 {
			dst = append(dst, '\\', escape)
		} else {
			dst = append(dst, b)
		}
	}
	return append(dst, '\'')
}
