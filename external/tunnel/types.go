package tunnel

import (
	"fmt"
	"strings"
)

// A kind is a family of MaxCompute's types, which share their form on the wire and their meaning.
type kind uint8

const (
	kindBoolean kind = iota
	kindInteger
	kindFloat
	kindDouble
	kindDecimal
	kindString
	kindBinary
	kindJSON
	kindDate
	kindDatetime
	kindTimestamp
	kindMonths
	kindDuration
	kindArray
	kindMap
	kindStruct
)

var kinds = map[string]kind{
	"boolean": kindBoolean, "tinyint": kindInteger, "smallint": kindInteger, "int": kindInteger, "bigint": kindInteger,
	"float": kindFloat, "double": kindDouble, "decimal": kindDecimal,
	"string": kindString, "varchar": kindString, "char": kindString, "binary": kindBinary, "geography": kindBinary, "json": kindJSON,
	"date": kindDate, "datetime": kindDatetime, "timestamp": kindTimestamp, "timestamp_ntz": kindTimestamp,
	"interval_year_month": kindMonths, "interval_day_time": kindDuration,
	"array": kindArray, "map": kindMap, "struct": kindStruct,
}

// maxDepth caps the nesting of a type. MaxCompute's own limit is 20.
const maxDepth = 64

// A dataType is the type of a column in MaxCompute.
type dataType struct {
	kind kind
	// parts are an array's element, a map's key and value, or a struct's fields.
	parts []dataType
	// field is its name within a struct.
	field string
}

func (t *dataType) isComplex() bool { return t.kind >= kindArray }

// parseType reads a type in Hive's spelling, such as struct<x:int,y:array<decimal(9,2)>>.
func parseType(text string) (dataType, error) {
	if t, ok := parseTypeAt(text, 0); ok {
		return t, nil
	}
	return dataType{}, fmt.Errorf("its type %.200s is unknown to Sluice", text)
}

func parseTypeAt(text string, depth int) (t dataType, ok bool) {
	name, parts := splitType(text)
	if t.kind, ok = kinds[strings.ToLower(name)]; !ok || !t.isComplex() {
		return t, ok
	}
	if depth == maxDepth || len(parts) == 0 || t.kind == kindArray && len(parts) != 1 || t.kind == kindMap && len(parts) != 2 {
		return t, false
	}
	for _, text := range parts {
		field := ""
		if t.kind == kindStruct {
			field, text = cutName(text, ":")
		}
		part, ok := parseTypeAt(text, depth+1)
		if !ok {
			return t, false
		}
		part.field = field
		t.parts = append(t.parts, part)
	}
	return t, true
}

// splitType cuts name<a,b> or Name(a, b) into the name and its arguments. It serves
// the types of both MaxCompute and ClickHouse. Text of neither form is all name.
func splitType(text string) (name string, arguments []string) {
	text = strings.TrimSpace(text)
	open := strings.IndexAny(text, "<(")
	if open < 0 {
		return text, nil
	}
	depth, start, quote := 0, open+1, byte(0)
	for i := open; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '`', c == '\'', c == '"':
			quote = c
		case c == '<', c == '(':
			depth++
		case depth > 1 && (c == '>' || c == ')'):
			depth--
		case depth == 1 && c == ',':
			arguments, start = append(arguments, strings.TrimSpace(text[start:i])), i+1
		case c == '>', c == ')':
			if i < len(text)-1 {
				return text, nil
			}
			return strings.TrimSpace(text[:open]), append(arguments, strings.TrimSpace(text[start:i]))
		}
	}
	return text, nil
}

// cutName cuts a field's name, which may be quoted, from the type that follows it and a separator.
func cutName(text, separator string) (name, rest string) {
	if quoted, ok := strings.CutPrefix(text, "`"); ok {
		name, rest, _ = strings.Cut(quoted, "`")
		return name, strings.TrimPrefix(strings.TrimSpace(rest), separator)
	}
	name, rest, _ = strings.Cut(text, separator)
	return strings.TrimSpace(name), rest
}
