package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"sluice/audit"
	"sluice/protocol/chhttp"
	"sluice/protocol/clickhouse"
	"sluice/protocol/wire"
	"sluice/rewrite"
)

// forward sends a request and relays its reply. If the client leaves first, it ends the query.
func (e *exchange) forward(ctx context.Context, b *binding, send func() error, streams bool) error {
	defer b.release()
	if err := e.freshen(ctx); err != nil { // the body may have come in slowly
		e.trace.end(0, err)
		return e.refuse(err)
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
	if rows := cmp.Or(response.Rows, audit.UnknownRows); response.Failure != 0 {
		e.trace.end(rows, &clickhouse.Exception{Code: response.Failure})
	} else {
		e.trace.end(rows, err)
	}
	switch {
	case err == nil && response.KeepAlive && !e.request.Close && e.request.Discard(firstRead): // a decoder may stop short of the end
		return nil
	case err == nil:
		return errLast
	}
	e.client.StepAside()
	e.server.Close()
	if b.id != "" {
		e.kill(ctx, b.id)
	}
	if response.Started || errors.Is(err, wire.ErrPeerGone) {
		return cmp.Or(unlessCutShort(err), errLast)
	}
	if causeOf(err) == rewrite.Unavailable {
		err = fmt.Errorf("the connection to backend %s was lost, and the statement may or may not have run: %w", e.backend.Name, err)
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
		defer e.backend.gateway.contain(e.conn)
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
	if _, err := e.QueryHTTP(context.WithoutCancel(ctx), e.address, e.account, nil, killQuery(id)); err != nil {
		e.gateway.log.Warn("cannot end the query of a client that left", "user", e.user.Name, "query_id", id, "error", err)
	}
}
