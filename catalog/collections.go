package catalog

import (
	"context"
	"database/sql"
)

// A Collection records what one of Sluice's named collections on a backend
// stands for. The backend hides every value in it, even from Sluice.
type Collection struct {
	Name, Credential, Form, Location, Group, OffsetReset string
	// Detached lists, a line each, the tables that use it but are out of sight.
	Detached string
}

// Collections lists those of a backend.
func (c *Catalog) Collections(ctx context.Context, backend string) ([]Collection, error) {
	return list(ctx, c.db, func(k *Collection) []any {
		return []any{&k.Name, &k.Credential, &k.Form, &k.Location, &k.Group, &k.OffsetReset, &k.Detached}
	}, `SELECT name, credential, form, location, consumer_group, offset_reset, detached FROM collections WHERE backend = ?`, backend)
}

// PutCollection adds or replaces one.
func (c *Catalog) PutCollection(ctx context.Context, backend string, k Collection) error {
	return c.changeCollections(ctx, `REPLACE INTO collections VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
		backend, k.Name, k.Credential, k.Form, k.Location, k.Group, k.OffsetReset, k.Detached)
}

func (c *Catalog) changeCollections(ctx context.Context, statement string, args ...any) error {
	return c.change(ctx, Collections, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}

// DeleteCollection forgets one.
func (c *Catalog) DeleteCollection(ctx context.Context, backend, name string) error {
	return c.changeCollections(ctx, `DELETE FROM collections WHERE backend = ? AND name = ?`, backend, name)
}

// A Reload is a table that Sluice has detached on a node, and must attach again.
type Reload struct {
	// Table is as ATTACH takes it, such as `db`.`t`.
	Node, Table string
}

// Reloads lists those of a backend that have not been finished.
func (c *Catalog) Reloads(ctx context.Context, backend string) ([]Reload, error) {
	return list(ctx, c.db, func(r *Reload) []any { return []any{&r.Node, &r.Table} },
		`SELECT node, table_name FROM reloads WHERE backend = ?`, backend)
}

// BeginReload records a reload before its DETACH.
func (c *Catalog) BeginReload(ctx context.Context, backend string, r Reload) error {
	_, err := c.db.ExecContext(ctx, `INSERT INTO reloads VALUES (?, ?, ?)`, backend, r.Node, r.Table)
	return err
}

// EndReload forgets a reload after its ATTACH.
func (c *Catalog) EndReload(ctx context.Context, backend string, r Reload) error {
	_, err := c.db.ExecContext(ctx, `DELETE FROM reloads WHERE backend = ? AND node = ? AND table_name = ?`, backend, r.Node, r.Table)
	return err
}
