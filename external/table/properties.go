package table

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"sluice/external/format"
)

// A Property is one entry of TABLE_PROPERTIES.
type Property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Properties are in the order in which they were written, with names in lower case.
type Properties []Property

// Get returns a value, or the empty string.
func (p Properties) Get(name string) string {
	if i := slices.IndexFunc(p, func(each Property) bool { return each.Name == name }); i >= 0 {
		return p[i].Value
	}
	return ""
}

// With returns them with one more.
func (p Properties) With(name, value string) (Properties, error) {
	if len(p) == maxProperties {
		return nil, fmt.Errorf("there are more than %d table properties", maxProperties)
	} else if len(p.Without(name)) < len(p) {
		return nil, fmt.Errorf("the table property %.100q is given twice", name)
	}
	return append(p, Property{name, value}), nil
}

// Without returns the properties that have none of the names.
func (p Properties) Without(names ...string) Properties {
	return slices.DeleteFunc(slices.Clone(p), func(each Property) bool { return slices.Contains(names, each.Name) })
}

// Only refuses a property that has none of the names.
func (p Properties) Only(names ...string) error {
	for _, each := range p {
		if !slices.Contains(names, each.Name) {
			nearest := slices.MinFunc(names, func(a, b string) int {
				return levenshtein.ComputeDistance(a, each.Name) - levenshtein.ComputeDistance(b, each.Name)
			})
			return fmt.Errorf("there is no table property %.100q; the nearest is %q", each.Name, nearest)
		}
	}
	return nil
}

// JSON returns what ParseProperties reads.
func (p Properties) JSON() string {
	entries := make([]string, len(p))
	for i, each := range p {
		value, _ := json.Marshal(each.Value) // a string always encodes
		entries[i] = `"` + each.Name + `":` + string(value)
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

// These find what AnalyticDB takes and JSON does not: a comma before the last
// brace, an octal escape such as \1, and a control character in a string.
var (
	lastComma  = regexp.MustCompile(`,\s*}\s*$`)
	jsonString = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"`)
	jsonEscape = regexp.MustCompile(`(?s)\\[0-7]{1,3}|\\.|[\x00-\x1f]`)
)

func toJSON(text string) string {
	return jsonString.ReplaceAllStringFunc(lastComma.ReplaceAllString(text, "}"), func(literal string) string {
		return jsonEscape.ReplaceAllStringFunc(literal, func(escape string) string {
			if escape[0] != '\\' {
				return fmt.Sprintf(`\u%04x`, escape[0])
			} else if code, err := strconv.ParseUint(escape[1:], 8, 16); err == nil {
				return fmt.Sprintf(`\u%04x`, code)
			}
			return escape
		})
	})
}

// ParseProperties reads the value of TABLE_PROPERTIES. Its errors quote no value, since one may be a key.
func ParseProperties(text string) (Properties, error) {
	in := json.NewDecoder(strings.NewReader(toJSON(text)))
	var p Properties
	malformed := func() error {
		where := "at its start"
		if len(p) > 0 {
			where = fmt.Sprintf("after the property %.100q", p[len(p)-1].Name)
		}
		return fmt.Errorf(`TABLE_PROPERTIES is not a JSON object of strings, numbers and booleans: the fault is %s. A backslash is written \\\\ in a SQL string`, where)
	}
	if first, _ := in.Token(); first != json.Delim('{') {
		return nil, malformed()
	}
	for in.More() {
		key, _ := in.Token()
		name, isName := key.(string)
		var raw json.RawMessage
		if !isName || in.Decode(&raw) != nil || bytes.ContainsAny(raw[:1], "{[n") {
			return nil, malformed()
		}
		each := Property{strings.ToLower(strings.TrimSpace(name)), string(raw)}
		if raw[0] == '"' && json.Unmarshal(raw, &each.Value) != nil {
			return nil, malformed()
		}
		var err error
		if p, err = p.With(each.Name, each.Value); err != nil {
			return nil, err
		}
	}
	_, unclosed := in.Token()
	if _, more := in.Token(); unclosed != nil || !errors.Is(more, io.EOF) {
		return nil, malformed()
	}
	return p, nil
}

const maxProperties = 64

// textProperties are those that only delimited files have.
var textProperties = []string{"delimiter", "null_value", "ossnull", "skip_header_line_count", "oss_ignore_quote_and_escape", "charset", "ossquote", "ossescape", "compression"}

// Format returns the format that the properties of a table on a store describe.
func (p Properties) Format() (format.Format, error) {
	if err := p.Only(append([]string{"endpoint", "url", "accessid", "accesskey", "format", "partition_column"}, textProperties...)...); err != nil {
		return format.Format{}, err
	}
	switch name := p.Get("format"); strings.ToLower(name) {
	case "parquet":
		if i := slices.IndexFunc(p, func(each Property) bool { return slices.Contains(textProperties, each.Name) }); i >= 0 {
			return format.Format{}, fmt.Errorf("the table property %q is for CSV, and the format is Parquet", p[i].Name)
		}
		return format.Format{Parquet: true}, nil
	case "", "csv", "text", "textfile":
	default:
		return format.Format{}, fmt.Errorf("the format %.100q is not supported; use csv or parquet", name)
	}
	f, plain := format.CSV(), false
	for _, each := range p {
		var err error
		switch each.Name {
		case "delimiter":
			f.Delimiter = each.Value
		case "null_value":
			f.Null = each.Value
		case "ossquote":
			f.Quote = each.Value
		case "ossescape":
			f.Escape = each.Value
		case "charset":
			f.Charset = each.Value
		case "compression":
			f.Compression = strings.ToLower(each.Value)
		case "skip_header_line_count":
			f.Skip, err = strconv.Atoi(each.Value)
		case "oss_ignore_quote_and_escape":
			plain, err = strconv.ParseBool(each.Value)
		case "ossnull":
			var mode int
			mode, err = strconv.Atoi(each.Value)
			f.NullMode = format.NullMode(mode)
		}
		if err != nil {
			return f, fmt.Errorf("the table property %q cannot be %.100q", each.Name, each.Value)
		}
	}
	if plain {
		f.Quote, f.Escape = "", ""
	}
	return f, f.Validate()
}
