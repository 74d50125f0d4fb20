package collections

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"sluice/backend"
	"sluice/catalog"
	"sluice/credentials"
	"sluice/protocol/clickhouse"
)

const storedPrefix = "sluice_stored_"

// A stored is a stored collection. With inline_keys it exists in the catalog
// only, to tell which definitions hold Sluice's keys.
type stored struct {
	name string
	use  credentials.Use
	// gate is shared by the statements that use the collection, and taken whole to reload its tables.
	gate *semaphore.Weighted

	// Its borrowers are the statements that define its users.
	borrowers

	mu sync.Mutex
	// record is as the catalog has it, if recorded.
	record   catalog.Collection
	recorded bool
	// handed holds the keys that each node's collection has, and loaded those that its tables have.
	handed, loaded map[*backend.Node]string
	// young means that its tables were made lately, with the keys of the time, and need no reload.
	young bool
	// users are the definitions that held it at the last survey.
	users []object
}

const wholeGate = math.MaxInt32

func newStored(record catalog.Collection, young bool) *stored {
	return &stored{
		name: record.Name, record: record, young: young, gate: semaphore.NewWeighted(wholeGate),
		use: credentials.Use{Credential: record.Credential, Form: credentials.Form(record.Form), Location: record.Location,
			Group: record.Group, OffsetReset: record.OffsetReset},
		handed: map[*backend.Node]string{}, loaded: map[*backend.Node]string{},
	}
}

// Keep returns the stored collection for a use, on every node that is up.
// Release tells that the statement that defines its user has ended.
func (k *Keeper) Keep(ctx context.Context, use credentials.Use) (Loan, error) {
	content, err := k.contentOf(ctx, use)
	if err == nil {
		err = k.checkSight(ctx)
	}
	if err != nil {
		return Loan{}, err
	}
	record := catalog.Collection{Credential: use.Credential, Form: string(use.Form), Location: use.Location, Group: use.Group, OffsetReset: use.OffsetReset}
	record.Name = fmt.Sprintf("%s%.10x", storedPrefix, sha256.Sum256(fmt.Appendf(nil, "%q %q", k.backend.Name, record)))

	k.mu.Lock()
	s := k.stored[record.Name]
	if s == nil {
		s = newStored(record, true)
		k.stored[s.name] = s
	}
	loan := k.loan(s.name, &s.borrowers)
	k.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	if err = k.adopt(ctx, s); err == nil && !s.recorded {
		// The record comes first, so that no collection is ever without one.
		s.young, err = true, k.save(ctx, s, "")
	}
	if err == nil {
		err = tolerate(k.handOver(ctx, s, content, func(*backend.Node) bool { return true }))
	}
	if err != nil {
		loan.Release()
		return Loan{}, err
	}
	return loan, nil
}

func (k *Keeper) save(ctx context.Context, s *stored, detached string) error {
	record := s.record
	record.Detached = detached
	if err := k.catalog.PutCollection(ctx, k.backend.Name, record); err != nil {
		return fmt.Errorf("cannot write to the catalog: %w", err)
	}
	s.record, s.recorded = record, true
	return nil
}

// checkSight makes sure that Sluice will see the definitions that use a collection.
// If it did not, it would neither guard them nor keep their collection.
func (k *Keeper) checkSight(ctx context.Context) error {
	rows, err := k.backend.Query(ctx, "CHECK GRANT SHOW TABLES ON *.*")
	if _, old := clickhouse.ExceptionOf(err, clickhouse.SyntaxError); old {
		return nil // before 24.12 there is no way to ask
	}
	if err == nil && (len(rows) == 0 || rows[0][0] != "1") {
		return fmt.Errorf("the account of Sluice on backend %s needs SHOW TABLES ON *.*, to follow the definitions that use its keys", k.backend.Name)
	}
	return err
}

// handOver gives the current keys to the nodes that need them. The caller holds s.mu.
func (k *Keeper) handOver(ctx context.Context, s *stored, c content, needs func(*backend.Node) bool) []error {
	if k.backend.InlineKeys {
		return nil
	}
	if s.young {
		for _, node := range k.backend.Nodes {
			s.loaded[node] = c.keys
		}
		s.young = false
	}
	errs := onEach(k.backend.Nodes, func(_ int, node *backend.Node) error {
		if !needs(node) {
			return nil
		}
		if err := k.create(ctx, node, s.name, c); err != nil || c.keys == "" || s.handed[node] == c.keys {
			return err
		}
		return k.hand(ctx, node, "ALTER NAMED COLLECTION "+s.name+" SET "+c.keys, c)
	})
	for i, node := range k.backend.Nodes {
		if errs[i] == nil {
			s.handed[node] = c.keys
		}
	}
	return errs
}

func (k *Keeper) allStored() []*stored {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.stored))
}

// Enter keeps the tables of the named collections attached until leave is
// called, and returns what those collections are for.
func (k *Keeper) Enter(ctx context.Context, names []string) (uses []credentials.Use, leave func(), err error) {
	if err := k.awaitReloads(ctx, names); err != nil {
		return nil, nil, err
	}
	var entered []*stored
	leave = func() {
		for _, s := range entered {
			s.gate.Release(1)
		}
	}
	for _, s := range k.named(names) {
		if err := s.gate.Acquire(ctx, 1); err != nil {
			leave()
			return nil, nil, stillReloading(err)
		}
		entered, uses = append(entered, s), append(uses, s.use)
	}
	return uses, leave, nil
}

// Uses returns what the named collections are for.
func (k *Keeper) Uses(names []string) (uses []credentials.Use) {
	for _, s := range k.named(names) {
		uses = append(uses, s.use)
	}
	return uses
}

func (k *Keeper) named(names []string) []*stored {
	k.mu.Lock()
	defer k.mu.Unlock()
	var found []*stored
	for _, name := range names {
		if s := k.stored[name]; s != nil {
			found = append(found, s)
		}
	}
	return found
}

// Detaching keeps the named collections while their present users are out of sight.
func (k *Keeper) Detaching(ctx context.Context, names []string) error {
	survey := k.survey.Load()
	for _, s := range k.named(names) {
		s.mu.Lock()
		err := k.setDetached(ctx, s, survey.usersOf(s, k.backend.InlineKeys), nil)
		s.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// setDetached updates the record of the users that are out of sight.
func (k *Keeper) setDetached(ctx context.Context, s *stored, add, remove []object) error {
	if err := k.adopt(ctx, s); err != nil {
		return err
	}
	lines := strings.FieldsFunc(s.record.Detached, func(r rune) bool { return r == '\n' })
	for _, o := range add {
		lines = append(lines, o.String())
	}
	for _, o := range remove {
		lines = slices.DeleteFunc(lines, func(line string) bool { return line == o.String() })
	}
	slices.Sort(lines)
	if detached := strings.Join(slices.Compact(lines), "\n"); detached != s.record.Detached {
		return k.save(ctx, s, detached)
	}
	return nil
}
