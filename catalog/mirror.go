package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// maxAge is how long a Mirror goes without asking whether another gateway has changed its topic.
const maxAge = 500 * time.Millisecond

// A Topic is a part of the catalog that every statement depends on.
type Topic string

// The topics.
const (
	Policies       Topic = "policies"
	ExternalTables Topic = "external tables"
)

var revisionSchema = []string{
	`CREATE TABLE revisions (topic VARCHAR(32) NOT NULL PRIMARY KEY, revision BIGINT NOT NULL)`,
	`INSERT INTO revisions VALUES ('policies', 0), ('external tables', 0)`,
}

// A Mirror keeps in memory what its load function makes of a topic.
type Mirror[T any] struct {
	catalog *Catalog
	topic   Topic
	load    func(ctx context.Context, revision int64) (T, error)
	// mu lets one caller at a time refresh current.
	mu      sync.Mutex
	current atomic.Pointer[reflection[T]]
}

type reflection[T any] struct {
	value             T
	revision, changes int64
	checked           time.Time
}

// NewMirror returns a Mirror that has loaded nothing yet.
func NewMirror[T any](c *Catalog, topic Topic, load func(ctx context.Context, revision int64) (T, error)) *Mirror[T] {
	return &Mirror[T]{catalog: c, topic: topic, load: load}
}

// Get returns a value that has every change made through this Catalog, and all
// but the last maxAge of other gateways'. It fails rather than return an older one.
func (m *Mirror[T]) Get(ctx context.Context) (T, error) {
	if r := m.current.Load(); m.isFresh(r) {
		return r.value, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.current.Load()
	if m.isFresh(last) {
		return last.value, nil
	}
	next := &reflection[T]{changes: m.catalog.changes.Load(), checked: time.Now()}
	err := m.catalog.db.QueryRowContext(ctx, `SELECT revision FROM revisions WHERE topic = ?`, m.topic).Scan(&next.revision)
	if err == nil && last != nil && last.revision == next.revision {
		next.value = last.value
	} else if err == nil {
		next.value, err = m.load(ctx, next.revision)
	}
	if err != nil {
		return next.value, fmt.Errorf("the catalog's %s cannot be read: %w", m.topic, err)
	}
	m.current.Store(next)
	return next.value, nil
}

func (m *Mirror[T]) isFresh(r *reflection[T]) bool {
	return r != nil && r.changes == m.catalog.changes.Load() && time.Since(r.checked) < maxAge
}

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
