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

// The exceptions that say nothing of a statement's input: that it was stopped, or that it could not keep to a limit on memory.
var (
	stoppedCodes = []int32{159, 394}      // TIMEOUT_EXCEEDED, QUERY_WAS_CANCELLED
	memoryCodes  = []int32{164, 241, 452} // READONLY, MEMORY_LIMIT_EXCEEDED, SETTING_CONSTRAINT_VIOLATION
)

// accessDenied is the exception for an account that has no grant of a table engine.
const accessDenied = 497

// Stage implements external.Engine. It tries the quickest way first, then the surest. If ClickHouse cannot read
// the objects, Sluice's reader does: it gives the rows after all, or the error that MySQL's users would get.
func (e *Engine) Stage(ctx context.Context, job *external.Job, scan *external.Scan) (string, error) {
	// This comes first, so that the rights that a statement needs do not depend on its data.
	onDisk, err := e.createTemporary(ctx, scan, false)
	if err != nil {
		return "", fmt.Errorf("the rows are staged in a temporary table, which takes CREATE ARBITRARY TEMPORARY TABLE and a session that may write: %s", err.Error())
	}
	counted := job.Rows.Load()
	for quick := true; ; quick = false {
		direct, ok, err := e.direct(ctx, scan, quick)
		if err != nil {
			return "", err
		} else if !ok {
			break
		}
		name, settings := onDisk, pushdown.Whole
		// A scan with a cap may be a filtered user's, who could tell something of hidden rows from where they are staged.
		if quick && scan.MaxBytes == 0 && likelySize(scan) <= e.StagingMemory/2 {
			if name, err = e.createTemporary(ctx, scan, true); err == nil {
				settings, err = e.withMemoryLimit(ctx, settings)
			} else if _, denied := clickhouse.ExceptionOf(err, accessDenied); denied {
				name, err = onDisk, nil
			}
			if err != nil {
				return "", err
			}
		}
		_, err = e.Link.Run(ctx, "INSERT INTO "+name+" SETTINGS "+settings+" SELECT "+nameList(scan.Columns())+" FROM "+direct, nil, func(p clickhouse.Progress) {
			job.Rows.Add(int64(p.ReadRows))
			job.Bytes.Add(int64(p.ReadBytes))
		})
		x, stopped := clickhouse.ExceptionOf(err, stoppedCodes...)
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
		}
		if again := quick && pushdown.InDoubt(x.Message) || name != onDisk && slices.Contains(memoryCodes, x.Code); !again {
			break
		}
	}
	return onDisk, e.stream(ctx, job, scan, onDisk)
}

func (e *Engine) createTemporary(ctx context.Context, scan *external.Scan, inMemory bool) (string, error) {
	// Log keeps the rows on disk. Compressing them would take longer than all else.
	name, codec, engine := external.TemporaryName(), " CODEC(NONE)", "Log"
	if inMemory {
		codec, engine = "", "Memory"
	}
	if _, err := e.Query(ctx, "CREATE TEMPORARY TABLE "+name+" ("+scan.Sources[0].Table.Structure(scan.Pick, codec)+") ENGINE = "+engine); err != nil {
		return "", err
	}
	e.temporary = append(e.temporary, name)
	return name, nil
}

// likelySize guesses at the size of a scan's rows, from that of its objects.
func likelySize(scan *external.Scan) (size int64) {
	for _, source := range scan.Sources {
		for _, partition := range source.Partitions {
			for _, f := range partition.Files {
				if size += f.Size; !source.Table.Format.IsPlainText(f.Name) {
					size += f.Size
				}
			}
		}
	}
	return size
}

// withMemoryLimit adds StagingMemory to a statement's settings, unless the session's own limit is lower.
func (e *Engine) withMemoryLimit(ctx context.Context, settings string) (string, error) {
	lower, err := e.value(ctx, fmt.Sprintf("SELECT toString(getSetting('max_memory_usage') BETWEEN 1 AND %d)", e.StagingMemory))
	if lower == "0" {
		settings += fmt.Sprint(", max_memory_usage = ", e.StagingMemory)
	}
	return settings, err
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
