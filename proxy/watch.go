package proxy

import (
	"context"
	"errors"
	"os"
	"time"

	"sluice/protocol/wire"
	"sluice/rewrite"
)

var errCancelled = rewrite.Refusef(rewrite.Cancelled, "the statement was cancelled")

// watchReach is how much a client may send early. One that sends more is plainly there.
const watchReach = 4 << 10

// watch returns a context that ends when a client leaves, or sends a byte for
// which cancels holds. It consumes nothing. No one else may read until stop.
func watch(ctx context.Context, client *wire.Conn, cancels func(next byte) bool) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	client.SetStallLimit(0)
	client.SetReadDeadline(time.Time{})
	go func() {
		defer close(done)
		next, err := client.Peek(1)
		if err == nil && (cancels == nil || !cancels(next[0])) {
			if _, err = client.Peek(watchReach); err == nil {
				return
			}
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			cancel(errCancelled)
		}
	}()
	return ctx, func() {
		client.Interrupt()
		<-done
		client.SetReadDeadline(time.Time{})
		cancel(nil)
	}
}
