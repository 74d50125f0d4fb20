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
	// changes is the Keeper's count when it started, or -1 if a change was under way.
	changes  int64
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

// Change tells that a statement which may change definitions is starting. Until
// it calls done, each Snapshot is read afresh.
func (k *Keeper) Change() (done func()) {
	k.changing.Add(1)
	k.changes.Add(1)
	return func() {
		k.changes.Add(1)
		k.changing.Add(-1)
	}
}

// Snapshot returns what leads to Sluice's keys. It reflects every statement that
// has ended here, and changes made directly on the backend within surveyInterval.
func (k *Keeper) Snapshot(ctx context.Context) (*rewrite.Snapshot, error) {
	if v := k.survey.Load(); v != nil && v.changes == k.changes.Load() {
		return v.snapshot, nil
	}
	v, err := k.surveySince(ctx, time.Now())
	if err != nil {
		return nil, fmt.Errorf("cannot tell which tables use Sluice's keys: %w", err)
	}
	return v.snapshot, nil
}

// surveySince returns a survey that started after a given time.
func (k *Keeper) surveySince(ctx context.Context, since time.Time) (*survey, error) {
	k.surveying.Lock()
	defer k.surveying.Unlock()
	last := k.survey.Load()
	if last != nil && last.started.After(since) {
		return last, nil
	}
	v := &survey{started: time.Now(), changes: k.changes.Load(), nodes: map[*backend.Node]nodeSurvey{}, complete: true}
	if k.changing.Load() > 0 {
		v.changes = -1
	}
	uses, inline := map[string]credentials.Use{}, k.backend.InlineKeys && len(k.grants) > 0
	for _, s := range k.allStored() {
		uses[s.name] = s.use
	}
	if len(uses) > 0 || inline {
		held, reloads := make([]nodeSurvey, len(k.backend.Nodes)), k.reloads.Load()
		errs := onEach(k.backend.Nodes, func(i int, node *backend.Node) (err error) {
			held[i], err = k.surveyNode(ctx, node)
			return err
		})
		if err := tolerate(errs); err != nil {
			return nil, err
		}
		var definitions []rewrite.Definition
		for i, node := range k.backend.Nodes {
			// What is on a silent node, or detached for a reload, stays guarded.
			partial := errs[i] != nil || reloads%2 == 1 || reloads != k.reloads.Load()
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
