package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/catalog"
	"sluice/config"
	"sluice/policies"
	"sluice/policies/survey"
	"sluice/rewrite"
	"sluice/sqltext"
)

// policyKeeping is a target's share of the access policies.
type policyKeeping struct {
	sets    *catalog.Mirror[*policies.Set]
	changes *survey.Changes
	sights  *sights
	roles   *httpRoles
}

// policyState is a session's.
type policyState struct {
	rewrite.PolicySession
	// sight and rules are kept from the last statement. rules are those of user.
	sight *sight
	rules *rewrite.PolicyRules
	user  *config.User
	// httpID is the session_id of a request that came overHTTP, if it has one.
	httpID   string
	overHTTP bool
}

func (t *target) openPolicies() {
	t.policies = policyKeeping{sets: catalog.NewMirror(t.gateway.catalog, catalog.Policies, t.loadPolicies), changes: &survey.Changes{}, sights: &sights{}, roles: &httpRoles{}}
}

func (t *target) loadPolicies(ctx context.Context, revision int64) (*policies.Set, error) {
	stored, err := t.gateway.catalog.Policies(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	set := &policies.Set{Revision: revision}
	if set.Policies, err = decodePolicies(stored); err != nil {
		return nil, err
	}
	claims, err := t.gateway.catalog.NameClaims(ctx, t.Name)
	for _, c := range claims {
		set.Claims = append(set.Claims, policies.Claim{Name: policies.Name{Database: c.Database, Table: c.Table}, Expires: time.Unix(0, c.Expires)})
	}
	t.policies.changes.Note() // the end of a claim is that of another gateway's change
	return set, err
}

func decodePolicies(stored []catalog.Policy) ([]policies.Policy, error) {
	list := make([]policies.Policy, len(stored))
	for i, p := range stored {
		list[i] = policies.Policy{Name: policies.Name{Database: p.Database, Table: p.Table}, Column: p.Column, Expression: p.Expression,
			Subject: policies.Name{Database: p.SubjectDatabase, Table: p.SubjectTable}, Trusted: p.Trusted, Enabled: p.Enabled}
		if err := errors.Join(json.Unmarshal([]byte(p.Uses), &list[i].Uses), json.Unmarshal([]byte(p.Twins), &list[i].Twins)); err != nil {
			return nil, fmt.Errorf("the policy on %s: %w", list[i].Name, err)
		}
	}
	return list, nil
}

// changePolicies replaces the backend's policies by what change makes of them.
func (t *target) changePolicies(ctx context.Context, change func([]policies.Policy) ([]policies.Policy, error)) error {
	return t.gateway.catalog.ChangePolicies(ctx, t.Name, func(stored []catalog.Policy) ([]catalog.Policy, error) {
		list, err := decodePolicies(stored)
		if err == nil {
			list, err = change(list)
		}
		stored = nil
		for _, p := range list {
			uses, _ := json.Marshal(p.Uses) // both hold only strings
			twins, _ := json.Marshal(p.Twins)
			stored = append(stored, catalog.Policy{Database: p.Database, Table: p.Table, Column: p.Column, Expression: p.Expression,
				SubjectDatabase: p.Subject.Database, SubjectTable: p.Subject.Table, Uses: string(uses), Twins: string(twins), Trusted: p.Trusted, Enabled: p.Enabled})
		}
		return stored, err
	})
}

// currentRules returns the policies as they bear on the session's user, or nil if none is enabled.
func (s *session) currentRules(ctx context.Context) (*rewrite.PolicyRules, error) {
	set, err := s.policies.sets.Get(ctx)
	if err != nil || !set.Protects() {
		return nil, err
	}
	for _, c := range set.Claims {
		if time.Now().After(c.Expires) { // its gateway has died
			if err := s.gateway.catalog.DeleteNameClaims(ctx, s.Name, c.Expires.UnixNano()); err != nil {
				return nil, err
			}
		}
	}
	schema, err := s.schema(ctx)
	if err != nil {
		return nil, err
	}
	if p := &s.policy; p.rules == nil || p.rules.Set != set || p.rules.Schema != schema || p.user != s.user {
		p.rules, p.user = s.policyMap(set, schema).RulesFor(s.user), s.user
	}
	return s.policy.rules, nil
}

// viewPolicies fills in the policies' part of a request.
func (s *session) viewPolicies(ctx context.Context, r *rewrite.Request) (err error) {
	var rules *rewrite.PolicyRules
	if !s.user.IsAdmin() || !rewrite.ManagesPolicies(r.Text, r.Mode) { // or each of a series would have the schema read again
		rules, err = s.currentRules(ctx)
	}
	p := &s.policy
	p.Login, p.Users, p.Database, p.KnowsDatabase = s.login, s.gateway.config.Users, "", true
	switch {
	case s.database != nil:
		p.Database = s.database[0][0]
	case p.overHTTP && p.httpID == "" && rules != nil:
		p.Database = rules.Schema.Database
	default:
		p.KnowsDatabase = false
	}
	r.Policies = rewrite.PolicyView{Rules: rules, Session: &p.PolicySession}
	return err
}

// policyStamp changes whenever a statement that the session has planned may need another plan.
func (s *session) policyStamp(ctx context.Context) (uint64, error) {
	rules, err := s.currentRules(ctx)
	if err != nil || !rules.Filtered() || s.mode.Dialect == sqltext.ClickHouse {
		return s.policy.Stamp(rules), err
	}
	// When a table changes, MySQL reads a prepared statement's text again, as the session then reads text.
	if s.mode.Session == nil {
		_, err = s.resolve(ctx, rewrite.Need{Fact: rewrite.SessionMode})
	}
	return s.policy.Stamp(rules)<<8 | uint64(s.mode.Key()), err
}

// forgetPolicyFacts is called when a statement may have changed the session's state, or the session has moved to another target.
func (s *session) forgetPolicyFacts() { s.policy.sight = nil }

// resetRole is called when a connection is reset.
func (s *session) resetRole() {
	s.user = s.login
	s.policy.Reset()
}

// filters reports whether the policies, as they are written, may hide anything of a table from a user.
func (t *target) filters(ctx context.Context, user *config.User, database, table string) (bool, error) {
	return t.filtersWhere(ctx, user, func(p policies.Policy) bool { return p.Name == policies.Name{Database: database, Table: table} })
}

// filtersAny is filters for any of the backend's tables.
func (t *target) filtersAny(ctx context.Context, user *config.User) (bool, error) {
	return t.filtersWhere(ctx, user, func(policies.Policy) bool { return true })
}

func (t *target) filtersWhere(ctx context.Context, user *config.User, counts func(policies.Policy) bool) (bool, error) {
	set, err := t.policies.sets.Get(ctx)
	if err != nil {
		return true, err
	}
	mode := sqltext.Mode{Dialect: sqltext.ClickHouse}
	if t.Type == config.MySQL {
		mode.Dialect = sqltext.MySQL
	}
	return slices.ContainsFunc(set.Policies, func(p policies.Policy) bool { return p.Enabled && counts(p) && rewrite.Filters(p, mode, user) }), nil
}
