package collections

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/backend"
	"sluice/catalog"
	"sluice/sqltext"
)

// retryDelay spaces attempts after a failure, and while a node is down.
const retryDelay = time.Second

// reconciler returns the job that brings the nodes into line with the catalog and the current keys.
func (k *Keeper) reconciler() func(context.Context) error {
	var due, notBefore time.Time
	announce := k.announcer()
	return func(ctx context.Context) error {
		defer announce(ctx)
		last, now := k.survey.Load(), time.Now()
		stale := !k.isCurrent(ctx, last) || last.started.After(due.Add(-surveyInterval)) || now.After(due)
		if now.Before(notBefore) || !stale && len(k.behind(ctx)) == 0 {
			return nil
		}
		v, err := k.reconcile(ctx)
		if due = time.Now().Add(surveyInterval); err != nil || !v.complete {
			due, notBefore = now, time.Now().Add(retryDelay)
		}
		if errors.Is(err, errBusy) || errors.Is(err, catalog.ErrClaimed) {
			return nil
		}
		return err
	}
}

// announcer returns the job that logs when a credential's old keys can be revoked.
func (k *Keeper) announcer() func(context.Context) {
	announced := map[string][]string{}
	return func(ctx context.Context) {
		for _, c := range k.grants {
			if c.Secret == nil || k.backend.InlineKeys {
				continue
			}
			secret, err := k.store.Secret(ctx, c.Secret)
			last, seen := announced[c.Name]
			if keys := secret.Sensitive(); err == nil && !slices.Equal(keys, last) {
				if k.behind(ctx)[c.Name] {
					announced[c.Name] = last // so that it counts as seen
				} else if announced[c.Name] = keys; seen {
					k.log.Info("new keys are in use", "credential", c.Name)
				}
			}
		}
	}
}

// behind returns the credentials of which some table may still have old keys.
func (k *Keeper) behind(ctx context.Context) map[string]bool {
	credentials := map[string]bool{}
	for _, s := range k.allStored() {
		c, err := k.contentOf(ctx, s.use)
		s.mu.Lock()
		if err == nil && !k.backend.InlineKeys && slices.ContainsFunc(k.backend.Nodes, func(node *backend.Node) bool { return s.loaded[node] != c.keys }) {
			credentials[s.use.Credential] = true
		}
		s.mu.Unlock()
	}
	return credentials
}

func (k *Keeper) reconcile(ctx context.Context) (*survey, error) {
	l, err := k.ledger.Get(ctx)
	if err == nil && len(l.claims) > 0 {
		err = k.catalog.DeleteLapsedClaims(ctx)
	}
	if err != nil {
		return nil, err
	}
	unfinished := k.finishReloads(ctx)
	v, err := k.surveySince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	errs := []error{unfinished}
	for _, s := range k.allStored() {
		errs = append(errs, k.tend(ctx, s, v, unfinished == nil))
	}
	return v, errors.Join(errs...)
}

// tend looks after one collection.
func (k *Keeper) tend(ctx context.Context, s *stored, v *survey, mayDrop bool) error {
	s.mu.Lock()
	users := v.usersOf(s, k.backend.InlineKeys)
	err := k.noteDetached(ctx, s, v, users)
	if err == nil && mayDrop && v.complete && len(users) == 0 && s.record.Detached == "" {
		defer s.mu.Unlock()
		return k.dropStored(ctx, s, v)
	}
	var c content
	if err == nil && !s.recorded && len(users) > 0 {
		err = k.save(ctx, s, "")
	}
	if err == nil && s.recorded && !k.backend.InlineKeys {
		if c, err = k.contentOf(ctx, s.use); err == nil {
			err = tolerate(k.handOver(ctx, s, c, func(node *backend.Node) bool {
				return s.handed[node] != c.keys || !slices.Contains(v.nodes[node].collections, s.name)
			}))
		}
	}
	behind := slices.DeleteFunc(slices.Clone(k.backend.Nodes), func(node *backend.Node) bool {
		return !v.nodes[node].answered || s.handed[node] != c.keys || s.loaded[node] == c.keys
	})
	s.mu.Unlock()
	if err != nil || len(behind) == 0 || c.all == "" {
		return err
	}
	return k.reload(ctx, s, c, behind, users)
}

// noteDetached keeps track of users that vanish without being dropped. Their
// collection must stay: a server does not start if a table's is missing.
func (k *Keeper) noteDetached(ctx context.Context, s *stored, v *survey, users []object) error {
	if !k.isCurrent(ctx, v) {
		return k.adopt(ctx, s)
	}
	var detached []object
	for _, o := range s.users {
		if quote := sqltext.ClickHouse.Quote; !slices.Contains(users, o) {
			// Only servers from 24.7 on can tell, and only of tables.
			rows, _ := o.node.Query(ctx, "SELECT table FROM system.detached_tables WHERE database = "+quote(o.database)+" AND table = "+quote(o.name))
			if len(rows) > 0 {
				detached = append(detached, o)
			}
		}
	}
	s.users = users
	return k.setDetached(ctx, s, detached, users)
}

// dropStored removes a collection, unless a user of it may have been made since the survey. The caller holds s.mu.
func (k *Keeper) dropStored(ctx context.Context, s *stored, v *survey) error {
	unused := func(then func()) bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		idle := s.goneBy(v.started)
		if idle {
			then()
		}
		return idle
	}
	if !unused(func() {}) {
		return nil
	}
	release, err := k.claim(ctx, dropping, s.name)
	if err != nil {
		return err
	}
	defer release()
	// From here on no gateway can give it a user, but one may have until now.
	last, err := k.surveySince(ctx, time.Now())
	if err != nil || !last.complete || !k.isCurrent(ctx, last) {
		return err
	}
	users := last.usersOf(s, k.backend.InlineKeys)
	if err := k.noteDetached(ctx, s, last, users); err != nil || len(users) > 0 || s.record.Detached != "" {
		return err
	}
	clear(s.handed)
	if !k.backend.InlineKeys {
		if err := errors.Join(onEach(k.backend.Nodes, func(_ int, node *backend.Node) error { return drop(ctx, node, s.name) })...); err != nil {
			return err
		}
	}
	if err := k.catalog.DeleteCollection(ctx, k.backend.Name, s.name); err != nil {
		return err
	}
	// A statement that has come since is waiting for s.mu, and will make it again.
	s.recorded = false
	unused(func() { delete(k.stored, s.name) })
	return nil
}
