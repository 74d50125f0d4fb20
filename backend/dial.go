// Package backend connects to MySQL and ClickHouse, for sessions and for Sluice's own work.
package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"sluice/config"
	"sluice/credentials"
	"sluice/protocol/wire"
)

// connectTimeout bounds reaching one address, and then again logging in there.
const connectTimeout = 3 * time.Second

// ErrUnreachable marks a failure to connect, as opposed to a refusal.
var ErrUnreachable = errors.New("cannot be reached")

// A Backend is a configured database.
type Backend struct {
	*config.Backend
	store *credentials.Store
	tls   *tls.Config
	// Nodes are the servers of a ClickHouse backend.
	Nodes []*Node
}

// New returns a Backend. It connects to nothing yet.
func New(c *config.Backend, store *credentials.Store) (*Backend, error) {
	b := &Backend{Backend: c, store: store}
	var err error
	if b.tls, err = c.TLS.Load(); err != nil {
		return nil, fmt.Errorf("backend %s: %w", c.Name, err)
	}
	for _, address := range c.Addresses {
		b.Nodes = append(b.Nodes, &Node{Address: address, backend: b, idle: make(chan *NativeConn, maxIdle)})
	}
	return b, nil
}

func (b *Backend) tlsFor(address string) *tls.Config {
	if b.tls == nil || b.tls.ServerName != "" {
		return b.tls
	}
	c := b.tls.Clone()
	c.ServerName = hostOf(address)
	return c
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // the configuration has been validated
	return host
}

// dial tries the addresses in order, until greet succeeds on one. What greet
// returns for which refused is true ends the search: the next server would say the same.
func (b *Backend) dial(ctx context.Context, addresses []string, greet func(conn *wire.Conn, address string) error, refused func(error) bool) error {
	var failures []string
	for _, address := range addresses {
		socket, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
		if err == nil {
			conn := wire.NewConn(socket)
			conn.SetDeadline(time.Now().Add(connectTimeout))
			if err = greet(conn, address); err == nil {
				conn.SetDeadline(time.Time{})
				return nil
			}
			if conn.Close(); refused(err) {
				return err
			}
			err = fmt.Errorf("%s: %w", address, err)
		}
		failures = append(failures, err.Error())
	}
	return b.unreachable(strings.Join(failures, "; "))
}

// unreachable takes its cause as text: wrapped, a broken connection would pass for a client's leaving.
func (b *Backend) unreachable(cause string) error {
	return fmt.Errorf("backend %s %w: %s", b.Name, ErrUnreachable, cause)
}

func (b *Backend) startTLS(conn *wire.Conn, address string) error {
	if b.tls == nil {
		return nil
	}
	return conn.StartTLS(tls.Client, b.tlsFor(address))
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// bound makes I/O on conn fail once ctx ends, until the returned function is called.
func bound(ctx context.Context, conn *wire.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, conn.Close)
}
