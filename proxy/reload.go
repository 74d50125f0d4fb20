package proxy

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"sluice/audit"
	"sluice/config"
	"sluice/rewrite"
)

// reload changes to the configuration that load gives, or else changes nothing. Either way it reopens the audit log.
func (s *server) reload(ctx context.Context, load func() (*config.Config, error)) {
	err := s.tryReload(ctx, load)
	g, entry := s.current.Load(), &audit.Entry{Event: audit.Reload, Outcome: audit.OK}
	if g.config.Audit == "" { // a log that this reload ends gets its line first
		defer s.audit.Open("")
	} else {
		s.audit.Open(g.config.Audit)
	}
	if err != nil {
		entry.Outcome = audit.Failed
		s.log.Error("the configuration was not reloaded, and nothing has changed", "error", err)
	} else {
		ended := endAll(ctx, s.clients.all(), func(c *client) (err error) {
			if was := c.identity.Load(); was != nil {
				_, err = g.carry(*was)
			}
			return err
		})
		s.log.Info("configuration reloaded", "generation", g.generation, "sessions_ended", ended)
	}
	s.audit.Write(entry)
	s.metrics.reloaded(err)
}

func (s *server) tryReload(ctx context.Context, load func() (*config.Config, error)) error {
	c, err := load()
	if err != nil {
		return err
	}
	g := s.current.Load()
	if key := needsRestart(g.config, c); key != "" {
		return fmt.Errorf("%s has changed, which takes a restart", key)
	}
	next, err := g.successor(c)
	if err != nil {
		return err
	}
	sockets, err := s.prepare(ctx, next)
	if err != nil {
		return err
	}
	if err := s.store.Reconfigure(ctx, c); err != nil {
		closeSockets(sockets, s.sockets)
		return err
	}
	if c.Audit != "" { // before any session can count on it
		s.audit.Open(c.Audit)
	}
	s.install(ctx, next, sockets)
	return nil
}

// needsRestart returns a key that differs, and that a reload cannot apply.
func needsRestart(old, c *config.Config) string {
	vault := c.Vault
	switch vault.Refresh = old.Vault.Refresh; {
	case c.Catalog != old.Catalog, !reflect.DeepEqual(c.CatalogURL, old.CatalogURL):
		return "catalog"
	case c.Admin != old.Admin:
		return "admin"
	case !reflect.DeepEqual(vault, old.Vault):
		return "vault"
	}
	return ""
}

// carry returns what an identity from an earlier configuration is in this one, or why its session must end.
func (g *Gateway) carry(was identity) (identity, error) {
	is := was
	is.target, is.login, is.user = g.targetLike(was.target.Backend.Backend), g.config.Users[was.login.Name], g.config.Users[was.user.Name]
	var reason string
	switch {
	case is.target == nil:
		reason = "backend " + was.target.Name + " has been removed"
	case is.login == nil:
		reason = "user " + was.login.Name + " has been removed"
	case is.user != is.login && !slices.Contains(is.login.MayActAs, was.user.Name):
		reason = "user " + was.login.Name + " may no longer act as " + was.user.Name
	case is.target.AccountOf(is.login) == nil, is.target.HolderFor(is.login) != was.target.HolderFor(was.login) &&
		!reflect.DeepEqual(is.target.AccountOf(is.login), was.target.AccountOf(was.login)):
		reason = "user " + was.login.Name + " no longer has this session's backend account"
	default:
		return is, nil
	}
	return was, rewrite.Refusef(rewrite.BadLogin, "%s", reason)
}

// refresh moves the session to the current configuration, and returns the generation of that.
// It comes before each statement, which then sees one configuration throughout.
func (s *session) refresh(context.Context) (uint64, error) {
	if g := s.gateway.current.Load(); g != s.gateway {
		is, err := g.carry(s.identity())
		if err != nil {
			s.origin.end(err)
			return 0, err
		}
		s.target, s.login, s.user = is.target, is.login, is.user
		s.forgetPolicyFacts()
	}
	s.publish()
	return s.gateway.generation, nil
}
