package onclickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"sluice/external"
	"sluice/external/pushdown"
	"sluice/external/rows"
	"sluice/external/store"
	"sluice/protocol/clickhouse"
)

// Export implements external.Engine.
func (e *Engine) Export(ctx context.Context, query string, out *external.Output) ([]string, error) {
	described, err := e.describe(ctx, "("+query+"\n)")
	if err != nil {
		return nil, err
	}
	target := pushdown.Target{Format: out.Table.Format, Query: query}
	derives := out.Table.Columns == nil
	for i, d := range described {
		if target.Result = append(target.Result, pushdown.ResultColumn{Name: d[0], Type: d[1]}); derives {
			out.Table.Columns = append(out.Table.Columns, columnOf(fmt.Sprint("c", i+1), d[1]))
		}
	}
	if err := out.CheckWidth(len(described)); err != nil {
		return nil, err
	}
	target.Columns, target.Dynamic = out.Table.Stored(), out.Dynamic()
	place := out.Table.Place
	if place.Path = out.Staging; len(target.Dynamic) == 0 {
		if place.Path, err = out.NewPath(nil); err != nil {
			return nil, err
		}
		target.Format.Compression = target.Format.CompressionOf(place.Path)
	}
	use := out.Use
	use.Location = place.URL()
	keys, err := e.Keys(ctx, use)
	if err != nil {
		return nil, err
	}
	sql, err := pushdown.Write(target, func(arguments string) string { return "s3(" + keys + ", " + arguments + ")" })
	if err != nil {
		return nil, external.BadData("%w", err)
	}
	_, err = e.Link.Run(ctx, Mark(out.Job.ID)+sql, nil, func(p clickhouse.Progress) {
		out.Job.Rows.Add(int64(p.WrittenRows))
		out.Job.Bytes.Add(int64(p.WrittenBytes))
	})
	if err != nil {
		return nil, err
	}
	objects, err := out.Store.List(ctx, place.Path)
	if err == nil && !e.Link.CountsWrites() {
		err = e.countWritten(ctx, out, objects)
	}
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 && out.Job.Rows.Load() > 0 {
		return nil, errors.New("ClickHouse reported success, and the store lists none of what it wrote; nothing was changed")
	}
	out.Job.Bytes.Store(0)
	for _, o := range objects {
		out.Job.Bytes.Add(o.Size)
	}
	if len(target.Dynamic) == 0 {
		return nil, nil
	}
	return nil, name(ctx, out, objects)
}

// Mark returns the comment by which recovery finds a job's statement, if that outlives its gateway.
func Mark(job string) string { return "/* sluice job " + job + " */ " }

// name moves staged objects to their partitions. ClickHouse can neither escape as Hive does nor be told what to call them.
func name(ctx context.Context, out *external.Output, objects []store.Object) error {
	staged, names := make([]string, len(objects)), map[string]string{}
	for i, o := range objects {
		values, err := pushdown.ParseStaged(strings.TrimPrefix(o.Path, out.Staging))
		if staged[i] = o.Path; err == nil {
			names[o.Path], err = out.NewPath(values)
		}
		if err != nil {
			return err
		}
	}
	if err := store.Each(ctx, objects, func(ctx context.Context, o store.Object) error { return out.Store.Copy(ctx, o, names[o.Path]) }); err != nil {
		return err
	}
	return out.Store.Delete(ctx, staged)
}

// countWritten reads the objects back for their number of rows, which a client from before 2019 is not told.
func (e *Engine) countWritten(ctx context.Context, out *external.Output, objects []store.Object) error {
	scan, err := out.Reread(objects)
	if err != nil {
		return err
	}
	direct, ok, err := e.Direct(ctx, scan)
	if ok {
		var n int64
		if n, err = e.count(ctx, direct); err == nil {
			out.Job.Rows.Store(n)
			return nil
		}
	}
	if x, _ := clickhouse.ExceptionOf(err); err != nil && x == nil {
		return err
	}
	return scan.Each(ctx, out.Job, func(rows.Row) error { return nil })
}
