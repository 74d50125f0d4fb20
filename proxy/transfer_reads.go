package proxy

import (
	"context"
	"errors"
	"strings"

	"sluice/credentials"
	"sluice/external"
	"sluice/external/format"
	"sluice/external/onclickhouse"
	"sluice/external/rows"
	"sluice/external/store"
	"sluice/external/table"
	"sluice/rewrite"
	"sluice/sqltext"
)

func (t *transfer) open(ctx context.Context, of *table.Table, use credentials.Use) (source *external.Source, err error) {
	if source = t.sources[of]; source != nil {
		return source, nil
	}
	if of.MaxCompute != nil {
		source, err = external.OpenMaxCompute(ctx, of, t.gateway.grants.Named(use.Credential), t.secretSource(use))
	} else {
		var s *store.Store
		if s, err = t.storeFor(use, of.Place); err == nil {
			source, err = t.journal.OpenTable(ctx, of, use, s)
		}
	}
	if err != nil {
		return nil, err
	}
	t.hold(source)
	return source, nil
}

func (t *transfer) hold(source *external.Source) {
	if t.sources == nil {
		t.sources = map[*table.Table]*external.Source{}
	}
	t.sources[source.Table] = source
}

func (t *transfer) readOptions() format.ReadOptions {
	return format.ReadOptions{RowSize: int(t.gateway.config.Limits.RowSize)}
}

// scan returns the partitions and columns that a read needs. pruned means that its conditions have picked the partitions.
func (t *transfer) scan(ctx context.Context, read *rewrite.Read) (scan *external.Scan, pruned bool, err error) {
	scan = &external.Scan{Sources: []external.Source{{Table: read.Table}}, Pick: read.Pick, Options: t.readOptions()}
	if t.rehearsal {
		if read.Use.Form == credentials.OwnObjects { // the reply shows the table's columns
			err = t.tryKeys(ctx, read.Use, read.Table)
		}
		return scan, false, err
	}
	source, err := t.open(ctx, read.Table, read.Use)
	if err != nil {
		return nil, false, err
	}
	if scan.Sources[0] = *source; read.Conditions == nil {
		return scan, false, nil
	}
	candidates := make([]rows.Row, len(source.Partitions))
	for i, partition := range source.Partitions {
		candidates[i] = partition.Values
	}
	places, err := t.engine.Matching(ctx, read.Table, candidates, read.Alias, strings.Join(read.Conditions, " AND "))
	// A condition that fails here stays in the query, where it fails again or applies only to rows that the user may see.
	if err != nil && (ctx.Err() != nil || t.plan.Kind == rewrite.Act && !read.Filtered) {
		return nil, false, err
	} else if err == nil {
		scan.Sources[0].Partitions = make([]external.Partition, len(places))
		for i, place := range places {
			scan.Sources[0].Partitions[i] = source.Partitions[place]
		}
	}
	return scan, err == nil, nil
}

// fillReads puts SQL in the place of each external table that a plan reads.
func (t *transfer) fillReads(ctx context.Context, plan *rewrite.Plan) error {
	var edits []sqltext.Edit
	direct := false
	for _, read := range plan.External.Reads {
		scan, pruned, err := t.scan(ctx, &read)
		var sql string
		if err == nil && !read.Staged {
			sql, _, err = t.engine.Direct(ctx, scan)
			direct = direct || sql != ""
		}
		if err == nil && sql == "" {
			sql, err = t.stage(ctx, scan, &read)
		}
		if _, bad := errors.AsType[external.DataError](err); bad && read.Filtered {
			err = external.BadData("%s cannot be read: its data is damaged, or is more than limits.temporary_size. It has an access policy, so the cause is shown only to a user whom that does not filter", read.Table)
		}
		if err != nil {
			return err
		}
		if t.oldClient && plan == t.plan && (!read.Staged || read.Filtered) {
			sql = onclickhouse.ForOldClient(sql, scan.Columns())
		}
		if edits = append(edits, read.Fill(sql)); pruned {
			edits = append(edits, read.Settled...)
		}
	}
	if plan.Edits, plan.External.Reads = append(edits, plan.Edits...), nil; !direct {
		t.releaseSources()
	}
	return nil
}

func (t *transfer) stage(ctx context.Context, scan *external.Scan, read *rewrite.Read) (string, error) {
	if t.rehearsal {
		return t.engine.Stage(ctx, &external.Job{}, scan)
	}
	// On ClickHouse this is how every copy into a table is made.
	if !read.Staged || read.Filtered || t.mode.Dialect != sqltext.ClickHouse {
		scan.MaxBytes = int64(t.gateway.config.Limits.TemporarySize)
	}
	if err := t.startJob(ctx); err != nil {
		return "", err
	}
	if read.Filtered { // the counts would tell which hidden partitions meet a condition
		return t.engine.Stage(ctx, &external.Job{}, scan)
	}
	return t.engine.Stage(ctx, t.job, scan)
}

// ready returns the SQL of a statement that is part of an action, and holds what that needs until release.
func (t *transfer) ready(ctx context.Context, plan rewrite.Plan) (string, error) {
	if err := t.fillReads(ctx, &plan); err != nil {
		return "", err
	}
	if t.mode.Dialect != sqltext.ClickHouse {
		done, err := t.define(ctx, &plan)
		if err == nil {
			t.releases = append(t.releases, done)
		}
		return plan.SQL(nil), err
	}
	b, err := t.bind(ctx, &plan, "")
	if err != nil {
		return "", err
	}
	t.releases, t.sensitive = append(t.releases, b.release), append(t.sensitive, b.sensitive...)
	return b.sql, nil
}
