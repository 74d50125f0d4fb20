package proxy

import (
	"context"
	"errors"
	"io"
	"time"

	"sluice/bridge"
	"sluice/bridge/result"
	"sluice/protocol/clickhouse"
)

// cancelPatience is how long the backend has to end a reply that is no longer wanted.
const cancelPatience = 3 * time.Second

// stream runs a query until ctx ends, and returns how many rows it gave or wrote.
func (b *bridgeSession) stream(ctx context.Context, q *clickhouse.Query, st *bridge.Statement, receive receiver) (rows uint64, err error) {
	zone, err := clickhouse.LoadZone(b.state.ZoneOf(st))
	if err != nil {
		return 0, err
	} else if ctx.Err() != nil {
		return 0, errCancelled
	}
	server := b.server
	server.SetDeadline(time.Time{})
	reply, err := server.Stream(q, zone)
	if b.abandoned = err != nil; b.abandoned {
		return 0, err
	}
	overdue := make(chan *time.Timer, 1)
	cancel := func() {
		timer := time.AfterFunc(cancelPatience, server.Close)
		_ = reply.Cancel() // a broken connection shows in the reply
		overdue <- timer
	}
	stop := context.AfterFunc(ctx, cancel)
	rows, err = b.relay(reply, st, startsWith(q.Text, "INSERT"), receive)
	interrupted := !stop()
	if !interrupted && reply.Ended() {
		return rows, err
	}
	if !interrupted {
		cancel()
	}
	reply.Discard()
	if b.abandoned = !(<-overdue).Stop() || !reply.Ended(); interrupted {
		err = errCancelled // the backend ends a cancelled result as it does a whole one
	}
	if b.abandoned && err == nil {
		err = b.connect(ctx, b.state.Database)
	}
	return rows, err
}

// relay passes a reply to receive, as far as the statement's limit.
func (b *bridgeSession) relay(reply *clickhouse.Stream, st *bridge.Statement, inserts bool, receive receiver) (given uint64, err error) {
	var set *result.Set
	for err == nil {
		var rows int
		switch rows, err = reply.Next(); {
		case errors.Is(err, io.EOF):
			return given + reply.Written, nil
		case err != nil:
		case inserts: // it asks for data, and the text had all that there is
			err = reply.SendNoRows()
		case uint64(rows) > st.Limit-given:
			return st.Limit, receive(set, int(st.Limit-given))
		default:
			if set == nil {
				set = result.NewSet(reply.Columns, st.Labels(len(reply.Columns)), b.state.Charset())
			}
			given, err = given+uint64(rows), receive(set, rows)
		}
	}
	return given, err
}
