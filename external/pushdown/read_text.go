package pushdown

import (
	"fmt"
	"regexp"
	"strings"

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
	in := scan{keep: "1"}
	var structure []string
	for i := range n + 1 {
		name, kind, value := field(i), "Nullable(String)", field(i)
		if i == n-1 && r.Columns[i].Type.Textual() && t.Null == "" {
			// At the very end of a file, Nullable reads a bare empty field as a quoted one. Variant does not.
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
	// A chunk that is cut at the wrong quote breaks a row, and with one column the halves would pass as rows.
	in.settings = fmt.Sprintf("%s, format_csv_delimiter = %s, format_csv_null_representation = %s, format_csv_allow_double_quotes = %d",
		textSettings, literal(t.Delimiter), literal(t.Null), len(t.Quote))
	if n == 1 {
		in.settings += ", input_format_parallel_parsing = 0"
	}

	rawFirst := t.fields[0]
	t.fields[0] = t.withoutMark(rawFirst)
	if n > 1 {
		blank := fmt.Sprintf(`ifNull(trimBoth(%s, ' \t') = '', %t)`, t.fields[0], t.Null == "")
		in.keep = fmt.Sprintf("NOT (%s AND %s)", t.lacks(1), blank)
	}
	if t.Skip > 0 {
		in.keep = fmt.Sprintf("(assumeNotNull(%s) >= %d AND %s)", rowNumber, t.Skip, in.keep)
	}
	for i, c := range r.Columns {
		in.values = append(in.values, s.fromText(t.value(i), c.Type))
	}
	in.guard = t.guard(rawFirst, in.keep)
	if t.Quote != "" && r.Columns[n-1].Type.Textual() {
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

// guard fails for a row that is malformed, whichever columns a query reads.
func (t *textScan) guard(rawFirst, keep string) string {
	n := len(t.columns)
	var bad, causes []string
	fault := func(condition, cause string) {
		condition = apply("ifNull", condition, "0")
		bad, causes = append(bad, condition), append(causes, condition, literal(cause))
	}
	each := func(body string, arguments ...string) string {
		var conditions []string
		for _, f := range t.fields[:n] {
			conditions = append(conditions, t.bind("ifNull("+body+", 0)", append([]string{f}, arguments...)...))
		}
		return anyOf(conditions)
	}
	first := rowNumber + " = 0 AND "
	if t.columns[0].Type.Kind != rows.Binary || t.Skip > 0 {
		fault(first+fmt.Sprintf(`has(['\xFF\xFE', '\xFE\xFF'], left(%s, 2))`, rawFirst), "the file is UTF-16; save it as UTF-8")
	}
	if t.Skip > 0 || n == 1 && t.Quote == "" {
		fault(first+each(`match($a, '\r([^\n]|$)')`), "lines end in a carriage return alone; save the file with line feeds")
	}
	if t.Quote != "" {
		cut := fmt.Sprintf(`%s AND startsWith(substring(%s, 4), '"') AND NOT match(substring(%[2]s, 4), %s)`, hasMark(rawFirst), rawFirst, wholeQuoted)
		if t.Skip > 0 {
			cut += " AND " + t.lacks(1)
		}
		fault(cut, "a byte-order mark comes before a quoted field that holds a delimiter or a line end; save the file without the mark")
	}
	if escape := t.EscapeMark(); escape != "" {
		plain := missing
		if t.Quote == "" {
			plain = literal(escape + string(format.EmptyLetter))
		}
		fault(each("position($a, $b) > 0 AND $a != $c", literal(escape), plain), "a field holds the escape character")
	}
	fault(keep+" AND NOT "+t.lacks(n), fmt.Sprintf("the row has more than %d fields; check the delimiter", n))
	if n > 1 && !t.TrailingNulls {
		fault(keep+" AND "+t.lacks(n-1), fmt.Sprintf("the row has fewer than %d fields; check the delimiter, and skip any title", n))
	}
	if t.Quote != "" && !t.columns[n-1].Type.Textual() {
		last := t.fields[n-1]
		fault(fmt.Sprintf(`position(%s, '\n') > 0`, last), "a quote is never closed")
	}
	var names, values []string
	for i, c := range t.columns {
		names, values = append(names, literal(strings.ToLower(c.Name))), append(values, t.bind("lowerUTF8(toValidUTF8(trimBoth($a)))", t.fields[i]))
	}
	fault(fmt.Sprintf("%s <= %d AND %s AND hasAll([%s], [%s])", rowNumber, t.Skip+format.HeaderSlack, keep, list(values...), list(names...)),
		"the row holds the names of the columns; if it is a header, skip it (skip_header_line_count)")
	return t.failIf(anyOf(bad), path, "', row '", "toString("+rowNumber+" + 1)", "': '", apply("multiIf", append(causes, "''")...))
}

// audit finds a quote that is never closed, which ClickHouse takes to enclose the rest of the file. Such a
// quote starts a field in the last line that has an odd number. If it could also end one, the total decides.
func (t *textScan) audit(call Call) string {
	delimiter := regexp.QuoteMeta(t.Delimiter)
	opens := literal(`(^|` + format.ByteOrderMark + `|` + delimiter + `)"([^"]|"")*$`)
	closes := literal(`^([^"]|"")*"(` + delimiter + `|\r?$)`)
	return fmt.Sprintf(`SELECT _path AS object, countIf(odd) AS odds, toValidUTF8(argMaxIf(line, _row_number, odd)) AS last, `+
		`multiIf(max(returns), 'lines end in a carriage return alone; save the file with line feeds', `+
		`match(last, %s) AND (odds %% 2 = 1 OR NOT match(last, %s)), 'a quote is never closed', '') AS cause `+
		`FROM (SELECT _path, _row_number, line, countSubstrings(line, '"') %% 2 = 1 AS odd, `+
		`%t AND assumeNotNull(_row_number) = 0 AND match(line, '^[^"]*\r.') AS returns FROM %s) WHERE odd OR returns GROUP BY _path`,
		opens, closes, len(t.columns) == 1, call(list("format = 'LineAsString'", "structure = 'line String'", compression(t.Format))))
}
