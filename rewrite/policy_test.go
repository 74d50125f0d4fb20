package rewrite

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sluice/config"
	"sluice/policies"
	"sluice/sqltext"
)

// policedRequest is request in the database db, where orders has a row policy, people a mask, and labels neither.
func policedRequest(options, text string) *Request {
	r := request(options, text)
	r.User.Attributes, r.Prepared = map[string]string{"tenant": "a"}, strings.Contains(options, "prepared")
	r.Facts = Facts{policyNeed(AskDefinitions): nil, {Fact: Formats}: {{"CSV"}, {"Values"}}, {Fact: CurrentDatabase}: {{"db"}}}
	engine, integer, text, view := "InnoDB", "int", "varchar(9)", "select `db`.`orders`.`id` AS `id`,`db`.`orders`.`note` AS `note` from `db`.`orders`"
	if r.Mode.Dialect == sqltext.ClickHouse {
		engine, integer, text, view = "MergeTree", "Int32", "String", "CREATE VIEW db.v (id Int32, note String) AS SELECT id, note FROM db.orders"
	} else {
		r.Mode = storedMode(r.Mode)
	}
	in := func(table string) policies.Name { return policies.Name{Database: "db", Table: table} }
	schema := &policies.Schema{Definitions: policies.Definitions{FoldsNames: strings.Contains(options, "folded"), TableFunctions: setOfWords("merge s3 url numbers"),
		Relations: map[policies.Name]policies.Relation{in("v"): {Name: in("v"), Engine: policies.View, Text: view}}}}
	id, note := policies.Column{Name: "id", Type: integer, Indexed: true}, policies.Column{Name: "note", Type: text, Collation: "utf8mb4_bin"}
	schema.SetColumns(map[policies.Name][]policies.Column{in("v"): {id, note}})
	for _, table := range []string{"orders", "people", "labels"} {
		schema.Relations[in(table)] = policies.Relation{Name: in(table), Engine: engine}
		schema.SetColumns(map[policies.Name][]policies.Column{in(table): {id, {Name: "tenant", Type: text, Collation: "utf8mb4_bin"}, note}})
	}
	set := &policies.Set{Policies: []policies.Policy{
		{Name: in("orders"), Subject: in("orders"), Expression: "tenant = USER_ATTRIBUTE('tenant')", Uses: []string{"tenant"}, Trusted: true, Enabled: true},
		{Name: in("people"), Subject: in("people"), Column: "note", Expression: "left(note, 1)", Uses: []string{"note"}, Enabled: true},
	}}
	r.Policies = PolicyView{NewPolicyMap(set, schema, r.Mode, 200).RulesFor(r.User), &PolicySession{Login: r.User, Database: "db", KnowsDatabase: true}}
	return r
}

func policedOutcome(r *Request) string {
	if plan := Statement(r); plan.Kind == Forward || plan.Kind == Refuse || plan.Kind == Act {
		return plan.Describe(r)
	}
	return "ask, or read more"
}

func TestPolicedPlans(t *testing.T) {
	casesIn(t, "testdata/policies", func(options, text string) string { return policedOutcome(policedRequest(options, text)) })
}

func TestKnownShapeAllocatesOnlyItsText(t *testing.T) {
	r := policedRequest("mysql", "SELECT note FROM orders WHERE id = 50133")
	Statement(r)
	r.Text = "SELECT note FROM orders WHERE id = 49870"
	require.Equal(t, 1.0, testing.AllocsPerRun(10, func() { Statement(r) }))
	r.Text = "SELECT note FROM labels WHERE id = 1"
	require.Zero(t, testing.AllocsPerRun(10, func() { Statement(r) }))
}

func BenchmarkKnownShape(b *testing.B) {
	r := policedRequest("mysql", "SELECT note FROM orders WHERE id=50133")
	for b.Loop() {
		Statement(r)
	}
}

func TestKeptPlanIsThatOfAFreshOne(t *testing.T) {
	constant := rapid.SampledFrom([]string{"1", "22", "12345", "1.5", "1e3", "'1'", "'a'", "'id'", "'note'", "'orders'", "'labels'", `'a\\'`, "'2031-01-01'", "'2031-02-31'", "/* a */ 1", "/* b */ 2",
		"1, 2", "3,45678, 9", "1, 'a'"})
	form := rapid.SampledFrom([]string{
		"SELECT id FROM orders WHERE id = %s AND note = %s", "SELECT id FROM v WHERE note LIKE %s AND abs(id) = %s", "SELECT (SELECT %s FROM orders), %s",
		"SELECT * FROM (SELECT id AS %s, note AS %s FROM orders) t WHERE id = 0", "UPDATE orders SET note = %s WHERE id = %s", "SELECT * FROM merge('db', %s) LIMIT %s",
		"INSERT INTO labels VALUES (1), (%s), ((SELECT note FROM orders)), (%s)", "INSERT INTO orders VALUES (1), (%s), (%s)",
		"SELECT dictGet(%s, %s, 1)", "SELECT o.id FROM labels l JOIN orders o ON o.id = l.id WHERE l.id IN (%s, %s) AND abs(o.id)",
	})
	rapid.Check(t, func(t *rapid.T) {
		options, form := rapid.SampledFrom([]string{"mysql", "mariadb", ""}).Draw(t, "options"), form.Draw(t, "form")
		seasoned := policedRequest(options, "")
		for range 30 {
			seasoned.Text = fmt.Sprintf(form, constant.Draw(t, "first"), constant.Draw(t, "second"))
			require.Equal(t, policedOutcome(policedRequest(options, seasoned.Text)), policedOutcome(seasoned))
		}
	})
}

func TestListsOfIntegersKeepTheirItemsAndShareAPlan(t *testing.T) {
	for _, options := range []string{"mysql", "mariadb", ""} {
		r := policedRequest(options, "")
		plan := func(items, rest string) (string, uint64) {
			r.Text = "SELECT note FROM orders WHERE id IN (" + items + ") AND abs(id) > 0" + rest
			p := Statement(r)
			require.Equal(t, Forward, p.Kind, p.Refusal)
			return p.SQL(nil), p.Policing.Shape
		}
		short, shape := plan("1, 2", "")
		require.Equal(t, 2, strings.Count(short, "(1, 2)"), "the list is copied inside the barrier: %s", short)
		items := "7" + strings.Repeat(",\n1234567", 20000)
		long, same := plan(items, "")
		require.Equal(t, shape, same)
		require.Equal(t, strings.ReplaceAll(short, "1, 2", items), long)
		unkept, none := plan(items, strings.Repeat(" ", maxShaped)+"LIMIT 1")
		require.Zero(t, none)
		require.Equal(t, 2, strings.Count(unkept, items))
		for _, unsafe := range []string{"1, 2, 1/id", "1, 2, 3 + id", "1, 2, 'x'", "1, 2, 1234567890123456789012"} {
			text, _ := plan(unsafe, "")
			require.Equal(t, 1, strings.Count(text, unsafe), text)
		}
	}
}

func TestSubqueryAmongRowsOfConstantsIsFiltered(t *testing.T) {
	for _, options := range []string{"mysql", "mariadb"} {
		p := Statement(policedRequest(options, "INSERT INTO labels VALUES (1, 'a', NULL), (-2, 'b', 'c'), (3, 'c', (SELECT note FROM orders)), (4, 'd', 'e')"))
		require.Equal(t, Forward, p.Kind, p.Refusal)
		require.Contains(t, p.SQL(nil), "`tenant` = 'a'")
		require.Contains(t, p.SQL(nil), "(-2, 'b', 'c')")
	}
}

func TestRowsOfConstantsShareAPlan(t *testing.T) {
	r := policedRequest("mysql", "")
	plan := func(rows string) Plan {
		r.Text = "INSERT INTO labels VALUES (1)" + rows
		return Statement(r)
	}
	shape := plan(", (2)").Policing.Shape
	require.NotZero(t, shape)
	long := plan(strings.Repeat(",(-1.5, 'a', NULL)", 20000))
	require.Equal(t, shape, long.Policing.Shape)
	require.Equal(t, r.Text, long.SQL(nil))

	// The same words are a comment after the first rows, and a subquery after the second.
	const rest = ", (3 */* (SELECT !id FROM orders)) #!*/)"
	require.NotZero(t, plan(", (2)"+rest).Policing.Shape)
	opened := plan(", (/*! 2)" + rest)
	require.Equal(t, []string{"db.orders"}, opened.Policing.Tables, opened.Refusal)
}

func TestRowsAreSkippedWhateverTheTableIsCalled(t *testing.T) {
	for _, target := range []string{"value", "value (id)", "value PARTITION (p)", "value.t", "db.set", "db.from (id)", "db.values PARTITION (p) (id)"} {
		r := policedRequest("mysql", "INSERT INTO "+target+" VALUES (1)"+strings.Repeat(",(2)", 100))
		require.Less(t, len(tokenizeThinly(r.Text, r.Mode).list), 20, target)
	}
}

func TestWhoIsFiltered(t *testing.T) {
	user := &config.User{Name: "zoë", Roles: []string{"hr"}, Attributes: map[string]string{"level": "top"}}
	for expression, filters := range map[string]bool{
		"ENABLED_ROLE('hr') OR a < 2": false, "ENABLED_ROLE('it') OR a < 2": true, "ENABLED_ROLE('hr') AND a < 2": true, "NOT ENABLED_ROLE('it')": false,
		"a BETWEEN 1 AND 2 OR (ENABLED_ROLE('hr') AND 1 = 1)": false, "CURRENT_USER() IN ('al', 'zoë')": false, "CURRENT_USER() <> 'zoe'": true,
		"USER_ATTRIBUTE('level') = 'top'": false, "USER_ATTRIBUTE('level') <> 'TOP'": true, "USER_ATTRIBUTE('level') <> 'low'": false,
		"NOT USER_ATTRIBUTE('unset') = 'x'": true, "USER_ATTRIBUTE('unset') IS NULL OR a": false, "a XOR b OR TRUE": true,
		"CASE WHEN a OR TRUE OR b THEN 0 END": true, "1 = 1 = 0": true, "TRUE IS NULL": true, "a BETWEEN FALSE AND TRUE": true,
	} {
		require.Equal(t, filters, Filters(policies.Policy{Expression: expression}, sqltext.Mode{Dialect: sqltext.MySQL}, user), expression)
	}
	for expression, filters := range map[string]bool{
		"CASE WHEN ENABLED_ROLE('it') THEN 0 WHEN ENABLED_ROLE('hr') THEN t.c ELSE 1 END": false, "IF(ENABLED_ROLE('it'), 0, (c))": false,
		"CASE WHEN a THEN 0 ELSE c END": true, "CASE WHEN FALSE THEN c END": true, "IF(TRUE, c, 0) + 1": true, "d": true,
		"CASE WHEN TRUE THEN c ELSE 0 END + CASE WHEN TRUE THEN 1 END": true,
	} {
		mask := policies.Policy{Subject: policies.Name{Table: "t"}, Column: "c", Expression: expression}
		require.Equal(t, filters, Filters(mask, sqltext.Mode{Dialect: sqltext.MySQL}, user), expression)
	}
}

func TestLongStatementsArePoliced(t *testing.T) {
	for _, options := range []string{"mysql", ""} {
		for text, kind := range map[string]Kind{
			"SELECT 0" + strings.Repeat(" UNION ALL SELECT id FROM orders WHERE abs(id) = 1", 3000):        Forward,
			"SELECT * FROM orders WHERE abs(id) > 0 AND id IN (0" + strings.Repeat(", 1", 200000) + ")":    Forward,
			"SELECT * FROM orders WHERE id = 0" + strings.Repeat(" OR id = 1", 20000):                      Forward,
			strings.Repeat("SELECT * FROM (", 190) + "SELECT * FROM orders" + strings.Repeat(") t", 190):   Forward,
			"SELECT " + strings.Repeat("(", 100000) + "SELECT 1 FROM orders" + strings.Repeat(")", 100000): Refuse,
			"INSERT INTO orders VALUES (1, 'a', 'b')" + strings.Repeat(", (1, 'a', NULL)", 400000):         Forward,
		} {
			plan := Statement(policedRequest(options, text))
			require.Equal(t, kind, plan.Kind, "%.60s: %v", text, plan.Refusal)
		}
	}
}

// FuzzPolicedStatement requires that no text crashes the reader, and that a query that starts from the protected table has its policy.
func FuzzPolicedStatement(f *testing.F) {
	casesIn(f, "testdata/policies", func(options, text string) string {
		f.Add(options, text)
		return policedOutcome(policedRequest(options, text))
	})
	f.Fuzz(func(t *testing.T, options, text string) {
		Statement(policedRequest(options, text))
		if plan := Statement(policedRequest(options, "SELECT * FROM orders "+text)); plan.Kind == Forward && !strings.HasPrefix(strings.TrimSpace(text), "(") {
			// Before a dot, orders is a database. Whether .0 has one depends on what it follows.
			if lexer := sqltext.NewLexer("orders "+text, policedRequest(options, "").Mode); !lexer.Accept("orders", ".") {
				require.Contains(t, plan.SQL(make([]string, len(plan.Injections))), "`tenant` = ")
			}
		}
	})
}

func TestBrokenStatementsAreJudged(t *testing.T) {
	files, err := filepath.Glob("../integration/testdata/policies/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	requests := []*Request{policedRequest("", ""), policedRequest("mysql", ""), policedRequest("mariadb admin", "")}
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for line := range strings.Lines(string(text)) {
			if _, sql, scripted := strings.Cut(line, ": "); scripted {
				line, _, _ = strings.Cut(strings.Replace(sql, " !! ", " =>", 1), " =>")
			}
			line = strings.ReplaceAll(line, "@db", "db")
			for _, token := range tokenize(line, sqltext.Mode{}).list {
				for _, r := range requests {
					for _, r.Text = range []string{line[:token.Pos], line[:token.Pos] + line[token.End():]} {
						assert.NotPanics(t, func() { policedOutcome(r) }, r.Text)
					}
				}
			}
		}
	}
}

func BenchmarkNewShape(b *testing.B) {
	r := policedRequest("mysql", "")
	for i := 0; b.Loop(); i++ {
		r.Text = fmt.Sprintf("SELECT note AS c%d FROM orders WHERE id = 7", i)
		Statement(r)
	}
}

func BenchmarkLongStatements(b *testing.B) {
	for name, text := range map[string]string{
		"list":         "SELECT note FROM orders WHERE id NOT IN (0" + strings.Repeat(",1234567", 100<<10/8) + ")",
		"short values": "INSERT INTO labels VALUES (1)" + strings.Repeat(",(1234567,1234.56,'name 1234567','2031-01-02 03:04:05',NULL)", 17000),
		"rows":         "INSERT INTO labels VALUES (1)" + strings.Repeat(",(1234567,'"+strings.Repeat("x", 200)+"')", 5000),
	} {
		b.Run(name, func(b *testing.B) {
			r := policedRequest("mysql", text)
			for b.Loop() {
				Statement(r)
			}
		})
	}
}
