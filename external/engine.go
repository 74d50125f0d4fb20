package external

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/external/rows"
	"sluice/external/table"
	"sluice/sqltext"
)

// An Engine moves rows between a backend and the store, for one statement, in its client's session.
type Engine interface {
	// Query runs a small statement whose columns are text.
	Query(ctx context.Context, sql string) ([][]string, error)
	// Columns returns those of a table that an INSERT can fill. With no names it returns all that it fills by default.
	Columns(ctx context.Context, target Target) ([]rows.Column, error)
	// Zone returns the session's time zone.
	Zone(ctx context.Context) (*time.Location, error)
	// Matching returns the places of the values of a table's partition columns for which a condition holds. That calls the table alias.
	Matching(ctx context.Context, of *table.Table, candidates []rows.Row, alias, condition string) ([]int, error)

	// Export writes the rows of a query. If the output's table has no columns, it gives it those of the query.
	Export(ctx context.Context, query string, out *Output) (warnings []string, err error)
	// Load inserts all the rows of a scan, or none.
	Load(ctx context.Context, job *Job, scan *Scan, target Target) error
	// Direct returns SQL that has the backend read a scan by itself, if it can.
	Direct(ctx context.Context, scan *Scan) (sql string, ok bool, err error)
	// Stage copies a scan into a temporary table, and returns SQL that stands for that.
	Stage(ctx context.Context, job *Job, scan *Scan) (sql string, err error)
	// Staged reports whether there are temporary tables.
	Staged() bool
	// Close drops the temporary tables.
	Close(ctx context.Context) error
}

// A Target is a table of the backend, and some of its columns or none.
type Target struct {
	Database, Name string
	// Bare means that the statement left the database out, so the name may be that of a temporary table.
	Bare    bool
	Columns []string
}

// In returns the table's name in a dialect.
func (t Target) In(d sqltext.Dialect) string {
	if t.Bare {
		return d.QuoteName(t.Name)
	}
	return d.QuoteName(t.Database) + "." + d.QuoteName(t.Name)
}

func (t Target) String() string { return t.Database + "." + t.Name }

// Choose returns the target's columns, of all that can be filled, or if it names none the usual ones.
func (t Target) Choose(all, usual []rows.Column, same func(a, b string) bool) ([]rows.Column, error) {
	if t.Columns == nil {
		return usual, nil
	}
	chosen := make([]rows.Column, len(t.Columns))
	for i, name := range t.Columns {
		named := func(c rows.Column) bool { return same(c.Name, name) }
		n := slices.IndexFunc(all, named)
		if n < 0 {
			return nil, BadData("%s has no column %s that can be filled", t, name)
		} else if slices.ContainsFunc(chosen[:i], named) {
			return nil, BadData("the column %s is named twice", name)
		}
		chosen[i] = all[n]
	}
	return chosen, nil
}

// TemporaryPrefix starts the name of each temporary table of an Engine.
const TemporaryPrefix = "sluice_tmp_"

// TemporaryName returns a name that no statement can have guessed.
func TemporaryName() string { return TemporaryPrefix + newID() }

// ErrNoAnswer is for a query of Sluice's own, run in a client's session, that does not give its one row.
var ErrNoAnswer = errors.New("a setting of this session, such as offset or a result filter, hides the answer to a query of Sluice's own; reset it")
