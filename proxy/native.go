package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/backend"
	"sluice/protocol/clickhouse"
	"sluice/rewrite"
	"sluice/sqltext"
)

// A nativeSession is a client and its connection to the backend, on one revision.
//
// This goroutine walks all that the client sends. Another relays replies,
// because a client cancels, and sends data, while the server is talking.
type nativeSession struct {
	*session
	conn   *client
	client *clickhouse.Conn
	server *backend.NativeConn
	pump   *pump
	// adrift means that replies have passed unread since the last known end of one.
	adrift bool
	// running is the last statement sent.
	running *binding
	// compressed and refused describe the last query, and so the packets that follow it.
	compressed, refused bool
}

func serveNative(ctx context.Context, c *client) error {
	if err := c.secure(); err != nil {
		return err
	}
	n := &nativeSession{conn: c, client: clickhouse.NewConn(c.Conn)}
	err := n.logIn(ctx)
	if n.server != nil {
		defer n.server.Close()
	}
	if err == nil {
		n.startPump(nil)
		for err == nil {
			err = n.packet(ctx)
		}
		// Closing is also how a query is cancelled, and how an unfinished INSERT is failed.
		n.server.Close()
		n.client.SetWriteDeadline(time.Now().Add(time.Second))
		if lost := n.pump.wait(); lost != nil && !isDeparture(lost) {
			err = lost
		}
		n.endStatement()
	}
	if !isDeparture(err) && n.client.WriteException(exception(err)) == nil {
		c.Hangup()
	}
	return unlessLogged(err)
}

func (n *nativeSession) logIn(ctx context.Context) error {
	t := n.conn.listener.target
	hello, err := n.client.ReadHello()
	if err != nil {
		return err
	}
	if n.client.SetDeadline(time.Time{}); n.conn.crowded {
		return errCrowded
	}
	if n.session, err = t.logIn(ctx, cmp.Or(hello.User, "default"), n.client.RemoteAddr(), equals(hello.Password)); err != nil {
		return err
	}
	n.server, err = t.DialNative(ctx, t.Addresses, hello, n.account)
	if x, ok := clickhouse.ExceptionOf(err, clickhouse.AuthenticationFailed, clickhouse.UnknownUser, clickhouse.WrongPassword); ok {
		return n.accountRefused(x.Message)
	} else if err != nil {
		return err
	}
	n.address, n.native, n.ask, n.isBusy = n.server.Address, true, n.askInStep, n.conn.isBusy
	quotaKey, err := n.client.Welcome(n.server.Welcome, n.server.Revision)
	if err != nil {
		return err
	}
	return n.server.WriteQuotaKey(quotaKey)
}

func (n *nativeSession) packet(ctx context.Context) error {
	code, err := n.client.PeekPacket()
	if err != nil {
		return err
	}
	if code == clickhouse.ClientQuery {
		n.conn.busy()
		return n.query(ctx)
	}
	skip := func() error { return n.client.SkipPacket(n.compressed) }
	if n.refused && code != clickhouse.ClientPing && code != clickhouse.ClientTablesStatus {
		return skip()
	}
	n.adrift = n.adrift || code == clickhouse.ClientTablesStatus
	return n.client.Relay(n.server, skip)
}

func (n *nativeSession) query(ctx context.Context) error {
	if !n.pump.finished.Load() {
		return fmt.Errorf("%w: a query came before the last one had ended", clickhouse.ErrMalformed)
	}
	n.endStatement()
	q, err := n.client.ReadQuery(int(n.gateway.config.Limits.StatementSize), func(name string) (clickhouse.Encoding, error) {
		return n.settingEncoding(ctx, name)
	})
	if errors.Is(err, clickhouse.ErrTooLarge) {
		return errTooLarge
	} else if err != nil {
		return err
	}
	n.client.Shrink()
	n.compressed = q.Compressed
	b, err := n.prepare(ctx, q)
	if n.refused = b == nil; n.refused {
		if lost := n.stopPump(); lost != nil {
			return lost
		}
		defer n.startPump(nil)
		defer n.conn.idle()
		if err == nil {
			return n.client.WriteEnd()
		}
		return n.client.WriteException(exception(err))
	}
	if n.running = b; b.watched {
		if err := n.getInStep(ctx); err != nil {
			return err
		}
		n.startPump(b)
	} else if n.adrift = true; n.pump.stopped {
		n.startPump(nil)
	}
	return n.server.WriteQuery(q)
}

// prepare plans q, and changes it into the query to send. With no binding and no error, Sluice has done all that q asks.
func (n *nativeSession) prepare(ctx context.Context, q *clickhouse.Query) (*binding, error) {
	r := &rewrite.Request{Text: q.Text}
	for _, s := range q.Settings {
		r.Settings = append(r.Settings, rewrite.Pair{Name: s.Name, Value: s.Value})
	}
	for _, p := range q.Parameters {
		lexer := sqltext.NewLexer(p.Value, n.mode)
		r.Parameters = append(r.Parameters, rewrite.Pair{Name: p.Name, Value: n.mode.Value(lexer.Next())})
	}
	plan, err := n.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	if plan.Works() {
		if _, whole, err := n.workFor(ctx, q, &plan); err != nil || whole {
			return nil, err
		}
	}
	b, err := n.bind(ctx, &plan, q.ID)
	if err == nil {
		q.ID, q.Text = b.id, b.sql+plan.Rest
	}
	return b, err
}

func (n *nativeSession) endStatement() {
	if n.running != nil {
		n.running.release()
		n.running = nil
	}
}
