// Package proxy listens, logs clients in, and carries out the plans that rewrite makes.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"sluice/audit"
	"sluice/backend"
	"sluice/catalog"
	"sluice/config"
	"sluice/credentials"
	"sluice/credentials/collections"
	"sluice/protocol/wire"
)

// A Gateway is a configuration, ready to be served, checked or asked for plans.
// It never changes: a reload makes another, to which sessions move between statements.
type Gateway struct {
	*process
	// generation counts the configurations that the process has had.
	generation uint64
	config     *config.Config
	grants     credentials.Grants
	targets    map[string]*target
	// listeners are by address. Only a Gateway that is served has them.
	listeners map[string]*listener
}

// A process is what outlives reloads.
type process struct {
	// id is the same after a restart, and differs between gateways that run at once.
	id      string
	current atomic.Pointer[Gateway]
	log     *slog.Logger
	store   *credentials.Store
	catalog *catalog.Catalog
	// audit and metrics are nil until Serve.
	audit    *audit.Log
	metrics  *metrics
	clients  clients
	throttle throttle
	// strangers is for clients that have not logged in.
	strangers *wire.Ration
	transfers transferKeeping
}

// A target is a backend with the state that its sessions share.
type target struct {
	*backend.Backend
	gateway *Gateway
	// keeper is nil for MySQL.
	keeper *collections.Keeper
	// owners holds the ids of MySQL connections, or of ClickHouse queries. It and lobby outlive reloads.
	owners    *owners
	lobby     *lobby
	formats   cached
	encodings cached
	policies  policyKeeping
	external  externalKeeping
}

// Open opens the catalog, and contacts nothing that is not needed for that. Secrets are kept fresh until ctx ends.
func Open(ctx context.Context, c *config.Config, log *slog.Logger) (*Gateway, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	p := &process{id: host + "/" + c.Listeners[0].Address, log: log, strangers: wire.NewRation(16), store: credentials.NewStore(ctx, c, log)}
	if c.CatalogURL == nil {
		p.catalog, err = catalog.Open(ctx, c.Catalog)
	} else {
		p.catalog, err = catalog.OpenMySQL(ctx, catalogSource(c, p.store))
	}
	if err != nil {
		return nil, err
	}
	g, err := (&Gateway{process: p}).successor(c)
	if err != nil {
		return nil, errors.Join(err, p.catalog.Close())
	}
	p.current.Store(g)
	return g, nil
}

// CreateCatalog makes an empty catalog, and fails with os.ErrExist if there is one.
func CreateCatalog(ctx context.Context, c *config.Config) error {
	if c.CatalogURL == nil {
		return catalog.Create(ctx, c.Catalog)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return catalog.CreateMySQL(ctx, catalogSource(c, credentials.NewStore(ctx, c, slog.New(slog.DiscardHandler))))
}

func catalogSource(c *config.Config, store *credentials.Store) catalog.Source {
	return func(ctx context.Context) (config.Database, error) {
		url, err := store.Text(ctx, *c.CatalogURL)
		if err != nil {
			return config.Database{}, err
		}
		database, err := config.ParseDatabaseURL(url)
		if err != nil {
			err = fmt.Errorf("the URL in %s %w", c.CatalogURL, err)
		}
		return database, err
	}
}

// successor returns the Gateway of another configuration. It changes nothing in g.
func (g *Gateway) successor(c *config.Config) (*Gateway, error) {
	next := &Gateway{process: g.process, generation: g.generation + 1, config: c, grants: credentials.NewGrants(c), targets: map[string]*target{}}
	for name, settings := range c.Backends {
		last := g.targetLike(settings)
		if last == nil {
			last = &target{owners: &owners{}, lobby: &lobby{}}
			if settings.Type == config.ClickHouse {
				last.keeper = collections.New(name, g.store, g.catalog, g.log)
			}
		}
		t := &target{gateway: next, owners: last.owners, lobby: last.lobby}
		var err error
		if t.Backend, err = backend.New(settings, g.store, g.log, last.Backend); err != nil {
			return nil, err
		}
		if last.keeper != nil {
			t.keeper = last.keeper.For(t.Backend, next.grants)
		}
		if t.openPolicies(); last.policies.roles != nil {
			t.policies.roles, t.policies.changes = last.policies.roles, last.policies.changes
		}
		t.openExternal()
		next.targets[name] = t
	}
	return next, nil
}

// targetLike returns the target that a backend of another configuration has in this one, or nil.
func (g *Gateway) targetLike(b *config.Backend) *target {
	if t := g.targets[b.Name]; t != nil && t.Type == b.Type {
		return t
	}
	return nil
}

// Close releases the catalog.
func (g *Gateway) Close() error { return g.catalog.Close() }
