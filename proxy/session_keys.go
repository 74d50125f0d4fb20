package proxy

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"sluice/credentials"
	"sluice/external/store"
	"sluice/external/table"
	"sluice/rewrite"
)

// sessionKeys are the parameters that a user has set for one session. They are never changed in place, logged or stored.
type sessionKeys struct {
	user   string
	values map[string]string
}

// keys returns those of the user that the session acts as.
func (s *session) keys() sessionKeys {
	if s.transfers.keys.user != s.user.Name {
		return sessionKeys{}
	}
	return s.transfers.keys
}

// resetKeys is called when a connection is reset.
func (s *session) resetKeys() { s.transfers.keys = sessionKeys{} }

func (k sessionKeys) secret() credentials.Secret {
	return credentials.OwnSecret(credentials.Keys{ID: k.values[rewrite.KeyID], Secret: k.values[rewrite.KeySecret], Token: k.values[rewrite.KeyToken]})
}

// view is nil if the session has no part of a key.
func (k sessionKeys) view() *rewrite.KeysView {
	id, secret := k.values[rewrite.KeyID], k.values[rewrite.KeySecret]
	if id == "" && secret == "" {
		return nil
	}
	view := &rewrite.KeysView{Endpoint: k.values[rewrite.KeyEndpoint]}
	if id == "" {
		view.Missing = rewrite.KeyID
	} else if secret == "" {
		view.Missing = rewrite.KeySecret
	}
	return view
}

// maxParameter is several times the longest token that STS issues.
const maxParameter = 16 << 10

// keyText matches what can stand in a request's header.
var keyText = regexp.MustCompile(`^[!-~]*$`)

// useKeys sets all the parameters of a statement, or none.
func (t *transfer) useKeys(ctx context.Context, a *rewrite.UseKeys) (o outcome, err error) {
	computed, err := t.computeKeys(ctx, a)
	if err != nil {
		return o, err
	}
	next := sessionKeys{t.user.Name, map[string]string{}}
	maps.Copy(next.values, t.keys().values)
	labels, answers, sets := make([]string, len(a.Calls)), make([]string, len(a.Calls)), false
	for i, call := range a.Calls {
		if labels[i], answers[i] = call.Label, call.Name; call.Computed {
			call.Value, computed = computed[0], computed[1:]
		}
		switch {
		case call.Reads:
			answers[i] = t.shownParameter(next, call.Name)
		case call.Computed && call.Value == "" && (call.Name == rewrite.KeyID || call.Name == rewrite.KeySecret):
			return o, rewrite.Refusef(rewrite.Invalid, "the value for %s is NULL or empty", call.Name)
		case len(call.Value) > maxParameter || !keyText.MatchString(call.Value):
			return o, rewrite.Refusef(rewrite.Invalid, "the value for %s holds a space or a character outside ASCII, or is longer than %d bytes", call.Name, maxParameter)
		case call.Name == rewrite.KeyEndpoint && call.Value != "" && t.gateway.grants.StoreAt(call.Value) == nil:
			return o, rewrite.Refusef(rewrite.Denied, "no credentials entry has that endpoint, and keys go only to those that Sluice's configuration names")
		default:
			next.values[call.Name], sets = call.Value, true
		}
	}
	if sets {
		if err := t.link.keep(next); err != nil {
			return o, err
		}
		t.transfers.keys = next
	}
	if a.Answers {
		o.answer = rewrite.Result(t.mode.Dialect, labels, [][]string{answers})
	}
	return o, nil
}

// computeKeys returns the values that a statement takes from its one row.
func (t *transfer) computeKeys(ctx context.Context, a *rewrite.UseKeys) ([]string, error) {
	if a.Query == nil {
		return nil, nil
	}
	sql, err := t.ready(ctx, *a.Query)
	if err != nil {
		return nil, err
	}
	found, err := t.engine.Query(ctx, sql)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, rewrite.Refusef(rewrite.Invalid, "the SELECT gave no row that user %s may see, so nothing was set", t.user.Name)
	case len(found) > 1:
		return nil, rewrite.Refusef(rewrite.Invalid, "the SELECT gave more than one row, so nothing was set; add a WHERE")
	}
	return found[0][1:], nil
}

func (t *transfer) shownParameter(k sessionKeys, name string) string {
	switch value := k.values[name]; {
	case value != "" && (name == rewrite.KeySecret || name == rewrite.KeyToken):
		return "********"
	case value == "" && name == rewrite.KeyRegion:
		return "us-east-1"
	default:
		return value
	}
}

// keysRefusedOn answers rewrite.KeysRefusedOn. A store that is down is an error, not a shorter list.
func (s *session) keysRefusedOn(ctx context.Context, names []string) (refused [][]string, err error) {
	tables, err := s.external.tables.Get(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = store.Each(ctx, slices.Collect(slices.Chunk(names, 3)), func(ctx context.Context, name []string) error {
		if of := tables.own.Find(name[1], name[2]); of != nil {
			err := (&transfer{session: s}).tryKeys(ctx, credentials.Use{Credential: name[0], Form: credentials.OwnObjects}, of)
			if answer, is := errors.AsType[*store.Error](err); !is || answer.Status < http.StatusBadRequest || answer.Status > http.StatusNotFound {
				return err
			}
		}
		mu.Lock()
		defer mu.Unlock()
		refused = append(refused, name[1:])
		return nil
	})
	return refused, err
}

// tryKeys fails unless the store lets a session's own keys read a table.
func (t *transfer) tryKeys(ctx context.Context, use credentials.Use, of *table.Table) error {
	s, err := t.storeFor(use, of.Place)
	if err != nil {
		return err
	} else if of.Shape() == table.Object {
		_, err = s.Find(ctx, of.Place.Path)
		return err
	}
	return s.Check(ctx, of.Root().Path)
}
