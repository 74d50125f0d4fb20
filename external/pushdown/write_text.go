package pushdown

import (
	"fmt"

	"sluice/external/format"
	"sluice/external/rows"
)

// textOutput spells each field in SQL, and has ClickHouse only join them. Its own CSV
// covers few formats, and its settings would also reach the files that the query reads.
func (s *scope) textOutput(w Target, columns []rows.Column, values []string) (output, error) {
	f := w.Format
	header, err := f.Header(columns)
	if err != nil {
		return output{}, err
	}
	delimiter, err := f.Encode([]byte(f.Delimiter))
	if err != nil {
		return output{}, err
	}
	end, err := f.Encode([]byte(f.RecordEnd()))
	if err != nil {
		return output{}, err
	}
	out := output{format: "CustomSeparated", settings: fmt.Sprintf("format_custom_escaping_rule = 'Raw', format_custom_field_delimiter = %s, "+
		"format_custom_row_before_delimiter = '', format_custom_row_after_delimiter = %s, format_custom_row_between_delimiter = '', "+
		"format_custom_result_before_delimiter = %s, format_custom_result_after_delimiter = ''",
		literal(string(delimiter)), literal(string(end)), literal(string(header)))}

	var texts []string
	for i, c := range columns {
		text := canonical(values[i], c.Type)
		if c.Type.Kind == rows.Timestamp && f.LocalTimes {
			text = apply("concat", text, literal(format.UTCOffset))
		}
		texts = append(texts, text)
	}
	// A file starts where a block does, unless there are partitions. Any row may then start one.
	early, first := "1", "1"
	if len(w.Dynamic) == 0 {
		early, first = fmt.Sprintf("rowNumberInAllBlocks() <= %d", format.HeaderSlack), "rowNumberInAllBlocks() = 0"
	}
	likeHeader := fmt.Sprintf("%s AND has(%s, lowerUTF8(toValidUTF8(trimBoth(%s)))) AND %s", early, lowerNames(columns), texts[0],
		s.spellsNames("["+list(texts...)+"]", lowerNames(columns)))
	for i, c := range columns {
		guard := "0"
		if i == 0 && c.Type.Textual() {
			guard = s.firstGuard(f, texts[0], first, likeHeader)
		}
		out.structure = append(out.structure, field(i)+" String")
		out.values = append(out.values, s.spell(f, texts[i], c, guard))
	}
	return out, nil
}

// firstGuard returns the condition under which a row's first byte must not stand bare, and fails where that would not help.
func (s *scope) firstGuard(f format.Format, text, first, likeHeader string) string {
	utf16 := first + " AND " + startsUTF16(text)
	marked := fmt.Sprintf("%s AND startsWith(%s, %s)", first, text, mark)
	if f.Skip > 0 {
		utf16, marked = "0", "0"
	}
	if f.Quote != "" || f.EscapeMark() == "" {
		marked, likeHeader = s.failIf(marked, literal(format.ErrLikeMark.Error()), "''"), s.failIf(likeHeader, literal(format.ErrLikeHeader.Error()), "''")
	}
	return apply("ifNull", anyOf([]string{utf16, marked, likeHeader}), "0")
}

// spell returns a field as the Go writer writes it.
func (s *scope) spell(f format.Format, text string, c rows.Column, guard string) string {
	column := literal("column " + c.Name + ": ")
	refuse := func(value, bad string, cause string) string {
		return apply("if", s.failIf(bad, column, literal(cause)), "''", value)
	}
	field := text
	if c.Type.Textual() || !f.PlainNumbers() {
		var specials []string
		for _, b := range f.Specials() {
			specials = append(specials, literal(string([]byte{b})))
		}
		if f.Null != "" {
			guard = anyOf([]string{guard, text + " = " + literal(f.Null)})
		}
		careful := anyOf([]string{apply("multiSearchAny", text, "["+list(specials...)+"]"), guard})
		const unreadable = "a value would not read back the same in this format; give it a quote character"
		escape := f.EscapeMark()
		switch {
		case f.Quote != "":
			for _, m := range f.Quote + escape {
				field = apply("replaceAll", field, literal(string(m)), literal(string(m)+string(m)))
			}
			field = apply("if", careful, apply("concat", literal(f.Quote), field, literal(f.Quote)), text)
		case escape != "":
			for _, b := range specials {
				field = apply("replaceAll", field, b, apply("concat", literal(escape), b))
			}
			field = s.bind("if($b AND NOT startsWith($a, $c), concat($c, $a), $a)", field, guard, literal(escape))
			reserved := list(literal(f.Null), literal(escape+string(format.EmptyLetter)), literal(escape+string(format.NullLetter)))
			field = apply("if", careful, refuse(field, fmt.Sprintf("%s AND %s != '' AND has([%s], %s)", careful, text, reserved, field), unreadable), text)
		default:
			field = refuse(text, careful, unreadable)
		}
		if empty, err := f.EmptySpelling(); err != nil {
			field = refuse(field, text+" = ''", err.Error())
		} else if empty != "" {
			field = apply("if", text+" = ''", literal(empty), field)
		}
	}
	null, err := f.NullSpelling(c.Type)
	if err != nil {
		field = refuse(field, apply("isNull", text), err.Error())
	}
	field = apply("ifNull", field, literal(null))
	if !f.UTF8() {
		encoded := apply("convertCharset", field, "'utf-8'", "'gbk'")
		field = refuse(encoded, apply("convertCharset", encoded, "'gbk'", "'utf-8'")+" != "+field, "a value has a character that GBK lacks")
	}
	return field
}
