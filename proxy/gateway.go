// Package proxy listens, logs clients in, and carries out the plans that rewrite makes.
package proxy

import (
	"context"
	"errors"
	"log/slog"

	"sluice/backend"
	"sluice/catalog"
	"sluice/config"
	"sluice/credentials"
	"sluice/credentials/collections"
)

// A Gateway is a configuration, ready to be served, checked or asked for plans.
type Gateway struct {
	config  *config.Config
	log     *slog.Logger
	store   *credentials.Store
	grants  credentials.Grants
	catalog *catalog.Catalog
	targets map[string]*target
	clients clients
}

// A target is a backend with the state that its sessions share.
type target struct {
	*backend.Backend
	gateway *Gateway
	// keeper is nil for MySQL.
	keeper *collections.Keeper
	// owners holds the ids of MySQL connections, or of ClickHouse queries.
	owners    owners
	formats   cached
	encodings cached
	policies  policyKeeping
	external  externalKeeping
}

// Open opens the catalog and contacts nothing else. Secrets are kept fresh until ctx ends.
func Open(ctx context.Context, c *config.Config, log *slog.Logger) (*Gateway, error) {
	cat, err := catalog.Open(ctx, c.Catalog)
	if err != nil {
		return nil, err
	}
	g := &Gateway{config: c, log: log, store: credentials.NewStore(ctx, c, log), grants: credentials.NewGrants(c),
		catalog: cat, targets: map[string]*target{}}
	for name, settings := range c.Backends {
		t := &target{gateway: g}
		if t.Backend, err = backend.New(settings, g.store); err == nil && settings.Type == config.ClickHouse {
			t.keeper, err = collections.New(ctx, t.Backend, g.store, g.grants, cat, log)
		}
		if err != nil {
			return nil, errors.Join(err, cat.Close())
		}
		t.openPolicies()
		t.openExternal()
		g.targets[name] = t
	}
	return g, nil
}

// Close releases the catalog.
func (g *Gateway) Close() error { return g.catalog.Close() }
