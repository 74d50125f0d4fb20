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

	"sluice/protocol/clickhouse"
)

// A pump relays the server's side of a native session. It reads one watched
// reply, if it was started for one, and passes all else on unread.
type pump struct {
	// finished is false while the watched reply has not ended.
	finished atomic.Bool
	done     chan struct{}
	err      error
	// stopped belongs to the session's goroutine.
	stopped bool
}

func (p *pump) wait() error {
	<-p.done
	return p.err
}

// replyWriter keeps track of whether its client is waiting for more.
type replyWriter struct{ client *client }

func (w replyWriter) Write(p []byte) (int, error) {
	if clickhouse.MayEndReply(p) {
		w.client.probablyIdle()
	} else {
		w.client.busy()
	}
	return w.client.Write(p)
}

func (n *nativeSession) startPump(watched *binding) {
	p, compressed := &pump{done: make(chan struct{})}, n.compressed
	p.finished.Store(watched == nil)
	n.pump = p
	go func() {
		defer close(p.done)
		defer n.gateway.contain(n.conn)
		client := replyWriter{n.conn}
		if watched != nil {
			p.err = n.server.RelayReply(client, compressed, watched.redactor.Redact, func() {
				watched.release()
				p.finished.Store(true)
			})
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
