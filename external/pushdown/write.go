package pushdown

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"sluice/external/format"
	"sluice/external/rows"
)

// A Target is a query and the files that its rows go to.
type Target struct {
	Format format.Format
	// Columns go in the files, and Dynamic in their keys.
	Columns, Dynamic []rows.Column
	Query            string
	// Result describes the query: a column for each of Columns, and then of Dynamic.
	Result []ResultColumn
}

// A ResultColumn is a row of DESCRIBE.
type ResultColumn struct{ Name, Type string }

// Write returns an INSERT that checks each value and writes the files. Without dynamic columns the
// call names one object. With them it names a folder, and ParseStaged reads the keys that appear under it.
//
// The settings of an INSERT reach its query, so it has only those that concern output.
func Write(w Target, call Call) (sql string, err error) {
	all := slices.Concat(w.Columns, w.Dynamic)
	if len(w.Result) != len(all) {
		return "", fmt.Errorf("the query has %d columns, and the target takes %d", len(w.Result), len(all))
	}
	if err := w.Format.Validate(); err != nil {
		return "", err
	}
	s := newScope("timezone()")
	var inputs, checked, values []string
	for i := range all {
		if all[i].Type.Kind == rows.Other {
			all[i].Type = rows.Type{Kind: rows.Binary}
			if w.Format.Parquet {
				all[i].Type.Kind = rows.Text
			}
		}
		inputs, values = append(inputs, field(i)), append(values, numbered("v", i))
		checked = append(checked, s.finish(s.fromResult(field(i), w.Result[i].Type, all[i].Type), all[i], "1", "''")+" AS "+values[i])
	}

	layOut := s.parquetOutput
	if !w.Format.Parquet {
		layOut = s.textOutput
	}
	out, err := layOut(w, all[:len(w.Columns)], values)
	if err != nil {
		return "", err
	}
	var keys []string
	for i, c := range w.Dynamic {
		keys = append(keys, numbered("p", i))
		out.structure = append(out.structure, keys[i]+" String")
		text := canonical(values[len(w.Columns)+i], c.Type)
		if c.Type.HasClock() && c.Type.Scale > 0 { // a session may have toString drop zeros
			text = fmt.Sprintf("concat(left(%s, 19), '.', rightPad(substring(%[1]s, 21), %d, '0'))", text, c.Type.Scale)
		}
		out.values = append(out.values, fmt.Sprintf("ifNull(concat('%s', hex(%s)), '%s')", stagedValue, text, stagedNull))
	}
	arguments, partition := list("format = "+literal(out.format), "structure = "+literal(list(out.structure...)), compression(w.Format)), ""
	if len(keys) > 0 {
		arguments += ", partition_strategy = 'hive', partition_columns_in_data_file = 0"
		partition = " PARTITION BY (" + list(keys...) + ")"
		// Every partition has a writer open, and each would have threads of its own.
		out.settings += ", output_format_parallel_formatting = 0, output_format_parquet_parallel_encoding = 0"
	}
	return fmt.Sprintf("INSERT INTO FUNCTION %s%s SETTINGS %s, %s, s3_create_new_file_on_insert = 0 %sSELECT %s FROM (SELECT %s FROM (\n%s\n) AS %squery(%s))",
		call(arguments), partition, out.settings, Whole, s.with(), list(out.values...), list(checked...), w.Query, prefix, list(inputs...)), nil
}

// An output is the format's part of a write.
type output struct {
	format, settings  string
	structure, values []string
}

func (s *scope) parquetOutput(_ Target, columns []rows.Column, values []string) (output, error) {
	out := output{format: "Parquet", values: slices.Clone(values[:len(columns)])}
	for _, c := range columns {
		out.structure = append(out.structure, identifier(c.Name)+" "+c.ClickHouse())
	}
	// ClickHouse marks all its strings as UTF-8 or none, and readers refuse a marked one that is not.
	binary := slices.ContainsFunc(columns, func(c rows.Column) bool { return c.Type.Kind == rows.Binary })
	out.settings = fmt.Sprintf("output_format_parquet_string_as_string = %t", !binary)
	return out, format.DistinctNames(columns)
}

// fromResult converts a column of the query. Between kinds it goes through the text that the session would show.
func (s *scope) fromResult(value, typeName string, to rows.Type) check {
	from, _ := rows.ClickHouseType(typeName)
	if from.Kind == rows.Timestamp && to.Kind == rows.DateTime && strings.Contains(typeName, utc) {
		from.Kind = rows.DateTime
	}
	text := canonical(value, from)
	switch {
	case from.Kind == rows.Timestamp:
		text = apply("toString", value)
	case from.Kind == rows.Binary && to.Kind != rows.Binary:
		text = apply("toString", value) // without the zero bytes that pad a FixedString
	}
	return s.convert(value, text, from, to)
}

// A segment of a staged key has one of these after its equals sign, and a value's bytes follow in hex.
const stagedNull, stagedValue = "n", "v"

// ParseStaged returns the dynamic columns' canonical values, with nil for NULL, from
// the key of an object that Write made, less the folder that the call named.
func ParseStaged(relativeKey string) ([][]byte, error) {
	segments := strings.Split(strings.TrimPrefix(relativeKey, "/"), "/")
	values := make([][]byte, len(segments)-1)
	for i := range values {
		name := numbered("p", i) + "="
		if segments[i] == name+stagedNull {
			continue
		}
		digits, ok := strings.CutPrefix(segments[i], name+stagedValue)
		value, err := hex.AppendDecode([]byte{}, []byte(digits))
		if !ok || err != nil {
			return nil, fmt.Errorf("%s is not the key of a staged object", relativeKey)
		}
		values[i] = value
	}
	return values, nil
}
