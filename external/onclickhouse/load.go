package onclickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/external"
	"sluice/external/pushdown"
	"sluice/external/rows"
)

// Load implements external.Engine. ClickHouse cannot roll back, so every row is staged before the first is inserted.
func (e *Engine) Load(ctx context.Context, job *external.Job, scan *external.Scan, target external.Target) (err error) {
	if scan.Options.Zone, err = e.zoneOf(ctx, target, scan.Columns()); err != nil {
		return err
	}
	settings, err := e.settingsFor(ctx, target)
	if err != nil {
		return err
	}
	staged, err := e.stage(ctx, job, scan, settings)
	if err != nil {
		return err
	}
	// A Distributed table would only queue the rows of other shards, and nobody would hear that one refuses them.
	settings += ", distributed_foreground_insert = 1"
	_, err = e.Query(ctx, "INSERT INTO "+target.In(dialect)+" ("+nameList(scan.Columns())+") SETTINGS "+settings+" SELECT * FROM "+staged)
	if err == nil {
		return nil
	}
	failure := fmt.Errorf("every row was read, but inserting them failed, and some may remain in %s: %s", target, err.Error())
	// As an outage, a refusal would invite the client to try again, and to double the rows that remain.
	if refusalIn(err) != nil {
		return external.BadData("%w", failure)
	}
	return failure
}

// settingsFor returns those of a load's INSERTs. Threads shuffle the rows, which only a plain MergeTree is sure not
// to mind: a ReplacingMergeTree keeps the last row of each key, and a Distributed table or a materialized view may lead to one.
func (e *Engine) settingsFor(ctx context.Context, target external.Target) (string, error) {
	anyOrder, err := e.value(ctx, fmt.Sprintf("SELECT toString(min(engine IN ('MergeTree', 'ReplicatedMergeTree', 'SharedMergeTree') AND empty(dependencies_table))) "+
		"FROM system.tables WHERE database IN (%s, '') AND name = %s", dialect.Quote(target.Database), dialect.Quote(target.Name)))
	if anyOrder == "1" {
		return pushdown.Whole, nil
	}
	return pushdown.Whole + ", max_threads = 1, max_insert_threads = 1", err
}

// zoneOf returns the zone of a time without an offset: that of the target's columns if they have one in common, else the session's.
func (e *Engine) zoneOf(ctx context.Context, target external.Target, columns []rows.Column) (*time.Location, error) {
	instants := slices.DeleteFunc(slices.Clone(columns), func(c rows.Column) bool { return c.Type.Kind != rows.Timestamp })
	if len(instants) == 0 {
		return time.UTC, nil
	}
	session, err := e.Zone(ctx)
	if err != nil {
		return nil, err
	}
	described, err := e.describe(ctx, "TABLE "+target.In(dialect))
	if err != nil {
		return nil, err
	}
	zones := map[string]bool{}
	for _, d := range described {
		if slices.ContainsFunc(instants, func(c rows.Column) bool { return c.Name == d[0] }) {
			zones[append(strings.Split(d[1], "'"), session.String())[1]] = true
		}
	}
	if len(zones) == 1 {
		return time.LoadLocation(slices.Collect(maps.Keys(zones))[0])
	}
	return session, nil
}
