package rewrite

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sluice/config"
	"sluice/credentials"
	_ "sluice/internal/seeded"
	"sluice/sqltext"
)

var update = flag.Bool("update", false, "write the plans into testdata")

var grants = credentials.Grants{
	{Name: "lake", Type: config.S3, Endpoint: "https://store", Grants: []config.Grant{{To: []string{"loader"}, Read: []string{"bkt/in/"}, Write: []string{"bkt/out/"}}}},
	{Name: "orders", Type: config.Kafka, Brokers: []string{"k1:9092", "k2:9092"}, Grants: []config.Grant{{To: []string{"loader"}, Read: []string{"orders"}}}},
	{Name: "warehouse", Type: config.MaxCompute, Endpoint: "http://dt.mc", ServiceEndpoint: "http://service.mc/api", Grants: []config.Grant{{To: []string{"loader"}, Read: []string{"shop", "hr.staff*"}}}},
}

var facts = Facts{
	{Fact: Formats}: {{"Pretty"}}, {Fact: CurrentDatabase}: {{"db"}}, {Fact: OwnQueries}: {{"it's mine"}},
	{SessionOwner, "1"}: {{"loader"}}, {SessionOwner, "2"}: {{"other"}}, {Variable, "kill"}: {{"KILL 2"}},
	{CredentialState, "lake"}: {{"3"}, {""}, {"then"}, {"ok"}}, {CredentialState, "orders"}: {{""}, {""}, {""}, {"down"}},
	{CredentialState, "warehouse"}: {{"1"}, {""}, {"then"}, {"ok"}},
	{Fact: AccountGrants}:          {{"GRANT USAGE ON *.* TO `etl`@`%` IDENTIFIED BY PASSWORD '*HASH' WITH GRANT OPTION"}},
}

func snapshot(inline bool) *Snapshot {
	source := "sluice_stored_0123456789"
	if inline {
		source = "'https://store/bkt/in/a'"
	}
	return NewSnapshot([]Definition{
		{"db", "orders", "S3", "CREATE TABLE db.orders (n Int8) ENGINE = S3(" + source + ")"},
		{"other", "far", "View", "CREATE VIEW other.far AS SELECT n FROM other.near"},
		{"other", "near", "Distributed", "CREATE TABLE other.near (n Int8) ENGINE = Distributed('main', 'db', 'orders', rand())"},
		{"db", "lookup", "Dictionary", "CREATE DICTIONARY db.lookup (n Int8) PRIMARY KEY n SOURCE(CLICKHOUSE(QUERY 'SELECT n FROM db.orders'))"},
		{"", "same", "Function", "CREATE FUNCTION same AS x -> x"},
		{"db", "daily", "Log", "CREATE TABLE db.daily (orders Int8) ENGINE = Log"},
	}, map[string]credentials.Use{"sluice_stored_0123456789": {Credential: "lake", Form: credentials.Objects, Location: "https://store/bkt/in/a"}}, inline)
}

// request reads a line of options, such as "ana inline partial p=value".
func request(options, text string) *Request {
	r := &Request{Text: text, User: &config.User{Name: "loader"}, Account: "etl", Grants: grants, Facts: facts, Batch: true}
	for option := range strings.FieldsSeq(options) {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "mysql":
			r.Mode = sqltext.Mode{Dialect: sqltext.MySQL, Version: 80402}
		case "mariadb":
			r.Mode = sqltext.Mode{Dialect: sqltext.MariaDB, Version: 101119}
		case "ana", "admin":
			r.User = &config.User{Name: name, Roles: []string{name}}
		case "inline":
			r.InlineKeys = true
		case "native":
			r.Native = true
		case "partial":
			r.Partial = true
		case "stored":
			r.Snapshot = snapshot(r.InlineKeys)
		case "dialect":
			r.Settings = append(r.Settings, Pair{name, value})
		default:
			r.Parameters = append(r.Parameters, Pair{name, value})
		}
	}
	return r
}

func outcome(options, text string) string {
	if options == "mask" {
		return Mask(text, sqltext.ClickHouse)
	}
	r := request(options, text)
	switch plan := Statement(r); {
	case plan.Kind == ReadMore:
		return "read more"
	case plan.Kind == Ask:
		return "ask"
	case plan.Kind == Forward && plan.Unchanged() && plan.Rest == "" && plan.Reaches == nil:
		return "forward"
	case plan.Rest != "" && r.Mode.Dialect != sqltext.ClickHouse:
		return plan.Describe(r) + "\n" + outcome(options, plan.Rest)
	default:
		return plan.Describe(r)
	}
}

func cases(t testing.TB, visit func(options, text string) string) { casesIn(t, "testdata", visit) }

func TestPlans(t *testing.T) { cases(t, outcome) }

func TestSlowStatementsAreRefused(t *testing.T) {
	for _, text := range []string{"DO 1" + strings.Repeat(", password", 20000), "KILL 1" + strings.Repeat(",1", maxTokens)} {
		plan := Statement(request("mariadb", text))
		require.Equal(t, TooLarge, plan.Refusal.Cause)
	}
	plan := Statement(request("stored", "SELECT 0"+strings.Repeat(" UNION ALL SELECT n FROM s3('s3://bkt/in/a', 'CSV') WHERE n IN (SELECT n FROM orders)", 1000)))
	require.Len(t, plan.Injections, 1000, "a long one is not")
}

func TestPlainMySQLStatementAllocatesNothing(t *testing.T) {
	r := request("mysql", "SELECT c FROM sbtest1 WHERE id = 5 AND note = 'a;b'")
	require.Zero(t, testing.AllocsPerRun(10, func() { Statement(r) }))
}

func TestRowsAreJudgedAlikeHoweverTheyAreCut(t *testing.T) {
	pieces := []string{"(", ")", "),(", ",", "1", "'SELECT'", "'a\\'", "'", "SELECT ", "SEL", "$a$", "/*", "*/", "--", "\n", " "}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		_, whole := CheckRows(text, nil, true)
		settled, err := CheckRows(text[:rapid.IntRange(0, len(text)).Draw(t, "cut")], nil, false)
		if err == nil {
			_, err = CheckRows(text[settled:], nil, true)
		}
		require.Equal(t, whole == nil, err == nil)
	})
}

func TestRowsAreSettledUpToTheLast(t *testing.T) {
	const rows = "(1,'a'),(2,'b'),(3,'c')"
	settled, err := CheckRows(rows, nil, false)
	require.NoError(t, err)
	require.Equal(t, "(3,'c')", rows[settled:])
	_, err = CheckRows(rows+",(4,(SELECT 1)),(5,'e')", nil, true)
	require.ErrorContains(t, err, "SELECT")
}

func FuzzStatement(f *testing.F) {
	cases(f, func(options, text string) string {
		f.Add(options, text)
		return outcome(options, text)
	})
	f.Fuzz(func(t *testing.T, options, text string) {
		r := request(options, text)
		plan := Statement(r)
		if plan.Kind == Forward || plan.Kind == Refuse {
			require.NotEmpty(t, plan.Describe(r))
		}
		for _, in := range plan.Injections {
			require.NoError(t, grants.Allow(r.User, in.Use, in.Access))
		}
		Mask(text, r.Mode.Dialect)
		NewSnapshot([]Definition{{"db", "t", options, text}, {"", "f", "", text}}, nil, true)
	})
}
