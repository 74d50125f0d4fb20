package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"
)

var claimSchema = []string{
	`CREATE TABLE collection_claims (id VARCHAR(32) NOT NULL PRIMARY KEY, backend VARCHAR(255) NOT NULL,
		purpose VARCHAR(16) NOT NULL, name VARCHAR(64) NOT NULL, expires BIGINT NOT NULL)`,
}

// A Claim tells all gateways what one of them is doing to a backend's collections. It lapses unless it is put again.
type Claim struct {
	ID, Purpose string
	// Name is the collection, if it is about just one.
	Name string
}

// ErrClaimed is PutClaim's report that another claim is in the way.
var ErrClaimed = errors.New("another gateway is at work on the collections")

// Claims lists those on a backend, lapsed or not.
func (c *Catalog) Claims(ctx context.Context, backend string) ([]Claim, error) {
	return claims(ctx, c.db, backend, 0)
}

func claims(ctx context.Context, q querier, backend string, after int64) ([]Claim, error) {
	return list(ctx, q, func(k *Claim) []any { return []any{&k.ID, &k.Purpose, &k.Name} },
		`SELECT id, purpose, name FROM collection_claims WHERE backend = ? AND expires > ?`, backend, after)
}

// PutClaim adds or replaces a claim, unless a live one has one of the purposes of its rivals.
func (c *Catalog) PutClaim(ctx context.Context, backend string, k Claim, life time.Duration, rivals ...string) error {
	return c.change(ctx, Collections, func(tx *sql.Tx) error {
		now, err := c.Now(ctx, tx)
		if err != nil {
			return err
		}
		live, err := claims(ctx, tx, backend, now)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(live, func(other Claim) bool { return other.ID != k.ID && slices.Contains(rivals, other.Purpose) }) {
			return ErrClaimed
		}
		_, err = tx.ExecContext(ctx, `REPLACE INTO collection_claims VALUES (?, ?, ?, ?, ?)`, k.ID, backend, k.Purpose, k.Name, now+life.Milliseconds())
		return err
	})
}

// DeleteClaim ends one.
func (c *Catalog) DeleteClaim(ctx context.Context, id string) error {
	return c.changeCollections(ctx, `DELETE FROM collection_claims WHERE id = ?`, id)
}

// DeleteLapsedClaims ends those whose time is up. It changes nothing if there are none.
func (c *Catalog) DeleteLapsedClaims(ctx context.Context) error {
	now, err := c.Now(ctx, c.db)
	if err != nil {
		return err
	}
	if lapsed, err := one[int](ctx, c.db, `SELECT COUNT(*) FROM collection_claims WHERE expires <= ?`, now); err != nil || lapsed == 0 {
		return err
	}
	return c.changeCollections(ctx, `DELETE FROM collection_claims WHERE expires <= ?`, now)
}
