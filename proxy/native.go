package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"sluice/audit"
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
	// unread is the trace of a statement whose reply is passing unread.
	unread atomic.Pointer[trace]
	// compressed and refused describe the last query, and so the packets that follow it.
	compressed, refused bool
}

var errNotHTTP = errors.New("this port speaks ClickHouse's native protocol; HTTP needs a clickhouse-http listener")

func serveNative(ctx context.Context, c *client) error {
	if err := c.secure(); err != nil {
		return err
	}
	if first, err := c.Peek(1); err == nil && (first[0] == 'G' || first[0] == 'P') { // GET or POST, and no packet's code
		_, _ = io.WriteString(c, "HTTP/1.0 400 Bad Request\r\n\r\n"+prefix+errNotHTTP.Error()+"\n")
		c.Hangup()
		return errNotHTTP
	}
	n := &nativeSession{conn: c, client: clickhouse.NewConn(c.Conn)}
	err := n.logIn(ctx)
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
		n.endUnread(err)
		n.endStatement()
	}
	c.SetWriteDeadline(time.Now().Add(time.Second))
	if !isDeparture(err) && n.client.WriteException(exception(err)) == nil {
		c.Hangup()
	}
	return unlessLogged(err)
}

func (n *nativeSession) logIn(ctx context.Context) error {
	hello, err := n.client.ReadHello()
	if err != nil {
		return err
	}
	if n.client.SetDeadline(time.Time{}); n.conn.crowded {
		return errCrowded
	}
	if n.session, err = n.conn.logIn(ctx, cmp.Or(hello.User, "default"), equals(hello.Password)); err != nil {
		return err
	}
	if n.server, err = n.dialNative(ctx, hello); err != nil {
		return err
	}
	n.ask, n.isBusy = n.askInStep, n.conn.isBusy
	quotaKey, err := n.client.Welcome(n.server.Welcome, n.server.Revision)
	if err != nil {
		return err
	}
	return n.server.WriteQuotaKey(quotaKey)
}

// dialNative connects the session to ClickHouse. The connection is closed when the client's is.
func (s *session) dialNative(ctx context.Context, hello clickhouse.Hello) (*backend.NativeConn, error) {
	server, err := s.DialNative(ctx, s.Addresses, hello, s.account)
	if x, ok := clickhouse.ExceptionOf(err, clickhouse.AuthenticationFailed, clickhouse.UnknownUser, clickhouse.WrongPassword); ok {
		return nil, s.accountRefused(x.Message)
	} else if err != nil {
		return nil, err
	}
	s.address, s.native = server.Address, true
	s.origin.server.Store(server.Conn.Conn)
	s.publish()
	return server, nil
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
	n.adrift = n.adrift || n.pump.unread
	n.endUnread(nil)
	n.endStatement()
	n.client.SetStallLimit(n.gateway.config.Limits.StallTime)
	q, err := n.client.ReadQuery(int(n.gateway.config.Limits.StatementSize), func(name string) (clickhouse.Encoding, error) {
		return n.settingEncoding(ctx, name)
	})
	if n.client.SetStallLimit(0); errors.Is(err, clickhouse.ErrTooLarge) {
		n.recordRefusal("", errTooLarge)
		return errTooLarge
	} else if err != nil {
		return err
	}
	n.client.Shrink()
	n.compressed = q.Compressed
	b, t, err := n.prepare(ctx, q)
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
	n.running = b
	n.conn.queryID.Store(&b.id)
	if b.watched || t.series != nil { // the audit log wants its rows and outcome
		if err := n.getInStep(ctx); err != nil {
			t.end(0, err)
			return err
		}
		n.startPump(&watchedReply{b, t})
	} else {
		if n.adrift = true; n.pump.stopped {
			n.startPump(nil)
		}
		n.unread.Store(&t)
	}
	return n.server.WriteQuery(q)
}

// prepare plans q, and changes it into the query to send. With no binding and no error, Sluice has done all that q asks.
func (n *nativeSession) prepare(ctx context.Context, q *clickhouse.Query) (*binding, trace, error) {
	r := &rewrite.Request{Text: q.Text}
	for _, s := range q.Settings {
		r.Settings = append(r.Settings, rewrite.Pair{Name: s.Name, Value: s.Value})
	}
	for _, p := range q.Parameters {
		lexer := sqltext.NewLexer(p.Value, n.mode)
		r.Parameters = append(r.Parameters, rewrite.Pair{Name: p.Name, Value: n.mode.Value(lexer.Next())})
	}
	plan, err := n.admit(ctx, r)
	var t trace
	if err == nil {
		t, err = n.begin(q.Text, &plan)
	}
	if err != nil {
		return nil, t, err
	}
	if plan.Works() {
		if o, whole, err := n.workFor(ctx, q, &plan); err != nil || whole {
			t.end(o.rows, err)
			return nil, t, err
		} else if o.answer != "" {
			t = t.answered(o.rows)
		}
	}
	b, err := n.bind(ctx, &plan, q.ID)
	if err != nil {
		t.end(0, err)
		return nil, t, err
	}
	q.ID, q.Text = b.id, b.sql+plan.Rest
	if !plan.Unchanged() {
		q.MakeRoom()
	}
	return b, t, nil
}

func (n *nativeSession) endUnread(err error) {
	if t := n.unread.Swap(nil); t != nil {
		t.end(audit.UnknownRows, err)
	}
}

func (n *nativeSession) endStatement() {
	if n.running != nil {
		n.running.release()
		n.running = nil
	}
}
