package onclickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/external"
	"sluice/external/pushdown"
	"sluice/external/rows"
	"sluice/protocol/clickhouse"
)

// blockSize is how many bytes of rows are streamed in one INSERT.
const blockSize = 8 << 20

// The exceptions that say that a statement was stopped, and nothing of its input.
const (
	timeoutExceeded = 159
	cancelled       = 394
)

// Stage implements external.Engine. If ClickHouse cannot read the objects, Sluice's
// reader does: it gives the rows after all, or the error that MySQL's users would get.
func (e *Engine) Stage(ctx context.Context, job *external.Job, scan *external.Scan) (string, error) {
	name, counted := external.TemporaryName(), job.Rows.Load()
	// Log keeps the rows on disk. Compressing them would take longer than all else.
	create := "CREATE TEMPORARY TABLE " + name + " (" + scan.Sources[0].Table.Structure(scan.Pick, " CODEC(NONE)") + ") ENGINE = Log"
	if _, err := e.Query(ctx, create); err != nil {
		return "", fmt.Errorf("the rows are staged in a temporary table, which takes CREATE ARBITRARY TEMPORARY TABLE and a session that may write: %s", err.Error())
	}
	e.temporary = append(e.temporary, name)
	for hasty := true; ; hasty = false {
		direct, ok, err := e.direct(ctx, scan, hasty)
		if err != nil {
			return "", err
		} else if !ok {
			break
		}
		_, err = e.Link.Run(ctx, "INSERT INTO "+name+" SETTINGS "+pushdown.Whole+" SELECT "+nameList(scan.Columns())+" FROM "+direct, nil, func(p clickhouse.Progress) {
			job.Rows.Add(int64(p.ReadRows))
			job.Bytes.Add(int64(p.ReadBytes))
		})
		x, stopped := clickhouse.ExceptionOf(err, timeoutExceeded, cancelled)
		if err == nil {
			staged, err := e.count(ctx, name)
			job.Rows.Store(counted + staged)
			return name, err
		} else if x == nil || stopped {
			return "", err
		}
		job.Rows.Store(counted)
		if _, err := e.Query(ctx, "TRUNCATE TABLE "+name); err != nil {
			return "", err
		} else if !hasty || !pushdown.InDoubt(x.Message) {
			break
		}
	}
	return name, e.stream(ctx, job, scan, name)
}

func nameList(columns []rows.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = dialect.QuoteName(c.Name)
	}
	return strings.Join(names, ", ")
}

// stream sends a scan's rows to a temporary table, a statement for each block.
func (e *Engine) stream(ctx context.Context, job *external.Job, scan *external.Scan, into string) error {
	names, structure, expressions := fromText(scan.Columns())
	sql := fmt.Sprintf("INSERT INTO %s SETTINGS async_insert = 0, %s SELECT %s FROM input('%s') FORMAT Native", into, pushdown.Whole, expressions, structure)
	block := &clickhouse.Strings{Names: names}
	flush := func() error {
		defer block.Reset()
		_, err := e.Link.Run(ctx, sql, block, func(clickhouse.Progress) {})
		return err
	}
	err := scan.Each(ctx, job, func(row rows.Row) error {
		if block.Add(row); block.Size() < blockSize {
			return nil
		}
		return flush()
	})
	if err != nil || block.Size() == 0 {
		return err
	}
	return flush()
}

// Load implements external.Engine. ClickHouse cannot roll back, so every row is staged before the first is inserted.
func (e *Engine) Load(ctx context.Context, job *external.Job, scan *external.Scan, target external.Target) (err error) {
	if scan.Options.Zone, err = e.zoneOf(ctx, target, scan.Columns()); err != nil {
		return err
	}
	staged, err := e.Stage(ctx, job, scan)
	if err != nil {
		return err
	}
	_, err = e.Query(ctx, "INSERT INTO "+target.In(dialect)+" ("+nameList(scan.Columns())+") SETTINGS "+pushdown.Whole+" SELECT * FROM "+staged)
	if err != nil {
		return fmt.Errorf("every row was read, but inserting them failed, and some may remain in %s: %s", target, err.Error())
	}
	return nil
}

// zoneOf returns the zone of a time without an offset: that of the target's columns if they have one in common, else the session's.
func (e *Engine) zoneOf(ctx context.Context, target external.Target, columns []rows.Column) (*time.Location, error) {
	instants := slices.DeleteFunc(slices.Clone(columns), func(c rows.Column) bool { return c.Type.Kind != rows.Timestamp })
	if len(instants) == 0 {
		return time.UTC, nil
	}
	session, err := e.Zone(ctx)
	if err != nil {
		return nil, err
	}
	described, err := e.describe(ctx, "TABLE "+target.In(dialect))
	if err != nil {
		return nil, err
	}
	zones := map[string]bool{}
	for _, d := range described {
		if slices.ContainsFunc(instants, func(c rows.Column) bool { return c.Name == d[0] }) {
			zones[append(strings.Split(d[1], "'"), session.String())[1]] = true
		}
	}
	if len(zones) == 1 {
		return time.LoadLocation(slices.Collect(maps.Keys(zones))[0])
	}
	return session, nil
}
