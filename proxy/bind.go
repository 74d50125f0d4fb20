package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"

	"sluice/credentials"
	"sluice/credentials/collections"
	"sluice/protocol/clickhouse"
	"sluice/rewrite"
)

// A binding is a ClickHouse statement with its keys in place, and all that is held while it runs.
type binding struct {
	sql, id string
	// redactor is nil unless watched is set.
	redactor *credentials.Redactor
	// sensitive are the values that it strikes.
	sensitive []string
	// watched means that the reply must be read: to redact it, or to know when it ends.
	watched  bool
	releases []func()
	once     sync.Once
}

// release may be called more than once, from any goroutine.
func (b *binding) release() {
	b.once.Do(func() {
		for _, release := range slices.Backward(b.releases) {
			release()
		}
	})
}

// claim takes a query id, or a new one, for the user. secret means that the statement will hold keys.
func (s *session) claim(id string, secret bool) (*binding, error) {
	if id == "" {
		id = uuid.NewString()
	}
	if !s.owners.claim(id, ownership{user: s.user.Name, secret: secret, isBusy: s.isBusy}) {
		return nil, rewrite.Refusef(rewrite.IDInUse, "another user is running a query with the id %s", id)
	}
	return &binding{id: id, releases: []func(){func() { s.owners.release(id) }}}, nil
}

// bind carries out a plan up to the moment of sending it, under the client's query id if it gave one.
// It takes over what work has held for the plan.
func (s *session) bind(ctx context.Context, plan *rewrite.Plan, id string) (*binding, error) {
	held := s.transfers.held
	s.transfers.held = nil
	b, err := s.claim(id, s.InlineKeys && len(plan.Injections) > 0)
	if held != nil && err != nil {
		held.release()
	} else if held != nil {
		b.releases, b.sensitive = append(b.releases, held.release), held.sensitive
	}
	if err != nil {
		return nil, err
	}
	if b.watched = held != nil || len(plan.Injections)+len(plan.Reaches) > 0 || plan.Effects.Has(rewrite.ChangesDefinitions); !b.watched {
		b.sql = plan.SQL(nil)
		return b, nil
	}
	s.stepAside()
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	done, err := s.define(ctx, plan)
	if err == nil {
		b.releases = append(b.releases, done)
		err = s.bindKeys(ctx, plan, b)
	}
	if err != nil {
		b.release()
		s.gateway.log.Warn("cannot supply keys", "user", s.user.Name, "backend", s.Name, "error", err)
		return nil, err
	}
	return b, nil
}

// define readies the policies for a statement, if it changes definitions. done must follow its reply.
func (s *session) define(ctx context.Context, plan *rewrite.Plan) (done func(), err error) {
	if plan.Policing.Defines == nil {
		return func() {}, nil
	}
	s.stepAside()
	return s.beginDefining(ctx, plan)
}

func (s *session) bindKeys(ctx context.Context, plan *rewrite.Plan, b *binding) error {
	if plan.Effects.Has(rewrite.ChangesDefinitions) {
		done, err := s.keeper.Define(ctx)
		if err != nil {
			return err
		}
		b.releases = append(b.releases, done)
	}
	uses, leave, err := s.keeper.Enter(ctx, plan.Reaches)
	if err != nil {
		return err
	}
	b.releases = append(b.releases, leave)
	if s.InlineKeys && len(plan.Injections) > 0 {
		if err := s.checkSyntax(ctx, plan); err != nil {
			return err
		}
	}
	fills := make([]string, len(plan.Injections))
	for i, in := range plan.Injections {
		if fills[i], err = s.fill(ctx, in, b); err != nil {
			return err
		}
		uses = append(uses, in.Use)
	}
	for _, use := range uses {
		secret, _ := s.secretFor(ctx, use) // a stored table can run while Vault cannot be read
		b.sensitive = append(b.sensitive, secret.Sensitive()...)
	}
	b.sql, b.redactor = plan.SQL(fills), credentials.NewRedactor(b.sensitive)
	if plan.Effects.Has(rewrite.Detaches) {
		return s.keeper.Detaching(ctx, plan.Reaches)
	}
	return nil
}

// fill returns the text for an injection: the name of a collection, or with inline_keys the keys.
func (s *session) fill(ctx context.Context, in rewrite.Injection, b *binding) (string, error) {
	var loan collections.Loan
	var err error
	switch {
	case in.Stored:
		loan, err = s.keeper.Keep(ctx, in.Use)
	case !s.InlineKeys && in.Use.Form == credentials.OwnObjects:
		loan, err = s.keeper.LendKeys(ctx, in.Use, s.keys().secret(), in.Options)
	case !s.InlineKeys:
		loan, err = s.keeper.Lend(ctx, in.Use, in.Options)
	}
	if loan.Release != nil {
		b.releases = append(b.releases, loan.Release)
	}
	if err != nil || !s.InlineKeys {
		return loan.Name, err
	}
	secret, err := s.secretFor(ctx, in.Use)
	if err != nil {
		return "", err
	}
	_, keys, err := in.Use.Settings(s.gateway.grants.Named(in.Use.Credential), secret)
	return rewrite.InlineText(in.Use, keys), err
}

func (s *session) secretOf(ctx context.Context, credential string) (credentials.Secret, error) {
	c := s.gateway.grants.Named(credential)
	if c == nil || c.Secret == nil {
		return credentials.Secret{}, fmt.Errorf("no credential %s has a secret", credential)
	}
	return s.gateway.store.Secret(ctx, c.Secret)
}

// checkSyntax has the backend parse a statement with stand-ins for its inline
// keys. One that does not parse is logged and quoted with nothing masked.
func (s *session) checkSyntax(ctx context.Context, plan *rewrite.Plan) error {
	fails := func(sql string) (*clickhouse.Exception, error) {
		_, err := s.Query(ctx, "EXPLAIN AST "+sql, clickhouse.Integer("max_query_size", len(sql)+1<<10))
		if x, ok := errors.AsType[*clickhouse.Exception](err); ok && x.Code == clickhouse.SyntaxError {
			return x, nil
		} else if ok {
			return nil, nil // it parsed, but lacks a parameter or a right of the user's
		}
		return nil, err
	}
	fills := make([]string, len(plan.Injections))
	for i, in := range plan.Injections {
		fills[i] = rewrite.InlineText(in.Use, []credentials.Setting{{Name: "id", Value: "[HIDDEN]"}, {Name: "secret", Value: "[HIDDEN]"}})
	}
	x, err := fails(plan.SQL(fills))
	if x == nil {
		return err
	}
	if tooOld, err := fails("SELECT 1"); tooOld != nil || err != nil {
		return err // before 20.6 there is no EXPLAIN
	}
	return rewrite.Refusef(rewrite.Invalid, "%s", x.Message)
}
