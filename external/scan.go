package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/external/format"
	"sluice/external/rows"
	"sluice/external/store"
)

// maxReported is how many bad rows a statement names.
const maxReported = 100

// A Scan is one reading of some of the partitions and columns of sources that have the same columns.
type Scan struct {
	// Sources have only the partitions to read.
	Sources []Source
	// Pick gives the table's column for each of the scan's.
	Pick []int
	// Into, if set, are other columns that the values must fit.
	Into []rows.Column
	// Options has all but Wanted.
	Options format.ReadOptions
	// MaxBytes, unless it is zero, caps the values.
	MaxBytes int64
	// MaxRejects is how many bad rows are left out.
	MaxRejects int

	mu       sync.Mutex
	rejected int
	reports  []string
}

// Columns returns those of the scan's rows.
func (s *Scan) Columns() []rows.Column {
	if s.Into != nil {
		return s.Into
	}
	return s.Picked()
}

// Picked returns the columns that are read.
func (s *Scan) Picked() []rows.Column {
	columns := make([]rows.Column, len(s.Pick))
	for i, n := range s.Pick {
		columns[i] = s.Sources[0].Table.Columns[n]
	}
	return columns
}

// ReadOptions returns Options with Wanted.
func (s *Scan) ReadOptions() format.ReadOptions {
	options := s.Options
	for i := range s.Sources[0].Table.Stored() {
		options.Wanted = append(options.Wanted, slices.Contains(s.Pick, i))
	}
	return options
}

// Warnings reports the rows that were left out.
func (s *Scan) Warnings() []string {
	if s.rejected == 0 {
		return nil
	}
	return append([]string{fmt.Sprintf("%d bad rows were left out, as REJECTMAX allows", s.rejected)}, s.reports...)
}

// A task is a part, with the values of its partition.
type task struct {
	Part
	values rows.Row
}

// Each visits the rows, and counts them in job. Parts are read ahead.
func (s *Scan) Each(ctx context.Context, job *Job, visit func(rows.Row) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pipes, done := make(chan pipe, parallelFiles), make(chan struct{})
	go func() {
		defer close(done)
		defer close(pipes)
		if err := contained(func() error { return s.produce(ctx, cancel, job, pipes) }); err != nil {
			cancel(err)
		}
	}()
	var size int64
	var err error
	for p := range pipes {
		if err = p.drain(len(s.Pick), func(row rows.Row) error {
			for _, value := range row {
				size += int64(len(value)) + 1
			}
			if s.MaxBytes > 0 && size > s.MaxBytes {
				return BadData("the query needs more than limits.temporary_size of %s; filter on its partition columns, name fewer columns, "+
					"or copy it into a table with INSERT ... SELECT first", s.Sources[0].Table)
			}
			job.Rows.Add(1)
			return visit(row)
		}); err != nil {
			cancel(err)
		}
		if ctx.Err() != nil {
			break
		}
	}
	<-done
	return cmp.Or(err, context.Cause(ctx))
}

// produce starts a reader for each part, and hands over the pipes in order.
func (s *Scan) produce(ctx context.Context, fail func(error), job *Job, pipes chan<- pipe) (err error) {
	var readers errgroup.Group
	readers.SetLimit(parallelFiles)
	var shared pipe
	defer func() {
		if _ = readers.Wait(); shared != nil { // they report through fail
			close(shared)
		}
	}()
	start := func(t task, unordered bool) {
		p := shared
		if p == nil {
			if p = make(pipe, pipeDepth); unordered {
				shared = p
			}
			select {
			case pipes <- p:
			case <-ctx.Done():
			}
		}
		readers.Go(func() error {
			if err := contained(func() error { return s.read(ctx, t, p) }); err != nil {
				fail(err)
			}
			if !unordered {
				close(p)
			}
			return nil
		})
	}
	options := s.ReadOptions()
	for _, source := range s.Sources {
		for _, partition := range source.Partitions {
			parts, err := partition.Parts(ctx, job, options)
			if err != nil {
				fail(err)
			}
			for _, part := range parts {
				if ctx.Err() == nil {
					start(task{part, partition.Values}, source.Unordered)
				}
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

func (s *Scan) read(ctx context.Context, t task, p pipe) error {
	reader, err := t.Open(ctx)
	if err != nil {
		return Unreadable(ctx, err)
	}
	defer reader.Close()
	from, picked, room := s.Sources[0].Table.Columns, make(rows.Row, len(s.Pick)), make([][]byte, len(s.Pick))
	return p.fill(ctx, func(add func(rows.Row) error) error {
		for number := 1; ; number++ {
			row, err := reader.Next()
			if bad, ok := errors.AsType[*format.RowError](err); ok {
				if err := s.reject(bad); err != nil {
					return err
				}
				continue
			} else if err == io.EOF { //nolint:errorlint // a lost connection may wrap it
				return nil
			} else if err != nil {
				return Unreadable(ctx, err)
			}
			for i, n := range s.Pick {
				if n < len(row) {
					picked[i] = row[n]
				} else {
					picked[i] = t.values[n-len(row)]
				}
				if s.Into != nil {
					if picked[i], err = refit(&room[i], picked[i], from[n].Type, &s.Into[i], s.Options.Zone); err != nil {
						return BadData("%s, row %d, column %s: %w", t.Name, number, s.Into[i].Name, err)
					}
				}
			}
			if err := add(picked); err != nil {
				return err
			}
		}
	})
}

// Unreadable takes a reader's error for the data's fault, unless it is plainly not.
func Unreadable(ctx context.Context, err error) error {
	if _, failed := errors.AsType[*store.Error](err); err == nil || failed || ctx.Err() != nil {
		return err
	}
	return DataError{err}
}

// refit returns a value as one of another column. It may use room.
func refit(room *[]byte, value []byte, from rows.Type, into *rows.Column, zone *time.Location) ([]byte, error) {
	if *room == nil {
		*room = make([]byte, 0, 128)
	}
	dst := *room
	if from.Kind == rows.Timestamp && into.Type.Kind == rows.Timestamp {
		zone = nil
	} else if from.Kind == rows.Timestamp && value != nil {
		dst = rows.AppendLocal(dst, value, zone)
		value = dst
	}
	return into.Fit(dst, value, zone)
}

func (s *Scan) reject(bad *format.RowError) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.rejected++; {
	case s.MaxRejects == 0:
		return DataError{bad}
	case s.rejected > s.MaxRejects:
		return BadData("more than REJECTMAX %d rows are bad, so nothing was loaded. The last: %w", s.MaxRejects, bad)
	case len(s.reports) < maxReported:
		s.reports = append(s.reports, bad.Error())
	}
	return nil
}
