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
	staged, err := e.Stage(ctx, job, scan)
	if err != nil {
		return err
	}
	_, err = e.Query(ctx, "INSERT INTO "+target.In(dialect)+" ("+nameList(scan.Columns())+") SETTINGS "+pushdown.Whole+" SELECT * FROM "+staged)
	if err != nil {
		return fmt.Errorf("every row was read, but inserting them failed, and some may remain in %s: %s", target, err.Error())
	}
	return nil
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
