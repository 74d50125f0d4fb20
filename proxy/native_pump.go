package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"sluice/audit"
	"sluice/protocol/clickhouse"
)

// A pump relays the server's side of a native session. It reads one watched
// reply, if it was started for one, and passes all else on unread.
type pump struct {
	// finished is false while the watched reply has not ended.
	finished atomic.Bool
	// unread, once finished is set, means that the rest of that reply could not be walked.
	unread bool
	done   chan struct{}
	err    error
	// stopped belongs to the session's goroutine.
	stopped bool
}

func (p *pump) wait() error {
	<-p.done
	return p.err
}

// replyWriter keeps track of whether its client is waiting for more.
type replyWriter struct{ *nativeSession }

func (w replyWriter) Write(p []byte) (int, error) {
	if !clickhouse.MayEndReply(p) {
		w.conn.busy()
	} else if w.conn.probablyIdle(); p[len(p)-1] == 0 {
		w.endUnread(errUnread)
	} else {
		w.endUnread(nil)
	}
	return w.conn.Write(p)
}

var errUnread = &clickhouse.Exception{Message: "an exception that was passed on unread"}

// A watchedReply is that of a statement that uses a key, changes a definition, or is audited.
type watchedReply struct {
	*binding
	trace trace
}

func (n *nativeSession) relayWatched(p *pump, w *watchedReply, compressed bool) error {
	var redact func([]byte)
	if w.watched {
		redact = w.redactor.Redact
	}
	err := n.server.RelayReply(replyWriter{n}, compressed, redact, func(s clickhouse.Summary) {
		if w.release(); s.Unread {
			n.unread.Store(&w.trace)
		} else if s.Failure != 0 {
			w.trace.end(s.Rows, &clickhouse.Exception{Code: s.Failure})
		} else {
			w.trace.end(s.Rows, nil)
		}
		p.unread = s.Unread
		p.finished.Store(true)
	})
	if !p.finished.Load() {
		w.trace.end(audit.UnknownRows, err)
	}
	return err
}

func (n *nativeSession) startPump(watched *watchedReply) {
	p, compressed, g := &pump{done: make(chan struct{})}, n.compressed, n.gateway
	p.finished.Store(watched == nil)
	n.pump = p
	go func() {
		defer close(p.done)
		defer g.contain(n.conn)
		client := replyWriter{n}
		if watched != nil {
			p.err = n.relayWatched(p, watched, compressed)
		}
		if p.err == nil {
			p.err = cmp.Or(n.server.Relay(client, n.server.Drain), io.EOF)
		}
		if errors.Is(p.err, os.ErrDeadlineExceeded) && p.finished.Load() {
			p.err = nil
		} else if !errors.Is(p.err, net.ErrClosed) { // else the session is ending, and will say why
			// After any other failure the client may be inside a packet, and can be told nothing.
			if x, ok := errors.AsType[*clickhouse.Exception](p.err); ok {
				_ = n.client.WriteException(x)
			}
			n.client.Close()
			n.server.Close()
		}
	}()
}

// stopPump leaves the session's goroutine alone with both connections.
func (n *nativeSession) stopPump() error {
	if !n.pump.stopped {
		n.pump.stopped = true
		n.server.Interrupt()
		defer n.server.SetReadDeadline(time.Time{})
	}
	return n.pump.wait()
}

// getInStep stops the pump at the end of a reply.
func (n *nativeSession) getInStep(ctx context.Context) error {
	if n.adrift {
		_, err := n.askInStep(ctx, "SELECT ''")
		return err
	}
	return n.stopPump()
}

// askInStep runs a SELECT of one value on the session's connection.
//
// A client that did not wait for its last reply could make that reply pass for
// this one, and hide the next from redaction. So the column gets a name that no
// one could have known, and an answer without it ends the session.
func (n *nativeSession) askInStep(ctx context.Context, sql string) ([][]string, error) {
	if err := n.stopPump(); err != nil {
		return nil, err
	}
	name := "sluice_" + rand.Text()
	result, err := n.server.Query(ctx, sql+" AS "+name)
	if err == nil && !slices.Equal(result.Names, []string{name}) {
		err = fmt.Errorf("%w: a query came before the last one had ended", clickhouse.ErrMalformed)
	}
	if err != nil {
		n.server.Close()
		return nil, err
	}
	n.adrift = false
	return result.Rows, nil
}
