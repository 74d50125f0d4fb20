package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sluice/protocol/wire"
	"sluice/rewrite"
)

// A client is an accepted connection. Other goroutines may use its atomic fields, and those that never change.
type client struct {
	*wire.Conn
	listener  *listener
	id        uint32
	connected time.Time
	// crowded means that it came past limits.connections, and is to be told so.
	crowded bool
	// introduced means that it has named a user. It belongs to the session's goroutine.
	introduced bool
	// cancel ends the context that it is served in.
	cancel context.CancelCauseFunc
	// identity is nil until it has logged in.
	identity atomic.Pointer[identity]
	// server is its connection to the backend.
	server atomic.Pointer[wire.Conn]
	// busyUntil is when a drain may close it, in Unix nanoseconds.
	busyUntil atomic.Int64
	// queryID is that of its last ClickHouse statement, and interrupt cancels what Sluice is doing for it.
	queryID   atomic.Pointer[string]
	interrupt atomic.Pointer[context.CancelCauseFunc]
	tracing
}

func (c *client) busy() { c.busyUntil.Store(math.MaxInt64) }
func (c *client) idle() { c.busyUntil.Store(0) }

func (c *client) isBusy() bool { return c.busyUntil.Load() == math.MaxInt64 }

// probablyIdle is for a reply that was relayed unread, and seems to have ended. More of it would soon show.
func (c *client) probablyIdle() { c.busyUntil.Store(time.Now().Add(time.Second).UnixNano()) }

// secure runs the TLS handshake of a protocol that starts with it.
func (c *client) secure() error {
	if c.listener.tls == nil {
		return nil
	}
	return c.StartTLS(tls.Server, c.listener.tls)
}

// repeat calls step, which serves one request, until it fails. See wire.Conn.Repeat for what it must heed.
func (c *client) repeat(step func() error) error {
	return c.Repeat(func() *wire.Conn {
		if c.identity.Load() == nil || !c.listener.target.gateway.current.Load().config.IOURing {
			return nil
		}
		return c.server.Load()
	}, step)
}

// end closes both connections, which fails whatever waits on them.
func (c *client) end(cause error) {
	c.cancel(cause)
	c.Close()
	if server := c.server.Load(); server != nil {
		server.Close()
	}
}

// isDeparture reports whether an error says no more than that a peer has gone.
func isDeparture(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, wire.ErrPeerGone) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// clients is the set of open connections.
type clients struct {
	mu       sync.Mutex
	open     map[uint32]*client
	lastID   uint32
	draining atomic.Bool
}

// add gives c its id, and returns how many there are now.
func (s *clients) add(c *client) int {
	const ids = rewrite.LastSessionID - rewrite.FirstSessionID + 1
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil { // by starting anywhere, gateways behind one balancer keep their ids apart
		s.open, s.lastID = map[uint32]*client{}, rand.N[uint32](ids)
	}
	for c.id == 0 || s.open[c.id] != nil {
		s.lastID = (s.lastID + 1) % ids
		c.id = rewrite.FirstSessionID + s.lastID
	}
	c.connected, s.open[c.id] = time.Now(), c
	c.began.Store(int64(uptime()))
	return len(s.open)
}

func (s *clients) remove(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, c.id)
}

func (s *clients) all() []*client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.open))
}
