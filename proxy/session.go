package proxy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"time"

	"sluice/config"
	"sluice/credentials"
	"sluice/rewrite"
	"sluice/sqltext"
)

// workTimeout bounds what Sluice does for one login or before one statement.
const workTimeout = 30 * time.Second

// A session is a user on a backend. It is what the routes have in common.
type session struct {
	*target
	// login is who logged in, and user who statements run as. SET ROLE makes them differ.
	login, user *config.User
	account     credentials.Account
	// peer is the client's address, and address the backend's.
	peer, address string
	mode          sqltext.Mode
	native        bool
	// isBusy is set where a statement is held on to past its end, and tells whether it still runs.
	isBusy func() bool
	// database is the current one, once it has been asked for.
	database [][]string
	// ask runs a statement of Sluice's where the session's state applies.
	ask func(ctx context.Context, sql string) ([][]string, error)

	policy    policyState
	transfers externalState
}

// logIn checks a client's claim to be a user. knows tells whether it knows a password.
func (t *target) logIn(ctx context.Context, name, peer string, knows func(password string) bool) (*session, error) {
	g := t.gateway
	user := g.config.Users[name]
	var password string
	var err error
	if user == nil {
		password = rand.Text() // so that a wrong name takes as long as a wrong password
	} else if password, err = g.store.Text(ctx, *user.Password); err != nil {
		err = fmt.Errorf("cannot check the password of user %s: %w", name, err)
	}
	if err == nil && (!knows(password) || user == nil) {
		err = rewrite.Refusef(rewrite.BadLogin, "access denied for user %q: wrong password, or no such user", name)
	}
	var s *session
	if err == nil {
		s, err = t.newSession(ctx, user, peer)
	}
	if err != nil {
		g.log.Warn("login refused", "client", peer, "backend", t.Name, "reason", err.Error())
	}
	return s, err
}

func (t *target) newSession(ctx context.Context, user *config.User, peer string) (*session, error) {
	refs := t.AccountOf(user)
	if refs == nil {
		return nil, rewrite.Refusef(rewrite.BadLogin, "user %s has no account on backend %s; name the user, or a role of theirs, under its accounts", user.Name, t.Name)
	}
	account, err := t.gateway.store.Account(ctx, refs)
	if err != nil {
		return nil, fmt.Errorf("cannot get the account of user %s on backend %s: %w", user.Name, t.Name, err)
	}
	return &session{target: t, login: user, user: user, account: account, peer: peer}, nil
}

// equals returns the test of a password that a client sent in the clear.
func equals(given string) func(string) bool {
	return func(password string) bool {
		a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(password))
		return subtle.ConstantTimeCompare(a[:], b[:]) == 1
	}
}

// accountRefused tells a fault in the configuration from a client's wrong password.
func (s *session) accountRefused(reason string) error {
	return fmt.Errorf("backend %s refused the account that is configured for user %s: %s", s.Name, s.user.Name, reason)
}

// plan asks rewrite about r until it has every fact that it needs. It fills in the session's part of r.
func (s *session) plan(ctx context.Context, r *rewrite.Request) (rewrite.Plan, error) {
	r.User, r.Account, r.Native, r.InlineKeys, r.Grants = s.user, s.account.Username, s.native, s.InlineKeys, s.gateway.grants
	if s.keeper != nil {
		var err error
		if r.Snapshot, err = s.keeper.Snapshot(ctx); err != nil {
			return rewrite.Plan{}, err
		}
	}
	if err := s.viewExternal(ctx, r); err != nil {
		return rewrite.Plan{}, err
	}
	for {
		r.Mode = s.mode
		if err := s.viewPolicies(ctx, r); err != nil {
			return rewrite.Plan{}, err
		}
		plan := rewrite.Statement(r)
		if plan.Kind != rewrite.Ask {
			if plan.Effects.Has(rewrite.ChangesSession) {
				s.forget()
			}
			return plan, nil
		}
		rows, err := s.resolve(ctx, plan.Need)
		if err != nil {
			return plan, err
		}
		if r.Facts == nil {
			r.Facts = rewrite.Facts{}
		}
		r.Facts[plan.Need] = rows
	}
}

// admit plans r, and turns a refusal into an error.
func (s *session) admit(ctx context.Context, r *rewrite.Request) (rewrite.Plan, error) {
	plan, err := s.plan(ctx, r)
	if err == nil && plan.Kind == rewrite.Refuse {
		const logged = 2000
		statement := rewrite.Mask(r.Text[:min(len(r.Text), logged)], s.mode.Dialect)
		s.gateway.log.Info("statement refused", "user", s.user.Name, "client", s.peer, "backend", s.Name, "reason", plan.Refusal.Message, "statement", statement)
		return plan, plan.Refusal
	}
	return plan, err
}

// forget drops what is known of the session's state.
func (s *session) forget() {
	s.mode.Session, s.database = nil, nil
	s.forgetPolicyFacts()
}
