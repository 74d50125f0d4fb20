package external

import (
	"context"
	"errors"
	"sync"
	"time"

	"sluice/catalog"
	"sluice/external/store"
)

const (
	// stragglerTime is how long the objects of an undone write are looked for, and
	// stay unseen. A backend, or a gateway that was paused, may still be uploading them.
	stragglerTime = 24 * time.Hour
	// recoveryInterval is how often lapsed writes are looked for.
	recoveryInterval = time.Second
)

// undo deletes the objects of an undone write, and sets the time to look for more.
func (w *writer) undo(ctx context.Context) error {
	held, stop := w.hold(ctx)
	err := w.sweep(held)
	if stop(); err == nil && w.Age > stragglerTime {
		return w.Ledger.ForgetWrite(ctx, w.ID)
	} else if err == nil && !w.Swept {
		w.Swept = true
		err = w.advance(ctx, catalog.Undone)
	}
	return errors.Join(err, w.Ledger.HoldWrite(ctx, w.Holder, w.ID, max(recoveryInterval, w.Age/2)))
}

func (w *writer) sweep(ctx context.Context) error {
	objects, err := w.store.List(ctx, w.Folder)
	if err != nil {
		return err
	}
	var own []string
	for _, o := range objects {
		if w.owns(o.Path) {
			own = append(own, o.Path)
		}
	}
	return errors.Join(w.store.Delete(ctx, own), w.store.AbortUploads(ctx, w.Folder, w.owns))
}

// An Opener stops what a backend may still be doing for a write, and returns its store.
type Opener func(ctx context.Context, id string, intent Intent) (*store.Store, error)

// Recover settles the writes whose lease has lapsed, until ctx ends.
func (j *Journal) Recover(ctx context.Context, open Opener) {
	var working sync.WaitGroup
	defer working.Wait()
	// busy holds the writes that are being settled, or whose last attempt failed a short while ago.
	var busy sync.Map
	for ok := true; ok; ok = pause(ctx, recoveryInterval) == nil {
		orphans, _ := j.Ledger.Tidy(ctx, j.Holder) // statements and /readyz report a catalog that is down
		for _, w := range orphans {
			if _, taken := busy.LoadOrStore(w.ID, true); taken {
				continue
			}
			working.Go(func() {
				defer busy.Delete(w.ID)
				if err := j.recover(ctx, w, open); err != nil && ctx.Err() == nil && !errors.Is(err, catalog.ErrFenced) {
					j.Log.Warn("cannot recover a write yet", "job", w.ID, "state", w.State, "error", err)
					_ = pause(ctx, min(w.Age/4, time.Hour))
				}
			})
		}
	}
}

func (j *Journal) recover(ctx context.Context, w catalog.Write, open Opener) error {
	e, err := decode(w)
	switch {
	case err != nil:
		return err
	case e.Credential == "" && e.Swept && w.Age > stragglerTime:
		return j.Ledger.ForgetWrite(ctx, w.ID)
	case e.Credential == "" && e.Swept:
		return pause(ctx, stragglerTime-w.Age)
	case e.Credential == "":
		if w.State != catalog.Lingering {
			j.Log.Warn("a write that used a session's own keys waits for the next write to its location", "job", w.ID, "location", e.Place.String())
		}
		return pause(ctx, time.Hour)
	}
	s, err := open(ctx, w.ID, e.Intent)
	if err == nil {
		err = j.settle(ctx, w.ID, false, s)
	}
	if err == nil && w.Holds() {
		j.Log.Info("recovered a write", "job", w.ID, "committed", w.Decided > 0)
	}
	return err
}
