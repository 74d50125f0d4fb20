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
	"sluice/protocol/wire"
	"sluice/rewrite"
)

// An httpConn is a client's connection, with one to the backend that lives as
// long. Each request logs in afresh, as on ClickHouse.
type httpConn struct {
	conn   *client
	client *chhttp.Client
	target *target
	server *chhttp.Server
}

// An exchange is one request.
type exchange struct {
	*httpConn
	*session
	request *chhttp.Request
	started time.Time
}

// errLast ends a connection whose last reply has been sent.
var errLast = fmt.Errorf("no more requests: %w", io.EOF)

func serveHTTP(ctx context.Context, c *client) error {
	if err := c.secure(); err != nil {
		return err
	}
	h := &httpConn{conn: c, client: chhttp.NewClient(c.Conn), target: c.listener.target}
	defer func() {
		if h.server != nil {
			h.server.Close()
		}
	}()
	for {
		r, err := h.nextRequest()
		switch {
		case err == nil:
			err = (&exchange{httpConn: h, request: r, started: time.Now()}).serve(ctx)
		case causeOf(err) != rewrite.Unavailable:
			err = cmp.Or(h.client.Unreadable().WriteError(httpError(err), chhttp.Packing{}, true), errLast)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil
		}
		if errors.Is(err, errLast) {
			c.Hangup()
		}
		if err != nil {
			return err
		}
	}
}

func (h *httpConn) nextRequest() (*chhttp.Request, error) {
	// The backend's keep-alive time, which its replies announce, is the client's too.
	if h.conn.idle(); h.server != nil && !h.client.HasRequest() {
		if err := h.client.Await(h.server.Conn); err != nil {
			return nil, err
		}
	}
	h.conn.busy()
	if h.server == nil || !h.client.HasHead() {
		h.client.SetDeadline(time.Now().Add(h.target.gateway.config.Limits.LoginTime))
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
	if e.session, err = e.httpConn.target.logIn(ctx, name, e.client.RemoteAddr(), equals(password)); err == nil {
		err = e.connect(ctx)
	}
	if err != nil {
		return e.refuse(err)
	}
	e.address, e.ask = e.server.Address, e.askOverHTTP
	// The backend keeps sessions by account, which users share.
	if id := r.Params.Get("session_id"); id != "" {
		r.Params.Set("session_id", fmt.Sprintf("%d:%s:%s", len(name), name, id))
	}
	if err := r.Continue(); err != nil {
		return err
	}
	return e.query(ctx)
}

func (e *exchange) connect(ctx context.Context) (err error) {
	if e.server == nil {
		e.server, err = e.httpConn.target.DialHTTP(ctx, e.httpConn.target.HTTPAddresses)
	}
	return err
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
		e.client.SetDeadline(time.Now().Add(e.httpConn.target.gateway.config.Limits.LoginTime))
		defer e.client.SetDeadline(time.Time{})
	}
	last := !e.request.Discard(limit) || e.request.Close || !e.request.ProtoAtLeast(1, 1) || e.conn.crowded
	if err := e.request.WriteError(failure, packing, last); err != nil || !last {
		return err
	}
	return errLast
}

// forward sends a request and relays its reply. If the client leaves first, it ends the query.
func (e *exchange) forward(ctx context.Context, b *binding, send func() error, streams bool) error {
	defer b.release()
	// The backend hangs up on a connection that idles, as this one has while a slow body came in.
	if time.Since(e.started) > time.Second {
		fresh, err := e.httpConn.target.DialHTTP(ctx, []string{e.server.Address})
		if err != nil {
			return e.refuse(err)
		}
		e.server.Close()
		e.server = fresh
	}
	var filter *chhttp.Filter
	if b.watched {
		filter = &chhttp.Filter{Packing: e.request.TakePacking(), Wary: e.InlineKeys, Redact: b.redactor.Redact, Finish: b.release,
			Writer: func(sink io.Writer, marker string) io.WriteCloser { return b.redactor.Writer(sink, marker) }}
	}
	var response *chhttp.Response
	var err error
	if streams {
		response, err = e.stream(send, filter)
	} else {
		response = e.server.Response(e.request, func() error { return e.server.Await(e.client.Conn) })
		if err = send(); err == nil {
			err = response.Relay(filter)
		}
	}
	switch {
	case err == nil && response.KeepAlive && !e.request.Close && e.request.Discard(firstRead): // a decoder may stop short of the end
		return nil
	case err == nil:
		return errLast
	}
	e.server.Close()
	if b.id != "" {
		e.kill(ctx, b.id)
	}
	if response.Started || errors.Is(err, wire.ErrPeerGone) {
		return cmp.Or(unlessCutShort(err), errLast)
	}
	if causeOf(err) == rewrite.Unavailable {
		err = fmt.Errorf("the connection to backend %s was lost, and the statement may or may not have run: %v", e.httpConn.target.Name, err) //nolint:errorlint // no departure of the client's
	}
	return cmp.Or(e.request.WriteError(httpError(err), chhttp.Packing{}, true), errLast)
}

// unlessCutShort drops the error of a reply that ends early, which is how ClickHouse reports a late failure.
func unlessCutShort(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

// stream relays the reply while the body is still on its way, since the backend may talk before it has it all.
func (e *exchange) stream(send func() error, filter *chhttp.Filter) (*chhttp.Response, error) {
	e.client.SetReadDeadline(time.Time{})
	response, relayed := e.server.Response(e.request, func() error { return nil }), make(chan error, 1)
	go func() {
		defer close(relayed)
		defer e.httpConn.target.gateway.contain(e.conn)
		err := response.Relay(filter)
		if err != nil || !response.KeepAlive {
			e.server.Close()
		}
		e.client.Interrupt()
		relayed <- err
	}()
	failure := send()
	if failure == nil { // all that is left is to notice if the client leaves
		if _, err := e.client.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			failure = wire.ErrPeerGone
		}
	}
	// When it is the backend that has stopped listening, its reply says why.
	if failure != nil && !errors.Is(failure, chhttp.ErrNotTaken) && !errors.Is(failure, os.ErrDeadlineExceeded) {
		e.server.Close()
	} else if failure != nil {
		defer func() { response.KeepAlive = false }()
		failure = nil
	}
	err := <-relayed
	e.client.SetReadDeadline(time.Time{})
	return response, cmp.Or(failure, err)
}

// kill ends a query whose client has gone. The backend does so itself only for some read-only ones.
func (e *exchange) kill(ctx context.Context, id string) {
	sql := "KILL QUERY WHERE query_id = " + e.mode.Dialect.Quote(id) + " ASYNC FORMAT Null"
	if _, err := e.QueryHTTP(context.WithoutCancel(ctx), e.address, e.account, nil, sql); err != nil {
		e.gateway.log.Warn("cannot end the query of a client that left", "user", e.user.Name, "query_id", id, "error", err)
	}
}

// askOverHTTP runs a SELECT of one value in the request's database and session.
func (e *exchange) askOverHTTP(ctx context.Context, sql string) ([][]string, error) {
	params := url.Values{}
	for _, name := range []string{"database", "session_id", "session_timeout"} {
		if value := e.request.Params.Get(name); value != "" {
			params.Set(name, value)
		}
	}
	if database := e.request.Header.Get("X-ClickHouse-Database"); database != "" {
		if params.Has("database") && params.Get("database") != database {
			return nil, rewrite.Refusef(rewrite.Invalid, "the database parameter and the X-ClickHouse-Database header differ; send one")
		}
		params.Set("database", database)
	}
	line, err := e.QueryHTTP(ctx, e.address, e.account, params, sql+" FORMAT RawBLOB")
	return [][]string{{line}}, err
}
