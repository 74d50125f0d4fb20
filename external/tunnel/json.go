package tunnel

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// appendJSON spells a value for a text column: an array as an array, and a map or a struct as an object.
func appendJSON(dst []byte, c *cursor, t *dataType) (_ []byte, err error) {
	switch t.kind {
	case kindArray:
		dst = append(dst, '[')
		for i, n := 0, c.count(); i < n && err == nil; i++ {
			dst, err = appendJSONElement(comma(dst, i), c, &t.parts[0])
		}
		return append(dst, ']'), err
	case kindMap:
		n, keys := c.entries(t)
		dst = append(dst, '{')
		for i := 0; i < n && err == nil; i++ {
			if dst, err = appendJSONKey(comma(dst, i), &keys, &t.parts[0]); err == nil {
				dst, err = appendJSONElement(append(dst, ':'), c, &t.parts[1])
			}
		}
		return append(dst, '}'), err
	case kindStruct:
		dst = append(dst, '{')
		for i := 0; i < len(t.parts) && err == nil; i++ {
			dst = appendJSONString(comma(dst, i), []byte(t.parts[i].field))
			dst, err = appendJSONElement(append(dst, ':'), c, &t.parts[i])
		}
		return append(dst, '}'), err
	case kindBoolean:
		return strconv.AppendBool(dst, c.take(1)[0] == 1), nil
	case kindBinary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), c.bytes()), '"'), nil
	case kindString:
		return appendJSONString(dst, c.bytes()), nil
	}
	start := len(dst)
	if dst = appendScalar(dst, c, t.kind); t.kind == kindInteger || json.Valid(dst[start:]) {
		return dst, nil
	}
	return requote(dst, start, appendJSONString), nil // a time, nan or inf
}

func appendJSONElement(dst []byte, c *cursor, t *dataType) ([]byte, error) {
	if c.null() {
		return append(dst, "null"...), nil
	}
	return appendJSON(dst, c, t)
}

func appendJSONKey(dst []byte, c *cursor, t *dataType) ([]byte, error) {
	if c.null() {
		return nil, errors.New("a map has a NULL key, which JSON cannot hold")
	}
	start := len(dst)
	dst, err := appendJSON(dst, c, t)
	if err == nil && dst[start] != '"' {
		dst = requote(dst, start, appendJSONString)
	}
	return dst, err
}

// appendJSONString leaves bytes that are not UTF-8 for the column's own check to find.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, b := range text {
		switch {
		case b == '"', b == '\\':
			dst = append(dst, '\\', b)
		case b < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, b)
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}

func comma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

// requote quotes what dst holds from start on.
func requote(dst []byte, start int, quote func(dst, text []byte) []byte) []byte {
	end := len(dst)
	dst = quote(dst, dst[start:])
	return append(dst[:start], dst[end:]...)
}
