package rewrite

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/credentials"
	"sluice/external/table"
	"sluice/sqltext"
)

// externalRequest is request with a few external tables. The option keys gives the session keys of its own.
func externalRequest(t testing.TB, options, text string) *Request {
	var tables []*table.Table
	define := func(options, text string) *Request {
		r := request(strings.ReplaceAll(options, "keys", ""), text)
		r.Facts = Facts{{Fact: CurrentDatabase}: {{"db"}}, {ExternalFact, FoldsNames}: {{"0"}}, {Fact: Formats}: {{"Pretty"}},
			{ExternalFact, ColumnsOf + "`information_schema`.`tables`"}: {{"TABLE_NAME", "String", ""}, {"TABLE_ROWS", "UInt64", ""}},
			{ExternalFact, ColumnsOf + "`system`.`tables`"}:             {{"name", "String", ""}, {"table", "String", "ALIAS"}}}
		r.Mode.Session = sqltext.NewSession("", "utf8mb4")
		r.External = ExternalView{Set: table.NewSet(tables), Everywhere: tables}
		if strings.Contains(options, "keys") {
			r.External.Keys = &KeysView{}
		}
		return r
	}
	for _, definition := range []string{
		"CREATE EXTERNAL TABLE flat (n int, note varchar) LOCATION 's3://bkt/out/flat'",
		"CREATE EXTERNAL TABLE par (n int, note varchar) PARTITIONED BY (dt date, region varchar) LOCATION 's3://bkt/out/par/'",
		"CREATE EXTERNAL TABLE other.given (n int) STORED AS PARQUET LOCATION 's3://bkt/in/given/'",
	} {
		plan := Statement(define("", definition))
		require.Nil(t, plan.Refusal)
		tables = append(tables, plan.Action.(*CreateTable).Table)
	}
	return define(options, text)
}

func describeExternal(r *Request) string {
	plan := Statement(r)
	switch {
	case plan.Kind == Ask, plan.Kind == ReadMore:
		return "more is needed"
	case plan.Kind == Forward && plan.Unchanged() && !plan.Works():
		return "forward"
	}
	for _, read := range plan.External.Reads {
		plan.Edits = append(append(read.Settled, read.Fill("<"+read.Table.Name+">")), plan.Edits...)
	}
	return plan.Describe(r)
}

func TestExternalPlans(t *testing.T) {
	casesIn(t, filepath.Join("testdata", "external"), func(options, text string) string { return describeExternal(externalRequest(t, options, text)) })
}

func TestStatementThatNamesNoExternalTableAllocatesNothing(t *testing.T) {
	r := externalRequest(t, "mysql", "SELECT c FROM sbtest1 WHERE id = 5")
	require.Zero(t, testing.AllocsPerRun(10, func() { Statement(r) }))
}

func FuzzExternalStatement(f *testing.F) {
	casesIn(f, filepath.Join("testdata", "external"), func(options, text string) string {
		f.Add(options, text)
		return describeExternal(externalRequest(f, options, text))
	})
	f.Fuzz(func(t *testing.T, options, text string) {
		r := externalRequest(t, options, text)
		require.NotEmpty(t, describeExternal(r))
		if w, writes := Statement(r).Action.(*WriteTable); writes && r.External.Keys == nil {
			require.NoError(t, grants.Allow(r.User, w.Use, credentials.Write))
			require.NotContains(t, w.FileName, "/")
		}
	})
}
