package onclickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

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

// refusalIn returns the server's exception, or nil if there is none or the statement was only stopped.
func refusalIn(err error) *clickhouse.Exception {
	if x, stopped := clickhouse.ExceptionOf(err, stoppedCodes...); !stopped {
		return x
	}
	return nil
}

// Stage implements external.Engine.
func (e *Engine) Stage(ctx context.Context, job *external.Job, scan *external.Scan) (string, error) {
	return e.stage(ctx, job, scan, pushdown.Whole)
}

// stage has ClickHouse read the objects under settings. If it cannot, Sluice's
// reader does: it gives the rows after all, or the error that MySQL's users would get.
func (e *Engine) stage(ctx context.Context, job *external.Job, scan *external.Scan, settings string) (string, error) {
	// This comes first, so that the rights that a statement needs do not depend on its data.
	onDisk, err := e.createTemporary(ctx, scan, false)
	if refusal := refusalIn(err); refusal != nil {
		return "", &clickhouse.Exception{Code: refusal.Code,
			Message: "Sluice: the rows are staged in a temporary table, which takes CREATE ARBITRARY TEMPORARY TABLE and a session that may write: " + refusal.Message}
	} else if err != nil {
		return "", err
	}
	// A scan with a cap may be a filtered user's, who could tell something of hidden rows from a short cut that fails.
	shortCuts := scan.MaxBytes == 0
	direct, ok, err := e.direct(ctx, scan, shortCuts)
	if err != nil {
		return "", err
	} else if !ok {
		return onDisk, e.stream(ctx, job, scan, onDisk)
	}
	name, limit := onDisk, ""
	if shortCuts && likelySize(scan) <= e.StagingMemory/2 {
		if name, limit, err = e.inMemoryOr(ctx, scan, onDisk); err != nil {
			return "", err
		}
	}
	query := " SELECT " + nameList(scan.Columns()) + " FROM " + direct
	refusal, err := e.fill(ctx, job, name, settings+limit+query)
	if refusal != nil && name != onDisk && slices.Contains(memoryCodes, refusal.Code) {
		name = onDisk
		refusal, err = e.fill(ctx, job, name, settings+query)
	}
	if refusal != nil {
		return onDisk, e.stream(ctx, job, scan, onDisk)
	}
	return name, err
}

// inMemoryOr returns a table in memory, if the account may have one, and any further setting under which to fill it.
func (e *Engine) inMemoryOr(ctx context.Context, scan *external.Scan, onDisk string) (name, limit string, err error) {
	name, err = e.createTemporary(ctx, scan, true)
	if _, denied := clickhouse.ExceptionOf(err, accessDenied); denied {
		return onDisk, "", nil
	} else if err != nil {
		return "", "", err
	}
	hasLowerLimit, err := e.value(ctx, fmt.Sprintf("SELECT toString(getSetting('max_memory_usage') BETWEEN 1 AND %d)", e.StagingMemory))
	if hasLowerLimit != "0" {
		return name, "", err
	}
	return name, fmt.Sprint(", max_memory_usage = ", e.StagingMemory), nil
}

// fill inserts into a temporary table; rest is its settings and its query. After a refusal, the table and the job are as they were.
func (e *Engine) fill(ctx context.Context, job *external.Job, name, rest string) (refusal *clickhouse.Exception, err error) {
	rowsBefore, bytesBefore := job.Rows.Load(), job.Bytes.Load()
	_, err = e.Link.Run(ctx, "INSERT INTO "+name+" SETTINGS "+rest, nil, func(p clickhouse.Progress) {
		job.Rows.Add(int64(p.ReadRows))
		job.Bytes.Add(int64(p.ReadBytes))
	})
	if err == nil {
		staged, err := e.count(ctx, name)
		job.Rows.Store(rowsBefore + staged)
		return nil, err
	} else if refusal = refusalIn(err); refusal == nil {
		return nil, err
	}
	job.Rows.Store(rowsBefore)
	job.Bytes.Store(bytesBefore)
	if _, err := e.Query(ctx, "TRUNCATE TABLE "+name); err != nil {
		return nil, err
	}
	return refusal, nil
}

func (e *Engine) createTemporary(ctx context.Context, scan *external.Scan, inMemory bool) (string, error) {
	// Log keeps the rows on disk. Compressing them would take longer than all else.
	name, codec, engine := external.TemporaryName(), " CODEC(NONE)", "Log"
	if inMemory {
		codec, engine = "", "Memory"
	} else if slices.ContainsFunc(scan.Columns(), func(c rows.Column) bool { return pushdown.IsDynamic(c.Type.Name) }) {
		engine = "MergeTree ORDER BY tuple()" // a Log table cannot hold those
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
	sql := fmt.Sprintf("INSERT INTO %s SETTINGS async_insert = 0, %s, %s SELECT %s FROM input('%s') FORMAT Native", into, pushdown.Whole, pushdown.Exact, expressions, structure)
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
