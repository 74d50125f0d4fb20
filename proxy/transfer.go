package proxy

import (
	"context"
	"fmt"
	"slices"

	"sluice/credentials"
	"sluice/external"
	"sluice/external/store"
	"sluice/external/table"
	"sluice/rewrite"
)

// A transfer is one statement's use of external data.
type transfer struct {
	*session
	link    link
	plan    *rewrite.Plan
	engine  external.Engine
	journal *external.Journal
	// rehearsal means that the statement is only being prepared.
	rehearsal bool
	// oldClient means that the client would fail on the usual types of dates and times.
	oldClient bool

	// job is nil until rows move.
	job    *external.Job
	endJob func(context.Context, error)
	// sources holds one snapshot of each table, however often it is named.
	sources map[*table.Table]*external.Source
	// sensitive are the values that no reply may hold.
	sensitive []string
	releases  []func()
}

// release lets go of all that the statement holds.
func (t *transfer) release() {
	t.releaseSources()
	for _, release := range slices.Backward(t.releases) {
		release()
	}
	t.releases = nil
}

func (t *transfer) releaseSources() {
	for _, source := range t.sources {
		source.Release()
	}
	t.sources = nil
}

// secretFor returns the keys of a use: the session's own, or its credential's.
func (s *session) secretFor(ctx context.Context, use credentials.Use) (credentials.Secret, error) {
	if use.Form == credentials.OwnObjects {
		return s.keys().secret(), nil
	}
	return s.secretOf(ctx, use.Credential)
}

// secretSource is secretFor for other goroutines, and for as long as the statement runs.
func (t *transfer) secretSource(use credentials.Use) func(context.Context) (credentials.Secret, error) {
	own, secrets, c := t.keys().secret(), t.gateway.store, t.gateway.grants.Named(use.Credential)
	return func(ctx context.Context) (credentials.Secret, error) {
		if use.Form == credentials.OwnObjects {
			return own, nil
		} else if c.Secret == nil {
			return credentials.Secret{}, fmt.Errorf("the credential %s has no secret", c.Name)
		}
		return secrets.Secret(ctx, c.Secret)
	}
}

func (t *transfer) storeFor(use credentials.Use, place credentials.Place) (*store.Store, error) {
	c := t.gateway.grants.Named(use.Credential)
	region := c.Region
	if own := t.keys().values[rewrite.KeyRegion]; own != "" && use.Form == credentials.OwnObjects {
		region = own
	}
	return t.storeOf(c, place, region, t.secretSource(use))
}

// claimStore is storeFor for a statement that holds others up at a table's place. A session's keys could be made up, so they are tried first.
func (t *transfer) claimStore(ctx context.Context, use credentials.Use, of *table.Table) (*store.Store, error) {
	s, err := t.storeFor(use, of.Place)
	if err == nil && use.Form == credentials.OwnObjects {
		err = s.Check(ctx, of.Root().Path)
	}
	return s, err
}

// lend returns the first arguments of an s3() call at a location.
func (t *transfer) lend(ctx context.Context, use credentials.Use) (string, error) {
	b := &binding{}
	text, err := t.fill(ctx, rewrite.Injection{Use: use}, b)
	secret, _ := t.secretFor(ctx, use)
	t.releases, t.sensitive = append(t.releases, b.release), append(t.sensitive, secret.Sensitive()...)
	return text, err
}
