package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
)

var externalSchema = slices.Concat([]string{
	`CREATE TABLE external_tables (
		backend VARCHAR(255) NOT NULL, database_name VARCHAR(255) NOT NULL, name VARCHAR(255) NOT NULL,
		definition LONGTEXT NOT NULL, PRIMARY KEY (backend, database_name, name))`,
}, journalSchema, jobSchema)

// An ExternalTable is a definition, under its name.
type ExternalTable struct{ Backend, Database, Name, Definition string }

// ErrExists is the error of adding a table whose name is taken.
var ErrExists = errors.New("the name is taken")

// ExternalTables lists those of all backends.
func (c *Catalog) ExternalTables(ctx context.Context) ([]ExternalTable, error) {
	return list(ctx, c.db, func(t *ExternalTable) []any { return []any{&t.Backend, &t.Database, &t.Name, &t.Definition} },
		`SELECT backend, database_name, name, definition FROM external_tables`)
}

// AddExternalTable adds one.
func (c *Catalog) AddExternalTable(ctx context.Context, t ExternalTable) error {
	return c.change(ctx, ExternalTables, func(tx *sql.Tx) error {
		var taken bool
		err := tx.QueryRowContext(ctx, `SELECT COUNT(*) FROM external_tables WHERE backend = ? AND database_name = ? AND name = ?`, t.Backend, t.Database, t.Name).Scan(&taken)
		if err != nil {
			return err
		} else if taken {
			return ErrExists
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO external_tables VALUES (?, ?, ?, ?)`, t.Backend, t.Database, t.Name, t.Definition)
		return err
	})
}

// DropExternalTables removes them all or none. One that has been defined anew since stays.
func (c *Catalog) DropExternalTables(ctx context.Context, tables []ExternalTable) error {
	return c.change(ctx, ExternalTables, func(tx *sql.Tx) error {
		for _, t := range tables {
			_, err := tx.ExecContext(ctx, `DELETE FROM external_tables WHERE backend = ? AND database_name = ? AND name = ? AND definition = ?`,
				t.Backend, t.Database, t.Name, t.Definition)
			if err != nil {
				return err
			}
		}
		return nil
	})
}
