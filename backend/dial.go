// Package backend connects to MySQL and ClickHouse, for sessions and for Sluice's own work.
package backend

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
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
	log   *slog.Logger
	// tls gives nil for a backend without.
	tls func() *tls.Config
	// health is by address. It and the Nodes outlive reloads.
	health map[string]*health
	// Nodes are the servers of a ClickHouse backend.
	Nodes []*Node
	// dropped are those of the last configuration that this one lacks.
	dropped []*Node
}

// New returns a Backend, which takes over what is known of its servers from last, if that is not nil. It connects to nothing yet.
func New(c *config.Backend, store *credentials.Store, log *slog.Logger, last *Backend) (*Backend, error) {
	b := &Backend{Backend: c, store: store, log: log, health: map[string]*health{}}
	var err error
	if b.tls, err = config.KeepLoaded(c.TLS.Load, log); err != nil {
		return nil, fmt.Errorf("backend %s: %w", c.Name, err)
	}
	last = cmp.Or(last, &Backend{})
	for _, address := range slices.Concat(c.Addresses, c.HTTPAddresses) {
		b.health[address] = cmp.Or(last.health[address], &health{known: make(chan struct{})})
	}
	b.dropped = slices.Clone(last.Nodes)
	for _, address := range c.Addresses {
		node := &Node{Address: address, idle: make(chan *NativeConn, maxIdle)}
		node.backend.Store(b)
		if i := slices.IndexFunc(b.dropped, func(n *Node) bool { return n.Address == address }); i >= 0 {
			node = b.dropped[i]
			b.dropped = slices.Delete(b.dropped, i, i+1)
		}
		b.Nodes = append(b.Nodes, node)
	}
	return b, nil
}

// Adopt makes the Nodes that were taken over connect as this Backend says.
func (b *Backend) Adopt() {
	for _, node := range slices.Concat(b.Nodes, b.dropped) {
		node.backend.Store(b)
		node.closeIdle()
	}
}

// CloseIdle closes the connections that are kept for Sluice's own work.
func (b *Backend) CloseIdle() {
	for _, node := range b.Nodes {
		node.closeIdle()
	}
}

func (b *Backend) tlsFor(address string) *tls.Config {
	c := b.tls()
	if c != nil && c.ServerName == "" {
		c = c.Clone()
		c.ServerName = hostOf(address)
	}
	return c
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // the configuration has been validated
	return host
}

// TryLogin logs in at one of Addresses, and out again.
func (b *Backend) TryLogin(ctx context.Context, address string, account credentials.Account) error {
	if b.Type == config.MySQL {
		server, err := b.DialMySQL(ctx, []string{address})
		if err != nil {
			return err
		}
		defer server.Quit()
		return server.LogInPlainly(account)
	}
	server, err := b.DialPlainly(ctx, []string{address}, account)
	if err == nil {
		server.Close()
	}
	return err
}

// dial tries the addresses in order, those that are down last, until greet succeeds on one. What greet
// returns for which refused is true ends the search: the next server would say the same.
func (b *Backend) dial(ctx context.Context, addresses []string, greet func(conn *wire.Conn, address string) error, refused func(error) bool) error {
	var failures []string
	for _, address := range b.upFirst(addresses) {
		socket, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
		if err == nil {
			conn := wire.NewConn(socket)
			conn.SetDeadline(time.Now().Add(connectTimeout))
			if err = greet(conn, address); err == nil {
				conn.SetDeadline(time.Time{})
				b.noteAnswer(ctx, address)
				return nil
			}
			if conn.Close(); refused(err) {
				b.noteAnswer(ctx, address)
				return err
			} else if errors.Is(err, os.ErrDeadlineExceeded) {
				err = fmt.Errorf("no greeting in %v; the server has hung, or the port is for another protocol", connectTimeout)
			}
			err = fmt.Errorf("%s: %w", address, err)
		}
		b.note(ctx, address, err)
		failures = append(failures, err.Error())
	}
	return b.unreachable(strings.Join(failures, "; "))
}

// unreachable takes its cause as text: wrapped, a broken connection would pass for a client's leaving.
func (b *Backend) unreachable(cause string) error {
	return fmt.Errorf("backend %s %w: %s", b.Name, ErrUnreachable, cause)
}

func (b *Backend) startTLS(conn *wire.Conn, address string) error {
	if b.TLS == nil {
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
