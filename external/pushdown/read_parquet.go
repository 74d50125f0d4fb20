package pushdown

import (
	"fmt"
	"slices"

	"sluice/external/format"
	"sluice/external/rows"
)

const parquetSettings = "input_format_parquet_case_insensitive_column_matching = 0, input_format_parquet_allow_missing_columns = 0, " +
	"input_format_parquet_local_time_as_utc = 1, date_time_overflow_behavior = 'throw'"

// readable refuses a schema that gives ClickHouse no column to count rows by, or that hides a virtual column.
func readable(schema format.Schema) bool {
	return slices.ContainsFunc(schema, func(c format.Stored) bool { return c.Name != "" }) &&
		!slices.ContainsFunc(schema, func(c format.Stored) bool { return c.Name == "_path" || c.Name == "_row_number" })
}

// scanParquet reads each column as the type that the files have, because ClickHouse's own cast to another checks nothing.
func (s *scope) scanParquet(r Source) scan {
	in := scan{keep: "1", settings: parquetSettings}
	var structure []string
	for i, stored := range r.Schema {
		if stored.Name == "" {
			in.fields = append(in.fields, "NULL AS "+field(i))
			in.values = append(in.values, check{text: cast("NULL", "Nullable(String)"), isNull: "1", value: "NULL", sure: true})
			continue
		}
		name := workingType(stored.Type)
		if stored.Type.Kind == rows.Binary && stored.Type.Length > 0 {
			name = fmt.Sprintf("FixedString(%d)", stored.Type.Length)
		}
		if column := identifier(stored.Name) + " " + nullable(name); !slices.Contains(structure, column) {
			structure = append(structure, column)
		}
		in.fields = append(in.fields, identifier(stored.Name)+" AS "+field(i))
		in.values = append(in.values, s.fromStored(field(i), stored.Type, r.Columns[i].Type))
	}
	in.arguments = list("format = 'Parquet'", "structure = "+literal(list(structure...)), compression(r.Format))
	return in
}

// fromStored converts a value as the Go reader does.
func (s *scope) fromStored(value string, from, to rows.Type) check {
	text := canonical(value, from)
	switch {
	case from.HasClock() && to.HasClock() && s.zone == utc:
		from.Kind = to.Kind
	case from.Kind == rows.Timestamp && to.HasClock():
		text = apply("concat", text, "'Z'")
	}
	return s.convert(value, text, from, to)
}
