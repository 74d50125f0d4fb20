// Package catalog is Sluice's durable state, in a SQLite file. It never holds a secret.
package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver
)

// migrations[n] takes a catalog from format n to n+1. A released one never changes.
var migrations = [][]string{{
	`CREATE TABLE collections (
		backend VARCHAR(255) NOT NULL, name VARCHAR(64) NOT NULL, credential VARCHAR(255) NOT NULL,
		form VARCHAR(16) NOT NULL, location TEXT NOT NULL, consumer_group TEXT NOT NULL,
		offset_reset VARCHAR(16) NOT NULL, detached TEXT NOT NULL, PRIMARY KEY (backend, name))`,
	`CREATE TABLE reloads (
		backend VARCHAR(255) NOT NULL, node VARCHAR(255) NOT NULL, table_name VARCHAR(1024) NOT NULL)`,
}, slices.Concat(revisionSchema, externalSchema, policySchema)}

// A Catalog is safe for concurrent use.
type Catalog struct {
	db *sql.DB
	// changes counts this process's changes to topics.
	changes atomic.Int64
}

// Create makes an empty catalog, and fails with os.ErrExist if the file is there.
func Create(ctx context.Context, path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	c, err := connect(path)
	if err == nil {
		_, err = c.db.ExecContext(ctx, `CREATE TABLE format (version INTEGER NOT NULL); INSERT INTO format VALUES (0)`)
		err = errors.Join(err, c.migrate(ctx, migrations), c.Close())
	}
	if err != nil {
		return errors.Join(fmt.Errorf("catalog %s: %w", path, err), os.Remove(path))
	}
	return nil
}

// Open opens a catalog that exists, and brings it to the current format. It
// never creates one: an empty catalog would silently drop what the lost one enforced.
func Open(ctx context.Context, path string) (*Catalog, error) {
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("catalog %s does not exist; restore it, or create an empty one with `sluice init`", path)
	}
	c, err := connect(path)
	if err != nil {
		return nil, err
	}
	if err := c.migrate(ctx, migrations); err != nil {
		return nil, errors.Join(fmt.Errorf("catalog %s: %w", path, err), c.Close())
	}
	return c, nil
}

func connect(path string) (*Catalog, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: "mode=rw&_pragma=busy_timeout(10000)"}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return &Catalog{db: db}, nil
}

// migrate applies the missing steps, all or none.
func (c *Catalog) migrate(ctx context.Context, steps [][]string) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	var version int
	switch err := tx.QueryRowContext(ctx, `SELECT version FROM format`).Scan(&version); {
	case err != nil:
		return fmt.Errorf("not a Sluice catalog: %w", err)
	case version < 0 || version > len(steps):
		return fmt.Errorf("it has format %d, and this Sluice reads up to %d; use a newer Sluice", version, len(steps))
	case version == len(steps):
		return nil
	}
	for _, statement := range slices.Concat(steps[version:]...) {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("migrating from format %d: %w", version, err)
		}
	}
	if _, err := tx.ExecContext(ctx, `UPDATE format SET version = ?`, len(steps)); err != nil {
		return err
	}
	return tx.Commit()
}

// Ping reports whether the catalog can be read.
func (c *Catalog) Ping(ctx context.Context) error {
	return c.db.QueryRowContext(ctx, `SELECT version FROM format`).Scan(new(int))
}

// Close releases the file.
func (c *Catalog) Close() error { return c.db.Close() }

// update runs do in a transaction. Those of all gateways take turns, so do sees the effects of each earlier one.
func (c *Catalog) update(ctx context.Context, do func(*sql.Tx) error) error {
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
