package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/catalog"
	"sluice/external/store"
)

// A writer holds the lease on a location.
type writer struct {
	*Journal
	*entry
	store *store.Store
}

// begin waits for its turn at the intent's place. It settles what dead gateways have left there.
func (j *Journal) begin(ctx context.Context, id string, intent Intent, s *store.Store) (*writer, error) {
	w := &writer{j, &entry{catalog.Write{ID: id, Location: intent.Place.URL(), State: catalog.Writing}, intent}, s}
	w.encode()
	err := poll(ctx, func() (bool, error) {
		earlier, err := j.Ledger.BeginWrite(ctx, j.Holder, w.Write, lease)
		if err != nil { // it may have begun all the same
			ctx, cancel := afterwards(ctx)
			defer cancel()
			_ = j.Ledger.HoldWrite(ctx, j.Holder, id, -lease)
			return false, err
		}
		for _, other := range earlier {
			// Recovery sweeps an undone write, unless it has no keys for that.
			if e, _ := decode(other); !other.Lapsed || other.State == catalog.Undone && (e == nil || e.Swept || e.Credential != "") {
				continue
			}
			// One that is undone no longer stands in the way, whether or not its objects could be deleted.
			if err := j.settle(ctx, other.ID, false, s); err != nil && other.Decided > 0 && other.Holds() && !errors.Is(err, catalog.ErrFenced) {
				return false, fmt.Errorf("an earlier write to %s was committed, and cannot be completed: %w", intent.Place, err)
			}
		}
		return !slices.ContainsFunc(earlier, catalog.Write.Holds), nil
	})
	return w, err
}

// hold keeps the lease until stop.
func (w *writer) hold(ctx context.Context) (_ context.Context, stop func()) {
	id := w.ID
	return keep(ctx, func(ctx context.Context) error { return w.Ledger.HoldWrite(ctx, w.Holder, id, lease) })
}

func (w *writer) advance(ctx context.Context, to catalog.State) error {
	w.encode()
	return w.Ledger.Advance(ctx, w.Holder, &w.Write, to)
}

// conclude commits the write unless it has failed, and leaves the store as the
// outcome demands. What it cannot do now is left to recovery, and named in pending.
func (w *writer) conclude(ctx context.Context, failure error) (pending, err error) {
	if failure = cmp.Or(failure, context.Cause(ctx)); failure == nil {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		if failure = w.advance(ctx, catalog.Decided); failure == nil {
			return w.leave(ctx), nil
		}
		failure = fmt.Errorf("cannot commit: %w", failure)
		if w.Write, err = w.Ledger.Seize(ctx, w.Holder, w.ID, true, lease); err != nil && !errors.Is(failure, catalog.ErrFenced) {
			return nil, fmt.Errorf("%w. The table holds all of the old data or all of the new; SHOW JOBS will tell which", failure)
		} else if err == nil && w.Decided > 0 {
			return w.leave(ctx), nil
		}
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	if err := w.settle(ctx, w.ID, true, w.store); err != nil {
		w.Log.Warn("the objects of a failed write remain, unseen, for recovery", "job", w.ID, "error", err)
	}
	return nil, failure
}

// settle takes a write over, and finishes or undoes it.
func (j *Journal) settle(ctx context.Context, id string, own bool, s *store.Store) error {
	seized, err := j.Ledger.Seize(ctx, j.Holder, id, own, lease)
	if err != nil {
		return err
	}
	w := &writer{Journal: j, store: s}
	if w.entry, err = decode(seized); err != nil {
		return err
	}
	if w.State == catalog.Undone {
		return w.undo(ctx)
	}
	if err := w.leave(ctx); err != nil {
		return err
	}
	return j.Ledger.FinishJob(ctx, j.Holder, id, w.Rows)
}

// leave finishes a write that has been decided, whatever becomes of its statement.
func (w *writer) leave(ctx context.Context) error {
	held, stop := w.hold(context.WithoutCancel(ctx))
	err := w.finish(held)
	if stop(); err != nil {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		_ = w.Ledger.HoldWrite(ctx, w.Holder, w.ID, -lease) // so that anyone may try again at once
	}
	return err
}

// finish can be repeated from any point.
func (w *writer) finish(ctx context.Context) error {
	if w.State == catalog.Decided && (len(w.Replaced) > 0 || w.Overwrites) {
		if err := w.await(ctx, w.Decided); err != nil {
			return err
		}
		if err := w.advance(ctx, catalog.Clearing); err != nil {
			return err
		}
	}
	if w.Staged != "" && w.State != catalog.Published {
		if err := w.store.Copy(ctx, store.Object{Path: w.Staged, Size: w.Size}, w.Named); err != nil {
			return err
		}
		if err := w.advance(ctx, catalog.Published); err != nil {
			return err
		}
	}
	obsolete := w.Replaced
	if w.Staged != "" {
		if err := w.await(ctx, w.Published); err != nil {
			return err
		}
		obsolete = []string{w.Staged}
	}
	if w.State == catalog.Lingering { // the other names may be in use again
		w.Replaced, obsolete = w.Recent, w.Recent
	}
	if err := w.store.Delete(ctx, obsolete); err != nil {
		return err
	}
	if w.Linger = w.UploadDelay; w.Recent != nil && w.State != catalog.Lingering {
		return w.advance(ctx, catalog.Lingering)
	}
	return w.advance(ctx, catalog.Done)
}

// await waits, up to a deadline, for the readers that began before a tick. One that outlasts it gets an error.
func (w *writer) await(ctx context.Context, tick int64) error {
	patience, cancel := context.WithTimeout(ctx, w.ReaderWait)
	defer cancel()
	err := poll(patience, func() (bool, error) {
		readers, err := w.Ledger.ReadersBefore(ctx, w.Holder, w.Location, tick)
		return readers == 0, err
	})
	if patience.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
