package external

import (
	"context"
	"sync"

	"sluice/external/rows"
)

// pipeDepth is how many batches a producer may be ahead by.
const pipeDepth = 8

var batches = sync.Pool{New: func() any { return new(make(batch, 0, batchSize+batchSize/8)) }}

// A pipe carries rows from one goroutine to another.
type pipe chan *batch

// fill sends what produce adds. It does not close the pipe.
func (p pipe) fill(ctx context.Context, produce func(add func(rows.Row) error) error) error {
	b := batches.Get().(*batch)
	send := func() error {
		select {
		case p <- b:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	err := produce(func(row rows.Row) error {
		if *b = b.add(row); len(*b) < batchSize {
			return nil
		}
		err := send()
		b = batches.Get().(*batch)
		return err
	})
	if err != nil {
		return err
	}
	return send()
}

// drain visits each row until the pipe is closed.
func (p pipe) drain(width int, visit func(rows.Row) error) error {
	row := make(rows.Row, width)
	for b := range p {
		if err := b.each(row, visit); err != nil {
			return err
		}
		if *b = (*b)[:0]; cap(*b) < 2*batchSize {
			batches.Put(b)
		}
	}
	return nil
}
