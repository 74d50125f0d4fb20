package pushdown

import (
	"fmt"
	"slices"
	"strings"

	"sluice/external/rows"
)

const parquetSettings = "input_format_parquet_case_insensitive_column_matching = 1, input_format_parquet_enable_json_parsing = 0, " +
	"input_format_parquet_allow_geoparquet_parser = 0, date_time_overflow_behavior = 'throw', output_format_decimal_trailing_zeros = 1, " +
	"bool_true_representation = '1', bool_false_representation = '0'"

// scanParquet reads each column as Dynamic, which keeps the type that it has in each file.
func (s *scope) scanParquet(r Source, call Call) scan {
	in := scan{keep: "1"}
	var structure, names []string
	for i, c := range r.Columns {
		structure, names = append(structure, identifier(c.Name)+" Dynamic"), append(names, literal(strings.ToLower(c.Name)))
		in.fields = append(in.fields, identifier(c.Name)+" AS "+field(i))
		in.values = append(in.values, s.fromDynamic(field(i), c.Type))
	}
	in.arguments = list("format = 'Parquet'", "structure = "+literal(list(structure...)), compression(r.Format))
	in.settings = fmt.Sprintf("%s, input_format_parquet_allow_missing_columns = %t, input_format_parquet_local_time_as_utc = %t",
		parquetSettings, !r.Format.LocalTimes, s.zone == utc)
	if !r.Format.LocalTimes {
		in.audit = fmt.Sprintf("SELECT _path AS object, if(hasAny(arrayMap(c -> lowerUTF8(c.name), columns), [%s]), '', "+
			"concat('none of the columns is there; the file has ', arrayStringConcat(arrayMap(c -> c.path, columns), ', '))) AS cause FROM %s",
			list(names...), call("format = 'ParquetMetadata', compression_method = 'none'"))
	}
	return in
}

// usualTypes are those that files have for a column, the likeliest first. Others are converted through text.
func usualTypes(t rows.Type) []rows.Type {
	own := rows.Type{Kind: t.Kind, Bits: t.StorageBits(), Unsigned: t.Unsigned && t.Kind == rows.Int, Length: t.Length, Scale: t.Scale}
	var others []rows.Type
	switch t.Kind {
	case rows.Int:
		others = []rows.Type{{Kind: rows.Int, Bits: 64}, {Kind: rows.Int, Bits: 32}}
	case rows.DateTime, rows.Timestamp:
		own.Scale = max((t.Scale+2)/3*3, 3)
		others = []rows.Type{{Kind: t.Kind, Scale: 6}, {Kind: t.Kind, Scale: 9}}
	}
	return append([]rows.Type{own}, slices.DeleteFunc(others, func(other rows.Type) bool { return other == own })...)
}

func element(value, typeName string) string { return apply("dynamicElement", value, literal(typeName)) }

func (s *scope) fromDynamic(value string, t rows.Type) check {
	c := s.fromText(s.dynamicText(value, t), t)
	c.isNull = apply("isNull", value)
	if t.Textual() || t.Kind == rows.DateTime && s.zone != utc {
		return c
	}
	converted := s.parse(s.dynamicText("$a", t), t)
	for _, from := range slices.Backward(usualTypes(t)) {
		stored := element("$a", workingType(from))
		if direct, _, ok := s.direct(stored, from, t); ok {
			converted = fmt.Sprintf("if(%s IS NOT NULL OR $a IS NULL, %s, %s)", stored, direct, converted)
		}
	}
	c.value = s.bind(converted, value)
	return c
}

// dynamicText spells a value as the Go reader does before it fits it to a column of type t.
func (s *scope) dynamicText(value string, t rows.Type) string {
	scalar := "match(dynamicType($a), '^(None|Bool|U?Int|Float|Decimal|Date|String|FixedString|UUID)')"
	unsupported := s.failIf("NOT "+scalar, "'a column has the type '", "dynamicType($a)", "', which is not supported'")
	cases := []string{unsupported + " OR $a IS NULL", "NULL"}
	for scale := 3; scale <= 9 && s.zone != utc; scale += 3 {
		// A wall clock comes without a zone, and holds what UTC would show.
		wall, instant := element("$a", fmt.Sprintf("DateTime64(%d)", scale)), element("$a", fmt.Sprintf("DateTime64(%d, 'UTC')", scale))
		cases = append(cases, wall+" IS NOT NULL", apply("toString", wall, utc))
		if t.Kind == rows.DateTime || t.Kind == rows.Timestamp {
			cases = append(cases, instant+" IS NOT NULL", apply("concat", apply("toString", instant), "'Z'"))
		}
	}
	other := apply("multiIf", append(cases, "toString($a)")...)
	return s.bind(fmt.Sprintf("if(%s IS NOT NULL OR $a IS NULL, %[1]s, %s)", element("$a", "String"), other), value)
}
