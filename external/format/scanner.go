package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// A form says how a field was written.
type form uint8

const (
	bare form = iota
	quoted
	escaped // bare, with an escape in it
)

// A field is valid until the next scan.
type field struct {
	value []byte
	form  form
	// raw is an escaped field as it was written.
	raw []byte
}

// Faults of a record's syntax. Scanning goes on with the next record.
var (
	errUnclosed   = errors.New("a quote is never closed")
	errAfterQuote = errors.New("text follows a closing quote")
	errLastEscape = errors.New("the file ends with the escape character")
)

// none stands for a quote or an escape that the format lacks.
const none = -1

// A scanner splits text into records and fields. A record that its buffer cuts
// short is scanned again after a refill, so no state depends on where reads end.
type scanner struct {
	in                    io.Reader
	delimiter, terminator []byte
	quote, escape         int
	lines                 bool
	// stops marks the bytes that can end a run of plain data in a bare field.
	stops [256]bool
	// unusual are those that keep a line from being split at each delimiter.
	unusual            []byte
	maxSize, maxFields int

	buffer, unread []byte
	eof, afterLF   bool
	decoded        []byte

	// The last record. Fields beyond maxFields are counted and not kept.
	record         []byte
	fields         []field
	count          int
	fault          error
	loneCR         bool
	line, nextLine int64
}

func newScanner(in io.Reader, f Format, bufferSize, maxSize, maxFields int) *scanner {
	s := &scanner{in: in, delimiter: []byte(f.Delimiter), terminator: []byte(f.Terminator), lines: f.Lines(),
		quote: none, escape: none, buffer: make([]byte, bufferSize), maxSize: maxSize, maxFields: maxFields, nextLine: 1}
	if f.Quote != "" {
		s.quote = int(f.Quote[0])
	}
	if f.EscapeMark() != "" {
		s.escape = int(f.Escape[0])
		s.stops[s.escape] = true
	}
	s.unusual = []byte(f.Quote + f.EscapeMark())
	if s.lines {
		s.terminator, s.unusual = []byte("\n"), append(s.unusual, '\r')
		s.stops['\r'] = true
	}
	s.stops[s.delimiter[0]], s.stops[s.terminator[0]] = true, true
	return s
}

// scan moves to the next record, or returns io.EOF.
func (s *scanner) scan() error {
	s.line = s.nextLine
	for {
		// ClickHouse drops a carriage return that follows a line end, and the two must agree.
		if len(s.unread) > 0 && s.afterLF {
			s.unread, s.afterLF = bytes.TrimPrefix(s.unread, []byte("\r")), false
		}
		if len(s.unread) == 0 && s.eof {
			return io.EOF
		}
		n, lines := s.splitPlain(), 1
		if n == 0 {
			if n = s.split(); s.lines {
				lines = bytes.Count(s.unread[:n], s.terminator)
			}
		}
		if n > s.maxSize || n == 0 && len(s.unread) > s.maxSize {
			return fmt.Errorf("the record is longer than the limit of %d bytes; look for an unclosed quote or another line end", s.maxSize)
		}
		if n > 0 {
			s.record, s.unread, s.nextLine = s.unread[:n], s.unread[n:], s.line+int64(lines)
			s.afterLF = s.lines
			return nil
		}
		if err := s.fill(); err != nil {
			return err
		}
	}
}

// fill fills the whole buffer, and doubles one that a record took half of, which keeps rescanning linear.
func (s *scanner) fill() error {
	if len(s.unread) > len(s.buffer)/2 {
		s.buffer = make([]byte, min(2*len(s.buffer), s.maxSize+len(s.delimiter)+len(s.terminator)))
	}
	n := copy(s.buffer, s.unread)
	for n < len(s.buffer) && !s.eof {
		m, err := s.in.Read(s.buffer[n:])
		if n, s.eof = n+m, errors.Is(err, io.EOF); err != nil && !s.eof {
			return err
		}
	}
	s.unread = s.buffer[:n]
	return nil
}

func (s *scanner) reset() {
	s.fields, s.count, s.fault, s.loneCR, s.decoded = s.fields[:0], 0, nil, false, s.decoded[:0]
}

func (s *scanner) add(f field) {
	if s.count++; s.count <= s.maxFields {
		s.fields = append(s.fields, f)
	}
}

// splitPlain is a quicker split for a line with no quote or escape. It returns 0 for any other.
func (s *scanner) splitPlain() int {
	if !s.lines || len(s.delimiter) > 1 {
		return 0
	}
	end := bytes.IndexByte(s.unread, '\n')
	if end < 0 {
		return 0
	}
	line := s.unread[:end]
	if end > 0 && line[end-1] == '\r' {
		line = line[:end-1]
	}
	for _, b := range s.unusual {
		if bytes.IndexByte(line, b) >= 0 {
			return 0
		}
	}
	s.reset()
	for {
		i := bytes.IndexByte(line, s.delimiter[0])
		if i < 0 {
			s.add(field{value: line})
			return end + 1
		}
		s.add(field{value: line[:i]})
		line = line[i+1:]
	}
}

// split reads a record and returns its length, or 0 if the buffer does not hold it all.
func (s *scanner) split() int {
	s.reset()
	for rest := s.unread; ; rest = rest[len(s.delimiter):] {
		var f field
		if len(rest) > 0 && int(rest[0]) == s.quote {
			f, rest = s.quotedField(rest[1:])
			var extra field
			if extra, rest = s.bareField(rest); len(extra.value) > 0 {
				s.fault = errAfterQuote
			}
		} else {
			f, rest = s.bareField(rest)
		}
		s.add(f)
		if len(rest) == 0 && !s.eof {
			return 0
		}
		if n := s.recordEnd(rest); n > 0 || len(rest) == 0 {
			return len(s.unread) - len(rest) + n
		}
	}
}

// recordEnd returns the length of the terminator that text starts with, or 0.
func (s *scanner) recordEnd(text []byte) int {
	if !s.lines {
		if bytes.HasPrefix(text, s.terminator) {
			return len(s.terminator)
		}
		return 0
	}
	// CRLF that is written as text on Windows gets a second CR.
	n := 0
	for n < min(2, len(text)) && text[n] == '\r' {
		n++
	}
	switch {
	case n < len(text) && text[n] == '\n':
		return n + 1
	case n == len(text) && s.eof:
		return n
	}
	return 0
}

// bareField reads up to a delimiter, a terminator or the end of text.
func (s *scanner) bareField(text []byte) (f field, rest []byte) {
	mark, from, i := len(s.decoded), 0, 0
	for ; i < len(text); i++ {
		b := text[i]
		if !s.stops[b] {
			continue
		}
		if bytes.HasPrefix(text[i:], s.delimiter) || s.recordEnd(text[i:]) > 0 {
			break
		}
		switch {
		case int(b) == s.escape && i+1 == len(text):
			s.fault = errLastEscape
		case int(b) == s.escape:
			s.decoded, f.form = append(s.decoded, text[from:i]...), escaped
			i++
			from = i
		case b == '\r' && s.lines:
			s.loneCR = true
		}
	}
	if f.value = text[:i]; f.form == escaped {
		s.decoded = append(s.decoded, text[from:i]...)
		f.raw, f.value = f.value, s.decoded[mark:]
	}
	return f, text[i:]
}

// quotedField reads from after an opening quote to after the closing one.
func (s *scanner) quotedField(text []byte) (f field, rest []byte) {
	mark, from := len(s.decoded), 0
	for i, quote := 0, -1; ; i += 2 {
		if quote < i {
			n := bytes.IndexByte(text[i:], byte(s.quote))
			if n < 0 {
				s.fault = errUnclosed
				return field{value: text, form: quoted}, nil
			}
			quote = i + n
		}
		next := quote
		if s.escape != none {
			if n := bytes.IndexByte(text[i:quote], byte(s.escape)); n >= 0 {
				next = i + n
			}
		}
		if i = next; i < quote || i+1 < len(text) && int(text[i+1]) == s.quote {
			s.decoded, from = append(s.decoded, text[from:i]...), i+1
			continue
		}
		if f = (field{value: text[:i], form: quoted}); from > 0 {
			s.decoded = append(s.decoded, text[from:i]...)
			f.value = s.decoded[mark:]
		}
		return f, text[i+1:]
	}
}
