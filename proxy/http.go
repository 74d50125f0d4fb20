package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"time"

	"sluice/protocol/chhttp"
	"sluice/rewrite"
)

// An httpConn is a client's connection, with one to the backend that lives as
// long. Each request logs in afresh, as on ClickHouse.
type httpConn struct {
	conn    *client
	client  *chhttp.Client
	backend *target
	server  *chhttp.Server
}

// An exchange is one request.
type exchange struct {
	*httpConn
	*session
	request *chhttp.Request
	started time.Time
	// done is the outcome of Sluice's own work for it.
	done  outcome
	trace trace
}

// errLast ends a connection whose last reply has been sent.
var errLast = fmt.Errorf("no more requests: %w", io.EOF)

func serveHTTP(ctx context.Context, c *client) error {
	if err := c.secure(); err != nil {
		return err
	}
	h := &httpConn{conn: c, client: chhttp.NewClient(c.Conn), backend: c.listener.target}
	err := c.repeat(func() error {
		r, err := h.nextRequest()
		switch {
		case err == nil:
			return (&exchange{httpConn: h, request: r, started: time.Now()}).serve(ctx)
		case causeOf(err) != rewrite.Unavailable:
			return cmp.Or(h.client.Unreadable().WriteError(httpError(err), chhttp.Packing{}, true), errLast)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return io.EOF
		}
		return err
	})
	if errors.Is(err, errLast) {
		c.Hangup()
	}
	return err
}

func (h *httpConn) nextRequest() (*chhttp.Request, error) {
	if g := h.backend.gateway; h.conn.identity.Load() == nil {
		h.conn.Ration(g.strangers, g.config.Limits.LoginTime)
	}
	// The backend's keep-alive time, which its replies announce, is the client's too.
	if h.conn.idle(); h.server != nil && !h.client.HasRequest() {
		if err := h.client.Await(h.server.Conn); err != nil {
			return nil, err
		}
	}
	h.conn.busy()
	if h.server == nil || !h.client.HasHead() {
		h.client.SetDeadline(time.Now().Add(h.backend.gateway.config.Limits.LoginTime))
		defer h.client.SetDeadline(time.Time{})
	}
	return h.client.ReadRequest()
}

func (e *exchange) serve(ctx context.Context) error {
	r := e.request
	switch path := r.URL.Path; {
	case e.conn.crowded:
		return e.refuse(errCrowded)
	case r.ContentLength == 0 && (r.Method == http.MethodOptions ||
		r.Method != http.MethodPost && (path == "/ping" || path == "/play" || path == "/" && len(r.Params) == 0)):
		// These run no query. The backend answers them, so that a balancer's /ping says something of it.
		r.Params = nil
		if err := e.connect(ctx); err != nil {
			return e.refuse(err)
		}
		return e.forward(ctx, &binding{}, func() error { return e.server.Send(r, "", "", "") }, false)
	case path != "/" && path != "/query":
		return e.refuse(rewrite.Refusef(rewrite.Unsupported, "only /, /ping and /play are served"))
	}

	name, password, err := r.TakeLogin()
	if err != nil {
		return e.refuse(&rewrite.Refusal{Cause: rewrite.BadLogin, Message: err.Error()})
	}
	if e.session, err = e.conn.logIn(ctx, name, equals(password)); err == nil {
		err = e.connect(ctx)
	}
	if err != nil {
		return e.refuse(err)
	}
	e.address, e.ask = e.server.Address, e.askOverHTTP
	// The backend keeps sessions by account, which users share.
	if id := r.Params.Get("session_id"); id != "" {
		r.Params.Set("session_id", fmt.Sprintf("%d:%s:%s", len(name), name, id))
		defer e.gateway.transfers.http.use(e.Name+"/"+r.Params.Get("session_id"), sessionTimeout(r.Params.Get("session_timeout")))()
	}
	if err = settleHeaders(r); err == nil {
		err = e.resumePolicies(r.Params.Get("session_id"), r.Params.Get("database"))
	}
	if err != nil {
		return e.refuse(err)
	}
	if err := r.Continue(); err != nil {
		return err
	}
	e.client.SetStallLimit(e.gateway.config.Limits.StallTime) // until Sluice has read all that it holds
	defer e.client.SetStallLimit(0)
	return e.query(ctx)
}

func (e *exchange) connect(ctx context.Context) error {
	if e.server != nil {
		return nil
	}
	return e.dial(ctx, e.backend.HTTPAddresses)
}

// dial replaces the connection to the backend. The last one is closed when the client's is.
func (e *exchange) dial(ctx context.Context, addresses []string) error {
	e.client.StepAside()
	server, err := e.backend.DialHTTP(ctx, addresses)
	if err != nil {
		return err
	}
	if e.server != nil {
		e.server.Close()
	}
	e.server = server
	e.conn.server.Store(server.Conn)
	return nil
}

// freshen replaces a connection to the backend that has idled during this request, since the backend hangs up on those.
func (e *exchange) freshen(ctx context.Context) error {
	if time.Since(e.started) <= time.Second {
		return nil
	}
	err := e.dial(ctx, []string{e.server.Address})
	if err == nil {
		e.started = time.Now()
	}
	return err
}

// isLast discards up to limit bytes of the body, and reports whether the connection must end after the reply.
func (e *exchange) isLast(limit int64) bool {
	return !e.request.Discard(limit) || e.request.Close || !e.request.ProtoAtLeast(1, 1) || e.conn.crowded
}

// refuse answers with an error. The connection lives on if the body can be read to its end.
func (e *exchange) refuse(reason error) error {
	if isDeparture(reason) {
		return reason
	}
	limit, failure, packing := int64(math.MaxInt64), httpError(reason), chhttp.Packing{}
	if e.session != nil {
		packing = e.request.TakePacking()
	} else {
		limit = 1 << 20
		e.client.SetDeadline(time.Now().Add(e.backend.gateway.config.Limits.LoginTime))
		defer e.client.SetDeadline(time.Time{})
	}
	last := e.isLast(limit)
	if err := e.request.WriteError(failure, packing, last); err != nil || !last {
		return err
	}
	return errLast
}

func (e *exchange) namedQueryID() string {
	return cmp.Or(e.request.Params.Get("query_id"), e.request.Header.Get("X-Clickhouse-Query-Id"))
}

// askOverHTTP runs a SELECT of one value in the request's database and session.
func (e *exchange) askOverHTTP(ctx context.Context, sql string) ([][]string, error) {
	params := url.Values{}
	for _, name := range []string{"session_id", "session_timeout", "database"} {
		if value := e.request.Params.Get(name); value != "" {
			params.Set(name, value)
		}
	}
	line, err := e.QueryHTTP(ctx, e.address, e.account, params, sql+" FORMAT RawBLOB")
	return [][]string{{line}}, err
}
