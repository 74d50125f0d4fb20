package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"sluice/config"
	"sluice/protocol/wire"
)

// drainTime is how long running statements get to finish at shutdown.
const drainTime = 30 * time.Second

// A listener is an open address, and the route that it starts.
type listener struct {
	net.Listener
	target *target
	tls    *tls.Config
	route  func(context.Context, *client) error
	// requireTLS applies to MySQL, where it is the client that asks for TLS.
	requireTLS bool
}

var routes = map[string]func(context.Context, *client) error{
	config.MySQL: serveMySQL, config.ClickHouse: serveNative, config.ClickHouseHTTP: serveHTTP,
}

// Serve runs the gateway until stop is closed, and then lets running statements finish.
func (g *Gateway) Serve(ctx context.Context, stop <-chan struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var listeners []*listener
	closeAll := func() {
		for _, l := range listeners {
			_ = l.Close()
		}
	}
	defer closeAll()
	for _, c := range g.config.Listeners {
		l, err := g.listen(ctx, c)
		if err != nil {
			return fmt.Errorf("listener %s: %w", c.Address, err)
		}
		listeners = append(listeners, l)
	}
	closeAdmin, err := g.serveAdmin(ctx)
	if err != nil {
		return err
	}
	defer closeAdmin()

	g.store.Prefetch()
	var keepers, sessions sync.WaitGroup
	keepers.Go(func() { g.recoverTransfers(ctx) })
	for _, t := range g.targets {
		if t.keeper != nil {
			keepers.Go(func() { t.keeper.Run(ctx) })
		}
	}
	for i, l := range listeners {
		c := g.config.Listeners[i]
		g.log.Info("listening", "protocol", c.Protocol, "address", l.Addr().String(), "backend", c.Backend)
		sessions.Go(func() { g.accept(ctx, l, &sessions) })
	}

	<-stop
	g.log.Info("draining")
	closeAll()
	g.clients.drain(drainTime)
	sessions.Wait()
	cancel()
	keepers.Wait()
	g.dropCollections(context.WithoutCancel(ctx))
	return nil
}

func (g *Gateway) dropCollections(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	for _, t := range g.targets {
		if t.keeper == nil {
			continue
		}
		if err := t.keeper.Close(ctx); err != nil {
			g.log.Warn("some call collections remain, for a later sweep", "backend", t.Name, "error", err)
		}
	}
}

func (g *Gateway) listen(ctx context.Context, c *config.Listener) (*listener, error) {
	l := &listener{target: g.targets[c.Backend], route: routes[c.Protocol], requireTLS: c.TLS != nil && (!c.Plaintext || c.TLS.ClientCA != "")}
	var err error
	if l.tls, err = c.TLS.Load(); err != nil {
		return nil, err
	}
	l.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", c.Address)
	return l, err
}

func (g *Gateway) accept(ctx context.Context, l *listener, sessions *sync.WaitGroup) {
	for {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, most likely
			g.log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		sessions.Go(func() { g.serveClient(ctx, &client{Conn: wire.NewConn(socket), listener: l}) })
	}
}

func (g *Gateway) serveClient(ctx context.Context, c *client) {
	defer c.Close()
	defer g.contain(c)
	c.crowded = g.clients.add(c) > g.config.Limits.Connections
	defer g.clients.remove(c)
	c.SetDeadline(time.Now().Add(g.config.Limits.LoginTime))
	if err := c.listener.route(ctx, c); err != nil && !isDeparture(err) {
		g.log.Warn("connection ended", "client", c.RemoteAddr(), "backend", c.listener.target.Name, "error", err)
	}
}

// contain, when deferred, keeps a panic to the connection that caused it.
func (g *Gateway) contain(c *client) {
	if cause := recover(); cause != nil {
		c.Close()
		g.log.Error("panic", "client", c.RemoteAddr(), "cause", cause, "stack", string(debug.Stack()))
	}
}
