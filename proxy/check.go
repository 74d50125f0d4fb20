package proxy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/audit"
	"sluice/config"
	"sluice/credentials"
)

// Check tries each certificate, password, backend account and credential, and reports on each.
func (g *Gateway) Check(ctx context.Context, report func(subject, result string, err error)) {
	g.store.Prefetch()
	if path := g.config.Audit; path != "" {
		report("audit log "+path, "can be written", audit.Writable(path))
	}
	for _, l := range g.config.Listeners {
		if l.TLS != nil {
			report("listener "+l.Address, "its certificate loads", checkCertificate(l.TLS))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.config.Users)) {
		if password := g.config.Users[name].Password; password != nil {
			_, err := g.store.Text(ctx, *password)
			report("user "+name, "password from "+password.String(), err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.targets)) {
		t := g.targets[name]
		t.checkAccount(ctx, "own account", t.Account, report)
		for _, holder := range slices.Sorted(maps.Keys(t.Accounts)) {
			t.checkAccount(ctx, "account of "+holder, t.Accounts[holder], report)
		}
		if t.keeper != nil && !t.InlineKeys && slices.ContainsFunc(g.grants, func(c *config.Credential) bool { return c.Grants != nil }) {
			report("backend "+name, "can keep named collections", t.keeper.Check(ctx))
		}
	}
	for _, c := range g.grants {
		result, err := g.store.Probe(ctx, c)
		report("credential "+c.Name, result, err)
	}
}

func checkCertificate(files *config.ServerTLS) error {
	loaded, err := files.Load()
	if err != nil {
		return err
	}
	if end := loaded.Certificates[0].Leaf.NotAfter; time.Now().After(end) {
		return fmt.Errorf("its certificate expired on %s", end.Format(time.DateOnly))
	}
	return nil
}

func (t *target) checkAccount(ctx context.Context, whose string, refs *config.Secrets, report func(subject, result string, err error)) {
	subject := fmt.Sprintf("backend %s, %s", t.Name, whose)
	account, err := t.gateway.store.Account(ctx, refs)
	if err != nil {
		report(subject, "", err)
		return
	}
	for i, address := range slices.Concat(t.Addresses, t.HTTPAddresses) {
		report(subject, account.Username+" logs in at "+address, t.tryLogin(ctx, address, i >= len(t.Addresses), account))
	}
}

func (t *target) tryLogin(ctx context.Context, address string, overHTTP bool, account credentials.Account) error {
	if !overHTTP {
		return t.TryLogin(ctx, address, account)
	}
	_, err := t.QueryHTTP(ctx, address, account, nil, "SELECT 1")
	return err
}
