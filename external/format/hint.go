package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/external/rows"
)

func (r *textReader) reject(column string, cause error) *RowError {
	return &RowError{Object: r.name, Line: r.line, Column: column, Cause: cause, Hint: r.hint(cause)}
}

// advise says what was seen and names the remedy, as an option of COPY or a table property.
func (r *textReader) advise(seen, option, property string) string {
	if !r.options.Copy {
		option = property
	}
	if option == "" {
		return seen
	}
	return seen + ": use " + option
}

// signatures are the first bytes of files that are not text, with what would read them.
var signatures = []struct{ start, name, option, property string }{
	{"\x1f\x8b", "gzip", "GZIP", "a name that ends in .gz"},
	{"\x28\xb5\x2f\xfd", "zstd", "ZSTD", "a name that ends in .zst"},
	{"PAR1", "Parquet", "PARQUET", `"format":"parquet"`},
	{"PK\x03\x04", "a zip archive or a workbook, which must be saved as CSV", "", ""},
}

// delimiters are the usual ones, as SQL and as JSON inside SQL write them.
var delimiters = []struct{ text, name, option, property string }{
	{",", "commas", `','`, `","`},
	{"|", "vertical bars", `'|'`, `"|"`},
	{"\t", "tabs", `E'\t'`, `"\\t"`},
	{";", "semicolons", `';'`, `";"`},
	{"\x01", "the byte 1", `E'\001'`, `"\\1"`},
}

// hint guesses at what would make the current record load.
func (r *textReader) hint(cause error) string {
	for _, s := range signatures {
		if r.records == 1 && bytes.HasPrefix(r.record, []byte(s.start)) {
			return r.advise("the file is "+s.name, s.option, s.property)
		}
	}
	switch {
	case r.seen == 1 && len(r.record) > 3 && bytes.Count(r.record, []byte{0}) >= len(r.record)/2-1:
		return "the file looks like UTF-16 without a byte-order mark: save it as UTF-8"
	case errors.Is(cause, errLoneCR):
		return r.advise("if all lines end so", `RECORD TERMINATOR E'\r'`, "a copy saved with line feeds")
	case errors.Is(cause, rows.ErrNotUTF8):
		return r.advise("the file has another charset", "UTF-8", `UTF-8, or "charset":"gbk"`)
	case errors.Is(cause, errNullLetter):
		return r.adviseNull(r.format.Escape + string(NullLetter))
	case errors.Is(cause, errLastEscape):
		return r.advise("if that is data", "NO ESCAPE", "")
	case errors.Is(cause, ErrHeaderOrder), errors.Is(cause, errUnclosed):
		return ""
	case errors.Is(cause, errHeader):
		return r.skipHint("if it is a header", r.records)
	}
	if hint := r.syntaxHint(); hint != "" {
		return hint
	}
	if r.seen == 1 {
		if hint := r.titleHint(); hint != "" {
			return hint
		}
	}
	switch last := r.fields[len(r.fields)-1]; {
	case r.fault != nil:
		return "a quote inside a quoted field must be doubled"
	case r.count < len(r.columns) && !r.format.TrailingNulls && r.options.Copy:
		return "to fill short rows with NULL: use TRAILING NULLCOLS"
	case r.count == len(r.columns)+1 && len(last.value) == 0:
		return "the row ends with a delimiter, which starts one more field"
	}
	return r.nullHint()
}

func (r *textReader) skipHint(seen string, lines int) string {
	return r.advise(seen, fmt.Sprint("SKIP ", lines), fmt.Sprint(`"skip_header_line_count":`, lines))
}

// firstFields returns the fields of the first record of text, or none if it is malformed.
func (r *textReader) firstFields(text []byte, f Format) []field {
	s := newScanner(nil, f, 0, len(text), len(r.columns)+1)
	s.unread, s.eof = text, true
	if f.Validate() != nil || s.scan() != nil || s.fault != nil {
		return nil
	}
	return s.fields
}

// syntaxHint looks for a change of format that gives the record the right fields.
func (r *textReader) syntaxHint() string {
	fits := func(f Format) bool { return len(r.firstFields(r.record, f)) == len(r.columns) }
	enclosed := r.format
	enclosed.Quote = `"`
	startsQuoted := func(f field) bool { return bytes.HasPrefix(f.value, []byte(`"`)) }
	if r.format.Quote == "" && slices.ContainsFunc(r.fields, startsQuoted) && fits(enclosed) {
		return r.advise("fields are quoted", `ENCLOSED BY '"'`, `"oss_ignore_quote_and_escape":false`)
	}
	if r.count == len(r.columns) && r.fault == nil {
		return ""
	}
	for _, d := range delimiters {
		other := r.format
		other.Delimiter, enclosed.Delimiter = d.text, d.text
		if d.text != r.format.Delimiter && len(r.columns) > 1 && (fits(other) || fits(enclosed)) {
			if r.format.Quote == "" && bytes.Contains(r.record, []byte(`"`)) && fits(enclosed) {
				d.option += ` ENCLOSED BY '"'`
			}
			return r.advise("the line is separated by "+d.name, "DELIMITER "+d.option, `"delimiter":`+d.property)
		}
	}
	unescaped := r.format
	if unescaped.Escape = ""; r.escape != none && fits(unescaped) {
		return r.advise("if "+r.format.Escape+" is data here", "NO ESCAPE", "")
	}
	return ""
}

// titleHint looks at what follows a bad first row for a header, or for the first row of data.
func (r *textReader) titleHint() string {
	const mostTitleLines = 10
	ahead := newScanner(nil, r.format, 0, len(r.unread), len(r.columns)+1)
	ahead.unread, ahead.eof = r.unread, true
	for n := 1; n <= mostTitleLines && ahead.scan() == nil; n++ {
		if r.isHeader(ahead.fields) {
			return r.skipHint("a header follows this title", r.records+n)
		}
	}
	for i, f := range r.fields[:min(len(r.fields), len(r.columns))] {
		if t := r.columns[i].Type; (!t.Textual() || t.Kind == rows.Other) && bytes.ContainsAny(f.value, "0123456789") && r.count > 1 {
			return ""
		}
	}
	if r.count > len(r.columns) || r.count > 1 && r.count < len(r.columns) || r.nullHint() != "" {
		return ""
	}
	return r.skipHint("if it is a header or a title", r.records)
}

// nullHint looks for the usual spellings of NULL where text cannot be.
func (r *textReader) nullHint() string {
	for i, f := range r.fields[:min(len(r.fields), len(r.columns))] {
		text := string(f.value)
		if !r.columns[i].Type.Textual() && text != r.format.Null && slices.Contains([]string{`\N`, "NULL", "NA", "N/A", "NONE"}, strings.ToUpper(text)) {
			return r.adviseNull(text)
		}
	}
	return ""
}

func (r *textReader) adviseNull(text string) string {
	literal := strings.ReplaceAll(text, `\`, `\\`)
	return r.advise("if "+text+" is NULL", "NULL AS E'"+literal+"'", `"null_value":"`+strings.ReplaceAll(literal, `\`, `\\`)+`"`)
}
