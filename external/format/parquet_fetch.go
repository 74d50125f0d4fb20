package format

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	thrift "github.com/parquet-go/parquet-go/format"
)

const (
	// tailSize is fetched first. It holds the footer of most files, and the whole of a small one.
	tailSize = 512 << 10
	// fetchSize caps a request that is held in memory, and heldSize about all that one row group holds.
	fetchSize, heldSize = 8 << 20, 48 << 20
	// gapSize is the most that is fetched for nothing, to save a request.
	gapSize = 64 << 10
)

// A span is a range of an object that one request fetches.
type span struct {
	object      *Object
	offset, end int64
	// streamed spans are read once, in order. The others are held in memory while they have users.
	streamed bool
	users    int

	held []byte
	body io.ReadCloser
	read int64
}

// ReadAt takes offsets in the object.
func (s *span) ReadAt(p []byte, offset int64) (n int, err error) {
	if s.held == nil && s.body == nil {
		if s.body, err = s.object.Open(s.offset, s.end-s.offset); err != nil {
			s.body = nil
			return 0, err
		}
	}
	if s.streamed {
		if offset != s.offset+s.read {
			return 0, errors.New("its pages are out of order")
		}
		n, err = readFull(s.body, p)
		s.read += int64(n)
		return n, err
	}
	if s.held == nil {
		held := make([]byte, s.end-s.offset)
		_, err = readFull(s.body, held)
		if s.close(); err != nil {
			return 0, err
		}
		s.held = held
	}
	return bytes.NewReader(s.held).ReadAt(p, offset-s.offset)
}

// readFull never returns io.EOF, which would pass for the end of a column.
func readFull(r io.Reader, p []byte) (int, error) {
	n, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (s *span) release() {
	if s.users--; s.users == 0 {
		s.close()
	}
}

func (s *span) close() {
	if s.body != nil {
		s.body.Close()
	}
	s.body, s.held = nil, nil
}

// A chunk is a column's pages in one row group.
type chunk struct {
	offset, end int64
	span        *span
	codec       thrift.CompressionCodec
	rows        int64
}

// planSpans gives each chunk a span. Small neighbours share one, across row groups
// too, and a large chunk is streamed, so memory does not grow with a row group.
func planSpans(tail *span, chunks []*chunk, columns int) {
	slices.SortFunc(chunks, func(a, b *chunk) int { return cmp.Compare(a.offset, b.offset) })
	small := min(fetchSize, heldSize/int64(max(columns, 1)))
	var last *span
	for _, c := range chunks {
		switch large := c.end-c.offset > small; {
		case c.offset >= tail.offset:
			last = tail
		case large || last == nil || last.streamed || c.offset-last.end > gapSize || c.end-last.offset > fetchSize:
			last = &span{object: tail.object, offset: c.offset, end: c.end, streamed: large}
		default:
			last.end = max(last.end, c.end)
		}
		c.span = last
		last.users++
	}
}
