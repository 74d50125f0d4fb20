package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"sluice/audit"
	"sluice/config"
	"sluice/protocol/wire"
)

// A server runs one Gateway after another. Only the goroutine of Serve uses it.
type server struct {
	*process
	// sockets are by address.
	sockets  map[string]net.Listener
	sessions sync.WaitGroup
	// stopUpkeep ends the background work of the current Gateway, and upkeepDone is closed once it has.
	stopUpkeep context.CancelFunc
	upkeepDone chan struct{}
}

// Serve runs the gateway until stop is closed, and then lets running statements
// finish. For each of the hangups it changes to the configuration that load gives.
func (g *Gateway) Serve(ctx context.Context, stop <-chan struct{}, hangups <-chan os.Signal, load func() (*config.Config, error)) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	g.audit, g.metrics = audit.New(g.id, g.log), newMetrics(g.process)
	defer func() { err = errors.Join(err, g.audit.Close()) }()
	s := &server{process: g.process}
	sockets, err := s.prepare(ctx, g)
	if err != nil {
		return err
	}
	closeAdmin, err := g.serveAdmin(ctx)
	if err != nil {
		closeSockets(sockets, nil)
		return err
	}
	defer closeAdmin()
	g.audit.Open(g.config.Audit)
	g.audit.Write(&audit.Entry{Event: audit.Start, Outcome: audit.OK})
	g.store.Prefetch()
	s.install(ctx, g, sockets)
	go g.announceLongStatements(ctx)

	for running := true; running; {
		select {
		case <-hangups:
			s.reload(ctx, load)
		case <-stop:
			running = false
		}
	}
	g = g.current.Load()
	g.log.Info("draining")
	g.clients.draining.Store(true)
	closeSockets(s.sockets, nil)
	g.drain(ctx, &s.sessions)
	s.stopUpkeep()
	<-s.upkeepDone
	for _, t := range g.targets {
		t.retire(ctx)
	}
	g.audit.Write(&audit.Entry{Event: audit.Stop, Outcome: audit.OK})
	return nil
}

// prepare does all that can fail in serving g, and returns its sockets. No client can tell yet.
func (s *server) prepare(ctx context.Context, g *Gateway) (map[string]net.Listener, error) {
	if err := audit.Try(g.config.Audit); err != nil {
		return nil, err
	}
	g.listeners = map[string]*listener{}
	sockets := map[string]net.Listener{}
	for _, c := range g.config.Listeners {
		l, err := g.newListener(c)
		socket := s.sockets[c.Address]
		if err == nil && socket == nil {
			socket, err = new(net.ListenConfig).Listen(ctx, "tcp", c.Address)
		}
		if err != nil {
			closeSockets(sockets, s.sockets)
			return nil, fmt.Errorf("listener %s: %w", c.Address, err)
		}
		g.listeners[c.Address], sockets[c.Address] = l, socket
	}
	return sockets, nil
}

func closeSockets(sockets, except map[string]net.Listener) {
	for address, socket := range sockets {
		if except[address] == nil {
			_ = socket.Close()
		}
	}
}

// install makes a prepared Gateway the current one.
func (s *server) install(ctx context.Context, g *Gateway, sockets map[string]net.Listener) {
	for _, t := range g.targets {
		t.Adopt()
	}
	last := s.current.Swap(g)
	closeSockets(s.sockets, sockets)
	for _, c := range g.config.Listeners {
		if socket := sockets[c.Address]; s.sockets[c.Address] == nil {
			s.log.Info("listening", "protocol", c.Protocol, "address", socket.Addr().String(), "backend", c.Backend)
			s.sessions.Go(func() { s.accept(ctx, c.Address, socket) })
		}
	}
	s.sockets = sockets

	lastDone, done := s.upkeepDone, make(chan struct{})
	if lastDone != nil {
		s.stopUpkeep()
	}
	upkeep, cancel := context.WithCancel(ctx)
	s.stopUpkeep, s.upkeepDone = cancel, done
	go func() {
		defer close(done)
		var work sync.WaitGroup
		defer work.Wait()
		for _, t := range g.targets {
			work.Go(func() { t.WatchHealth(upkeep) })
		}
		if lastDone != nil { // the rest must not run twice at once
			<-lastDone
		}
		work.Go(func() { g.recoverTransfers(upkeep) })
		for _, t := range g.targets {
			if t.keeper != nil {
				work.Go(func() { t.keeper.Run(upkeep) })
			}
		}
		for _, t := range last.targets {
			if g.targetLike(t.Backend.Backend) == nil {
				work.Go(func() { t.retire(ctx) })
			}
		}
	}()
}

// retire removes what the gateway has left on a backend that it serves no longer.
func (t *target) retire(ctx context.Context) {
	defer t.CloseIdle()
	if t.keeper == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if err := t.keeper.Close(ctx); err != nil {
		t.gateway.log.Warn("some call collections remain, for a later sweep", "backend", t.Name, "error", err)
	}
}

func (s *server) accept(ctx context.Context, address string, sockets net.Listener) {
	for {
		socket, err := sockets.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, most likely
			s.log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		} else if l := s.current.Load().listeners[address]; l == nil { // a reload is about to close it
			_ = socket.Close()
		} else {
			s.sessions.Go(func() { l.target.gateway.serveClient(ctx, &client{Conn: wire.NewConn(socket), listener: l}) })
		}
	}
}

func (g *Gateway) serveClient(ctx context.Context, c *client) {
	ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.end(net.ErrClosed)
	defer g.contain(c)
	c.crowded = g.clients.add(c) > g.config.Limits.Connections
	defer g.clients.remove(c)
	c.SetDeadline(time.Now().Add(g.config.Limits.LoginTime))
	c.Ration(g.strangers, g.config.Limits.LoginTime)
	defer c.Ration(nil, 0)
	if c.crowded {
		g.metrics.refusals.WithLabelValues(c.listener.target.Name, "connections").Inc()
	}
	switch err := c.listener.route(ctx, c); {
	case err == nil, isDeparture(err), ctx.Err() != nil:
	case !c.introduced && !c.crowded: // as when its TLS handshake fails
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("no login within limits.login_time; this port speaks the protocol %s", c.listener.protocol)
		}
		g.recordLogin(c, "", "", false, err)
	default:
		g.log.Warn("connection ended", "session", c.id, "client", c.RemoteAddr(), "backend", c.listener.target.Name, "error", err)
	}
}

// contain, when deferred, keeps a panic to the connection that caused it.
func (p *process) contain(c *client) {
	if cause := recover(); cause != nil {
		c.end(net.ErrClosed)
		p.metrics.panics.Inc()
		p.log.Error("panic", "session", c.id, "client", c.RemoteAddr(), "cause", cause, "stack", string(debug.Stack()))
	}
}

// drain closes each connection once it is idle, and ends what still runs after limits.drain_time.
func (g *Gateway) drain(ctx context.Context, sessions *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		sessions.Wait()
		close(done)
	}()
	late := time.After(g.config.Limits.DrainTime)
	for {
		select {
		case <-done:
			return
		case <-late:
			g.log.Warn("ending the statements that outlast limits.drain_time")
			endAll(ctx, g.clients.all(), func(*client) error { return errCancelled })
		case <-time.After(10 * time.Millisecond):
		}
		for _, c := range g.clients.all() {
			if time.Now().UnixNano() > c.busyUntil.Load() && !c.Behind() {
				c.Close()
			}
		}
	}
}
