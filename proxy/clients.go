package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sluice/protocol/wire"
)

// A client is an accepted connection.
type client struct {
	*wire.Conn
	listener *listener
	// crowded means that it came past limits.connections, and is to be told so.
	crowded bool
	// busyUntil is when a drain may close it, in Unix nanoseconds.
	busyUntil atomic.Int64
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

// isDeparture reports whether an error says no more than that a peer has gone.
func isDeparture(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, wire.ErrPeerGone) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// clients is the set of open connections.
type clients struct {
	mu       sync.Mutex
	open     map[*client]bool
	draining atomic.Bool
}

// add returns how many there are now.
func (s *clients) add(c *client) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[*client]bool{}
	}
	s.open[c] = true
	return len(s.open)
}

func (s *clients) remove(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, c)
}

// drain closes each connection once it is idle, and all of them after limit.
func (s *clients) drain(limit time.Duration) {
	s.draining.Store(true)
	for deadline, left := time.Now().Add(limit), 1; left > 0; {
		time.Sleep(10 * time.Millisecond)
		s.mu.Lock()
		for c := range s.open {
			if now := time.Now(); now.UnixNano() > c.busyUntil.Load() || now.After(deadline) {
				c.Close()
			}
		}
		left = len(s.open)
		s.mu.Unlock()
	}
}
