package tunnel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const inputSize = 64 << 10

var errMalformed = errors.New("the stream of rows is malformed")

// An input reads the primitives of a stream. After a failure it gives zeros, and keeps the first error.
type input struct {
	source io.Reader
	// window is the part of buffer that is not yet read.
	buffer, window []byte
	// ended is what the source returned after the bytes in the window.
	ended error
	err   error
}

func (in *input) reset(source io.Reader) {
	if in.buffer == nil {
		in.buffer = make([]byte, inputSize)
	}
	*in = input{source: source, buffer: in.buffer}
}

func (in *input) fail(err error) {
	if in.err == nil {
		in.err = err
	}
	in.window = nil
}

// fill adds to the window, and reports whether it could.
func (in *input) fill() bool {
	for kept := len(in.window); in.err == nil && in.ended == nil; {
		copy(in.buffer, in.window)
		var n int
		n, in.ended = in.source.Read(in.buffer[kept:])
		if in.window = in.buffer[:kept+n]; n > 0 {
			return true
		}
	}
	return false
}

// need is fill where the stream cannot rightly end.
func (in *input) need() bool {
	if in.fill() {
		return true
	}
	in.fail(endedEarly(in.ended))
	return false
}

func endedEarly(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) || cause == nil {
		return broken{errEarlyEnd}
	}
	return broken{fmt.Errorf("%w: %w", errEarlyEnd, cause)}
}

var errEarlyEnd = errors.New("the stream of rows ended early")

func (in *input) varint() uint64 {
	if len(in.window) > 0 && in.window[0] < 0x80 {
		n := in.window[0]
		in.window = in.window[1:]
		return uint64(n)
	}
	for {
		n, size := binary.Uvarint(in.window)
		switch {
		case size > 0:
			in.window = in.window[size:]
			return n
		case size < 0:
			in.fail(errMalformed)
			return 0
		case !in.need():
			return 0
		}
	}
}

func (in *input) zigzag() int64 {
	n := in.varint()
	return int64(n>>1) ^ -int64(n&1)
}

func (in *input) flag() bool {
	n := in.varint()
	if n > 1 {
		in.fail(errMalformed)
	}
	return n == 1
}

// appendBytes grows dst only as bytes come, whatever length the stream claims.
func (in *input) appendBytes(dst []byte, n int) []byte {
	for n > len(in.window) {
		dst, n, in.window = append(dst, in.window...), n-len(in.window), nil
		if !in.need() {
			return dst
		}
	}
	dst, in.window = append(dst, in.window[:n]...), in.window[n:]
	return dst
}
