package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding/simplifiedchinese"

	"sluice/external/rows"
)

// UTCOffset follows an instant in a format with LocalTimes.
const UTCOffset = "+00:00"

// NullSpelling returns the field that reads back as NULL in a column of a type, if there is one.
func (f Format) NullSpelling(t rows.Type) (string, error) {
	switch bare, quoted := f.EmptyIsNull(); {
	case f.Null != "":
		return f.Null, nil
	case quoted && !bare && f.Quote != "":
		return f.Quote + f.Quote, nil
	case bare || !t.Textual():
		return "", nil
	}
	return "", errors.New("the format has no way to write NULL; give it a NULL text")
}

// EmptySpelling returns the field that reads back as the empty string, if there is one.
func (f Format) EmptySpelling() (string, error) {
	switch bare, quoted := f.EmptyIsNull(); {
	case f.Quote != "" && !quoted:
		return f.Quote + f.Quote, nil
	case !bare:
		return "", nil
	case f.EscapeMark() != "":
		return f.Escape + string(EmptyLetter), nil
	}
	return "", errors.New("the format has no way to tell the empty string from NULL; give it a NULL text")
}

// Specials returns the bytes that a bare field cannot hold as they are. The escape character, if any, is first.
// Of a longer delimiter or terminator they have the first byte, which is safe whatever comes next in the file.
func (f Format) Specials() []byte {
	specials := []byte(f.EscapeMark() + f.Quote + f.Delimiter[:1])
	if f.Lines() {
		return append(specials, '\n', '\r')
	}
	return append(specials, f.Terminator[0])
}

// RecordEnd returns what a writer ends each record with.
func (f Format) RecordEnd() string {
	if f.Terminator == "" {
		return "\n"
	}
	return f.Terminator
}

// Header returns what a file starts with: the columns' names, once for each line that a reader skips.
func (f Format) Header(columns []rows.Column) ([]byte, error) {
	const most = 1000
	if f.Skip > most {
		return nil, fmt.Errorf("cannot write a file whose first %d lines are skipped; the limit is %d", f.Skip, most)
	}
	var line []byte
	e := newSpeller(f)
	for i, c := range columns {
		if i > 0 {
			line = append(line, f.Delimiter...)
		}
		// A name that cannot be written is left out, as no reader needs it.
		if longer, err := e.appendValue(line, []byte(c.Name), false); err == nil {
			line = longer
		}
	}
	return f.Encode(bytes.Repeat(append(line, f.RecordEnd()...), f.Skip))
}

// Encode returns UTF-8 text in the format's charset.
func (f Format) Encode(text []byte) ([]byte, error) {
	if f.UTF8() {
		return text, nil
	}
	encoded, err := simplifiedchinese.GBK.NewEncoder().Bytes(text)
	if err != nil {
		return nil, fmt.Errorf("%s has a character that GBK lacks", rows.Quote(text))
	}
	return encoded, nil
}

// A speller writes values so that a scanner reads them back.
type speller struct {
	Format
	specials []byte
	escape   string
}

func newSpeller(f Format) speller { return speller{f, f.Specials(), f.EscapeMark()} }

func (s *speller) needsCare(value []byte) bool {
	for _, b := range s.specials {
		if bytes.IndexByte(value, b) >= 0 {
			return true
		}
	}
	return string(value) == s.Null
}

// appendValue appends a value that is not NULL. If guard is set, its first byte must not stand bare.
func (s *speller) appendValue(dst, value []byte, guard bool) ([]byte, error) {
	switch {
	case len(value) == 0:
		empty, err := s.EmptySpelling()
		return append(dst, empty...), err
	case !guard && !s.needsCare(value):
		return append(dst, value...), nil
	case s.Quote != "":
		return s.appendQuoted(dst, value), nil
	case s.escape != "":
		return s.appendEscaped(dst, value, guard || string(value) == s.Null)
	}
	return dst, fmt.Errorf("%s would not read back the same in a format with no quote and no escape character", rows.Quote(value))
}

func (s *speller) appendQuoted(dst, value []byte) []byte {
	dst = append(dst, s.Quote...)
	for marks := s.Quote + s.escape; ; {
		i := bytes.IndexAny(value, marks)
		if i < 0 {
			return append(append(dst, value...), s.Quote...)
		}
		dst, value = append(append(dst, value[:i+1]...), value[i]), value[i+1:]
	}
}

func (s *speller) appendEscaped(dst, value []byte, guard bool) ([]byte, error) {
	start := len(dst)
	for i, b := range value {
		if i == 0 && guard || slices.Contains(s.specials, b) {
			dst = append(dst, s.escape...)
		}
		dst = append(dst, b)
	}
	if string(dst[start:]) == s.Null || len(value) == 1 && (value[0] == EmptyLetter || value[0] == NullLetter) {
		return dst, fmt.Errorf("%s would not read back the same once escaped; give the format a quote character", rows.Quote(value))
	}
	return dst, nil
}
