package credentials

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"sluice/config"
)

const (
	// retryDelay spaces attempts after a failure. Callers in between get that failure at once.
	retryDelay  = time.Second
	longestWait = acceptanceLimit + 2*vaultTimeout
	minRefresh  = 100 * time.Millisecond
)

// errWithdrawn marks a source's definite answer that a secret is gone, or is
// not Sluice's to read. After any other failure the cached value stays in use.
var errWithdrawn = errors.New("withdrawn")

type withdrawn struct{ error }

func (withdrawn) Is(target error) bool { return target == errWithdrawn }

// A reading is a secret with what is needed to keep it valid.
type reading struct {
	Secret
	lease string
	// term is the length of the lease when it was issued.
	term      time.Duration
	renewable bool
	// token obtained the lease, which cannot outlive it.
	token *token
	// due is when to renew it or read it again.
	due time.Time
}

func (r *reading) secret() Secret {
	s := r.Secret
	if r.lease != "" {
		if end := r.token.expiry(); !end.IsZero() && end.Before(s.Expires) {
			s.Expires = end
		}
	}
	return s
}

// An entry is one file or Vault path. Only its own goroutine talks to the source.
type entry struct {
	store *Store
	ref   config.Secret
	state atomic.Pointer[entryState]
	wake  chan struct{}
	// dropped is closed when the configuration no longer names it.
	dropped chan struct{}
}

type entryState struct {
	reading *reading
	// err is how the last attempt failed.
	err error
	// superseded is closed when the next attempt ends.
	superseded chan struct{}
}

func newEntry(store *Store, ref config.Secret) *entry {
	e := &entry{store: store, ref: ref, wake: make(chan struct{}, 1), dropped: make(chan struct{})}
	e.state.Store(&entryState{superseded: make(chan struct{})})
	return e
}

func (e *entry) wakeUp() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *entry) get(ctx context.Context) (Secret, error) {
	for {
		state := e.state.Load()
		if state.reading != nil {
			if s := state.reading.secret(); s.Expires.IsZero() || time.Now().Before(s.Expires) {
				return s, nil
			} else if state.err != nil {
				return Secret{}, fmt.Errorf("the lease has expired: %w", state.err)
			}
			e.wakeUp()
		} else if state.err != nil {
			return Secret{}, state.err
		}
		select {
		case <-state.superseded:
		case <-ctx.Done():
			return Secret{}, fmt.Errorf("%s: no answer yet: %w", e.ref, ctx.Err())
		case <-time.After(longestWait):
			return Secret{}, fmt.Errorf("%s: no answer in %v", e.ref, longestWait)
		}
	}
}

func (e *entry) run() {
	ctx, log := e.store.ctx, e.store.log
	for {
		old := e.state.Load()
		next := &entryState{superseded: make(chan struct{})}
		wait := retryDelay
		if next.reading, next.err = e.refresh(ctx, old.reading); next.err == nil {
			wait = time.Until(next.reading.due)
			if old.err != nil {
				log.Info("secret can be read again", "secret", e.ref.String())
			}
		} else {
			if !errors.Is(next.err, errWithdrawn) {
				next.reading = old.reading
			}
			if next.err = fmt.Errorf("%s: %w", e.ref, next.err); old.err == nil && ctx.Err() == nil {
				log.Warn("cannot read a secret", "error", next.err, "cached", next.reading != nil)
			}
		}
		e.state.Store(next)
		close(old.superseded)
		time.Sleep(minRefresh) // however often it is woken: each attempt may issue a secret
		select {
		case <-ctx.Done():
			return
		case <-e.dropped:
			return
		case <-e.wake:
		case <-time.After(wait - minRefresh):
		}
	}
}

func (e *entry) refresh(ctx context.Context, old *reading) (*reading, error) {
	interval := e.store.config.Load().Vault.Refresh
	if e.ref.Source == config.File {
		value, err := readLocal(e.ref)
		if errors.Is(err, os.ErrNotExist) {
			err = withdrawn{errors.New("no such file")}
		}
		return &reading{Secret: Secret{Origin: e.ref.String(), Refreshed: time.Now(), values: map[string]string{"": value}},
			due: time.Now().Add(interval)}, err
	}
	v, err := e.store.vault()
	if err != nil {
		return nil, err
	}
	if renewed := v.renew(ctx, old); renewed != nil {
		return renewed, nil
	}
	r, err := v.read(ctx, e.ref, interval)
	if err == nil && r.lease != "" {
		if e.store.awaitAcceptance(ctx, e.ref, r); time.Now().After(r.secret().Expires) {
			return nil, errors.New("its lease, or Sluice's token, ends before it can be used")
		}
	}
	return r, err
}
