package wire

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// patience is how long Await waits before it starts to watch the peer too. Its timer
// wakes a busy connection this often, which adds up when there are hundreds.
const patience = 400 * time.Millisecond

// ErrPeerGone is Await's report that the other connection has ended.
var ErrPeerGone = errors.New("the other side closed its connection")

// ErrStalled ends a read that passes the limit of SetStallLimit.
var ErrStalled = errors.New("the client fell silent in the middle of a statement; see limits.stall_time")

// A Conn is a connection with a Reader. Writes are not buffered.
//
// One goroutine may read while another writes, and any may close.
type Conn struct {
	*Reader
	tcp  net.Conn
	peer string
	// stream is tcp, or TLS over it.
	stream net.Conn
	// armed means that the read deadline is Await's. It stays set between calls,
	// which spares a busy connection two timer updates for each statement.
	armed bool
	// awaiting means that the read in progress is Await's, which wants to see it pass.
	awaiting bool
	// stallLimit, if set, is how long one read may wait.
	stallLimit time.Duration
	stalled    bool
	share      share
	// calm counts the steps of Repeat since it last waited long, or had a deadline other than Await's.
	calm int
}

// NewConn wraps a connected socket.
func NewConn(socket net.Conn) *Conn {
	socket = fastSocket(socket)
	c := &Conn{tcp: socket, peer: socket.RemoteAddr().String(), stream: socket}
	c.Reader = NewReader(source{c})
	return c
}

// source reads for a Conn's Reader, under the limits that are in force.
type source struct{ c *Conn }

func (p source) Read(b []byte) (int, error) {
	switch {
	case p.c.share.ration != nil:
		return p.c.readRationed(b)
	case p.c.stallLimit > 0:
		return p.c.readSoon(b)
	}
	return p.c.readPatiently(b)
}

// readPatiently hides Await's deadline from every other read.
func (c *Conn) readPatiently(b []byte) (int, error) {
	n, err := c.stream.Read(b)
	if err != nil && c.armed && !c.awaiting && errors.Is(err, os.ErrDeadlineExceeded) {
		c.arm(time.Time{})
		return c.stream.Read(b)
	}
	return n, err
}

// SetStallLimit makes a read that waits for so long fail with ErrStalled, until it is
// called with zero. It is for the middle of a message, and costs nothing if that is buffered.
func (c *Conn) SetStallLimit(limit time.Duration) { c.stallLimit = limit }

func (c *Conn) readSoon(b []byte) (int, error) {
	if c.stalled {
		return 0, ErrStalled
	}
	c.SetReadDeadline(time.Now().Add(c.stallLimit))
	defer c.SetReadDeadline(time.Time{})
	n, err := c.stream.Read(b)
	if c.stalled = errors.Is(err, os.ErrDeadlineExceeded); c.stalled {
		err = ErrStalled
	}
	return n, err
}

// Write implements io.Writer.
func (c *Conn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// Close ends the connection, and any read or write that is waiting on it.
func (c *Conn) Close() { _ = c.tcp.Close() }

// Hangup ends the connection once the peer has had a moment to read what was
// written. Closing with input unread would reset it, and lose a last error.
func (c *Conn) Hangup() {
	c.SetDeadline(time.Now().Add(time.Second))
	for _, layer := range []net.Conn{c.stream, c.tcp} {
		if half, ok := layer.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}
	_, _ = io.Copy(io.Discard, c.tcp)
	c.Close()
}

// RemoteAddr is the peer's address.
func (c *Conn) RemoteAddr() string { return c.peer }

// SetDeadline limits reads and writes. The zero time lifts the limit.
func (c *Conn) SetDeadline(t time.Time) {
	_ = c.tcp.SetDeadline(t) // it fails only once closed, as the next read will
	c.armed, c.calm = false, 0
}

// SetReadDeadline limits reads.
func (c *Conn) SetReadDeadline(t time.Time) {
	_ = c.tcp.SetReadDeadline(t)
	c.armed, c.calm = false, 0
}

// SetWriteDeadline limits writes.
func (c *Conn) SetWriteDeadline(t time.Time) { _ = c.tcp.SetWriteDeadline(t) }

// Interrupt makes another goroutine's read fail with os.ErrDeadlineExceeded.
// That goroutine must have called SetReadDeadline since it last used Await.
// Nothing is lost, and reads work again after SetReadDeadline.
func (c *Conn) Interrupt() { _ = c.tcp.SetReadDeadline(time.Unix(1, 0)) }

// StartTLS runs a handshake, with tls.Client or tls.Server as side, and
// encrypts all that follows.
func (c *Conn) StartTLS(side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) error {
	// A MySQL client sends its TLS hello right behind the request for TLS.
	early := bytes.Clone(c.Buffered())
	c.Advance(len(early))
	secure := side(prefixedConn{c.stream, io.MultiReader(bytes.NewReader(early), c.stream)}, config)
	c.stream = secure
	return secure.Handshake()
}

// Secure reports whether StartTLS has run.
func (c *Conn) Secure() bool {
	_, ok := c.stream.(*tls.Conn)
	return ok
}

// PeerCertificate returns the certificate that the peer has shown and an authority has vouched for, or nil.
func (c *Conn) PeerCertificate() *x509.Certificate {
	if secure, ok := c.stream.(*tls.Conn); ok {
		if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
			return chains[0][0]
		}
	}
	return nil
}

type prefixedConn struct {
	net.Conn
	reader io.Reader
}

func (c prefixedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Await waits until c has input, or returns ErrPeerGone if peer ends first.
// No other goroutine may be reading either.
//
// A session is one goroutine that reads its two connections in turn. Await
// lends it a second one only when a wait grows long, so that a client that
// leaves, or a backend that hangs up, is noticed at no cost to quick exchanges.
func (c *Conn) Await(peer *Conn) error {
	if c.keeps = true; len(c.Buffered()) > 0 {
		return nil
	}
	for fresh := false; !fresh; {
		if fresh = !c.armed; fresh {
			c.arm(time.Now().Add(patience))
		}
		c.awaiting = true
		_, err := c.Peek(1)
		c.awaiting = false
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		c.arm(time.Time{})
	}
	return c.awaitWatching(peer)
}

// arm sets Await's deadline, or with the zero time lifts it. That says nothing of how busy the session is.
func (c *Conn) arm(t time.Time) {
	_ = c.tcp.SetReadDeadline(t)
	c.armed = !t.IsZero()
}

// expireAwait has an Await that is under way set its deadline afresh.
func (c *Conn) expireAwait() {
	c.Interrupt()
	c.armed = true
}

func (c *Conn) awaitWatching(peer *Conn) error {
	c.Shrink()
	peer.Shrink()
	peer.SetReadDeadline(time.Time{})
	gone := make(chan bool, 1)
	go func() {
		// What the peer sends early stays buffered. Past smallSize it is plainly alive.
		_, err := peer.Peek(smallSize)
		ended := err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
		if ended {
			c.Interrupt()
		}
		gone <- ended
	}()
	_, err := c.Peek(1)
	peer.Interrupt()
	ended := <-gone
	peer.SetReadDeadline(time.Time{})
	c.SetReadDeadline(time.Time{})
	if ended && err != nil {
		return ErrPeerGone
	}
	return err
}
