// Package external reads and writes the objects of external tables so that a
// reader sees all of a write or none of it.
//
// The protocol, whose state is in the catalog's journal:
//
//  1. A writer takes the lease on its location. Writers that overlap take turns.
//  2. It writes objects that have its id in their names. Readers ignore those.
//  3. It records the decision, with the objects that it replaces. That is the commit.
//  4. It waits for the readers that began earlier, and deletes the replaced objects.
//  5. An upload that timed out can arrive after its repeat has been replaced. So for a while
//     readers go on ignoring replaced objects that were young, and then those are deleted again.
//
// A reader records the tick at which it began, lists, and then asks the journal
// what to ignore: the objects of each write that was not decided by that tick,
// and those that each other write replaces. Whoever finds a write whose lease
// has lapsed undoes it if it was not decided, and finishes it if it was.
package external

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"sluice/catalog"
)

const (
	// lease is how long a gateway that has died holds up others.
	lease = 15 * time.Second
	// renewal is how often a lease is renewed. Its holder stops one renewal before it would lapse.
	renewal = 2 * time.Second
	// cleanupTime bounds what is done for a statement after it has failed or been cancelled.
	cleanupTime = 30 * time.Second
)

// A Ledger is the part of the catalog that transfers use.
type Ledger interface {
	BeginWrite(ctx context.Context, h catalog.Holder, w catalog.Write, lease time.Duration) ([]catalog.Write, error)
	Advance(ctx context.Context, h catalog.Holder, w *catalog.Write, to catalog.State) error
	HoldWrite(ctx context.Context, h catalog.Holder, id string, lease time.Duration) error
	Seize(ctx context.Context, h catalog.Holder, id string, own bool, lease time.Duration) (catalog.Write, error)
	ForgetWrite(ctx context.Context, id string) error
	WritesAt(ctx context.Context, h catalog.Holder, reader, location string) ([]catalog.Write, error)
	Tidy(ctx context.Context, h catalog.Holder) ([]catalog.Write, error)

	BeginRead(ctx context.Context, h catalog.Holder, id, location string, lease time.Duration) (int64, error)
	HoldRead(ctx context.Context, h catalog.Holder, id string, lease time.Duration) error
	EndRead(ctx context.Context, id string) error
	ReadersBefore(ctx context.Context, h catalog.Holder, location string, tick int64) (int, error)

	BeginJob(ctx context.Context, h catalog.Holder, j catalog.Job, lease time.Duration) error
	UpdateJob(ctx context.Context, h catalog.Holder, j catalog.Job, lease time.Duration) error
	FinishJob(ctx context.Context, h catalog.Holder, id string, rows int64) error
}

// A Journal is one gateway's way into the protocol. It keeps no state of its own.
type Journal struct {
	Ledger Ledger
	Holder catalog.Holder
	// ReaderWait is how long a write waits for the readers of what it replaces.
	ReaderWait time.Duration
	// UploadDelay is how long after it was sent an upload is taken to be able to arrive.
	UploadDelay time.Duration
	Log         *slog.Logger
}

// newID returns a name that sorts by time, and that no other name holds.
func newID() string {
	return strings.Replace(time.Now().UTC().Format("20060102150405.000"), ".", "", 1) + strings.ToLower(rand.Text()[:11])
}

// NewHolder names a run of a gateway that starts now.
func NewHolder(gateway string) catalog.Holder {
	return catalog.Holder{Gateway: gateway, Process: newID()}
}

// keep renews a lease until stop. The context that it returns ends before the lease can lapse.
func keep(ctx context.Context, renew func(context.Context) error) (_ context.Context, stop func()) {
	held, end := context.WithCancelCause(ctx)
	lose := func(reason error) {
		end(fmt.Errorf("the transfer cannot go on, because the catalog no longer vouches for it: %w", reason))
	}
	lapse := time.AfterFunc(lease-renewal, func() { lose(catalog.ErrFenced) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		for pause(held, renewal) == nil {
			asked := time.Now()
			if err := renew(held); err == nil {
				lapse.Reset(lease - renewal - time.Since(asked))
			} else if errors.Is(err, catalog.ErrFenced) {
				lose(err)
			}
		}
	}()
	return held, func() {
		end(nil)
		<-done
		lapse.Stop()
	}
}

// pause waits, unless ctx ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// poll calls ready, at growing intervals, until it reports true or fails.
func poll(ctx context.Context, ready func() (bool, error)) error {
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, 250*time.Millisecond) {
		if done, err := ready(); done || err != nil {
			return err
		}
		if err := pause(ctx, wait); err != nil {
			return err
		}
	}
}

// afterwards returns a context for cleaning up behind work whose own context may have ended.
func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
}
