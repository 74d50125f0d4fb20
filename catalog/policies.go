package catalog

import (
	"context"
	"database/sql"
	"slices"
)

// The tables have no keys, since MySQL would compare names in them without regard to case.
var policySchema = []string{
	`CREATE TABLE policies (
		backend VARCHAR(255) NOT NULL, database_name TEXT NOT NULL, table_name TEXT NOT NULL, column_name TEXT NOT NULL,
		expression MEDIUMTEXT NOT NULL, subject_database TEXT NOT NULL, subject_table TEXT NOT NULL, uses MEDIUMTEXT NOT NULL,
		twins MEDIUMTEXT NOT NULL, trusted BOOLEAN NOT NULL, enabled BOOLEAN NOT NULL, id BIGINT NOT NULL)`,
	`CREATE TABLE name_claims (
		backend VARCHAR(255) NOT NULL, database_name TEXT NOT NULL, table_name TEXT NOT NULL, expires BIGINT NOT NULL)`,
}

// A Policy is an access policy. Column is empty for one on rows.
type Policy struct {
	Database, Table, Column, Expression string
	SubjectDatabase, SubjectTable       string
	// Uses is a JSON list of columns, and Twins one of tables.
	Uses, Twins      string
	Trusted, Enabled bool
}

type policyRow struct {
	Policy
	id int64
}

func policyRows(ctx context.Context, q querier, backend string) ([]policyRow, []Policy, error) {
	rows, err := list(ctx, q, func(p *policyRow) []any {
		return []any{&p.Database, &p.Table, &p.Column, &p.Expression, &p.SubjectDatabase, &p.SubjectTable, &p.Uses, &p.Twins, &p.Trusted, &p.Enabled, &p.id}
	}, `SELECT database_name, table_name, column_name, expression, subject_database, subject_table, uses, twins, trusted, enabled, id
		FROM policies WHERE backend = ? ORDER BY id`, backend)
	policies := make([]Policy, len(rows))
	for i, row := range rows {
		policies[i] = row.Policy
	}
	return rows, policies, err
}

// Policies lists those of a backend.
func (c *Catalog) Policies(ctx context.Context, backend string) ([]Policy, error) {
	_, policies, err := policyRows(ctx, c.db, backend)
	return policies, err
}

// ChangePolicies replaces those of a backend by what change makes of them, all or nothing.
func (c *Catalog) ChangePolicies(ctx context.Context, backend string, change func([]Policy) ([]Policy, error)) error {
	return c.change(ctx, Policies, func(tx *sql.Tx) error {
		rows, before, err := policyRows(ctx, tx, backend)
		if err != nil {
			return err
		}
		after, err := change(slices.Clone(before))
		if err != nil {
			return err
		}
		var id int64
		if err := tx.QueryRowContext(ctx, `SELECT COALESCE(MAX(id), 0) FROM policies`).Scan(&id); err != nil {
			return err
		}
		was, is := setOf(before), setOf(after)
		for _, row := range rows {
			if err == nil && !is[row.Policy] {
				_, err = tx.ExecContext(ctx, `DELETE FROM policies WHERE id = ?`, row.id)
			}
		}
		for _, p := range after {
			if err == nil && !was[p] {
				id++
				_, err = tx.ExecContext(ctx, `INSERT INTO policies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
					backend, p.Database, p.Table, p.Column, p.Expression, p.SubjectDatabase, p.SubjectTable, p.Uses, p.Twins, p.Trusted, p.Enabled, id)
			}
		}
		return err
	})
}

func setOf(list []Policy) map[Policy]bool {
	set := make(map[Policy]bool, len(list))
	for _, p := range list {
		set[p] = true
	}
	return set
}

// A NameClaim is a name that a statement is defining.
type NameClaim struct {
	Database, Table string
	// Expires is in Unix nanoseconds.
	Expires int64
}

// NameClaims lists those of a backend.
func (c *Catalog) NameClaims(ctx context.Context, backend string) ([]NameClaim, error) {
	return list(ctx, c.db, func(k *NameClaim) []any { return []any{&k.Database, &k.Table, &k.Expires} },
		`SELECT database_name, table_name, expires FROM name_claims WHERE backend = ?`, backend)
}

// PutNameClaim records one, and returns once every gateway goes by it.
func (c *Catalog) PutNameClaim(ctx context.Context, backend string, k NameClaim) error {
	err := c.change(ctx, Policies, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO name_claims VALUES (?, ?, ?, ?)`, backend, k.Database, k.Table, k.Expires)
		return err
	})
	if err == nil {
		c.AwaitMirrors()
	}
	return err
}

// DeleteNameClaims forgets those that expire at just that time.
func (c *Catalog) DeleteNameClaims(ctx context.Context, backend string, expires int64) error {
	return c.change(ctx, Policies, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM name_claims WHERE backend = ? AND expires = ?`, backend, expires)
		return err
	})
}
