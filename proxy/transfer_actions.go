package proxy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"sluice/external"
	"sluice/external/rows"
	"sluice/external/table"
	"sluice/rewrite"
)

var errReadOnly = rewrite.Refusef(rewrite.Denied, "this statement changes something, and the session, its transaction or its request is read-only")

func (t *transfer) act(ctx context.Context) (outcome, error) {
	switch t.plan.Action.(type) {
	case *rewrite.WriteTable, *rewrite.Load, *rewrite.CreateTable, *rewrite.DropTables:
		if readOnly, err := t.link.readOnly(ctx, t); err != nil || readOnly {
			return outcome{}, cmp.Or(err, error(errReadOnly))
		}
	}
	switch action := t.plan.Action.(type) {
	case *rewrite.WriteTable:
		return t.write(ctx, action)
	case *rewrite.Load:
		return t.load(ctx, action)
	case *rewrite.CreateTable:
		return t.createTable(ctx, action)
	case *rewrite.DropTables:
		return outcome{}, t.dropTables(ctx, action)
	case *rewrite.ShowJobs:
		return t.showJobs(ctx, action)
	case *rewrite.ShowPartitions:
		return t.showPartitions(ctx, action)
	case *rewrite.UseKeys:
		return t.useKeys(ctx, action)
	case *rewrite.Nothing:
		return outcome{}, nil
	}
	return outcome{}, fmt.Errorf("no way to carry out %T", t.plan.Action)
}

func (t *transfer) write(ctx context.Context, a *rewrite.WriteTable) (o outcome, err error) {
	w := &external.Write{Table: a.Table, Overwrite: a.Overwrite, IfAbsent: a.IfAbsent, FileName: a.FileName,
		Use: a.Use, Backend: t.Name, MaxPartitions: t.gateway.config.Limits.OpenPartitions}
	if w.Static, err = t.staticValues(ctx, a); err != nil {
		return o, err
	}
	if w.Store, err = t.claimStore(ctx, a.Use, a.Table); err != nil {
		return o, err
	}
	if a.Overwrite && a.Filtered {
		w.IfEmpty = rewrite.Refusef(rewrite.Denied, "%s was not overwritten: the SELECT gave no rows, and an access policy hides rows from user %s", a.Table, t.user.Name)
	}
	if err := t.startJob(ctx); err != nil {
		return o, err
	}
	if a.Export != nil {
		w.Table = &table.Table{Name: a.Table.Name, Place: a.Table.Place, Format: a.Table.Format}
		w.Table.Place.Path = a.Export.Before + t.job.ID + a.Export.After
		w.Exact = true
	}
	var warnings []string
	// The tables are read only once the write has its turn, so that two that read what they overwrite lose no update.
	result, err := t.journal.Perform(ctx, t.job, w, func(ctx context.Context, out *external.Output) error {
		defer t.releaseSources() // or the write would wait for its own read
		query, err := t.ready(ctx, a.Query)
		if err == nil {
			t.job.Rows.Store(0)
			t.job.Bytes.Store(0)
			warnings, err = t.engine.Export(ctx, query, out)
		}
		return err
	})
	if err != nil {
		t.job.Rows.Store(0)
		return o, err
	}
	o = outcome{rows: uint64(t.job.Rows.Load()), warnings: slices.Concat(result.Warnings, warnings)}
	if o.info = fmt.Sprintf("Records: %d  Objects added: %d  Objects removed: %d", o.rows, result.Added, result.Removed); a.Export != nil {
		o.answer = rewrite.Result(t.mode.Dialect, []string{"rows", "url"}, [][]string{{strconv.FormatUint(o.rows, 10), w.Table.Place.String()}}, 0)
	}
	return o, nil
}

// staticValues returns those of a PARTITION clause as they go into paths. An instant is written in the session's zone.
func (t *transfer) staticValues(ctx context.Context, a *rewrite.WriteTable) (values rows.Row, err error) {
	values = slices.Clone(a.Static)
	for i, column := range a.Table.Keys()[:len(values)] {
		zone := time.UTC
		if column.Type.Kind == rows.Timestamp {
			if zone, err = t.engine.Zone(ctx); err != nil {
				return nil, err
			}
		}
		if values[i], err = column.Fit(nil, values[i], zone); err != nil {
			return nil, external.BadData("partition column %s: %w", column.Name, err)
		}
	}
	if err := a.Table.CheckKeys(values); err != nil {
		return nil, external.BadData("%w", err)
	}
	return values, nil
}

func (t *transfer) load(ctx context.Context, a *rewrite.Load) (o outcome, err error) {
	columns, err := t.engine.Columns(ctx, a.Target)
	if err != nil {
		return o, err
	}
	if err := t.startJob(ctx); err != nil {
		return o, err
	}
	var scan *external.Scan
	if a.From == nil {
		scan, err = t.scanObjects(ctx, a, columns)
	} else if len(a.From.Pick) != len(columns) {
		err = external.BadData("the SELECT gives %d columns, and %s takes %d", len(a.From.Pick), a.Target, len(columns))
	} else if scan, _, err = t.scan(ctx, a.From); err == nil {
		scan.Into = columns
	}
	if err == nil {
		_, err = t.ready(ctx, a.Guard)
	}
	if err == nil {
		err = t.engine.Load(ctx, t.job, scan, a.Target)
	}
	if err != nil {
		t.job.Rows.Store(0)
		return o, err
	}
	o = outcome{rows: uint64(t.job.Rows.Load()), warnings: scan.Warnings()}
	if o.info = fmt.Sprintf("Records: %d  Duplicates: 0  Warnings: %d", o.rows, len(o.warnings)); a.From == nil {
		o.answer = rewrite.Result(t.mode.Dialect, []string{"Rows Loaded"}, [][]string{{strconv.FormatUint(o.rows, 10)}}, 0)
	}
	return o, nil
}

// scanObjects reads the objects of a COPY as tables with the target's columns.
func (t *transfer) scanObjects(ctx context.Context, a *rewrite.Load, columns []rows.Column) (*external.Scan, error) {
	scan := &external.Scan{Options: t.readOptions(), MaxRejects: a.MaxRejects}
	scan.Options.Copy = true
	for i := range columns {
		scan.Pick = append(scan.Pick, i)
	}
	for _, from := range a.Sources {
		s, err := t.storeFor(from.Use, from.Place)
		if err != nil {
			return nil, err
		}
		source, err := t.journal.OpenGlob(ctx, &table.Table{Database: a.Target.Database, Name: a.Target.Name, Columns: columns, Place: from.Place, Format: a.Format}, from.Use, s)
		if err != nil {
			return nil, err
		}
		t.hold(source)
		scan.Sources = append(scan.Sources, *source)
	}
	return scan, nil
}
