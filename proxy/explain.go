package proxy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/config"
	"sluice/rewrite"
	"sluice/sqltext"
)

// Explain returns the plan of each statement in text, with secrets masked. It
// changes nothing, and contacts the backend only for facts that a plan needs.
func (g *Gateway) Explain(ctx context.Context, backend, userName, database, text string) (string, error) {
	t, user := g.targets[backend], g.config.Users[userName]
	switch {
	case t == nil:
		return "", fmt.Errorf("there is no backend %q; the file has %s", backend, strings.Join(slices.Sorted(maps.Keys(g.targets)), ", "))
	case user == nil:
		return "", fmt.Errorf("there is no user %q; the file has %s", userName, strings.Join(slices.Sorted(maps.Keys(g.config.Users)), ", "))
	}
	s, closeSession, err := t.rehearse(ctx, user, database)
	if err != nil {
		return "", err
	}
	defer closeSession()
	var plans []string
	for {
		r := &rewrite.Request{Text: text, Batch: true}
		plan, err := s.plan(ctx, r)
		if err != nil {
			return "", err
		}
		plans = append(plans, plan.Describe(r))
		if text = plan.Rest; text == "" || t.Type != config.MySQL {
			sought := len(s.database) == 1 && s.database[0][0] == "" // a plan has asked for the database, and found none
			if sought && plan.Kind == rewrite.Forward && len(plan.Policing.Tables) == 0 && plan.Unchanged() {
				plans = append(plans, "note: no database is selected, so a table's name needs its database; see --database")
			}
			return strings.Join(plans, "\n"), nil
		}
	}
}

// rehearse returns a session without a client, in a database if one is named.
func (t *target) rehearse(ctx context.Context, user *config.User, database string) (s *session, end func(), err error) {
	if s, err = t.newSession(ctx, user, ""); err != nil {
		return nil, nil, err
	}
	if t.Type == config.MySQL { // its version decides which comments are code
		server, err := t.DialMySQL(ctx, t.Addresses)
		if err != nil {
			return nil, nil, err
		}
		if err := server.LogInPlainly(s.account); err != nil {
			server.Close()
			return nil, nil, s.accountRefused(err.Error())
		}
		if s.attachMySQL(server); database != "" {
			if _, err := s.ask(ctx, "USE "+s.mode.Dialect.QuoteName(database)); err != nil {
				server.Quit()
				return nil, nil, err
			}
		}
		return s, server.Quit, nil
	}
	s.mode = sqltext.Mode{Dialect: sqltext.ClickHouse}
	s.ask = func(ctx context.Context, sql string) ([][]string, error) {
		return t.QueryAs(ctx, t.Addresses, s.account, database, sql)
	}
	return s, func() {}, nil
}
