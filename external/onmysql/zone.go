package onmysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a session's zone need not be on the gateway's machine

	"sluice/external"
	"sluice/external/rows"
)

// learnZone finds out the session's time zone, if one of the columns is of a kind that depends on it.
func (e *Engine) learnZone(ctx context.Context, columns []rows.Column, kinds ...rows.Kind) (err error) {
	if e.zone == nil && slices.ContainsFunc(columns, func(c rows.Column) bool { return slices.Contains(kinds, c.Type.Kind) }) {
		e.zone, err = e.Zone(ctx)
	}
	return err
}

// Zone implements external.Engine.
func (e *Engine) Zone(ctx context.Context) (*time.Location, error) {
	// SYSTEM has no name, so each candidate is compared with the server's offsets in every winter and summer.
	var moments []time.Time
	sql := "SELECT @@time_zone"
	for at := time.Date(1971, 1, 15, 0, 0, 0, 0, time.UTC); at.Year() < 2038; at = at.AddDate(0, 6, 0) {
		moments = append(moments, at)
		sql += fmt.Sprintf(", TIMESTAMPDIFF(SECOND, '%s', FROM_UNIXTIME(%d))", at.Format(time.DateOnly), at.Unix())
	}
	answer, err := e.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	name, offsets := answer[0][0], answer[0][1:]
	latest, _ := strconv.Atoi(offsets[len(offsets)-1])
	candidates := []*time.Location{time.UTC, time.FixedZone(name, latest), time.Local}
	if named, err := time.LoadLocation(name); err == nil && strings.Contains(name, "/") {
		return named, nil
	}
	for _, zone := range candidates {
		if slices.EqualFunc(moments, offsets, func(at time.Time, offset string) bool {
			_, own := at.In(zone).Zone()
			return strconv.Itoa(own) == offset
		}) {
			return zone, nil
		}
	}
	return nil, external.BadData("the session's time zone is %s, whose rules Sluice cannot learn from the backend; SET time_zone to an offset or a zone's name, or run the gateway in the backend's zone", name)
}
