package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/catalog"
	"sluice/external"
	"sluice/external/table"
	"sluice/rewrite"
	"sluice/sqltext"
)

func (t *transfer) createTable(ctx context.Context, a *rewrite.CreateTable) (outcome, error) {
	definition, err := a.Table.Encode()
	if err == nil && a.Table.MaxCompute == nil {
		_, err = t.claimStore(ctx, a.Use, a.Table)
	}
	if err == nil {
		err = t.checkNameIsFree(ctx, a.Table)
	}
	if err == nil {
		err = t.gateway.catalog.AddExternalTable(ctx, catalog.ExternalTable{Backend: t.Name, Database: a.Table.Database, Name: a.Table.Name, Definition: definition})
	}
	if !errors.Is(err, catalog.ErrExists) {
		return outcome{warnings: a.Warnings}, err
	} else if a.IfAbsent {
		return outcome{warnings: []string{fmt.Sprintf("the table %s exists", a.Table)}}, nil
	}
	return outcome{}, rewrite.Refusef(rewrite.TableExists, "the table %s exists", a.Table)
}

// checkNameIsFree makes sure that a new table is in a database of the user's, and would hide no table of the backend.
func (t *transfer) checkNameIsFree(ctx context.Context, of *table.Table) error {
	d := t.mode.Dialect
	database, name := d.Quote(of.Database), d.Quote(of.Name)
	sql := "SELECT toString(countIf(name = '')), toString(countIf(name != '')) FROM (SELECT '' AS name FROM system.databases AS d WHERE d.name = " + database +
		" UNION ALL SELECT name FROM system.tables WHERE database = " + database + " AND name = " + name + ")"
	if d != sqltext.ClickHouse {
		sql = "SELECT (SELECT COUNT(*) FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = " + database + "), " +
			"(SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_SCHEMA = " + database + " AND TABLE_NAME = " + name + ")"
	}
	counts, err := t.engine.Query(ctx, sql)
	switch {
	case err != nil:
		return err
	case len(counts) != 1:
		return external.ErrNoAnswer
	case counts[0][0] == "0" || slices.Contains([]string{"system", "information_schema", "mysql", "performance_schema", "sys"}, strings.ToLower(of.Database)):
		return rewrite.Refusef(rewrite.Invalid, "there is no database %s that can hold a table of user %s", of.Database, t.user.Name)
	case counts[0][1] != "0":
		return catalog.ErrExists
	}
	// The user's account may be kept from seeing a table that others use.
	if counts, err = t.queryAsSluice(ctx, sql); err == nil && counts[0][1] != "0" {
		return catalog.ErrExists
	}
	return err
}

// queryAsSluice runs a statement under the backend's own account.
func (t *transfer) queryAsSluice(ctx context.Context, sql string) ([][]string, error) {
	if t.mode.Dialect == sqltext.ClickHouse {
		return t.Query(ctx, sql)
	}
	account, err := t.gateway.store.Account(ctx, t.Account)
	if err != nil {
		return nil, err
	}
	server, err := t.DialMySQL(ctx, []string{t.address})
	if err != nil {
		return nil, err
	}
	defer server.Quit()
	if err := server.LogInPlainly(account); err != nil {
		return nil, fmt.Errorf("the account of Sluice on backend %s: %s", t.Name, err.Error())
	}
	return server.Query(sql, 1<<10)
}

func (t *transfer) dropTables(ctx context.Context, a *rewrite.DropTables) error {
	if a.First != nil {
		sql, err := t.ready(ctx, *a.First)
		if err != nil {
			return err
		}
		t.forget()
		if _, err := t.engine.Query(ctx, sql); err != nil {
			return err
		}
	}
	all := make([]catalog.ExternalTable, len(a.Tables))
	for i, of := range a.Tables {
		all[i] = catalog.ExternalTable{Backend: t.Name, Database: of.Database, Name: of.Name, Definition: of.Encoded}
	}
	return t.gateway.catalog.DropExternalTables(context.WithoutCancel(ctx), all)
}

func (t *transfer) showPartitions(ctx context.Context, a *rewrite.ShowPartitions) (outcome, error) {
	source, err := t.open(ctx, a.Table, a.Use)
	if err != nil {
		return outcome{}, err
	}
	names := make([][]string, len(source.Partitions))
	for i, partition := range source.Partitions {
		names[i] = []string{strings.TrimSuffix(a.Table.Folder(partition.Values), "/")}
	}
	slices.SortFunc(names, slices.Compare)
	return outcome{answer: rewrite.Result(t.mode.Dialect, []string{"partition"}, names)}, nil
}

// maxJobsShown keeps the answer within what a backend parses quickly.
const maxJobsShown = 1000

// showJobs lists the user's own, or for an admin everyone's.
func (t *transfer) showJobs(ctx context.Context, a *rewrite.ShowJobs) (outcome, error) {
	whose := t.user.Name
	if t.user.IsAdmin() {
		whose = ""
	}
	jobs, err := t.gateway.catalog.Jobs(ctx, t.Name, whose, min(a.Limit, maxJobsShown))
	if err != nil {
		return outcome{}, err
	}
	filtered, err := t.filtersAny(ctx, t.user)
	lines := make([][]string, len(jobs))
	for i, j := range jobs {
		if filtered && j.User != t.user.Name { // they may quote rows that a policy hides
			j.Statement, j.Failure = "[HIDDEN]", strings.Repeat("[HIDDEN]", min(len(j.Failure), 1))
		}
		lines[i] = []string{j.ID, j.User, j.Statement, j.State, strconv.FormatInt(j.Rows, 10), strconv.FormatInt(j.Bytes, 10),
			time.UnixMilli(j.Began).UTC().Format(time.RFC3339), (time.Duration(j.Seen-j.Began) * time.Millisecond).String(), j.Failure}
	}
	columns := []string{"id", "user", "statement", "state", "rows", "bytes", "started", "time", "error"}
	return outcome{answer: rewrite.Result(t.mode.Dialect, columns, lines, 4, 5)}, err
}
