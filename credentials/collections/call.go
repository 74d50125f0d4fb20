package collections

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"sluice/backend"
	"sluice/credentials"
)

const (
	callPrefix = "sluice_call_"
	// callLife is how long a call collection is given to new statements.
	callLife = 20 * time.Second
	// orphanAge is when a call collection is taken to be that of a gateway that died.
	orphanAge = time.Hour
)

// A call is a call collection. Its name holds the time when it was made.
type call struct {
	name string
	made time.Time
	borrowers

	mu sync.Mutex
	// nodes are those that may have it, and true for those that do.
	nodes map[*backend.Node]bool
}

func newCallName(now time.Time) string {
	return fmt.Sprintf("%s%010d_%s", callPrefix, now.Unix(), strings.ToLower(rand.Text()[:16]))
}

// Lend returns a call collection for a use. It is on every node that is up,
// because a distributed query takes its text, and so the name, to any of them.
func (k *Keeper) Lend(ctx context.Context, use credentials.Use, options []credentials.Setting) (Loan, error) {
	content, err := k.contentOf(ctx, use)
	if err != nil {
		return Loan{}, err
	}
	return k.lend(ctx, content, options)
}

// LendKeys is Lend with a session's own keys in the place of the credential's.
func (k *Keeper) LendKeys(ctx context.Context, use credentials.Use, secret credentials.Secret, options []credentials.Setting) (Loan, error) {
	content, err := k.contentWith(use, secret)
	if err != nil {
		return Loan{}, err
	}
	return k.lend(ctx, content, options)
}

func (k *Keeper) lend(ctx context.Context, content content, options []credentials.Setting) (Loan, error) {
	if len(options) > 0 {
		content.all += ", " + assignments(options, "OVERRIDABLE") // a node overrides them for the others
	}
	k.mu.Lock()
	c := k.calls[content.all]
	if now := time.Now(); c == nil || now.Sub(c.made) > callLife {
		if c != nil {
			k.calls[c.name] = c // to be found by the sweeper only
		}
		c = &call{name: newCallName(now), made: now, nodes: map[*backend.Node]bool{}}
		k.calls[content.all] = c
	}
	loan := k.loan(c.name, &c.borrowers)
	k.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := k.backend.Nodes
	missing := slices.DeleteFunc(slices.Clone(nodes), func(node *backend.Node) bool { return c.nodes[node] })
	errs := onEach(missing, func(_ int, node *backend.Node) error { return k.create(ctx, node, c.name, content) })
	for i, node := range missing {
		c.nodes[node] = errs[i] == nil
	}
	if err := tolerate(append(errs, make([]error, len(nodes)-len(missing))...)); err != nil {
		loan.Release()
		return Loan{}, err
	}
	return loan, nil
}

// dropCalls drops the call collections that are due. Any that a node keeps, because it is down, become orphans.
func (k *Keeper) dropCalls(ctx context.Context, due func(*call) bool) error {
	var gone []*call
	k.mu.Lock()
	for key, c := range k.calls {
		if due(c) {
			gone = append(gone, c)
			delete(k.calls, key)
		}
	}
	k.mu.Unlock()
	var failure error
	for _, c := range gone {
		c.mu.Lock()
		for node, has := range c.nodes {
			if err := drop(ctx, node, c.name); has && err != nil {
				failure = err
			}
		}
		c.mu.Unlock()
	}
	return failure
}

// Close drops every call collection. No statement may still be running.
func (k *Keeper) Close(ctx context.Context) error {
	return k.dropCalls(ctx, func(*call) bool { return true })
}

func (k *Keeper) sweeper() func(context.Context) error {
	var nextSweep time.Time
	return func(ctx context.Context) error {
		err := k.dropCalls(ctx, func(c *call) bool {
			return time.Since(c.made) > callLife && c.goneBy(time.Now())
		})
		if k.backend.InlineKeys || len(k.grants) == 0 || time.Now().Before(nextSweep) {
			return err
		}
		nextSweep = time.Now().Add(orphanAge / 6)
		return errors.Join(err, tolerate(onEach(k.backend.Nodes, func(_ int, node *backend.Node) error { return dropOrphans(ctx, node) })))
	}
}

func dropOrphans(ctx context.Context, node *backend.Node) error {
	rows, err := node.Query(ctx, "SELECT name FROM system.named_collections WHERE match(name, '^"+callPrefix+`[0-9]{10}_[a-z0-9]+$')`)
	for _, row := range rows {
		if made, _ := strconv.ParseInt(row[0][len(callPrefix):][:10], 10, 64); time.Since(time.Unix(made, 0)) > orphanAge {
			err = errors.Join(err, drop(ctx, node, row[0]))
		}
	}
	return err
}
