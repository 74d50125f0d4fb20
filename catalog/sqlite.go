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

	_ "modernc.org/sqlite" // the driver
)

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
		return nil, fmt.Errorf("catalog %s %w", path, errMissing)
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

var errMissing = errors.New("does not exist; restore it, or create an empty one with `sluice init`")

func connect(path string) (*Catalog, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// A commit is the removal of the journal, which only EXTRA makes durable. macOS needs fullfsync too.
	source := url.URL{Scheme: "file", Path: path,
		RawQuery: "mode=rw&_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=synchronous(EXTRA)&_pragma=fullfsync(1)"}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return &Catalog{db: db}, nil
}

// migrate applies the missing steps, all or none.
func (c *Catalog) migrate(ctx context.Context, steps [][]string) error {
	if version, err := formatOf(ctx, c.db, steps); err != nil || version == len(steps) {
		return err
	}
	return c.update(ctx, func(tx *sql.Tx) error {
		version, err := formatOf(ctx, tx, steps) // another process may have had its turn first
		if err != nil {
			return err
		}
		for _, statement := range slices.Concat(steps[version:]...) {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("migrating from format %d: %w", version, err)
			}
		}
		_, err = tx.ExecContext(ctx, `UPDATE format SET version = ?`, len(steps))
		return err
	})
}
