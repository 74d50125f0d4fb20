package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"sluice/external/rows"
)

const writeBuffer = 128 << 10

// These refuse the start of a file that would not read back, and that no escape character can protect.
var (
	ErrLikeHeader = errors.New("one of the first rows holds the names of the columns, and would be taken for a header")
	ErrLikeMark   = errors.New("the first value starts with U+FEFF, and would be taken for a byte-order mark")
)

// numeric are the bytes of every value that is not text.
const numeric = "0123456789+-.: aefin"

type textWriter struct {
	speller
	out        io.Writer
	compressor compressor
	gbk        bool
	columns    []rows.Column
	// plainNumbers says that numbers and times never need quotes or escapes.
	plainNumbers bool
	end          string

	buffer, instant []byte
	rows            int64
}

func newTextWriter(out io.Writer, f Format, columns []rows.Column) (rows.Writer, error) {
	w := &textWriter{speller: newSpeller(f), out: out, columns: columns, plainNumbers: f.PlainNumbers(), end: f.RecordEnd(), gbk: !f.UTF8()}
	var err error
	if w.buffer, err = f.Header(columns); err != nil {
		return nil, err
	}
	if f.Compression != "" {
		w.compressor = compressors[f.Compression].Get().(compressor)
		w.compressor.Reset(out)
		w.out = w.compressor
	}
	return w, nil
}

// PlainNumbers reports whether every number and time can be written bare.
func (f Format) PlainNumbers() bool {
	return !bytes.ContainsAny(f.Specials(), numeric) && (f.Null == "" || strings.Trim(f.Null, numeric) != "")
}

func (w *textWriter) Write(row rows.Row) error {
	guard, err := w.guard(row)
	if w.rows++; err != nil {
		return err
	}
	line := w.buffer
	for i, value := range row {
		if i > 0 {
			line = append(line, w.Delimiter...)
		}
		if line, err = w.appendField(line, value, &w.columns[i].Type, guard && i == 0); err != nil {
			return fmt.Errorf("column %s: %w", w.columns[i].Name, err)
		}
	}
	line = append(line, w.end...)
	if w.gbk {
		encoded, err := w.Encode(line[len(w.buffer):])
		if err != nil {
			return err
		}
		line = append(line[:len(w.buffer)], encoded...)
	}
	if w.buffer = line; len(line) < writeBuffer {
		return nil
	}
	return w.flush()
}

// guard reports whether a row would be misread if its first byte stood bare.
func (w *textWriter) guard(row rows.Row) (bool, error) {
	first := w.rows == 0 && w.Skip == 0
	var err error
	switch {
	case w.rows <= HeaderSlack && spellsNames(row, w.columns):
		err = ErrLikeHeader
	case first && bytes.HasPrefix(row[0], []byte(ByteOrderMark)):
		err = ErrLikeMark
	}
	if err != nil && w.Quote == "" && w.escape != "" {
		return true, nil
	}
	return first && startsUTF16(row[0]), err
}

func (w *textWriter) appendField(dst, value []byte, t *rows.Type, guard bool) ([]byte, error) {
	if value == nil {
		null, err := w.NullSpelling(*t)
		return append(dst, null...), err
	}
	if t.Kind == rows.Timestamp && w.LocalTimes {
		w.instant = append(append(w.instant[:0], value...), UTCOffset...)
		value = w.instant
	}
	if w.plainNumbers && !guard && !t.Textual() {
		return append(dst, value...), nil
	}
	return w.appendValue(dst, value, guard)
}

func (w *textWriter) flush() (err error) {
	if len(w.buffer) > 0 {
		_, err = w.out.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
	return err
}

func (w *textWriter) Close() error {
	err := w.flush()
	if c := w.compressor; c != nil {
		err = errors.Join(err, c.Close())
		c.Reset(nil)
		compressors[w.Compression].Put(c)
		w.compressor, w.out = nil, nil
	}
	return err
}
