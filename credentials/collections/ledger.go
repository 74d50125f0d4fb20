package collections

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/catalog"
)

// Gateways tell each other what they are doing by claims in the catalog. These are the purposes.
const (
	// defining is a statement that may change definitions. While it runs, each Snapshot is read afresh.
	defining = "defining"
	// defined is the grace that follows it.
	defined = "defined"
	// reloading detaches tables, which must stay guarded meanwhile.
	reloading = "reloading"
	// dropping needs the backend to itself, to be sure that a collection has no user.
	dropping = "dropping"
)

var rivals = map[string][]string{
	defining: {dropping}, reloading: {reloading, dropping}, dropping: {defining, defined, reloading, dropping},
}

const (
	// claimLife is how long a claim outlives a gateway that dies.
	claimLife = 15 * time.Second
	claimPoll = 50 * time.Millisecond
)

// A ledger is what the catalog holds of a backend at one revision.
type ledger struct {
	records map[string]catalog.Collection
	claims  []catalog.Claim
}

func (l *ledger) has(purposes ...string) bool {
	return slices.ContainsFunc(l.claims, func(c catalog.Claim) bool { return slices.Contains(purposes, c.Purpose) })
}

// loadLedger also takes on the collections that other gateways have recorded.
func (k *keeping) loadLedger(ctx context.Context, _ int64) (*ledger, error) {
	// Claims come first: a record is older than the end of its claim, so neither can be missed.
	claims, err := k.catalog.Claims(ctx, k.name)
	if err != nil {
		return nil, err
	}
	records, err := k.catalog.Collections(ctx, k.name)
	if err != nil {
		return nil, err
	}
	l := &ledger{records: map[string]catalog.Collection{}, claims: claims}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, record := range records {
		if l.records[record.Name] = record; k.stored[record.Name] == nil {
			k.stored[record.Name] = newStored(record, k.started)
		}
	}
	k.started = true
	return l, nil
}

// adopt brings s into line with its record, which another gateway may have changed. The caller holds s.mu.
func (k *Keeper) adopt(ctx context.Context, s *stored) error {
	l, err := k.ledger.Get(ctx)
	if err != nil {
		return err
	}
	var record catalog.Collection
	if record, s.recorded = l.records[s.name]; !s.recorded {
		clear(s.handed)
	}
	s.record.Detached = record.Detached
	return nil
}

// claim keeps a claim alive until release. It fails with catalog.ErrClaimed if a rival is in the way.
func (k *Keeper) claim(ctx context.Context, purpose, name string) (release func(), err error) {
	claim := catalog.Claim{ID: rand.Text(), Purpose: purpose, Name: name}
	if err := k.catalog.PutClaim(ctx, k.name, claim, claimLife, rivals[purpose]...); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(claimLife / 3):
				k.warnOf(k.catalog.PutClaim(ctx, k.name, claim, claimLife))
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
		if purpose == defining {
			k.warnOf(k.catalog.PutClaim(ctx, k.name, catalog.Claim{ID: claim.ID, Purpose: defined}, grace))
		} else {
			k.warnOf(k.catalog.DeleteClaim(ctx, claim.ID))
		}
	}, nil
}

func (k *Keeper) warnOf(err error) {
	if err != nil {
		k.log.Warn("cannot bring a claim in the catalog up to date; it will lapse", "error", err)
	}
}

// announce is claim, but returns only when every gateway knows.
func (k *Keeper) announce(ctx context.Context, purpose, name string) (release func(), err error) {
	if release, err = k.claim(ctx, purpose, name); err != nil {
		return nil, err
	}
	if err := k.catalog.Settle(ctx); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Define comes before a statement that may change definitions, and before its Keep and Detaching.
func (k *Keeper) Define(ctx context.Context) (done func(), err error) {
	for {
		if done, err = k.announce(ctx, defining, ""); err == nil {
			return done, nil
		} else if !errors.Is(err, catalog.ErrClaimed) {
			return nil, fmt.Errorf("cannot write to the catalog: %s", err.Error())
		}
		time.Sleep(claimPoll)
	}
}

// awaitReloads waits while any gateway has tables of the named collections detached.
func (k *Keeper) awaitReloads(ctx context.Context, names []string) error {
	for len(names) > 0 {
		l, err := k.ledger.Get(ctx)
		if err != nil || !slices.ContainsFunc(l.claims, func(c catalog.Claim) bool { return c.Purpose == reloading && slices.Contains(names, c.Name) }) {
			return err
		}
		if time.Sleep(claimPoll); ctx.Err() != nil {
			return stillReloading(ctx.Err())
		}
	}
	return nil
}

func stillReloading(cause error) error {
	return fmt.Errorf("a table is still being reloaded with a new key: %w", cause)
}
