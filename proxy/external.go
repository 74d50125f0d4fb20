package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sluice/catalog"
	"sluice/config"
	"sluice/credentials"
	"sluice/external"
	"sluice/external/onclickhouse"
	"sluice/external/store"
	"sluice/external/table"
	"sluice/rewrite"
	"sluice/sqltext"
)

// externalKeeping is a target's share of the external tables.
type externalKeeping struct {
	tables *catalog.Mirror[*externalTables]
	// facts holds a *cached for each question of an ExternalFact.
	facts sync.Map
	// connections holds an *http.Client for each credential's store.
	connections sync.Map
}

// externalTables is the catalog's tables at one revision.
type externalTables struct {
	own *table.Set
	// everywhere has those of every backend.
	everywhere []*table.Table
}

// externalState is a session's.
type externalState struct {
	keys sessionKeys
	// held is what a statement that is about to be sent needs until its reply ends.
	held *transfer
	// leftover drops the temporary tables of the last statement. They hold rows that no policy has filtered.
	leftover func(context.Context) error
}

// transferKeeping is what all transfers of the process share.
type transferKeeping struct {
	running atomic.Int64
	holder  catalog.Holder
	once    sync.Once
	http    httpSessions
}

func (t *target) openExternal() {
	c := t.gateway.catalog
	t.external.tables = catalog.NewMirror(c, catalog.ExternalTables, func(ctx context.Context, _ int64) (*externalTables, error) {
		stored, err := c.ExternalTables(ctx)
		var own, everywhere []*table.Table
		for _, each := range stored {
			decoded, err := table.Decode(each.Definition)
			if err != nil {
				return nil, fmt.Errorf("the definition of %s.%s: %w", each.Database, each.Name, err)
			}
			if decoded.Backend, everywhere = each.Backend, append(everywhere, decoded); each.Backend == t.Name {
				own = append(own, decoded)
			}
		}
		return &externalTables{table.NewSet(own), everywhere}, err
	})
}

func (s *session) viewExternal(ctx context.Context, r *rewrite.Request) error {
	if drop := s.transfers.leftover; drop != nil {
		if err := drop(ctx); err != nil {
			return err
		}
		s.transfers.leftover = nil
	}
	if err := s.joinHTTPSession(ctx, r.Settings); err != nil {
		return err
	}
	tables, err := s.external.tables.Get(ctx)
	if err == nil {
		r.External = rewrite.ExternalView{Set: tables.own, Everywhere: tables.everywhere, Keys: s.keys().view()}
	}
	return err
}

func (s *session) resolveExternal(ctx context.Context, need rewrite.Need) ([][]string, error) {
	if name, asked := strings.CutPrefix(need.Of, rewrite.FilteredOn); asked {
		return s.filteredOn(ctx, strings.SplitN(name, "\x00", 3))
	}
	if names, asked := strings.CutPrefix(need.Of, rewrite.KeysRefusedOn); asked {
		return s.keysRefusedOn(ctx, strings.Split(names, "\x00"))
	}
	fact, _ := s.external.facts.LoadOrStore(need.Of, &cached{})
	return fact.(*cached).get(func() ([][]string, error) {
		name, describes := strings.CutPrefix(need.Of, rewrite.ColumnsOf)
		switch {
		case !describes:
			row, err := s.askMySQL(ctx, "@@lower_case_table_names")
			return [][]string{row}, err
		case s.mode.Dialect == sqltext.ClickHouse:
			return s.Query(ctx, "DESCRIBE TABLE "+name)
		}
		columns, err := s.ask(ctx, "SHOW COLUMNS FROM "+name)
		for _, c := range columns { // the session may have asked for results in UTF-16
			c[0], c[2] = strings.ReplaceAll(c[0], "\x00", ""), ""
		}
		return columns, err
	})
}

// filteredOn answers for a table of another backend. One that is no longer configured has no policies in force.
func (s *session) filteredOn(ctx context.Context, name []string) ([][]string, error) {
	other := s.gateway.targets[name[0]]
	if other == nil {
		return nil, nil
	}
	filtered, err := other.filters(ctx, s.user, name[1], name[2])
	if !filtered {
		return nil, err
	}
	return [][]string{{"yes"}}, err
}

func (g *Gateway) journal() *external.Journal {
	keeping := &g.transfers
	keeping.once.Do(func() { keeping.holder = external.NewHolder(g.id) })
	return &external.Journal{Ledger: g.catalog, Holder: keeping.holder, ReaderWait: g.config.Limits.ReaderWait, UploadDelay: 5 * time.Minute, Log: g.log}
}

// storeOf returns a credential's store, for the bucket of a place.
func (t *target) storeOf(c *config.Credential, place credentials.Place, region string, secret func(context.Context) (credentials.Secret, error)) (*store.Store, error) {
	connections, known := t.external.connections.Load(c.Name)
	if !known {
		fresh, err := store.NewHTTPClient(c)
		if err != nil {
			return nil, fmt.Errorf("credential %s: %w", c.Name, err)
		}
		connections, _ = t.external.connections.LoadOrStore(c.Name, fresh)
	}
	return store.New(place, region, connections.(*http.Client), secret), nil
}

// recoverTransfers finishes or undoes the writes of gateways that have died, until ctx ends.
func (g *Gateway) recoverTransfers(ctx context.Context) {
	g.journal().Recover(ctx, func(ctx context.Context, id string, intent external.Intent) (*store.Store, error) {
		c, t := g.grants.Named(intent.Credential), g.targets[intent.Backend]
		if t == nil || c == nil || c.Secret == nil || c.Endpoint != intent.Place.Endpoint {
			return nil, fmt.Errorf("it needs the backend %s, and the credential %s for %s", intent.Backend, intent.Credential, intent.Place.Endpoint)
		}
		if t.Type == config.ClickHouse && !intent.Swept && intent.Rows == 0 {
			for _, node := range t.Nodes { // if this fails the statement runs on, and its objects go at a later sweep
				_, _ = node.Query(ctx, "KILL QUERY WHERE startsWith(query, "+sqltext.ClickHouse.Quote(onclickhouse.Mark(id))+") ASYNC FORMAT Null")
			}
		}
		return t.storeOf(c, intent.Place, c.Region, func(ctx context.Context) (credentials.Secret, error) { return g.store.Secret(ctx, c.Secret) })
	})
}
