package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// maxAge is how long a Mirror may miss another gateway's change.
	maxAge = 900 * time.Millisecond
	// refreshAge is when it asks again in the background, so that a steady caller never waits.
	refreshAge = maxAge / 2
	// quickTimeout bounds a question that takes no work to answer.
	quickTimeout = 3 * time.Second
)

// A Topic is a part of the catalog that every statement depends on.
type Topic string

// The topics.
const (
	Policies       Topic = "policies"
	ExternalTables Topic = "external tables"
	Collections    Topic = "collections"
)

var revisionSchema = []string{
	`CREATE TABLE revisions (topic VARCHAR(32) NOT NULL PRIMARY KEY, revision BIGINT NOT NULL)`,
	`INSERT INTO revisions VALUES ('policies', 0), ('external tables', 0), ('collections', 0)`,
}

// A Mirror keeps in memory what its load function makes of a topic.
type Mirror[T any] struct {
	catalog *Catalog
	topic   Topic
	load    func(ctx context.Context, revision int64) (T, error)
	current atomic.Pointer[reflection[T]]
	// refreshing is set while current is being replaced, and then closed.
	refreshing atomic.Pointer[chan struct{}]
}

// A reflection is the outcome of an attempt to read a topic.
type reflection[T any] struct {
	// value is that of revision, if loaded. After a failure they are those of the last success.
	value    T
	revision int64
	loaded   bool
	err      error
	// started and changes are the time and the Catalog's count before the attempt.
	started time.Time
	changes int64
}

// NewMirror returns a Mirror that has loaded nothing yet.
func NewMirror[T any](c *Catalog, topic Topic, load func(ctx context.Context, revision int64) (T, error)) *Mirror[T] {
	return &Mirror[T]{catalog: c, topic: topic, load: load}
}

// Get returns a value that has every change made through this Catalog, and all
// but the last maxAge of other gateways'. It fails rather than return an older one.
func (m *Mirror[T]) Get(ctx context.Context) (T, error) {
	r, changes := m.current.Load(), m.catalog.changes.Load()
	if r != nil && r.err == nil && r.changes == changes && time.Since(r.started) < refreshAge {
		return r.value, nil
	}
	var none T
	for called := time.Now(); ; {
		refreshed := m.refresh(ctx)
		if r.serves(called, changes) {
			return r.value, nil
		}
		var patience <-chan time.Time
		if r != nil && r.err != nil { // a catalog that has hung must not hold up each statement
			patience = time.After(refreshAge)
		}
		select {
		case <-refreshed:
		case <-patience:
		case <-ctx.Done():
			return none, ctx.Err()
		}
		if r = m.current.Load(); r.err != nil {
			return none, r.err
		} else if r.serves(called, changes) {
			return r.value, nil
		}
	}
}

// Latest is Get for a caller that can miss nothing. It always asks the catalog.
func (m *Mirror[T]) Latest(ctx context.Context) (T, error) {
	m.catalog.changes.Add(1)
	return m.Get(ctx)
}

func (r *reflection[T]) serves(called time.Time, changes int64) bool {
	return r != nil && r.err == nil && r.changes >= changes && called.Sub(r.started) < maxAge
}

// refresh starts an attempt, unless one is under way, and returns a channel that is closed at its end.
func (m *Mirror[T]) refresh(ctx context.Context) <-chan struct{} {
	for {
		if running := m.refreshing.Load(); running != nil {
			return *running
		}
		if done := make(chan struct{}); m.refreshing.CompareAndSwap(nil, &done) {
			go func() {
				m.current.Store(m.read(context.WithoutCancel(ctx)))
				m.refreshing.Store(nil)
				close(done)
			}()
			return done
		}
	}
}

func (m *Mirror[T]) read(ctx context.Context) *reflection[T] {
	r := &reflection[T]{changes: m.catalog.changes.Load(), started: time.Now()}
	if last := m.current.Load(); last != nil {
		r.value, r.revision, r.loaded = last.value, last.revision, last.loaded
	}
	if err := m.update(ctx, r); err != nil {
		// Not wrapped: a broken connection would pass for a client's leaving.
		r.err = fmt.Errorf("the catalog's %s cannot be read: %s", m.topic, err.Error())
	}
	return r
}

func (m *Mirror[T]) update(ctx context.Context, r *reflection[T]) (err error) {
	defer func() { // on this goroutine a panic would end every session
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	quick, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	revision, err := one[int64](quick, m.catalog.db, `SELECT revision FROM revisions WHERE topic = ?`, m.topic)
	if err != nil || r.loaded && revision == r.revision {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := m.load(ctx, revision)
	if err == nil {
		r.value, r.revision, r.loaded = value, revision, true
	}
	return err
}

// Settle waits until no other gateway's Mirror can miss a change that has been made.
func (c *Catalog) Settle(ctx context.Context) error {
	if c.shared {
		select {
		case <-time.After(maxAge):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// AwaitMirrors is Settle for a change that guards a definition which is about to be made. It waits on
// SQLite too, which gives a statement that was planned just before the change time to reach the backend.
func (c *Catalog) AwaitMirrors() { time.Sleep(maxAge) }

// change is update for a topic that Mirrors follow.
func (c *Catalog) change(ctx context.Context, topic Topic, do func(*sql.Tx) error) error {
	defer c.changes.Add(1)
	return c.update(ctx, func(tx *sql.Tx) error {
		if err := do(tx); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `UPDATE revisions SET revision = revision + 1 WHERE topic = ?`, topic)
		return err
	})
}
