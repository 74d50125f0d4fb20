package credentials

import (
	"bytes"
	"errors"
	"io"
	"net/url"
	"strings"

	"sluice/sqltext"
)

// pieceSize is the shortest part of a secret that is struck out. ClickHouse
// cuts the text that it quotes at any length, so matching whole values is not enough.
const pieceSize = 6

// A Redactor overwrites secrets, and pieces of them, with asterisks. It keeps
// the length of a text, so that whatever frames the text stays valid.
type Redactor struct {
	values []string
	// pieces is built on first use, because most replies hold nothing to search.
	pieces map[string]bool
}

// NewRedactor returns a Redactor of the given values, for use by one goroutine.
func NewRedactor(values []string) *Redactor { return &Redactor{values: values} }

func (r *Redactor) prepare() {
	r.pieces = map[string]bool{}
	for _, value := range r.values {
		quoted := sqltext.ClickHouse.Quote(value)
		for _, spelling := range []string{value, quoted[1 : len(quoted)-1], url.QueryEscape(value), strings.ReplaceAll(value, "/", `\/`)} {
			for i := 0; i+pieceSize <= len(spelling); i++ {
				r.pieces[spelling[i:i+pieceSize]] = true
			}
		}
	}
}

// Redact changes text in place.
func (r *Redactor) Redact(text []byte) {
	if len(text) > 1 {
		r.strike(text, bytes.Clone(text))
	}
}

// strike overwrites in text what it finds in original, which has the same length.
func (r *Redactor) strike(text, original []byte) {
	if r.pieces == nil {
		r.prepare()
	}
	for i := range original {
		rest, n := original[i:], 0
		if len(rest) >= pieceSize && r.pieces[string(rest[:pieceSize])] {
			n = pieceSize
		}
		for _, value := range r.values {
			if len(value) < pieceSize && bytes.HasPrefix(rest, []byte(value)) {
				n = max(n, len(value))
			}
		}
		copy(text[i:i+n], "******")
	}
}

// Error returns err's message, redacted.
func (r *Redactor) Error(err error) error {
	text := []byte(err.Error())
	r.Redact(text)
	return errors.New(string(text))
}

// A RedactingWriter redacts a stream from the first sight of a marker on.
// What comes before is data, which may rightly hold a key's id, and passes unchanged.
type RedactingWriter struct {
	redactor *Redactor
	sink     io.Writer
	marker   []byte
	// Before the marker, original holds the bytes already written that may start
	// it. After, it holds those kept back, and struck holds them as redacted so far.
	original, struck []byte
}

// Writer returns a writer to sink. With an empty marker it redacts everything.
func (r *Redactor) Writer(sink io.Writer, marker string) *RedactingWriter {
	return &RedactingWriter{redactor: r, sink: sink, marker: []byte(marker)}
}

func (w *RedactingWriter) Write(p []byte) (int, error) {
	rest := p
	if len(w.marker) > 0 {
		data := p[:w.findMarker(p)]
		if _, err := w.sink.Write(data); err != nil || len(w.marker) > 0 {
			return len(p), err
		}
		rest = p[len(data):]
	}
	w.original, w.struck = append(w.original, rest...), append(w.struck, rest...)
	w.redactor.strike(w.struck, w.original)
	settled := max(0, len(w.struck)-(pieceSize-1))
	_, err := w.sink.Write(w.struck[:settled])
	w.original, w.struck = append(w.original[:0], w.original[settled:]...), append(w.struck[:0], w.struck[settled:]...)
	return len(p), err
}

// findMarker returns how much of p comes before the marker's end, and clears the marker once it is seen.
func (w *RedactingWriter) findMarker(p []byte) int {
	size, carried := len(w.marker), len(w.original)
	w.original = append(w.original, p[:min(len(p), size)]...)
	end := bytes.Index(w.original, w.marker) + size - carried
	if !bytes.Contains(w.original, w.marker) {
		if end = bytes.Index(p, w.marker) + size; end < size {
			if len(p) > size {
				w.original = append(w.original[:0], p[len(p)-size:]...)
			}
			w.original = w.original[max(0, len(w.original)-size):]
			return len(p)
		}
	}
	w.marker, w.original = nil, nil
	return end
}

// Close writes the last bytes that were kept back.
func (w *RedactingWriter) Close() error {
	_, err := w.sink.Write(w.struck)
	return err
}
