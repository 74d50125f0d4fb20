// Package collections hands keys to ClickHouse as named collections, so that no
// statement of a user's ever holds one.
//
// ClickHouse repeats the text of statements in errors, system tables, logs and
// metadata files, and masks keys in only some of them. A collection's values it
// shows nowhere. Each collection here holds one location, which cannot be
// overridden, so its name is worth no more than that location.
//
// There are two kinds. A call collection serves statements that run once. It
// is never changed, and is dropped soon after. A stored collection serves
// definitions that the backend keeps. It is recorded in the catalog, kept on
// every node, given each new key, and dropped when its last user has gone.
package collections

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sluice/backend"
	"sluice/catalog"
	"sluice/credentials"
	"sluice/protocol/clickhouse"
	"sluice/sqltext"
)

const (
	// tick is how often keys are compared, in memory, with those that were handed over.
	tick = 200 * time.Millisecond
	// surveyInterval bounds how long a change made directly on the backend goes unnoticed.
	surveyInterval = 5 * time.Second
)

// A Keeper looks after the collections on one backend, as one configuration has it.
type Keeper struct {
	*keeping
	backend *backend.Backend
	grants  credentials.Grants
}

// keeping is what the Keepers of a backend share.
type keeping struct {
	// name is the backend's.
	name    string
	store   *credentials.Store
	catalog *catalog.Catalog
	ledger  *catalog.Mirror[*ledger]
	log     *slog.Logger

	mu     sync.Mutex
	calls  map[string]*call
	stored map[string]*stored
	// started means that the ledger has been loaded once.
	started bool

	// surveying is held while definitions are read.
	surveying sync.Mutex
	survey    atomic.Pointer[survey]
}

// New returns a Keeper of the collections that the catalog records for a backend. Only For may be called on it.
func New(name string, store *credentials.Store, c *catalog.Catalog, log *slog.Logger) *Keeper {
	k := &keeping{name: name, store: store, catalog: c, log: log.With("backend", name), calls: map[string]*call{}, stored: map[string]*stored{}}
	k.ledger = catalog.NewMirror(c, catalog.Collections, k.loadLedger)
	return &Keeper{keeping: k}
}

// For returns a Keeper of the same collections under another configuration.
func (k *Keeper) For(b *backend.Backend, grants credentials.Grants) *Keeper {
	return &Keeper{keeping: k.keeping, backend: b, grants: grants}
}

// Run does the background work until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var work sync.WaitGroup
	for name, job := range map[string]func(context.Context) error{"call": k.sweeper(), "stored": k.reconciler()} {
		work.Go(func() {
			reported := ""
			for ctx.Err() == nil {
				if err := job(ctx); err != nil && err.Error() != reported && ctx.Err() == nil {
					reported = err.Error()
					k.log.Warn("cannot look after the "+name+" collections; will keep trying", "error", err)
				}
				select {
				case <-ctx.Done():
				case <-time.After(tick):
				}
			}
		})
	}
	work.Wait()
}

// A content is what a collection holds now.
type content struct {
	// all and keys are lists of name = 'value', for CREATE and ALTER.
	all, keys string
	secrets   []string
}

func (k *Keeper) contentOf(ctx context.Context, use credentials.Use) (content, error) {
	if !k.grants.Serves(use) {
		return content{}, fmt.Errorf("the credential %s no longer serves %s", use.Credential, use.Location)
	}
	var secret credentials.Secret
	if c := k.grants.Named(use.Credential); c != nil {
		var err error
		if secret, err = k.store.Secret(ctx, c.Secret); err != nil {
			return content{}, err
		}
	}
	return k.contentWith(use, secret)
}

func (k *Keeper) contentWith(use credentials.Use, secret credentials.Secret) (content, error) {
	place, keys, err := use.Settings(k.grants.Named(use.Credential), secret)
	return content{assignments(append(place, keys...), fixed), assignments(keys, fixed), secret.Sensitive()}, err
}

const fixed = "NOT OVERRIDABLE"

func assignments(settings []credentials.Setting, flag string) string {
	list := make([]string, len(settings))
	for i, s := range settings {
		list[i] = sqltext.ClickHouse.QuoteName(s.Name) + " = " + sqltext.ClickHouse.Quote(s.Value) + " " + flag
	}
	return strings.Join(list, ", ")
}

// hand runs a statement that holds keys.
func (k *Keeper) hand(ctx context.Context, node *backend.Node, sql string, c content) error {
	var settings []clickhouse.Setting
	if len(sql) > clickhouse.LongQuery { // near the default limit, which an account may be forbidden to change
		settings = append(settings, clickhouse.Integer("max_query_size", len(sql)+1<<10))
	}
	_, err := node.Query(ctx, sql, settings...)
	if _, refused := errors.AsType[*clickhouse.Exception](err); refused {
		return fmt.Errorf("backend %s would not take the keys as a named collection. Sluice's own account needs NAMED COLLECTION ADMIN, "+
			"and a server older than 23.11 needs inline_keys: %w", k.backend.Name, credentials.NewRedactor(c.secrets).Error(err))
	}
	return err
}

func (k *Keeper) create(ctx context.Context, node *backend.Node, name string, c content) error {
	return k.hand(ctx, node, "CREATE NAMED COLLECTION IF NOT EXISTS "+name+" AS "+c.all, c)
}

func drop(ctx context.Context, node *backend.Node, name string) error {
	// The server's record of users goes stale: it keeps temporary and replaced tables.
	_, err := node.Query(ctx, "DROP NAMED COLLECTION IF EXISTS "+name, clickhouse.Integer("check_named_collection_dependencies", 0))
	return err
}

// onEach runs do for the nodes at once, and returns their errors in order.
func onEach(nodes []*backend.Node, do func(i int, node *backend.Node) error) []error {
	errs := make([]error, len(nodes))
	var work sync.WaitGroup
	for i, node := range nodes {
		work.Go(func() { errs[i] = do(i, node) })
	}
	work.Wait()
	return errs
}

// tolerate ignores nodes that are down, as long as one is up: they run no statement.
func tolerate(errs []error) error {
	down := 0
	for _, err := range errs {
		if errors.Is(err, backend.ErrUnreachable) {
			down++
		} else if err != nil {
			return err
		}
	}
	if down > 0 && down == len(errs) {
		return errs[0]
	}
	return nil
}

// Check tries on every node what the Keeper must be able to do. It uses no key.
func (k *Keeper) Check(ctx context.Context) error {
	name := newCallName(time.Now())
	err := errors.Join(onEach(k.backend.Nodes, func(_ int, node *backend.Node) error {
		if err := k.create(ctx, node, name, content{all: assignments([]credentials.Setting{{Name: "url"}}, fixed)}); err != nil {
			return err
		}
		return drop(ctx, node, name)
	})...)
	if err != nil {
		return err
	}
	return k.checkSight(ctx)
}
