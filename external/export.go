package external

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"sluice/external/format"
	"sluice/external/rows"
	"sluice/external/store"
)

// parallelFiles is how many objects are read or written at once.
const parallelFiles = 4

// A file is an object that is being written.
type file struct {
	rows.Writer
	upload *store.Upload
}

func (o *Output) create(ctx context.Context, path string) (f *file, err error) {
	f = &file{upload: o.Store.Create(ctx, path)}
	encoding := o.Table.Format
	encoding.Compression = encoding.CompressionOf(path)
	f.Writer, err = format.NewWriter(countedWriter{f.upload, o.Job}, encoding, o.Table.Stored())
	return f, err
}

func (f *file) Close() error {
	if err := f.Writer.Close(); err != nil {
		return err
	}
	return f.upload.Close()
}

type countedWriter struct {
	io.Writer
	job *Job
}

func (w countedWriter) Write(p []byte) (int, error) {
	w.job.Bytes.Add(int64(len(p)))
	return w.Writer.Write(p)
}

// Export writes the rows that produce adds, which fit o.Columns(), as one object for each partition.
// The first partition streams. The others wait in a spool, so memory does not grow with their number.
func (o *Output) Export(ctx context.Context, produce func(add func(rows.Row) error) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p, consumed := make(pipe, pipeDepth), make(chan error, 1)
	go func() {
		err := contained(func() error { return o.consume(ctx, p) })
		cancel(err)
		consumed <- err
	}()
	err := p.fill(ctx, produce)
	if err != nil {
		cancel(err)
	}
	close(p)
	return cmp.Or(err, <-consumed)
}

func (o *Output) consume(ctx context.Context, p pipe) error {
	var first *file
	var key batch
	stored, partitions, waiting := len(o.Table.Stored()), map[string]*spooled{}, &spool{}
	defer waiting.close()
	err := p.drain(len(o.Columns()), func(row rows.Row) error {
		key = key[:0].add(row[stored:])
		partition := partitions[string(key)]
		if partition == nil {
			path, err := o.NewPath(row[stored:])
			if err == nil && first == nil {
				first, err = o.create(ctx, path)
				path = ""
			}
			if err != nil {
				return err
			}
			partition = &spooled{path: path}
			partitions[string(key)] = partition
		}
		if o.Job.Rows.Add(1); partition.path == "" {
			return first.Write(row[:stored])
		}
		return waiting.add(partition, row[:stored])
	})
	// A pipe is also closed when its producer has failed, and then nothing may be completed.
	if err = cmp.Or(err, context.Cause(ctx)); err != nil || first == nil {
		return err
	}
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(parallelFiles)
	writers.Go(func() error { return contained(first.Close) })
	for _, partition := range partitions {
		if partition.path != "" && ctx.Err() == nil {
			writers.Go(func() error { return contained(func() error { return o.unspool(ctx, waiting, partition) }) })
		}
	}
	skipped := context.Cause(ctx)
	return cmp.Or(writers.Wait(), skipped)
}

func (o *Output) unspool(ctx context.Context, from *spool, partition *spooled) error {
	f, err := o.create(ctx, partition.path)
	if err == nil {
		err = from.each(partition, make(rows.Row, len(o.Table.Stored())), f.Write)
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// contained keeps a panic, which a library may raise over a damaged file, to the statement that met it.
func contained(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error in a transfer: %v", cause)
		}
	}()
	return do()
}
