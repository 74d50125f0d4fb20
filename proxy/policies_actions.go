package proxy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/catalog"
	"sluice/policies"
	"sluice/rewrite"
	"sluice/sqltext"
)

func (s *session) actOnPolicies(ctx context.Context, a *rewrite.PolicyAction) (outcome, error) {
	if a.Verb == rewrite.SetRole {
		return outcome{}, s.setRole(a.Role)
	}
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	set, err := s.policies.sets.Get(ctx)
	if err != nil {
		return outcome{}, err
	} else if a.Verb == rewrite.ShowPolicies {
		return outcome{answer: rewrite.ShowPoliciesSQL(s.mode.Dialect, set, a.Suffix)}, nil
	}
	// On MySQL a policy without a subquery rests on nothing but its table's columns, which are read anew.
	keeper := s.sight().keeper
	if recent := keeper.Recent(a.Policy.Name); recent != nil && s.mode.Dialect != sqltext.ClickHouse && !mayLookUp(a.Policy.Expression) {
		own := slices.DeleteFunc(slices.Clone(set.Policies), func(p policies.Policy) bool { return recent.Fold(p.Name) != recent.Fold(a.Policy.Name) })
		o, err := s.changePolicy(ctx, a, &policies.Set{Policies: own}, recent)
		if _, refused := errors.AsType[*rewrite.Refusal](err); !refused {
			return o, err
		}
	}
	schema, err := keeper.Read(ctx, s.surveyDialer(true))
	if err != nil {
		return outcome{}, err
	}
	return s.changePolicy(ctx, a, set, &policies.Schema{Definitions: schema.Definitions})
}

var mayLookUp = regexp.MustCompile(`(?i)select|table`).MatchString

// changePolicy carries out CREATE, ALTER or DROP. The schema is its own, so the columns that it asks for are not kept up to date.
func (s *session) changePolicy(ctx context.Context, a *rewrite.PolicyAction, set *policies.Set, schema *policies.Schema) (outcome, error) {
	p, m := a.Policy, rewrite.NewPolicyMap(set, schema, s.mode, s.gateway.config.Limits.Nesting)
	find := func(list []policies.Policy) (int, error) {
		i := slices.IndexFunc(list, s.samePlace(schema, p))
		switch {
		case a.Verb == rewrite.CreatePolicy && i >= 0:
			return i, rewrite.Refusef(rewrite.TableExists, "%s already has an access policy for %s; use ALTER ACCESS POLICY", p.Name, rewrite.PolicyTarget(p))
		case a.Verb != rewrite.CreatePolicy && i < 0:
			return i, rewrite.Refusef(rewrite.Invalid, "%s has no access policy for %s; SHOW ACCESS POLICIES lists them", p.Name, rewrite.PolicyTarget(p))
		}
		return i, nil
	}
	_, err := find(set.Policies)
	if err == nil && p.Expression != "" {
		err = s.tryPolicy(ctx, m, &p)
	}
	if err != nil {
		return outcome{}, err
	}
	err = s.changePolicies(ctx, func(list []policies.Policy) ([]policies.Policy, error) {
		switch i, err := find(list); {
		case err != nil:
			return nil, err
		case a.Verb == rewrite.CreatePolicy:
			return append(list, p), nil
		case a.Verb == rewrite.DropPolicy:
			return slices.Delete(list, i, i+1), nil
		case p.Expression == "":
			list[i].Trusted, list[i].Enabled = p.Trusted, p.Enabled
		default:
			list[i] = p
		}
		return list, nil
	})
	var o outcome
	for _, view := range m.Copiers(p.Name) {
		if p.Enabled {
			o.warnings = append(o.warnings, fmt.Sprintf("the materialized view %s copies rows of %s, and needs a policy of its own", view, p.Name))
		}
	}
	return o, err
}

// samePlace returns the test of whether a policy is for the rows, or the column, that p is for.
func (s *session) samePlace(schema *policies.Schema, p policies.Policy) func(policies.Policy) bool {
	return func(other policies.Policy) bool {
		return schema.Fold(other.Name) == schema.Fold(p.Name) && (other.Column == p.Column || s.mode.Dialect != sqltext.ClickHouse && strings.EqualFold(other.Column, p.Column))
	}
}

// tryPolicy completes a new expression, and has the backend evaluate it.
func (s *session) tryPolicy(ctx context.Context, m *rewrite.PolicyMap, p *policies.Policy) error {
	r := &rewrite.Request{User: s.user, Mode: s.mode, Policies: rewrite.PolicyView{Session: &rewrite.PolicySession{KnowsDatabase: true}}}
	if err := s.viewExternal(ctx, r); err != nil {
		return err
	}
	s.policy.rules, s.policy.user = m.RulesFor(s.user), s.user
	probes, err := m.Complete(r, p)
	for need, is := errors.AsType[rewrite.Need](err); is; need, is = errors.AsType[rewrite.Need](err) {
		if _, err = s.resolvePolicyFact(ctx, need); err == nil {
			r.Facts = rewrite.Facts{need: nil}
			probes, err = m.Complete(r, p)
		}
	}
	if err != nil {
		return err
	}
	conns, closeAll, err := s.surveyDialer(false)(ctx)
	if err != nil {
		return err
	}
	defer closeAll()
	var first error
	for _, probe := range probes {
		if _, err = conns[0].Query(ctx, probe); err == nil {
			return nil
		} else if first == nil {
			first = err
		}
	}
	return rewrite.Refusef(rewrite.Invalid, "the backend cannot evaluate this policy on %s: %s", p.Name, first)
}

// beginDefining puts in the catalog what must be there before a statement changes definitions. done must follow its reply.
func (s *session) beginDefining(ctx context.Context, plan *rewrite.Plan) (done func(), err error) {
	const longest = 10 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	d, t := plan.Policing.Defines, s.target
	if len(d.Copies) > 0 {
		if err := s.copyPolicies(ctx, d.Copies); err != nil {
			return nil, err
		}
	}
	if len(d.Claims) == 0 {
		return t.policies.changes.Begin(), nil
	}
	claim := catalog.NameClaim{Database: d.Claims[0].Database, Table: d.Claims[0].Table, Expires: time.Now().Add(longest).UnixNano()}
	if err := t.gateway.catalog.PutNameClaim(ctx, t.Name, claim); err != nil {
		return nil, err
	}
	release := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
		defer cancel()
		if err := t.gateway.catalog.DeleteNameClaims(ctx, t.Name, claim.Expires); err != nil {
			t.gateway.log.Warn("a view stays closed to filtered users for some minutes", "view", d.Claims[0].String(), "error", err)
		}
	}
	if err := s.awaitReaders(ctx, d.Claims); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// awaitReaders waits for the statements that were planned while the names led nowhere, and may yet open them.
func (s *session) awaitReaders(ctx context.Context, names []policies.Name) error {
	const patience = 10 * time.Second
	sql := "SELECT INFO FROM information_schema.PROCESSLIST WHERE INFO IS NOT NULL AND ID <> CONNECTION_ID()"
	if s.mode.Dialect == sqltext.ClickHouse {
		sql = "SELECT query FROM system.processes WHERE query_id != queryID()"
	}
	conns, closeAll, err := s.surveyDialer(false)(ctx)
	if err != nil {
		return err
	}
	defer closeAll()
	var waiting []string
	for start, first := time.Now(), true; time.Since(start) < patience; first = false {
		var running []string
		for _, conn := range conns {
			rows, err := conn.Query(ctx, sql)
			if err != nil {
				return fmt.Errorf("cannot tell whether a running statement uses %s: %s", names[0], err.Error())
			}
			running = append(running, slices.Concat(rows...)...)
		}
		if waiting = slices.DeleteFunc(running, func(text string) bool {
			return first && !rewrite.MayName(text, s.mode, names) || !first && !slices.Contains(waiting, text)
		}); len(waiting) == 0 {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return rewrite.Refusef(rewrite.Busy, "a running statement may use %s; try again when it has ended", names[0])
}

// copyPolicies protects the new names of tables that are about to be renamed.
func (s *session) copyPolicies(ctx context.Context, renames [][2]policies.Name) error {
	schema, err := s.schema(ctx)
	if err != nil {
		return err
	}
	err = s.changePolicies(ctx, func(list []policies.Policy) ([]policies.Policy, error) {
		for _, rename := range renames {
			for _, p := range slices.Clone(list) {
				if schema.Fold(p.Name) != rename[0] {
					continue
				}
				p.Name = rename[1]
				if i := slices.IndexFunc(list, s.samePlace(schema, p)); i < 0 {
					list = append(list, p)
				} else if other := list[i]; other.Expression != p.Expression || other.Enabled != p.Enabled || other.Trusted != p.Trusted {
					return nil, rewrite.Refusef(rewrite.Invalid, "%s and %s have different access policies for %s; make them alike, or drop one",
						rename[0], rename[1], rewrite.PolicyTarget(p))
				}
			}
		}
		return list, nil
	})
	if err == nil {
		s.gateway.catalog.AwaitMirrors()
	}
	return err
}
