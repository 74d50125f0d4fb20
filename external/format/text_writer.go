package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"

	"sluice/external/rows"
)

const writeBuffer = 128 << 10

// ErrLikeHeader refuses a first row that a reader would refuse.
var ErrLikeHeader = errors.New("the first row holds the names of the columns, and would be taken for a header")

// numeric are the bytes of every value that is not text.
const numeric = "0123456789+-.: aefin"

type textWriter struct {
	speller
	out        io.Writer
	compressor compressor
	gbk        *encoding.Encoder
	columns    []rows.Column
	// plainNumbers says that numbers and times never need quotes or escapes.
	plainNumbers bool
	end          string

	buffer, instant []byte
	rows            int64
}

func newTextWriter(out io.Writer, f Format, columns []rows.Column) (Writer, error) {
	w := &textWriter{speller: newSpeller(f), out: out, columns: columns, plainNumbers: f.PlainNumbers(), end: f.RecordEnd()}
	var err error
	if w.buffer, err = f.Header(columns); err != nil {
		return nil, err
	}
	if !f.UTF8() {
		w.gbk = simplifiedchinese.GBK.NewEncoder()
		if w.buffer, err = encoding.ReplaceUnsupported(w.gbk).Bytes(w.buffer); err != nil {
			return nil, err
		}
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
	w.rows++
	guard := false
	if w.rows == 1 {
		header := spellsNames(row, w.columns)
		if header && (w.Quote != "" || w.escape == "") {
			return ErrLikeHeader
		}
		guard = header || bytes.HasPrefix(row[0], []byte(ByteOrderMark)) || startsUTF16(row[0])
	}
	line := w.buffer
	for i, value := range row {
		if i > 0 {
			line = append(line, w.Delimiter...)
		}
		var err error
		if line, err = w.appendField(line, value, &w.columns[i].Type, guard && i == 0); err != nil {
			return fmt.Errorf("column %s: %w", w.columns[i].Name, err)
		}
	}
	line = append(line, w.end...)
	if w.gbk != nil {
		encoded, err := w.gbk.Bytes(line[len(w.buffer):])
		if err != nil {
			return fmt.Errorf("the row %s has a character that GBK lacks", rows.Quote(line[len(w.buffer):]))
		}
		line = append(line[:len(w.buffer)], encoded...)
	}
	if w.buffer = line; len(line) < writeBuffer {
		return nil
	}
	return w.flush()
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

func (w *textWriter) Buffered() int { return len(w.buffer) }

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
