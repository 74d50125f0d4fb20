// Package wire is the one seam between Sluice and its sockets: a buffered
// reader that can pass on what it has read without copying it, and a
// connection built on that.
package wire

import (
	"errors"
	"io"
	"math"
	"sync"
)

const (
	// smallSize is all that an idle or chatty connection holds.
	smallSize = 3 << 10
	// bulkSize is borrowed while data streams, to make system calls few.
	bulkSize = 256 << 10
	// keptSize is the largest window that is kept for the next message, as long as each makes good use of it.
	keptSize = 4 << 20
)

var bulkBuffers = sync.Pool{New: func() any { return new([bulkSize]byte) }}

// A Reader is a window on a byte stream.
//
// While it relays, every byte that is consumed also goes to a writer. Those
// bytes are written in runs, straight from the window, and always before the
// Reader waits for more: a peer is never kept waiting for bytes that are here.
type Reader struct {
	source io.Reader
	small  []byte
	buf    []byte
	// buf[sent:r] is consumed and owed to relay; buf[r:w] is unread.
	sent, r, w int
	relay      io.Writer
	// crowded records that the last read filled the window.
	crowded bool
	// keeps says that someone calls Shrink when the stream idles, so a large window may be kept until then.
	keeps bool
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader {
	small := make([]byte, smallSize)
	return &Reader{source: source, small: small, buf: small}
}

// Buffered returns the unread bytes that need no waiting. They may be changed
// in place, and are valid until the next call that may wait.
func (r *Reader) Buffered() []byte { return r.buf[r.r:r.w] }

// Peek waits for n unread bytes and returns them, as Buffered does. The window
// grows only as bytes arrive, so a false length in a header costs nothing.
func (r *Reader) Peek(n int) ([]byte, error) {
	for r.w-r.r < n {
		if err := r.fill(n); err != nil {
			if errors.Is(err, io.EOF) && r.w > r.r {
				err = io.ErrUnexpectedEOF
			}
			return nil, err
		}
	}
	return r.buf[r.r : r.r+n], nil
}

// Advance consumes n bytes that are buffered.
func (r *Reader) Advance(n int) { r.r += n }

// Next consumes n bytes and returns them, as Buffered does.
func (r *Reader) Next(n int) ([]byte, error) {
	b, err := r.Peek(n)
	r.r += len(b)
	return b, err
}

// Skip consumes n bytes, which need not fit in memory.
func (r *Reader) Skip(n uint64) error {
	for n > uint64(r.w-r.r) {
		n -= uint64(r.w - r.r)
		r.r = r.w
		if err := r.fill(1); errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
	}
	r.r += int(n)
	return nil
}

// Drain consumes the stream until it ends or fails.
func (r *Reader) Drain() error {
	if err := r.Skip(math.MaxUint64); !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return nil
}

// Read implements io.Reader.
func (r *Reader) Read(p []byte) (int, error) {
	if _, err := r.Peek(1); err != nil {
		return 0, err
	}
	n := copy(p, r.Buffered())
	r.r += n
	return n, nil
}

// RelayTo writes out what is owed, and sends the bytes consumed from now on to
// w. With nil they go nowhere.
func (r *Reader) RelayTo(w io.Writer) error {
	err := r.flush()
	r.relay = w
	return err
}

func (r *Reader) flush() error {
	owed := r.buf[r.sent:r.r]
	r.sent = r.r
	if r.relay == nil || len(owed) == 0 {
		return nil
	}
	_, err := r.relay.Write(owed)
	return err
}

// fill reads once from the source, towards want unread bytes.
func (r *Reader) fill(want int) error {
	if err := r.flush(); err != nil {
		return err
	}
	switch unread := r.w - r.r; {
	case r.crowded && len(r.buf) < bulkSize, unread == 0 && len(r.buf) > bulkSize && (!r.keeps || len(r.buf) > keptSize || r.w < len(r.buf)/4):
		r.moveTo(bulkBuffers.Get().(*[bulkSize]byte)[:])
	case unread == len(r.buf) && want <= 16*unread:
		r.moveTo(make([]byte, max(want, 2*unread)))
	case unread == len(r.buf): // few, long steps leave little garbage
		r.moveTo(make([]byte, 8*unread))
	case r.r > 0:
		r.moveTo(r.buf)
	}
	n, err := r.source.Read(r.buf[r.w:])
	r.w += n
	r.crowded = r.w == len(r.buf)
	if n > 0 {
		return nil // a lasting error comes again
	}
	return err
}

// Shrink gives back a large window that holds nothing.
func (r *Reader) Shrink() {
	if r.sent == r.w || r.relay == nil && r.r == r.w {
		r.moveTo(r.small)
		r.crowded = false
	}
}

func (r *Reader) moveTo(buf []byte) {
	r.w = copy(buf, r.buf[r.r:r.w])
	r.sent, r.r = 0, 0
	if len(r.buf) == bulkSize && len(buf) != bulkSize {
		bulkBuffers.Put((*[bulkSize]byte)(r.buf))
	}
	r.buf = buf
}

// Relay sends to w exactly the bytes that walk consumes.
func (r *Reader) Relay(w io.Writer, walk func() error) error {
	r.sent, r.relay = r.r, w
	err := walk()
	if flushed := r.RelayTo(nil); err == nil {
		return flushed
	}
	return err
}
