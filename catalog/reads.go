package catalog

import (
	"context"
	"database/sql"
	"time"
)

// BeginRead records a reader of a location, and returns the tick whose data it is to see.
func (c *Catalog) BeginRead(ctx context.Context, h Holder, id, location string, lease time.Duration) (tick int64, err error) {
	err = c.step(ctx, h, func(s step) error {
		if tick, err = s.tick(); err != nil {
			return err
		}
		return s.exec(`INSERT INTO reads_running VALUES (?, ?, ?, ?, ?, ?)`, id, location, tick, h.Gateway, h.Process, s.now+lease.Milliseconds())
	})
	return tick, err
}

// HoldRead renews a reader's lease.
func (c *Catalog) HoldRead(ctx context.Context, h Holder, id string, lease time.Duration) error {
	return c.hold(ctx, h, "reads_running", id, lease)
}

// EndRead forgets a reader.
func (c *Catalog) EndRead(ctx context.Context, id string) error {
	return c.update(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM reads_running WHERE id = ?`, id)
		return err
	})
}

// WritesAt returns the entries that overlap a location. For as long as a reader is
// on record they include each write that has been unfinished since it began.
func (c *Catalog) WritesAt(ctx context.Context, h Holder, reader, location string) (all []Write, err error) {
	err = c.look(ctx, c.db, h, func(s step) error {
		if all, err = s.writes(overlaps, location, location); err != nil {
			return err
		}
		return s.holds("reads_running", reader)
	})
	return all, err
}

// ReadersBefore counts the living readers of a location that began before a tick.
func (c *Catalog) ReadersBefore(ctx context.Context, h Holder, location string, tick int64) (n int, err error) {
	err = c.look(ctx, c.db, h, func(s step) error {
		return s.QueryRowContext(ctx, `SELECT COUNT(*) FROM reads_running WHERE tick < ? AND `+overlaps+` AND NOT `+lapsed,
			tick, location, location, s.now, h.Gateway, h.Process).Scan(&n)
	})
	return n, err
}
