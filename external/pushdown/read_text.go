package pushdown

import (
	"fmt"
	"slices"

	"sluice/external/format"
	"sluice/external/rows"
)

// missing is the default of a field that a row lacks, which tells it from one that is NULL.
const missing = `'\xFF\x00absent'`

const textSettings = "format_csv_allow_single_quotes = 0, input_format_csv_allow_variable_number_of_columns = 1, " +
	"input_format_csv_detect_header = 0, input_format_csv_skip_first_lines = 0, input_format_csv_skip_trailing_empty_lines = 0, " +
	"input_format_csv_trim_whitespaces = 0, input_format_csv_allow_whitespace_or_tab_as_delimiter = 1, " +
	"input_format_csv_allow_cr_end_of_line = 0, input_format_csv_empty_as_default = 0, " +
	"input_format_csv_missing_nullable_as_empty_string = 0, input_format_csv_use_default_on_bad_values = 0"

func readsAlike(f format.Format) bool {
	bareNull, _ := f.EmptyIsNull()
	return f.Lines() && f.UTF8() && len(f.Delimiter) == 1 && (f.Quote == "" || f.Quote == `"`) &&
		(!f.TrailingNulls || bareNull || f.Null != "")
}

// A textScan reads every field as a string, and one field more than there should be. ClickHouse is told to take
// rows of any length, as it must be to pass blank lines, so the checks of length are made here.
type textScan struct {
	*scope
	format.Format
	columns []rows.Column
	// fields are Nullable(String). Only the second and the last two can be missing: the others are then NULL.
	fields []string
}

func (s *scope) scanText(r Source, call Call) scan {
	t := textScan{scope: s, Format: r.Format, columns: r.Columns}
	n := len(r.Columns)
	in, audited := scan{keep: "1"}, t.Quote != "" && !r.Own && !r.Hasty
	var structure []string
	for i := range n + 1 {
		name, kind, value := field(i), "Nullable(String)", field(i)
		if (i == n-1 || i < n && t.TrailingNulls) && r.Columns[i].Type.Textual() && t.Null == "" && audited {
			// At the very end of a file, Nullable reads a bare empty field as a quoted one. Variant, which is slower, does not.
			kind, value = "Variant(String)", apply("variantElement", name, "'String'")
		}
		if t.marksMissing(i) {
			kind += " DEFAULT " + missing
		} else if i == 0 && t.Null != "" {
			kind += " DEFAULT ''" // a blank line lacks even its first field
		}
		structure, in.fields, t.fields = append(structure, name+" "+kind), append(in.fields, name), append(t.fields, value)
	}
	in.arguments = list("format = 'CSV'", "structure = "+literal(list(structure...)), compression(r.Format))
	in.settings = fmt.Sprintf("%s, format_csv_delimiter = %s, format_csv_null_representation = %s, format_csv_allow_double_quotes = %d",
		textSettings, literal(t.Delimiter), literal(t.Null), len(t.Quote))
	// After a stray quote a chunk may be cut inside a value, and both halves could pass as rows. A hasty read doubts the first.
	if n == 1 || audited {
		in.settings += ", input_format_parallel_parsing = 0"
	}

	// name keeps an expression from being written out at each use.
	name := func(expression, alias string) string {
		in.fields = append(in.fields, expression+" AS "+alias)
		return alias
	}
	raw := slices.Clone(t.fields)
	t.fields[0] = name(t.withoutMark(raw[0]), prefix+"first")
	if n > 1 {
		blank := fmt.Sprintf(`ifNull(trimBoth(%s, ' \t') = '', %t)`, t.fields[0], t.Null == "")
		in.keep = fmt.Sprintf("NOT (%s AND %s)", t.lacks(1), blank)
	}
	in.keep = name(fmt.Sprintf("assumeNotNull(%s) >= %d AND %s", rowNumber, t.Skip, in.keep), prefix+"keep")
	for i, c := range r.Columns {
		in.values = append(in.values, s.fromText(name(t.value(i), numbered("t", i)), c.Type))
	}
	in.guard = t.guard(raw, in.keep, r.Hasty)
	if audited {
		in.audit = t.audit(call)
	}
	return in
}

func (t *textScan) marksMissing(i int) bool { return i == 1 || i > 0 && i >= len(t.columns)-1 }

func (t *textScan) lacks(i int) string {
	return fmt.Sprintf("ifNull(%s = %s, 0)", t.fields[i], missing)
}

var mark = literal(format.ByteOrderMark)

// wholeQuoted matches a field that is enclosed in quotes, and was read as a bare one after a byte-order mark.
var wholeQuoted = literal(`^"([^"]|"")*"$`)

func hasMark(first string) string {
	return fmt.Sprintf("ifNull(%s = 0 AND startsWith(%s, %s), 0)", rowNumber, first, mark)
}

// withoutMark returns the first field as it would be read without a byte-order mark, which ClickHouse takes for data.
func (t *textScan) withoutMark(first string) string {
	rest := "nullIf($a, $b)"
	if t.Quote != "" {
		rest = fmt.Sprintf(`if(match($a, %s), replaceAll(substring($a, 2, length($a) - 2), '""', '"'), %s)`, wholeQuoted, rest)
	}
	return apply("if", hasMark(first), t.bind(rest, apply("substring", first, "4"), literal(t.Null)), first)
}

// value returns the text of a column, or NULL, by the format's rules.
func (t *textScan) value(i int) string {
	text := t.fields[i]
	bareNull, quotedNull := t.EmptyIsNull()
	if t.Quote == "" {
		quotedNull = bareNull // the empty string is then the last field of a file with no last line end
	}
	switch {
	case !t.columns[i].Type.Textual(), bareNull && quotedNull:
		text = apply("nullIf", text, "''")
	case quotedNull:
		text = t.bind("multiIf($a IS NULL, '', $a = '', NULL, $a)", text)
	case !bareNull && t.Null == "":
		text = cast(apply("ifNull", text, "''"), "Nullable(String)")
	}
	if t.TrailingNulls && t.marksMissing(i) {
		text = apply("nullIf", text, missing)
	}
	if escape := t.EscapeMark(); escape != "" && t.Quote == "" {
		text = t.bind("if(ifNull($a = $b, 0), '', $a)", text, literal(escape+string(format.EmptyLetter)))
	}
	return text
}
