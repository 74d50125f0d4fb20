// Package mysql reads and writes the MySQL client/server protocol, from both ends.
//
// A packet is a run of frames, each with a three-byte length and a sequence
// number. Every frame but the last has the largest length.
package mysql

import (
	"errors"
	"fmt"
	"sync"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/wire"
)

const (
	headerSize = 4
	// MaxFrame is the longest payload of one frame.
	MaxFrame = 1<<24 - 1
)

// Errors in the stream itself. The connection cannot be used after either.
var (
	ErrMalformed = errors.New("malformed MySQL packet")
	ErrTooLarge  = errors.New("MySQL packet is too large")
)

// A Conn is one leg of a session.
type Conn struct {
	*wire.Conn
	// Capabilities are those that both ends agreed on.
	Capabilities Capabilities
	// sequence is the number of the next frame, in either direction.
	sequence byte
	// scramble is the one that a client was greeted with.
	scramble []byte
	// owed is what is left of the frame at which reading a packet stopped, and
	// continued says that more frames follow it.
	owed      uint64
	continued bool
	lenient   lenientWriter
}

// NewConn wraps a connection on which nothing has been said.
func NewConn(conn *wire.Conn) *Conn { return &Conn{Conn: conn} }

// NewCommand restarts the numbering, as each command does.
func (c *Conn) NewCommand() { c.sequence = 0 }

func frameLength(header []byte) int { return int(header[0]) | int(header[1])<<8 | int(header[2])<<16 }

// PeekFrame returns the next frame's length, and up to want bytes of its
// payload. They may be changed in place, and are valid until the next read.
func (c *Conn) PeekFrame(want int) (payload []byte, length int, err error) {
	header, err := c.Peek(headerSize)
	if err != nil {
		return nil, 0, err
	}
	if header[3] != c.sequence {
		return nil, 0, fmt.Errorf("%w: frame %d came in place of %d", ErrMalformed, header[3], c.sequence)
	}
	length = frameLength(header)
	frame, err := c.Peek(headerSize + min(length, want))
	if err != nil {
		return nil, 0, err
	}
	return frame[headerSize:], length, nil
}

// ReadPacket returns a packet's payload, valid until the next read. A packet
// longer than limit gives ErrTooLarge; SkipRest then gets past it.
func (c *Conn) ReadPacket(limit int) ([]byte, error) {
	var whole []byte
	for {
		_, length, err := c.PeekFrame(0)
		if err != nil {
			return nil, err
		}
		c.sequence++
		if len(whole)+length > limit {
			c.owed, c.continued = uint64(headerSize+length), length == MaxFrame
			return nil, ErrTooLarge
		}
		frame, err := c.Next(headerSize + length)
		if err != nil {
			return nil, err
		}
		if whole == nil && length < MaxFrame {
			return frame[headerSize:], nil
		}
		if whole = append(whole, frame[headerSize:]...); length < MaxFrame {
			return whole, nil
		}
	}
}

// WritePacket sends a payload.
func (c *Conn) WritePacket(payload []byte) error {
	return c.writeFrames(append(make([]byte, headerSize, headerSize+len(payload)), payload...))
}

// writeFrames sends a payload that follows room for a header. Each later header overwrites bytes that have been sent.
func (c *Conn) writeFrames(packet []byte) error {
	for {
		n := min(len(packet)-headerSize, MaxFrame)
		packet[0], packet[1], packet[2], packet[3] = byte(n), byte(n>>8), byte(n>>16), c.sequence
		c.sequence++
		if _, err := c.Write(packet[:headerSize+n]); err != nil || n < MaxFrame {
			return err
		}
		packet = packet[n:]
	}
}

// WriteCommand starts a command.
func (c *Conn) WriteCommand(command byte, argument string) error {
	c.NewCommand()
	packet := commandBuffers.Get().(*[]byte)
	*packet = append(append((*packet)[:0], 0, 0, 0, 0, command), argument...)
	if cap(*packet) < MaxFrame {
		defer commandBuffers.Put(packet)
	}
	return c.writeFrames(*packet)
}

var commandBuffers = sync.Pool{New: func() any { return new([]byte) }}

// pass consumes a packet of any size, and numbers its frames as those of to.
// It returns the length of the first.
func (c *Conn) pass(to *Conn) (first int, err error) {
	for i := 0; ; i++ {
		_, length, err := c.PeekFrame(0)
		if err != nil {
			return 0, err
		}
		if i == 0 {
			first = length
		}
		c.sequence++
		if to != nil {
			c.Buffered()[3] = to.sequence
			to.sequence++
		}
		if err := c.Skip(uint64(headerSize + length)); err != nil || length < MaxFrame {
			return first, err
		}
	}
}

// SkipRest consumes what is left of a packet that was too large.
func (c *Conn) SkipRest() error {
	if err := c.Skip(c.owed); err != nil || !c.continued {
		return err
	}
	return c.SkipPacket()
}

// SkipPacket consumes a packet of any size.
func (c *Conn) SkipPacket() error {
	_, err := c.pass(nil)
	return err
}

// RelayCommand streams the client's next packet to server, as a new command. If
// the server stops taking it, the rest is still consumed, so that the client can be answered.
func (c *Conn) RelayCommand(server *Conn) (lost, err error) {
	server.NewCommand()
	c.lenient = lenientWriter{sink: server}
	err = c.Relay(&c.lenient, func() error {
		_, err := c.pass(server)
		return err
	})
	return c.lenient.err, err
}

// A lenientWriter remembers its sink's failure, and from then on discards.
type lenientWriter struct {
	sink *Conn
	err  error
}

func (w *lenientWriter) Write(p []byte) (int, error) {
	if w.err == nil {
		_, w.err = w.sink.Write(p)
	}
	return len(p), nil
}

// Quit says goodbye, which keeps the server from logging an aborted connection, and closes.
func (c *Conn) Quit() {
	_ = c.WriteCommand(gomysql.COM_QUIT, "")
	c.Close()
}
