package collections

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/backend"
	"sluice/credentials"
	"sluice/protocol/clickhouse"
	"sluice/rewrite"
	"sluice/sqltext"
)

// A survey is what the nodes held at one time. It does not change once made.
type survey struct {
	started time.Time
	backend *backend.Backend
	// ledger is that of its start, and settled means that no change was under way then.
	ledger   *ledger
	settled  bool
	nodes    map[*backend.Node]nodeSurvey
	snapshot *rewrite.Snapshot
	// complete means that nothing was out of sight. If it was, the nodes keep what they last held.
	complete bool
}

type nodeSurvey struct {
	definitions []rewrite.Definition
	collections []string
	answered    bool
}

// An object is a definition on a node.
type object struct {
	node                   *backend.Node
	database, name, engine string
}

// sql names it as ATTACH and DETACH take it.
func (o object) sql() string {
	return sqltext.ClickHouse.QuoteName(o.database) + "." + sqltext.ClickHouse.QuoteName(o.name)
}

func (o object) String() string { return o.node.Address + " " + o.sql() }

func (v *survey) usersOf(s *stored, inline bool) []object {
	var users []object
	for node, held := range v.nodes {
		for _, d := range held.definitions {
			if d.Holds(s.name, s.use, inline) {
				users = append(users, object{node, d.Database, d.Name, d.Engine})
			}
		}
	}
	return users
}

// Snapshot returns what leads to Sluice's keys. It reflects every statement that has ended
// on a gateway of this catalog, and changes made directly on the backend within surveyInterval.
// It calls beforeSurvey if it must ask the backend.
func (k *Keeper) Snapshot(ctx context.Context, beforeSurvey func()) (*rewrite.Snapshot, error) {
	v := k.survey.Load()
	if !k.isCurrent(ctx, v) {
		beforeSurvey()
		var err error
		if v, err = k.surveySince(ctx, time.Now()); err != nil {
			return nil, fmt.Errorf("cannot tell which tables use Sluice's keys: %w", err)
		}
	}
	return v.snapshot, nil
}

// isCurrent reports whether no gateway has done anything to the definitions since a survey started.
func (k *Keeper) isCurrent(ctx context.Context, v *survey) bool {
	if v == nil || !v.settled || v.backend != k.backend {
		return false
	}
	l, err := k.ledger.Get(ctx)
	return err == nil && l == v.ledger
}

// surveySince returns a survey that started after a given time.
func (k *Keeper) surveySince(ctx context.Context, since time.Time) (*survey, error) {
	if _, err := k.ledger.Get(ctx); err != nil { // so that callers do not queue up to find that it hangs
		return nil, err
	}
	k.surveying.Lock()
	defer k.surveying.Unlock()
	last := k.survey.Load()
	if last != nil && last.started.After(since) && last.backend == k.backend {
		return last, nil
	}
	v := &survey{started: time.Now(), backend: k.backend, nodes: map[*backend.Node]nodeSurvey{}, complete: true}
	var err error
	if v.ledger, err = k.ledger.Get(ctx); err == nil && v.ledger.has(defining) {
		v.ledger, err = k.ledger.Latest(ctx) // that statement may be recording a collection
	}
	if err != nil {
		return nil, err
	}
	v.settled = !v.ledger.has(defining, reloading)
	uses, inline := map[string]credentials.Use{}, k.backend.InlineKeys && len(k.grants) > 0
	for _, s := range k.allStored() {
		uses[s.name] = s.use
	}
	if len(uses) > 0 || inline {
		held := make([]nodeSurvey, len(k.backend.Nodes))
		errs := onEach(k.backend.Nodes, func(i int, node *backend.Node) (err error) {
			held[i], err = k.surveyNode(ctx, node)
			return err
		})
		if err := tolerate(errs); err != nil {
			return nil, err
		}
		after, err := k.ledger.Get(ctx)
		if err != nil {
			return nil, err
		}
		var definitions []rewrite.Definition
		for i, node := range k.backend.Nodes {
			// What is on a silent node, or detached for a reload, stays guarded.
			partial := errs[i] != nil || v.ledger.has(reloading) || after != v.ledger
			if v.complete = v.complete && !partial; partial && last != nil {
				held[i].definitions = union(held[i].definitions, last.nodes[node].definitions)
			}
			v.nodes[node] = held[i]
			definitions = append(definitions, held[i].definitions...)
		}
		v.snapshot = rewrite.NewSnapshot(definitions, uses, k.backend.InlineKeys)
	}
	k.survey.Store(v)
	return v, nil
}

func union(a, b []rewrite.Definition) []rewrite.Definition {
	set := map[rewrite.Definition]bool{}
	for _, d := range slices.Concat(a, b) {
		set[d] = true
	}
	return slices.Collect(maps.Keys(set))
}

// definitionQueries list what can hold a collection's name. Tables that store
// their own rows cannot, and on a large server they are nearly all.
var definitionQueries = []string{
	`SELECT database, name, engine, create_table_query FROM system.tables
		WHERE database NOT IN ('system', 'information_schema', 'INFORMATION_SCHEMA', '') AND engine NOT LIKE '%MergeTree'`,
	`SELECT '', name, 'Function', create_query FROM system.functions WHERE origin = 'SQLUserDefined'`,
	`SELECT '', '', 'Mutation', command FROM system.mutations WHERE NOT is_done`,
}

func (k *Keeper) surveyNode(ctx context.Context, node *backend.Node) (nodeSurvey, error) {
	held := nodeSurvey{answered: true}
	for i, sql := range definitionQueries {
		rows, err := node.Query(ctx, sql)
		switch x, refused := errors.AsType[*clickhouse.Exception](err); {
		case refused && i > 0 && k.backend.InlineKeys:
			continue // a server so old lacks these
		case refused: // its message may quote any definition
			return nodeSurvey{}, fmt.Errorf("%s refused, with code %d, to run %s", node.Address, x.Code, strings.Join(strings.Fields(sql), " "))
		case err != nil:
			return nodeSurvey{}, err
		}
		for _, row := range rows {
			held.definitions = append(held.definitions, rewrite.Definition{Database: row[0], Name: row[1], Engine: row[2], Text: row[3]})
		}
	}
	if k.backend.InlineKeys {
		return held, nil
	}
	rows, err := node.Query(ctx, "SELECT name FROM system.named_collections WHERE startsWith(name, '"+storedPrefix+"')")
	held.collections = slices.Concat(rows...)
	return held, err
}
