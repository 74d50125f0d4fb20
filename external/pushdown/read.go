package pushdown

import (
	"cmp"
	"fmt"
	"slices"

	"sluice/external/format"
	"sluice/external/rows"
)

// A Source is a set of objects with one format and one compression.
type Source struct {
	Format format.Format
	// Columns are in the files. Partitions are in the keys: the first is segment Depth, where the bucket is segment 0.
	Columns, Partitions []rows.Column
	Depth               int
	// Zone is the session's time zone, for a format with LocalTimes. Empty is UTC.
	Zone string
	// Schema is what format.ReadSchema gives for every one of the objects, if they are Parquet.
	Schema format.Schema
	// Own says that Sluice wrote every object, which spares quoted text a second pass.
	Own bool
	// Hasty spares it too, if MayHasten and if every object ends in a line feed. The read then
	// fails at any row that an unclosed quote could have made, though it may be sound.
	Hasty bool
}

// MayHasten reports whether Hasty is of use, and safe, once the objects are known to end in a line feed.
func (r Source) MayHasten() bool {
	f := r.Format
	return !r.Own && !f.Parquet && readsAlike(f) && f.Quote != "" && f.Null == "" && !f.TrailingNulls && len(r.Columns) > 1
}

// Exact are the settings under which a cast of text gives the nearest float, and does not turn a NULL inside an array or a tuple into zero.
const Exact = "precise_float_parsing = 1, input_format_null_as_default = 0"

// readSettings keep the session's settings from changing what a statement reads.
const readSettings = "use_hive_partitioning = 0, s3_ignore_file_doesnt_exist = 0, s3_skip_empty_files = 1, " +
	"input_format_allow_errors_num = 0, input_format_allow_errors_ratio = 0, " +
	"input_format_defaults_for_omitted_fields = 1, input_format_force_null_for_omitted_fields = 0, " +
	"short_circuit_function_evaluation = 'enable', " + Exact + ", " +
	"cast_string_to_date_time_mode = 'basic', date_time_output_format = 'simple', cast_keep_nullable = 0, " +
	"date_time_64_output_format_cut_trailing_zeros_align_to_groups_of_thousands = 0"

// The names that the first layer of a read gives to the virtual columns. Rows count from 0.
const path, rowNumber = prefix + "path", prefix + "row"

func field(i int) string { return numbered("c", i) }

// A scan is the format's part of a read.
type scan struct {
	// arguments are those of the call, and settings those of the format.
	arguments, settings string
	// fields are the columns that the call gives.
	fields []string
	values []check
	// keep tells the rows of data, and guard fails for a row that is malformed.
	keep, guard string
	// audit selects the objects that are bad in a way that their rows do not show, with a cause.
	audit string
}

// Read returns a SELECT of the columns and then the partitions. ok is false if ClickHouse cannot read
// the format as package format does. With an escape character, it fails for most files that use it.
func Read(r Source, call Call) (sql string, ok bool) {
	s := newScope(utc)
	if r.Format.LocalTimes {
		s.zone = literal(cmp.Or(r.Zone, "UTC"))
	}
	var in scan
	switch {
	case r.Format.Parquet && readable(r.Schema):
		in = s.scanParquet(r)
	case !r.Format.Parquet && readsAlike(r.Format):
		in = s.scanText(r, call)
	default:
		return "", false
	}

	place := s.bind("concat($a, ', row ', toString($b + 1), ', ')", path, rowNumber)
	var outputs []string
	for i, c := range r.Columns {
		outputs = append(outputs, s.finish(in.values[i], c, in.keep, place)+" AS "+identifier(c.Name))
	}
	for i, c := range r.Partitions {
		segment := fmt.Sprintf("splitByChar('/', %s)[%d]", path, r.Depth+i+1)
		text := s.bind("nullIf(decodeURLComponent(substring($a, position($a, '=') + 1)), '__HIVE_DEFAULT_PARTITION__')", segment)
		value := s.finish(s.fromText(cast(text, "Nullable(String)"), c.Type), c, "1", apply("concat", path, "', '"))
		outputs = append(outputs, value+" AS "+identifier(c.Name))
	}

	from := fmt.Sprintf("SELECT _path AS %s, _row_number AS %s, %s FROM %s", path, rowNumber, list(in.fields...), call(in.arguments))
	body := fmt.Sprintf("SELECT %s FROM (%s)", list(outputs...), from)
	if in.guard != "" {
		body += fmt.Sprintf(" WHERE NOT %s AND %s", in.guard, in.keep)
	}
	if in.audit != "" {
		body += " UNION ALL " + s.audited(in.audit, slices.Concat(r.Columns, r.Partitions))
	}
	return fmt.Sprintf("%sSELECT * FROM (%s) SETTINGS %s, %s, enable_global_with_statement = 1", s.with(), body, readSettings, in.settings), true
}

// audited returns a SELECT with no rows that fails if audit finds an object. Its columns come from an aggregate
// of the failure, so that no filter of the user's can run before it.
func (s *scope) audited(audit string, columns []rows.Column) string {
	const failed = prefix + "failed"
	var outputs []string
	for _, c := range columns {
		outputs = append(outputs, fmt.Sprintf("arrayResize(CAST([], %s), 1)[%s]", literal("Array("+c.ClickHouse()+")"), failed))
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT max(%s) AS %s FROM (%s)) WHERE %[3]s", list(outputs...),
		s.failIf("cause != ''", "object", "': '", "cause"), failed, audit)
}

func compression(f format.Format) string {
	return "compression_method = " + literal(cmp.Or(f.Compression, "none"))
}
