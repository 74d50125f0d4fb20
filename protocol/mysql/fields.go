package mysql

import (
	"bytes"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// fields takes values off the front of a payload. Once it runs short it yields
// zeros, and err reports it.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) err() error {
	if f.short {
		return ErrMalformed
	}
	return nil
}

func (f *fields) bytes(n uint64) []byte {
	if n > uint64(len(f.rest)) {
		f.short, f.rest = true, nil
		return nil
	}
	b := f.rest[:n]
	f.rest = f.rest[n:]
	return b
}

// fixed reads a little-endian integer of n bytes.
func (f *fields) fixed(n uint64) uint64 { return gomysql.FixedLengthInt(f.bytes(n)) }

// length reads a length-encoded integer.
func (f *fields) length() uint64 {
	switch first := f.fixed(1); first {
	case 0xFC:
		return f.fixed(2)
	case 0xFD:
		return f.fixed(3)
	case 0xFE:
		return f.fixed(8)
	default:
		return first
	}
}

// terminated reads up to a zero byte, or to the end: senders omit the last one.
func (f *fields) terminated() string {
	text, rest, _ := bytes.Cut(f.rest, []byte{0})
	f.rest = rest
	return string(text)
}

func appendTerminated(b []byte, text string) []byte { return append(append(b, text...), 0) }

func appendCounted(b, data []byte) []byte {
	return append(gomysql.AppendLengthEncodedInteger(b, uint64(len(data))), data...)
}
