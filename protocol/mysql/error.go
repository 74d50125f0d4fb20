package mysql

import (
	"encoding/binary"
	"errors"
	"fmt"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// An Error is an ERR packet.
type Error struct {
	Code uint16
	// State is empty in an error that takes the place of the greeting.
	State   string
	Message string
}

// NewError returns an Error with the SQLSTATE that MySQL gives that code.
func NewError(code uint16, message string) *Error {
	return &Error{code, gomysql.NewError(code, message).State, message}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (error %d)", e.Message, e.Code) }

// WriteError sends e.
func (c *Conn) WriteError(e *Error) error {
	payload := binary.LittleEndian.AppendUint16([]byte{gomysql.ERR_HEADER}, e.Code)
	if c.Capabilities.Has(gomysql.CLIENT_PROTOCOL_41) && e.State != "" {
		payload = append(append(payload, '#'), e.State...)
	}
	return c.WritePacket(append(payload, e.Message...))
}

// readReply reads a packet, and turns an ERR packet into an *Error.
func (c *Conn) readReply(limit int) ([]byte, error) {
	payload, err := c.ReadPacket(limit)
	switch {
	case err != nil:
		return nil, err
	case len(payload) == 0:
		return nil, ErrMalformed
	case payload[0] != gomysql.ERR_HEADER:
		return payload, nil
	}
	f := fields{rest: payload[1:]}
	e := &Error{Code: uint16(f.fixed(2))}
	if len(f.rest) >= 6 && f.rest[0] == '#' {
		e.State = string(f.bytes(6)[1:])
	}
	e.Message = string(f.rest)
	return nil, e
}

// LastError returns the error that a server sent before it stopped taking a command, if any.
func (c *Conn) LastError() *Error {
	if header, err := c.Peek(headerSize); err == nil {
		c.sequence = header[3]
	}
	_, err := c.readReply(maxLoginPacket)
	last, _ := errors.AsType[*Error](err)
	return last
}
