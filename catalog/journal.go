package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"
)

// The journal orders the writes and reads of locations in object storage. A
// location is a URL's prefix. A tick counts the journal's events, and times are
// Unix milliseconds on the catalog's clock.
var journalSchema = []string{
	`CREATE TABLE journal_clock (tick BIGINT NOT NULL PRIMARY KEY)`,
	`INSERT INTO journal_clock VALUES (0)`,
	`CREATE TABLE writes (
		id VARCHAR(64) NOT NULL PRIMARY KEY, location TEXT NOT NULL, state VARCHAR(16) NOT NULL, detail LONGTEXT NOT NULL,
		decided BIGINT NOT NULL, changed BIGINT NOT NULL, published BIGINT NOT NULL, began BIGINT NOT NULL,
		gateway VARCHAR(255) NOT NULL, process VARCHAR(64) NOT NULL, expires BIGINT NOT NULL)`,
	`CREATE TABLE reads_running (
		id VARCHAR(64) NOT NULL PRIMARY KEY, location TEXT NOT NULL, tick BIGINT NOT NULL,
		gateway VARCHAR(255) NOT NULL, process VARCHAR(64) NOT NULL, expires BIGINT NOT NULL)`,
}

// A Holder is one run of a gateway. What an earlier run of the same gateway held,
// whose Process sorts before this one's, has lapsed.
type Holder struct{ Gateway, Process string }

// ErrFenced means that a lease has lapsed, and someone else may have acted on that.
var ErrFenced = errors.New("its lease was lost")

// A State is how far a write has come.
type State string

// A write goes from Writing to Undone, or through the others in order. Only one that renames an object is
// ever Published, and only one whose replaced objects could come back is ever Lingering.
const (
	Writing   State = "writing"
	Undone    State = "undone"
	Decided   State = "decided"
	Clearing  State = "clearing"
	Published State = "published"
	Lingering State = "lingering"
	Done      State = "done"
)

// A Write is an entry of the journal.
type Write struct {
	ID, Location string
	State        State
	// Detail belongs to the writer.
	Detail string
	// Decided and Published are the ticks at which it reached those states, or zero, and Changed that of its last step.
	Decided, Published, Changed int64
	Age                         time.Duration
	// Linger is how long it is to be Lingering.
	Linger time.Duration
	// Lapsed means that no one holds it.
	Lapsed bool
}

const (
	overlaps = `(INSTR(location, ?) = 1 OR INSTR(?, location) = 1)`
	lapsed   = `(expires < ? OR gateway = ? AND process < ?)`
)

// A runner is the database or a transaction.
type runner interface {
	querier
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// A step is one visit of a holder's to the journal.
type step struct {
	runner
	ctx context.Context
	Holder
	now int64
}

// step runs do in a transaction.
func (c *Catalog) step(ctx context.Context, h Holder, do func(step) error) error {
	return c.update(ctx, func(tx *sql.Tx) error { return c.look(ctx, tx, h, do) })
}

func (c *Catalog) look(ctx context.Context, r runner, h Holder, do func(step) error) error {
	now, err := c.Now(ctx, r)
	if err != nil {
		return err
	}
	return do(step{r, ctx, h, now})
}

func (s step) exec(query string, args ...any) error {
	_, err := s.ExecContext(s.ctx, query, args...)
	return err
}

// holds fails unless the holder still has a row of a table.
func (s step) holds(table, id string) error {
	var held bool
	err := s.QueryRowContext(s.ctx, `SELECT COUNT(*) FROM `+table+` WHERE id = ? AND process = ?`, id, s.Process).Scan(&held)
	if err == nil && !held {
		return ErrFenced
	}
	return err
}

func (s step) tick() (tick int64, err error) {
	if err := s.exec(`UPDATE journal_clock SET tick = tick + 1`); err != nil {
		return 0, err
	}
	err = s.QueryRowContext(s.ctx, `SELECT tick FROM journal_clock`).Scan(&tick)
	return tick, err
}

func (s step) writes(condition string, args ...any) ([]Write, error) {
	return list(s.ctx, s.runner, func(w *Write) []any {
		return []any{&w.ID, &w.Location, &w.State, &w.Detail, &w.Decided, &w.Published, &w.Changed, &w.Age, &w.Lapsed}
	}, `SELECT id, location, state, detail, decided, published, changed, (? - began) * 1000000, `+lapsed+` FROM writes WHERE `+condition,
		append([]any{s.now, s.now, s.Gateway, s.Process}, args...)...)
}

// Holds reports whether a write keeps others from its location.
func (w Write) Holds() bool { return w.State != Undone && w.State != Lingering && w.State != Done }

// BeginWrite returns the writes that overlap a location and are not Done, and takes the lease on it unless one of those Holds it.
func (c *Catalog) BeginWrite(ctx context.Context, h Holder, w Write, lease time.Duration) (earlier []Write, err error) {
	err = c.step(ctx, h, func(s step) error {
		if earlier, err = s.writes(overlaps+` AND state <> ?`, w.Location, w.Location, Done); err != nil || slices.ContainsFunc(earlier, Write.Holds) {
			return err
		}
		return s.exec(`INSERT INTO writes VALUES (?, ?, ?, ?, 0, 0, 0, ?, ?, ?, ?)`, w.ID, w.Location, Writing, w.Detail, s.now, h.Gateway, h.Process, s.now+lease.Milliseconds())
	})
	return earlier, err
}

// Advance moves a write from its state to the next, and stores its detail. If
// it fails, the step may have been made all the same: Seize tells.
func (c *Catalog) Advance(ctx context.Context, h Holder, w *Write, to State) error {
	next := *w
	err := c.step(ctx, h, func(s step) error {
		held, err := s.writes(`id = ? AND process = ? AND state = ?`, w.ID, h.Process, w.State)
		if err != nil {
			return err
		} else if len(held) == 0 {
			return ErrFenced
		}
		tick, err := s.tick()
		switch next.State = to; {
		case err != nil:
			return err
		case to == Decided:
			next.Decided = tick
		case to == Published:
			next.Published = tick
		}
		if to == Lingering { // it lapses by the clock alone
			if err := s.exec(`UPDATE writes SET gateway = '', process = '', expires = ? WHERE id = ?`, s.now+w.Linger.Milliseconds(), w.ID); err != nil {
				return err
			}
		}
		return s.exec(`UPDATE writes SET state = ?, detail = ?, decided = ?, published = ?, changed = ? WHERE id = ?`, to, w.Detail, next.Decided, next.Published, tick, w.ID)
	})
	if err == nil {
		*w = next
	}
	return err
}

// HoldWrite makes the lease on a write end after a given time, which may be none.
func (c *Catalog) HoldWrite(ctx context.Context, h Holder, id string, lease time.Duration) error {
	return c.hold(ctx, h, "writes", id, lease)
}

func (c *Catalog) hold(ctx context.Context, h Holder, table, id string, lease time.Duration) error {
	return c.step(ctx, h, func(s step) error {
		if err := s.holds(table, id); err != nil {
			return err
		}
		return s.exec(`UPDATE `+table+` SET expires = ? WHERE id = ?`, s.now+lease.Milliseconds(), id)
	})
}

// Seize takes over a write that has lapsed, or with own one that the holder has, and
// returns it as it stands. One that had not been decided is now Undone, and never will be.
func (c *Catalog) Seize(ctx context.Context, h Holder, id string, own bool, lease time.Duration) (w Write, err error) {
	err = c.step(ctx, h, func(s step) error {
		found, err := s.writes(`id = ?`, id)
		if err != nil {
			return err
		} else if len(found) == 0 || !found[0].Lapsed && (!own || s.holds("writes", id) != nil) {
			return ErrFenced
		}
		if w = found[0]; w.State == Writing {
			w.State = Undone
		}
		return s.exec(`UPDATE writes SET state = ?, gateway = ?, process = ?, expires = ? WHERE id = ?`, w.State, h.Gateway, h.Process, s.now+lease.Milliseconds(), id)
	})
	return w, err
}

// ForgetWrite removes an Undone write whose objects are gone for good.
func (c *Catalog) ForgetWrite(ctx context.Context, id string) error {
	return c.update(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM writes WHERE id = ? AND state = ?`, id, Undone)
		return err
	})
}

// Tidy removes the entries that no one needs any more, and returns the writes that have lapsed unfinished.
func (c *Catalog) Tidy(ctx context.Context, h Holder) (orphans []Write, err error) {
	// Most of the time there is nothing to do, and finding that out takes no lock.
	var due int
	err = c.look(ctx, c.db, h, func(s step) error {
		return s.QueryRowContext(ctx, `SELECT COUNT(*) FROM (SELECT gateway, process, CASE state WHEN ? THEN 0 ELSE expires END AS expires FROM writes
			UNION ALL SELECT gateway, process, expires FROM reads_running UNION ALL SELECT gateway, process, expires FROM jobs WHERE state = ?) AS leases
			WHERE `+lapsed, Done, Running, s.now, h.Gateway, h.Process).Scan(&due)
	})
	if due == 0 {
		return nil, err
	}
	err = c.step(ctx, h, func(s step) error {
		if err := s.tidyJobs(); err != nil {
			return err
		}
		if err := s.exec(`DELETE FROM reads_running WHERE `+lapsed, s.now, h.Gateway, h.Process); err != nil {
			return err
		}
		if err := s.exec(`DELETE FROM writes WHERE state = ? AND NOT EXISTS (SELECT 1 FROM reads_running WHERE tick < changed)`, Done); err != nil {
			return err
		}
		orphans, err = s.writes(lapsed+` AND state <> ?`, s.now, h.Gateway, h.Process, Done)
		return err
	})
	return orphans, err
}
