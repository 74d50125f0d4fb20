// Package survey reads from a backend the definitions that may reach a protected table.
package survey

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/policies"
)

const (
	// A schema older than refreshAge is read again in the background, and one older than maxAge is not used.
	refreshAge = 2 * time.Second
	maxAge     = 5 * time.Second
	timeout    = 30 * time.Second
)

// A Conn is one account's connection to one server.
type Conn struct {
	Address string
	// Query runs a statement of Sluice's own, and returns its rows as text.
	Query func(ctx context.Context, sql string) ([][]string, error)
}

// A Dialer opens a connection for each server and account whose sight is to be pooled.
type Dialer func(ctx context.Context) (conns []Conn, closeAll func(), err error)

// A Reader knows where one kind of server lists things.
type Reader interface {
	definitions(ctx context.Context, conns []Conn) (policies.Definitions, error)
	// columnsSQL selects the index into names, and then what parseColumn takes.
	columnsSQL(names []policies.Name) string
	parseColumn(row []string) policies.Column
}

// A Keeper holds the schema that one backend account can reach. It asks only while it is asked.
type Keeper struct {
	reader Reader
	// changes is shared by the keepers of a backend.
	changes    *Changes
	mu         sync.Mutex
	current    atomic.Pointer[reading]
	refreshing atomic.Bool
}

type reading struct {
	schema  *policies.Schema
	started time.Time
	changes int64
}

// Changes follows the statements that change a backend's definitions through this gateway.
type Changes struct{ count, running atomic.Int64 }

// Begin tells that one is starting. Until done, or for as long as a quick one
// takes, no schema is used twice: its client may hear of its end before done is called.
func (c *Changes) Begin() (done func()) {
	c.running.Add(1)
	settled := sync.OnceFunc(func() { c.running.Add(-1) })
	timer := time.AfterFunc(refreshAge, settled)
	return func() {
		c.Note()
		timer.Stop()
		settled()
	}
}

// Note tells that one has ended.
func (c *Changes) Note() { c.count.Add(1) }

// NewKeeper returns a Keeper that has read nothing yet.
func NewKeeper(reader Reader, changes *Changes) *Keeper {
	return &Keeper{reader: reader, changes: changes}
}

// Fresh returns the schema if it reflects every change made through this gateway, and
// all but the last maxAge of others. With due set, the caller must call Refresh.
func (k *Keeper) Fresh() (schema *policies.Schema, due bool) {
	r := k.current.Load()
	if r == nil || k.changes.running.Load() > 0 || r.changes != k.changes.count.Load() {
		return nil, false
	}
	age := time.Since(r.started)
	if age > maxAge {
		return nil, false
	}
	return r.schema, age > refreshAge && k.refreshing.CompareAndSwap(false, true)
}

// Recent returns a schema of one relation and the programs, as of the last maxAge and whatever has changed since. It may return nil.
func (k *Keeper) Recent(name policies.Name) *policies.Schema {
	r := k.current.Load()
	if r == nil || time.Since(r.started) > maxAge {
		return nil
	}
	d := r.schema.Definitions
	relation, known := d.Relations[d.Fold(name)]
	if !known {
		return nil
	}
	d.Relations = map[policies.Name]policies.Relation{d.Fold(name): relation}
	return &policies.Schema{Definitions: d}
}

// Refresh reads the schema in the background. If that fails, so will the Read that maxAge forces.
func (k *Keeper) Refresh(ctx context.Context, dial Dialer) {
	go func() {
		defer k.refreshing.Store(false)
		_, _ = k.Read(context.WithoutCancel(ctx), dial)
	}()
}

// Read returns the schema as it is now. That is the same pointer for as long as nothing has changed.
func (k *Keeper) Read(ctx context.Context, dial Dialer) (*policies.Schema, error) {
	asked := time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	last := k.current.Load()
	if last != nil && last.started.After(asked) {
		return last.schema, nil
	}
	next := &reading{schema: &policies.Schema{}, started: time.Now(), changes: k.changes.count.Load()}
	err := connected(ctx, dial, func(ctx context.Context, conns []Conn) (err error) {
		if next.schema.Definitions, err = k.reader.definitions(ctx, conns); err != nil || last == nil {
			return err
		}
		known := last.schema.AllColumns()
		maps.DeleteFunc(known, func(name policies.Name, _ []policies.Column) bool {
			_, exists := next.schema.Relations[name]
			return !exists
		})
		columns, err := k.columns(ctx, conns, next.schema, slices.Collect(maps.Keys(known)))
		if next.schema.SetColumns(columns); reflect.DeepEqual(known, columns) && reflect.DeepEqual(last.schema.Definitions, next.schema.Definitions) {
			next.schema = last.schema
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	k.current.Store(next)
	return next.schema, nil
}

// ReadColumns adds those of a relation to a schema.
func (k *Keeper) ReadColumns(ctx context.Context, dial Dialer, schema *policies.Schema, name policies.Name) error {
	return connected(ctx, dial, func(ctx context.Context, conns []Conn) error {
		columns, err := k.columns(ctx, conns, schema, []policies.Name{name})
		schema.SetColumns(columns)
		return err
	})
}

func connected(ctx context.Context, dial Dialer, do func(context.Context, []Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conns, closeAll, err := dial(ctx)
	if err == nil {
		defer closeAll()
		err = do(ctx, conns)
	}
	if err != nil { // not wrapped, or it would pass for the error of the client's statement
		return fmt.Errorf("cannot tell what reaches a protected table: %s", err.Error())
	}
	return nil
}

// An answer is the rows of one statement.
type answer = [][]string

// askEach runs on each connection the statements that queries gives for its index, and returns their answers in order.
// All work at once, since a client's statement may be waiting, and a cluster may have many nodes.
func askEach(ctx context.Context, conns []Conn, queries func(i int) []string) ([][]answer, error) {
	answers := make([][]answer, len(conns))
	all, ctx := errgroup.WithContext(ctx)
	for i, conn := range conns {
		all.Go(func() error {
			for _, sql := range queries(i) {
				rows, err := conn.Query(ctx, sql)
				if err != nil {
					return err
				}
				answers[i] = append(answers[i], rows)
			}
			return nil
		})
	}
	return answers, all.Wait()
}

// columns takes each relation's from the first connection that sees any.
func (k *Keeper) columns(ctx context.Context, conns []Conn, schema *policies.Schema, names []policies.Name) (map[policies.Name][]policies.Column, error) {
	const perQuery = 50
	found := map[policies.Name][]policies.Column{}
	for _, conn := range conns {
		for chunk := range slices.Chunk(names, perQuery) {
			spelt := make([]policies.Name, len(chunk))
			for i, name := range chunk {
				spelt[i] = schema.Relations[name].Name
			}
			rows, err := conn.Query(ctx, k.reader.columnsSQL(spelt))
			if err != nil {
				return nil, err
			}
			for _, row := range rows {
				i, err := strconv.Atoi(row[0])
				if err != nil || i < 0 || i >= len(chunk) {
					return nil, fmt.Errorf("a list of columns has a row for table %q", row[0])
				}
				found[chunk[i]] = append(found[chunk[i]], k.reader.parseColumn(row[1:]))
			}
		}
		names = slices.DeleteFunc(names, func(name policies.Name) bool { return found[name] != nil })
	}
	for _, name := range names {
		found[name] = nil
	}
	return found, nil
}
