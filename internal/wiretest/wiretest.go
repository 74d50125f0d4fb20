// Package wiretest gives the protocols' tests a connection without a socket.
package wiretest

import (
	"bytes"
	"net"
	"time"

	"sluice/protocol/wire"
)

// Conn returns a connection that reads input and then ends, and what is written to it.
func Conn(input []byte) (*wire.Conn, *bytes.Buffer) {
	s := &script{in: bytes.NewReader(bytes.Clone(input))}
	return wire.NewConn(s), &s.out
}

type script struct {
	net.Conn
	in  *bytes.Reader
	out bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)    { return s.in.Read(p) }
func (s *script) Write(p []byte) (int, error)   { return s.out.Write(p) }
func (*script) RemoteAddr() net.Addr            { return &net.TCPAddr{} }
func (*script) SetReadDeadline(time.Time) error { return nil }
