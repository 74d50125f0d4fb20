package pushdown

import (
	"fmt"
	"regexp"
	"strings"

	"sluice/external/format"
	"sluice/external/rows"
)

// faults are conditions, each followed by its cause, as multiIf takes them.
type faults []string

func (f *faults) add(condition, cause string) {
	*f = append(*f, apply("ifNull", condition, "0"), literal(cause))
}

func (f *faults) cause(otherwise string) string { return apply("multiIf", append(*f, otherwise)...) }

// guard fails for a row that is malformed, whichever columns a query reads.
func (t *textScan) guard(raw []string, keep string, hasty bool) string {
	n := len(t.columns)
	var bad faults
	if hasty { // such a quote takes in the file's last line feed. In an earlier column it leaves the row short
		// Nullable also keeps the first carriage return of two that end a line, which Variant does not.
		bad.add(fmt.Sprintf(`endsWith(%s, '\n') OR endsWith(%[1]s, '\r') OR assumeNotNull(%s) < %d AND (%s OR NOT %s)`, raw[n-1], rowNumber, t.Skip, t.lacks(n-1), t.lacks(n)), "a quote may not be closed")
	}
	if escape := t.EscapeMark(); escape != "" {
		plain := missing
		if t.Quote == "" {
			plain = literal(escape + string(format.EmptyLetter))
		}
		var found []string
		for _, f := range raw[:n] {
			found = append(found, t.bind("ifNull(position($a, $b) > 0 AND $a != $c, 0)", f, literal(escape), plain))
		}
		bad.add(anyOf(found), "a field holds the escape character")
	}
	bad.add("NOT "+t.lacks(n)+" AND "+keep, fmt.Sprintf("the row has more than %d fields; check the delimiter", n))
	if n > 1 && !t.TrailingNulls {
		bad.add(t.lacks(n-1)+" AND "+keep, fmt.Sprintf("the row has fewer than %d fields; check the delimiter, and skip any title", n))
	}
	for i, f := range raw[:n] {
		if t.Quote == "" && (i == n-1 || t.TrailingNulls) {
			bad.add(fmt.Sprintf(`endsWith(%s, '\r')`, f), loneReturns)
		}
	}
	early := fmt.Sprintf("assumeNotNull(%s) <= %d", rowNumber, t.Skip+format.HeaderSlack)
	suspect := []string{early}
	for i := 0; i < len(bad); i += 2 {
		suspect = append(suspect, bad[i])
	}
	cause := t.bind("if($a = '', $b, $a)", t.startFault(raw), bad.cause("''"))
	return fmt.Sprintf("(%s AND %s)", anyOf(suspect), t.failIf(cause+" != ''", path, "', row '", "toString("+rowNumber+" + 1)", "': '", cause))
}

// startFault returns the cause of a fault that only a file's first rows show, or the empty string.
func (t *textScan) startFault(raw []string) string {
	n := len(t.columns)
	// $a holds the row's number, its fields, and the names of the columns.
	const first, fields, unmarked = "$a.1 = 0 AND ", "$a.2", "substring($a.2[1], 4)"
	var bad faults
	if t.columns[0].Type.Kind != rows.Binary || t.Skip > 0 {
		bad.add(first+startsUTF16("$a.2[1]"), "the file is UTF-16; save it as UTF-8")
	}
	if t.Skip > 0 || t.takesOneField() && t.Quote == "" {
		bad.add(first+`arrayExists($f -> ifNull(position(replaceAll($f, '\r\n', ''), '\r') > 0, 0), `+fields+")", loneReturns)
	}
	if t.Quote != "" {
		cut := fmt.Sprintf(`%sstartsWith($a.2[1], %s) AND NOT match(%s, %s)`, first, literal(format.ByteOrderMark+`"`), unmarked, wholeQuoted)
		if t.Skip > 0 { // no harm is done to a header, if the quote closes on its line
			cut += ` AND NOT ifNull(match($a.2[2], '^[^"\n]([^"\n]|"")*"$'), 0)`
		}
		bad.add(cut, "a byte-order mark comes before a quoted field that holds a delimiter or a line end; save the file without the mark")
	}
	values := fmt.Sprintf("arrayPushFront(arraySlice(%s, 2, %d), $a.3)", fields, n-1)
	bad.add(fmt.Sprintf("$a.1 BETWEEN %d AND %d AND %s", t.Skip, t.Skip+format.HeaderSlack, t.spellsNames(values, "$a.4")),
		"the row holds the names of the columns; if it is a header, skip it (skip_header_line_count)")
	if t.Skip > 0 {
		bad.add(fmt.Sprintf("$a.1 < %d AND %s AND %s != $a.4", t.Skip, t.spellsNames(values, "$a.4"), t.lowered(values)), format.ErrHeaderOrder.Error())
	}
	return t.once(bad.cause("''"), apply("tuple", rowNumber, "["+list(raw...)+"]", t.fields[0], lowerNames(t.columns)))
}

// takesOneField reports whether a file that ClickHouse takes for one line could pass as a row.
func (t *textScan) takesOneField() bool { return len(t.columns) == 1 || t.TrailingNulls }

const loneReturns = "a line ends in a stray carriage return; save the file with line feeds"

func startsUTF16(text string) string {
	return fmt.Sprintf(`has(['\xFF\xFE', '\xFE\xFF'], left(%s, 2))`, text)
}

// spellsNames tests whether an array of values holds every one of lowerNames.
func (s *scope) spellsNames(values, names string) string {
	return apply("hasAll", s.lowered(values), names)
}

func (s *scope) lowered(values string) string {
	return apply("arrayMap", s.lambda("lowerUTF8(toValidUTF8(trimBoth($a)))", 1), values)
}

func lowerNames(columns []rows.Column) string {
	var names []string
	for _, c := range columns {
		names = append(names, literal(strings.ToLower(c.Name)))
	}
	return "[" + list(names...) + "]"
}

// audit finds a quote that is never closed, which ClickHouse takes to enclose the rest of the file. Such a
// quote starts a field in the last line that has an odd number. If it could also end one, the
// totals decide: it does only if such lines are even in number, and half of them start a field before it.
// A stray quote in a bare field makes that line's number even, so the last line with an undoubled quote is parsed too.
func (t *textScan) audit(call Call) string {
	delimiter := regexp.QuoteMeta(t.Delimiter)
	opens := literal(`(^\r?|` + format.ByteOrderMark + `|` + delimiter + `)"([^"]|"")*$`)
	closes := literal(`^([^"]|"")*"(` + delimiter + `|\r?$)`)
	endsOpen := literal(fmt.Sprintf(`^[\r%s]?(("([^"]|"")*"|[^"\r%[1]s%[2]s][^%[2]s]*)?%[2]s)*"([^"]|"")*$`, format.ByteOrderMark, delimiter))
	// Before two carriage returns, Nullable misses the word for NULL, and Variant a bare empty field.
	returns := "\r\r"
	if t.Null == "" {
		returns = t.Delimiter + returns
	}
	return fmt.Sprintf(`SELECT _path AS object, countIf(odd) AS odds, toValidUTF8(argMaxIf(line, _row_number, odd)) AS last, `+
		`toValidUTF8(argMaxIf(line, _row_number, undoubled)) AS final, multiIf(max(returns), '`+loneReturns+`', `+
		`match(last, %s) AND (odds %% 2 = 1 OR 2 * countIf(odd AND match(toValidUTF8(line), %[1]s)) <= odds OR NOT match(last, %s)) `+
		`OR final != ifNull(last, '') AND match(final, %s), 'a quote is never closed', '') AS cause `+
		`FROM (SELECT _path, _row_number, line, (countSubstrings(line, '"') AS quotes) %% 2 = 1 AS odd, quotes > 2 * countSubstrings(line, '""') AS undoubled, `+
		`%t AND assumeNotNull(_row_number) = 0 AND match(line, '^([^"]|"[^"]*")*\r[^\r]') OR endsWith(line, %s) AS returns FROM %s) WHERE undoubled OR returns GROUP BY _path`,
		opens, closes, endsOpen, t.takesOneField(), literal(returns), call(list("format = 'LineAsString'", "structure = 'line String'", compression(t.Format))))
}
