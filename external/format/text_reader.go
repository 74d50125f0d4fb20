package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"sluice/external/rows"
)

// The letters that make a whole field special after the escape character.
const (
	// EmptyLetter spells the empty string where a bare empty field is NULL. No other writer escapes it.
	EmptyLetter = 'E'
	// NullLetter spells NULL for MySQL and Hive, and itself for Vertica, so it is refused unless the format says which.
	NullLetter = 'N'
)

// HeaderSlack is how many lines, blank ones for example, may come between those that are skipped and a header that is noticed.
const HeaderSlack = 3

const (
	readBuffer     = 256 << 10
	defaultRowSize = 64 << 20
)

var (
	errLoneCR = errors.New("a carriage return has no line feed after it")
	// ErrHeaderOrder refuses a skipped header that shows the fields would go to the wrong columns.
	ErrHeaderOrder = errors.New("the header has the columns in another order, and fields go by position; list the columns in the file's order")

	errHeader     = errors.New("the row holds the names of the columns")
	errNullLetter = errors.New("the field could be NULL or the letter N")
)

type textReader struct {
	*scanner
	stream               *stream
	name                 string
	format               Format
	columns              []rows.Column
	options              ReadOptions
	bareNull, quotedNull bool

	// records counts blank and skipped ones too, and seen only the others.
	records, seen int
	row           rows.Row
	// spelt holds each column's last value that had to be spelt anew.
	spelt [][]byte
	err   error
}

func newTextReader(o Object, f Format, columns []rows.Column, options ReadOptions) (rows.Reader, error) {
	in, err := openStream(o, f)
	if err != nil {
		return nil, err
	}
	r := &textReader{stream: in, name: o.Name, format: f, columns: columns, options: options,
		row: make(rows.Row, len(columns)), spelt: spellingRoom(len(columns))}
	r.bareNull, r.quotedNull = f.EmptyIsNull()
	r.scanner = newScanner(in, f, int(min(readBuffer, o.Size+4096)), cmp.Or(options.RowSize, defaultRowSize), len(columns)+1)
	return r, nil
}

// spellingRoom returns an empty buffer for each column, which any number or time fits.
func spellingRoom(columns int) [][]byte {
	room := make([][]byte, columns)
	for i := range room {
		room[i] = make([]byte, 0, 80)
	}
	return room
}

func (r *textReader) Close() error { return r.stream.Close() }

func (r *textReader) Next() (rows.Row, error) {
	for r.err == nil {
		if r.err = r.scan(); r.err != nil {
			if r.err != io.EOF { //nolint:errorlint // scan returns it bare
				r.err = fmt.Errorf("%s, line %d: %w", r.name, r.line, r.err)
			}
			break
		}
		r.records++
		if r.records == 1 {
			r.checkStart()
		}
		skipped := r.records <= r.format.Skip
		if skipped && r.isHeader(r.fields) && !r.inOrder() {
			r.fault = ErrHeaderOrder
		}
		switch {
		case errors.Is(r.fault, errUnclosed), errors.Is(r.fault, errLoneCR), errors.Is(r.fault, ErrHeaderOrder):
			// These spoil any number of rows, so they cannot count as one bad row, or be skipped.
			r.err = errors.New(r.reject("", r.fault).Error())
		case !skipped && !r.blank():
			r.seen++
			return r.convert()
		}
	}
	return nil, r.err
}

// checkStart deals with what only the first record shows.
func (r *textReader) checkStart() {
	if r.loneCR && (r.format.Skip > 0 || len(r.columns) == 1 || r.count != len(r.columns) || r.fault != nil) {
		r.fault = errLoneCR
	}
	// A program that took the byte-order mark for data leaves it inside the quotes.
	if first := &r.fields[0]; first.form == quoted {
		first.value = bytes.TrimPrefix(first.value, []byte(ByteOrderMark))
	}
}

func (r *textReader) blank() bool {
	return r.count == 1 && len(r.columns) > 1 && len(bytes.Trim(r.fields[0].value, " \t")) == 0
}

func (r *textReader) convert() (rows.Row, error) {
	switch {
	case r.fault != nil:
		return nil, r.reject("", r.fault)
	case r.stream.charset != "" && bytes.ContainsRune(r.record, utf8.RuneError):
		return nil, r.reject("", fmt.Errorf("the row is not valid %s", r.stream.charset))
	case r.count > len(r.columns) || r.count < len(r.columns) && !r.format.TrailingNulls:
		return nil, r.reject("", fmt.Errorf("the row has %s, not %d", plural(r.count, "field"), len(r.columns)))
	case r.records-1-r.format.Skip <= HeaderSlack && r.isHeader(r.fields):
		return nil, r.reject("", errHeader)
	}
	for i := range r.columns {
		if !r.options.wants(i) {
			continue
		}
		c := &r.columns[i]
		var value []byte
		var err error
		if i < len(r.fields) {
			value, err = r.value(&r.fields[i], c)
		}
		if err == nil {
			r.row[i], err = c.Fit(r.spelt[i], value, r.options.Zone)
		}
		if err != nil {
			return nil, r.reject(c.Name, err)
		}
	}
	return r.row, nil
}

// value returns a field's text, or nil for NULL.
func (r *textReader) value(f *field, c *rows.Column) ([]byte, error) {
	switch {
	case len(f.value) == 0:
		if !c.Type.Textual() || f.form == bare && r.bareNull || f.form == quoted && r.quotedNull {
			return nil, nil
		}
	case f.form == bare && string(f.value) == r.format.Null, f.form == escaped && string(f.raw) == r.format.Null:
		return nil, nil
	case f.form == escaped && len(f.raw) == 2 && f.raw[1] == EmptyLetter:
		return f.value[:0], nil
	case f.form == escaped && len(f.raw) == 2 && f.raw[1] == NullLetter:
		return nil, errNullLetter
	}
	return f.value, nil
}

func (r *textReader) isHeader(fields []field) bool {
	var row rows.Row
	for _, f := range fields[:min(len(fields), len(r.columns))] {
		if f.form == escaped {
			return false
		}
		row = append(row, f.value)
	}
	return spellsNames(row, r.columns)
}

func (r *textReader) inOrder() bool {
	return slices.EqualFunc(r.fields[:min(len(r.fields), len(r.columns))], r.columns, func(f field, c rows.Column) bool { return names(f.value, c) })
}

func names(value []byte, c rows.Column) bool {
	return strings.EqualFold(string(bytes.Trim(value, " ")), c.Name)
}

// spellsNames reports whether a row holds every column's name, in any order and letter case.
func spellsNames(row rows.Row, columns []rows.Column) bool {
	return !slices.ContainsFunc(columns, func(c rows.Column) bool {
		return !slices.ContainsFunc(row, func(value []byte) bool { return names(value, c) })
	})
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
