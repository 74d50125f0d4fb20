// Package catalog is Sluice's durable state, in a SQLite file or a MySQL database. It never holds a secret.
package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// migrations[n] takes a catalog from format n to n+1. A released one never changes.
// MySQL may run a step twice, so what it inserts must have a primary key.
var migrations = [][]string{{
	`CREATE TABLE collections (
		backend VARCHAR(255) NOT NULL, name VARCHAR(64) NOT NULL, credential VARCHAR(255) NOT NULL,
		form VARCHAR(16) NOT NULL, location TEXT NOT NULL, consumer_group TEXT NOT NULL,
		offset_reset VARCHAR(16) NOT NULL, detached TEXT NOT NULL, PRIMARY KEY (backend, name))`,
	`CREATE TABLE reloads (
		backend VARCHAR(255) NOT NULL, node VARCHAR(255) NOT NULL, table_name VARCHAR(1024) NOT NULL)`,
}, slices.Concat(revisionSchema, claimSchema, externalSchema, policySchema)}

// timeout bounds a transaction, its wait for its turn included, and any one answer from MySQL.
const timeout = 10 * time.Second

// A Catalog is safe for concurrent use.
type Catalog struct {
	db *sql.DB
	// shared means MySQL, which other gateways may be using.
	shared bool
	// changes counts this process's changes to topics.
	changes atomic.Int64
}

// formatOf returns the format of a catalog, unless steps cannot bring it up to date.
func formatOf(ctx context.Context, q querier, steps [][]string) (version int, err error) {
	switch version, err = one[int](ctx, q, `SELECT version FROM format`); {
	case err != nil:
		return 0, fmt.Errorf("not a Sluice catalog: %w", err)
	case version < 0 || version > len(steps):
		return 0, fmt.Errorf("it has format %d, and this Sluice reads up to %d; use a newer Sluice", version, len(steps))
	}
	return version, nil
}

// Now returns the catalog's clock in Unix milliseconds. Gateways' own clocks may disagree.
func (c *Catalog) Now(ctx context.Context, q querier) (int64, error) {
	if c.shared {
		return one[int64](ctx, q, `SELECT CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)`)
	}
	return one[int64](ctx, q, `SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER)`)
}

// Ping reports whether the catalog can be read.
func (c *Catalog) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	_, err := one[int](ctx, c.db, `SELECT version FROM format`)
	return err
}

// Close releases the file or the connections.
func (c *Catalog) Close() error { return c.db.Close() }

// update runs do in a transaction. Those of all gateways take turns, so do sees the effects of each earlier one.
func (c *Catalog) update(ctx context.Context, do func(*sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	if _, err := tx.ExecContext(ctx, `UPDATE format SET version = version`); err != nil {
		return err
	}
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// A querier is the database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// one runs a query that gives one value.
func one[T any](ctx context.Context, q querier, query string, args ...any) (value T, err error) {
	values, err := list(ctx, q, func(v *T) []any { return []any{v} }, query, args...)
	if err != nil || len(values) == 0 {
		return value, cmp.Or(err, sql.ErrNoRows)
	}
	return values[0], nil
}

// list runs a query, and scans each row into the fields that columns picks.
func list[T any](ctx context.Context, q querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var item T
		if err := rows.Scan(columns(&item)...); err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}
