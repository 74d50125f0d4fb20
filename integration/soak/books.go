package main

import (
	"fmt"
	"sync"
	"time"

	"sluice/integration/services"
)

// books records every write to one backend, and what its client was told.
type books struct {
	store *services.S3

	mu sync.Mutex
	// writes are by table. A write's id is its place in the list.
	writes map[string][]write
}

// A write that was not acknowledged may take effect at any time, or never.
type write struct{ began, acknowledged time.Time }

func newBooks() *books { return &books{writes: map[string][]write{}} }

func (b *books) write(table string, send func(id int64) error) error {
	b.mu.Lock()
	id := len(b.writes[table])
	b.writes[table] = append(b.writes[table], write{began: time.Now()})
	b.mu.Unlock()
	if err := send(int64(id)); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writes[table][id].acknowledged = time.Now()
	return nil
}

// checkLatest fails if an overwrite that a read has seen had been replaced before the read began.
func (b *books) checkLatest(table string, id int64, began time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if id < 0 || id >= int64(len(b.writes[table])) {
		return fmt.Errorf("%w: no one wrote %d", errWrong, id)
	}
	seen := b.writes[table][id]
	for later, w := range b.writes[table] {
		if !seen.acknowledged.IsZero() && !w.acknowledged.IsZero() && w.began.After(seen.acknowledged) && w.acknowledged.Before(began) {
			return fmt.Errorf("%w: overwrite %d is there, though %d came after it and was acknowledged", errWrong, id, later)
		}
	}
	return nil
}

// checkAll takes the count of rows for each id. Each write must be whole or absent, and whole if it was acknowledged.
func (b *books) checkAll(table string, size int64, held [][2]int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := map[int64]int64{}
	for _, pair := range held {
		counts[pair[0]] += pair[1]
	}
	for id, w := range b.writes[table] {
		if count := counts[int64(id)]; count != size && (count != 0 || !w.acknowledged.IsZero()) {
			return fmt.Errorf("%w: write %d has %d of its %d rows (acknowledged: %t)", errWrong, id, count, size, !w.acknowledged.IsZero())
		}
		delete(counts, int64(id))
	}
	if len(counts) > 0 {
		return fmt.Errorf("%w: no one wrote %v", errWrong, counts)
	}
	return nil
}
