package clickhouse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"sluice/protocol/wire"
)

// maxShort bounds names, settings and the other small strings of a packet.
const maxShort = 1 << 20

// A decoder reads the protocol's primitives. After the first error it reads
// nothing more and yields zeros, so a caller checks once, and in each loop.
type decoder struct {
	in       *wire.Reader
	revision Revision
	err      error
	// checkTypes makes even a block without rows fail if it has a type that cannot be walked.
	checkTypes bool
	// rows is the size of the last block that skipData walked.
	rows uint64
}

func (d *decoder) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) malformed(what string) { d.fail(fmt.Errorf("%w: %s", ErrMalformed, what)) }

// bytes returns the next n bytes, valid until the next read.
func (d *decoder) bytes(n int) []byte {
	if d.err != nil {
		return nil
	}
	b, err := d.in.Next(n)
	d.fail(err)
	return b
}

// fixed reads a little-endian integer of up to eight bytes.
func (d *decoder) fixed(size int) uint64 {
	var b [8]byte
	copy(b[:], d.bytes(size))
	return binary.LittleEndian.Uint64(b[:])
}

func (d *decoder) varint() uint64 {
	var n uint64
	for shift := 0; shift < 63; shift += 7 {
		b := d.fixed(1)
		if n |= b & 0x7F << shift; b < 0x80 {
			return n
		}
	}
	if d.fixed(1) != 1 {
		d.malformed("an overlong integer")
	}
	return n | 1<<63
}

func (d *decoder) text(limit int) string {
	n := d.varint()
	if n > uint64(limit) {
		d.fail(fmt.Errorf("%w: a string of %d bytes", ErrTooLarge, n))
	}
	return string(d.bytes(int(n)))
}

func (d *decoder) short() string { return d.text(maxShort) }

// skip consumes count values of the given size.
func (d *decoder) skip(count, size uint64) {
	if overflow, n := bits.Mul64(count, size); overflow != 0 {
		d.malformed("a column too long to exist")
	} else if d.err == nil {
		d.fail(d.in.Skip(n))
	}
}

func (d *decoder) skipVarints(count int) {
	for range count {
		d.varint()
	}
}

func (d *decoder) skipStrings(count uint64) {
	for count > 0 && d.err == nil {
		// Short strings that are already here need no call each.
		buf, n := d.in.Buffered(), 0
		for ; count > 0 && n < len(buf) && buf[n] < 0x80 && n+int(buf[n]) < len(buf); count-- {
			n += 1 + int(buf[n])
		}
		if d.in.Advance(n); count > 0 {
			d.skip(d.varint(), 1)
			count--
		}
	}
}

// capture returns a copy of the bytes that walk consumes, and relays none of them.
func (d *decoder) capture(limit int, walk func()) []byte {
	out := cappedBuffer{limit: limit}
	d.fail(d.in.Relay(&out, func() error {
		walk()
		return nil
	}))
	return out.buf.Bytes()
}

type cappedBuffer struct {
	buf   bytes.Buffer
	limit int
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.buf.Len()+len(p) > b.limit {
		return 0, ErrTooLarge
	}
	return b.buf.Write(p)
}

// An encoder builds a packet.
type encoder []byte

func (e *encoder) varint(values ...uint64) {
	for _, n := range values {
		*e = binary.AppendUvarint(*e, n)
	}
}

func (e *encoder) text(values ...string) {
	for _, s := range values {
		e.varint(uint64(len(s)))
		*e = append(*e, s...)
	}
}

func (e *encoder) raw(b ...byte) { *e = append(*e, b...) }
