package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	firstDelay   = 100 * time.Millisecond
	longestDelay = 5 * time.Second
	// attempts is how often a request may fail in a row. A project's quota
	// is shared with other readers, so it is waited for longer: about two minutes.
	attempts          = 5
	throttledAttempts = 30
)

// These two do not unwrap: their cause may be io.EOF, which a caller would take for the end of the rows.
type (
	// broken marks a failure of the connection, after which the same request may succeed.
	broken struct{ error }
	// keyless marks a failure to get keys.
	keyless struct{ error }
)

// A backoff counts attempts in a row.
type backoff struct{ count int }

// wait returns nil when it is time for another attempt, and else why there will be none.
func (b *backoff) wait(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	switch limit := attemptsFor(failure); {
	case limit == 1:
		return failure
	case b.count+1 >= limit:
		return fmt.Errorf("%w; gave up after %d attempts", failure, b.count+1)
	}
	return b.sleep(ctx)
}

func (b *backoff) sleep(ctx context.Context) error {
	delay := min(firstDelay<<min(b.count, 10), longestDelay)
	b.count++
	select {
	case <-time.After(delay - rand.N(delay/4)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func attemptsFor(failure error) int {
	refusal, refused := errors.AsType[*Error](failure)
	_, cut := errors.AsType[broken](failure)
	switch {
	case refused && (refusal.Status == http.StatusTooManyRequests || refusal.Code == "FlowExceeded"):
		return throttledAttempts
	case cut, refused && (refusal.Status >= http.StatusInternalServerError || refusal.Code == "RequestTimeOut"):
		return attempts
	}
	return 1
}

// IsOutage reports whether a failure lies with the connection, the service or the keys, and not with the table or its rows.
func IsOutage(err error) bool {
	refusal, refused := errors.AsType[*Error](err)
	_, noKeys := errors.AsType[keyless](err)
	return attemptsFor(err) > 1 || noKeys || refused && refusal.Status != http.StatusBadRequest && refusal.Status != http.StatusNotFound
}

var errStalled = fmt.Errorf("nothing came for %v", stallLimit)

// A watch ends an exchange in which the service falls silent. Its clock runs only
// while the service is waited for, so a slow consumer of the rows does not count.
type watch struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	body    io.ReadCloser
	fetched *atomic.Int64
}

func newWatch(ctx context.Context, fetched *atomic.Int64) *watch {
	w := &watch{body: http.NoBody, fetched: fetched}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(stallLimit, func() { w.cancel(errStalled) })
	return w
}

func (w *watch) Read(p []byte) (int, error) {
	w.timer.Reset(stallLimit)
	defer w.timer.Stop()
	n, err := w.body.Read(p)
	if w.fetched != nil {
		w.fetched.Add(int64(n))
	}
	return n, err
}

func (w *watch) Close() error {
	w.timer.Stop()
	defer w.cancel(nil)
	return w.body.Close()
}
