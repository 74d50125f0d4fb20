package proxy

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/external"
	"sluice/protocol/chhttp"
	"sluice/protocol/clickhouse"
	"sluice/rewrite"
)

// workFor does Sluice's own part of a request, for as long as the client stays.
func (e *exchange) workFor(ctx context.Context, plan *rewrite.Plan) (o outcome, whole bool, err error) {
	watched, stop := watch(ctx, e.client.Conn, nil)
	defer stop()
	e.done, whole, err = e.work(watched, plan, &httpLink{exchange: e})
	// The backend hangs up on a connection that idles, and the client's would go with it.
	_ = e.freshen(ctx) // the work is done, and only a statement that is still to be sent needs it
	return e.done, whole, err
}

// finish answers a request that is not sent on: Sluice has refused it, or done all of it.
func (e *exchange) finish(refusal error) error {
	if refusal != nil {
		return e.refuse(refusal)
	}
	r := e.request
	last := e.isLast(math.MaxInt64)
	done := chhttp.Done{QueryID: r.Params.Get("query_id"), WrittenRows: e.done.rows, Info: e.done.info, Warnings: e.done.warnings}
	if err := r.WriteDone(done, last); err != nil || !last {
		return err
	}
	return errLast
}

// An httpLink runs each statement as a request of its own, in the client's session or else in one made for the occasion.
type httpLink struct {
	*exchange
	params url.Values
	// borrowed means that the session is the client's.
	borrowed bool
	// drop, if set, removes the temporary tables that the statement leaves in it.
	drop func(context.Context) error
}

// replyParams are those that shape a reply, or frame a body, and so are not for Sluice's own statements.
var replyParams = []string{"query", "compress", "decompress", "enable_http_compression", "default_format", "buffer_size", "wait_end_of_query",
	"send_progress_in_http_headers", "http_headers_progress_interval_ms", "close_session", "session_check", "client_protocol_version",
	"output_format_native_encode_types_in_binary_format"}

func (l *httpLink) engine(ctx context.Context, t *transfer) (external.Engine, error) {
	r := l.request
	l.params = url.Values{}
	for _, p := range r.Params {
		if !slices.Contains(replyParams, p.Name) {
			l.params.Add(p.Name, p.Value)
		}
	}
	if l.borrowed = l.params.Get("session_id") != ""; !l.borrowed {
		l.params.Set("session_id", "sluice-"+rand.Text())
	} else if err := l.borrow(ctx, t); err != nil {
		return nil, err
	}
	id := l.namedQueryID()
	engine, err := t.clickHouseEngine(l, &id)
	l.params.Set("query_id", id)
	r.Params.Set("query_id", id)
	return engine, err
}

// Run implements onclickhouse.Link.
func (l *httpLink) Run(ctx context.Context, sql string, data *clickhouse.Strings, progress func(clickhouse.Progress)) (result [][]string, err error) {
	for waited := time.Duration(0); ; waited += time.Millisecond {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		result, err = l.runOnce(ctx, sql, data, progress)
		// The client's last statement may not have let go of the session or the id yet. This one has not started.
		if _, early := clickhouse.ExceptionOf(err, sessionLocked, idInUse); !early || waited > 40*time.Millisecond {
			return result, err
		}
		time.Sleep(waited)
	}
}

// ClickHouse's codes for those two.
const (
	idInUse       = 216
	sessionLocked = 373
)

func (l *httpLink) runOnce(ctx context.Context, sql string, data *clickhouse.Strings, progress func(clickhouse.Progress)) ([][]string, error) {
	server, err := l.backend.DialHTTP(ctx, []string{l.address})
	if err != nil {
		return nil, err
	}
	defer server.Close()
	// Closing would not stop an INSERT, and its reply is the proof that it has stopped.
	ended := make(chan struct{})
	defer close(ended)
	defer context.AfterFunc(ctx, func() {
		for range 60 {
			l.kill(ctx, l.params.Get("query_id"))
			select {
			case <-ended:
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
		server.Close()
	})()
	result, err := server.Run(chhttp.Statement{SQL: sql, Data: data, Params: l.params, User: l.account.Username, Password: l.account.Password}, progress)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return result, err
}

// CountsWrites implements onclickhouse.Link.
func (*httpLink) CountsWrites() bool { return true }

func (l *httpLink) readOnly(ctx context.Context, t *transfer) (bool, error) {
	if l.request.Method != http.MethodPost {
		return true, nil
	}
	return t.hasReadonly(ctx)
}

func (*httpLink) report(uint64, uint64) {}

// borrow keeps other requests out of the client's session until the statement has ended, and its temporary tables are gone.
func (l *httpLink) borrow(ctx context.Context, t *transfer) error {
	reopen, err := t.gateway.transfers.http.shut(ctx, l.Name+"/"+l.params.Get("session_id"), sessionTimeout(l.params.Get("session_timeout")))
	if err != nil {
		return err
	}
	t.releases = append(t.releases, func() {
		if l.drop == nil {
			reopen(nil)
			return
		}
		go func() { // the session is the reply's until its last byte
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
			defer cancel()
			for {
				err := l.drop(ctx)
				if _, locked := clickhouse.ExceptionOf(err, sessionLocked); !locked {
					reopen(err)
					return
				}
			}
		}()
	})
	return nil
}

// later has the statement run in the session that holds its temporary tables.
func (l *httpLink) later(_ *transfer, drop func(context.Context) error) {
	l.request.Params.Set("session_id", l.params.Get("session_id"))
	l.params.Set("query_id", "")
	if l.drop = drop; !l.borrowed { // no one else knows it
		l.request.Params.Set("close_session", "1")
	}
}

func (l *httpLink) keep(keys sessionKeys) error {
	if !l.borrowed {
		return rewrite.Refusef(rewrite.Invalid, "over HTTP each request is a session of its own; send a session_id with this one and those that follow")
	}
	l.gateway.transfers.http.keep(l.Name+"/"+l.params.Get("session_id"), keys, sessionTimeout(l.params.Get("session_timeout")))
	return nil
}

// sessionTimeout reads ClickHouse's parameter, with its default and its default limit.
func sessionTimeout(text string) time.Duration {
	seconds, err := strconv.Atoi(strings.TrimSpace(text))
	if errors.Is(err, strconv.ErrSyntax) {
		seconds = 60
	}
	return time.Duration(min(seconds, 3600)) * time.Second
}
