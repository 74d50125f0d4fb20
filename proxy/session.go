package proxy

import (
	"context"
	"time"

	"sluice/backend"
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
	// origin is its connection. A session that only explains has none.
	origin *client
	// login is who logged in, and user who statements run as. SET ROLE makes them differ.
	login, user *config.User
	account     credentials.Account
	// peer is the client's address, and address the backend's.
	peer, address string
	// mysql is the connection to a MySQL backend, and connectionID that backend's id for it.
	mysql        *backend.MySQLConn
	connectionID uint32
	mode         sqltext.Mode
	native       bool
	// isBusy is set where a statement is held on to past its end, and tells whether it still runs.
	isBusy func() bool
	// database is the current one, once it has been asked for.
	database [][]string
	// ask runs a statement of Sluice's where the session's state applies.
	ask func(ctx context.Context, sql string) ([][]string, error)

	policy    policyState
	transfers externalState
}

// plan asks rewrite about r until it has every fact that it needs. It fills in the session's part of r.
func (s *session) plan(ctx context.Context, r *rewrite.Request) (rewrite.Plan, error) {
	if _, err := s.refresh(ctx); err != nil {
		return rewrite.Plan{}, err
	}
	r.User, r.Account, r.Native, r.InlineKeys, r.Grants = s.user, s.account.Username, s.native, s.InlineKeys, s.gateway.grants
	if s.keeper != nil {
		var err error
		if r.Snapshot, err = s.keeper.Snapshot(ctx, s.stepAside); err != nil {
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
			s.policy.Note(&plan.Policing)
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
		err = plan.Refusal
	}
	if err != nil {
		s.recordRefusal(r.Text, err)
	}
	return plan, err
}

// stepAside comes before a wait for anything but the session's two connections.
func (s *session) stepAside() {
	if s.origin != nil {
		s.origin.StepAside()
	}
}

// forget drops what is known of the session's state.
func (s *session) forget() {
	s.mode.Session, s.database = nil, nil
	s.forgetPolicyFacts()
}
