package collections

import "time"

// grace is how long a collection outlives a statement. BACKUP ... ASYNC and
// ON CLUSTER can answer before the collection has been read.
const grace = 5 * time.Second

// A Loan is a collection that a statement may use until it calls Release.
type Loan struct {
	Name    string
	Release func()
}

// borrowers counts the statements that have a collection on loan. The Keeper's lock guards it.
type borrowers struct {
	count    int
	released time.Time
}

// loan adds a borrower. The caller holds k.mu.
func (k *Keeper) loan(name string, b *borrowers) Loan {
	b.count++
	return Loan{name, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		b.count, b.released = b.count-1, time.Now()
	}}
}

// goneBy reports whether the last borrower had left, with grace, by a given time.
func (b *borrowers) goneBy(t time.Time) bool { return b.count == 0 && t.Sub(b.released) > grace }
