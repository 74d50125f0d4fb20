package collections

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/backend"
	"sluice/catalog"
	"sluice/protocol/clickhouse"
)

// maxStall is how long new statements wait while running ones leave a table that is to be reloaded.
const maxStall = time.Second

var errBusy = errors.New("the tables are in use")

// reload makes tables take their collection's new keys, which they read only when they are attached.
func (k *Keeper) reload(ctx context.Context, s *stored, c content, nodes []*backend.Node, users []object) error {
	// Views and mutations look the collection up each time they run.
	users = slices.DeleteFunc(slices.Clone(users), func(o object) bool {
		return o.database == "" || strings.HasSuffix(o.engine, "View") || !slices.Contains(nodes, o.node)
	})
	if len(users) > 0 {
		patience, cancel := context.WithTimeout(ctx, maxStall)
		defer cancel()
		if s.gate.Acquire(patience, wholeGate) != nil {
			return errBusy
		}
		defer s.gate.Release(wholeGate)
		release, err := k.announce(ctx, reloading, s.name)
		if err != nil {
			return err
		}
		defer release()
	}
	errs := onEach(nodes, func(_ int, node *backend.Node) error {
		for _, o := range users {
			if o.node == node {
				if err := k.reattach(context.WithoutCancel(ctx), o); err != nil {
					return fmt.Errorf("reloading %s: %w", o, err)
				}
			}
		}
		return nil
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, node := range nodes {
		if errs[i] == nil {
			s.loaded[node] = c.keys
		}
	}
	return errors.Join(errs...)
}

func (k *Keeper) reattach(ctx context.Context, o object) error {
	reload := catalog.Reload{Node: o.node.Address, Table: o.sql()}
	// This does nothing, but fails now if Sluice lacks the right to do it later.
	if _, err := o.node.Query(ctx, "ATTACH TABLE IF NOT EXISTS "+o.sql()); err != nil && !isGone(err) {
		return err
	}
	if err := k.catalog.BeginReload(ctx, k.backend.Name, reload); err != nil {
		return err
	}
	// SYNC waits for queries that still use the table; until then it could not be attached.
	_, err := o.node.Query(ctx, "DETACH TABLE "+o.sql()+" SYNC")
	if _, refused := errors.AsType[*clickhouse.Exception](err); refused && !isGone(err) {
		return errors.Join(err, k.catalog.EndReload(ctx, k.backend.Name, reload))
	}
	return k.attach(ctx, o.node, reload)
}

// attach ends a reload. One that fails stays in the catalog, to be tried again.
func (k *Keeper) attach(ctx context.Context, node *backend.Node, reload catalog.Reload) error {
	if _, err := node.Query(ctx, "ATTACH TABLE IF NOT EXISTS "+reload.Table); err != nil && !isGone(err) {
		return err
	}
	return k.catalog.EndReload(ctx, k.backend.Name, reload)
}

// isGone reports whether an error says that the table or database does not exist.
func isGone(err error) bool {
	_, gone := clickhouse.ExceptionOf(err, clickhouse.UnknownTable, clickhouse.UnknownDatabase, clickhouse.NoDefinition)
	return gone
}

// finishReloads attaches what a failure, or the death of a gateway, left detached.
func (k *Keeper) finishReloads(ctx context.Context) error {
	reloads, err := k.catalog.Reloads(ctx, k.backend.Name)
	reloads = slices.DeleteFunc(reloads, func(r catalog.Reload) bool { return !slices.Contains(k.backend.Addresses, r.Node) })
	if err != nil || len(reloads) == 0 {
		return err
	}
	release, err := k.claim(ctx, reloading, "") // it fails if they are those of a gateway at work
	if err != nil {
		return err
	}
	defer release()
	for _, reload := range reloads {
		err = errors.Join(err, k.attach(ctx, k.backend.Nodes[slices.Index(k.backend.Addresses, reload.Node)], reload))
	}
	return err
}
