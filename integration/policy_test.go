package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/integration/differential"
	"sluice/integration/services"
)

var (
	policyQueries = flag.Int("policy.queries", 2000, "how many generated queries to compare on each backend")
	policySeed    = flag.Uint64("policy.seed", 1, "the seed of those queries")
)

// A policyRig is a gateway of a test's own, with a database of its own on one backend.
type policyRig struct {
	*testing.T
	// engine is mysql, mariadb or clickhouse.
	engine   string
	server   *services.MySQL
	gateway  *services.Sluice
	database string
	runners  map[string]differential.Runner
}

var policyUsers = []string{"ana: {password: *password, roles: [staff]}", `ana: {password: *password, roles: [staff], attributes: {tenant: a}}
  bob: {password: *password, roles: [staff], attributes: {tenant: b}}
  boss: {password: *password, roles: [staff, boss]}
  pool: {password: *password, roles: [staff], may_act_as: [ana, bob]}`}

var policyDatabases int

func eachPolicyRig(t *testing.T, test func(r *policyRig)) {
	run := func(engine string, server *services.MySQL) {
		t.Run(engine, func(t *testing.T) { test(newPolicyRig(t, engine, server)) })
	}
	for _, route := range mysqlRoutes {
		run(strings.ToLower(route.name), route.server)
	}
	run("clickhouse", nil)
}

func newPolicyRig(t *testing.T, engine string, server *services.MySQL, replacements ...string) *policyRig {
	r := &policyRig{T: t, engine: engine, server: server, runners: map[string]differential.Runner{}}
	if server != nil {
		replacements = append(replacements, stack.MySQL.Address, server.Address)
	}
	r.gateway = serve(t, append(replacements, policyUsers...)...)
	r.database = r.newDatabase()
	return r
}

func (r *policyRig) newDatabase() string {
	policyDatabases++
	name := fmt.Sprintf("policy%03d", policyDatabases)
	if r.server == nil {
		for node := range stack.ClickHouse {
			onNode(r.T, node, "CREATE DATABASE "+name)
			r.Cleanup(func() { onNode(r.T, node, "DROP DATABASE IF EXISTS "+name) })
		}
		return name
	}
	_, err := r.server.Root.Exec(fmt.Sprintf("CREATE DATABASE %s; GRANT ALL ON %[1]s.* TO etl", name))
	require.NoError(r, err)
	return name
}

// as returns a user's one session. The user direct goes around Sluice, and node1 to ClickHouse's second node.
func (r *policyRig) as(user string) differential.Runner {
	if r.runners[user] == nil {
		r.runners[user] = r.open(user, r.database, true)
	}
	return r.runners[user]
}

func (r *policyRig) open(user, database string, session bool) differential.Runner {
	name, _, _ := strings.Cut(user, "#") // ana#2 is another session of ana's
	if r.server == nil {
		l, params := as(name, r.gateway.Addresses["http"]), ""
		if node := slices.Index([]string{"direct", "node1"}, user); node >= 0 {
			l = direct(stack.ClickHouse[node].HTTP)
		} else if session {
			params = "&session_id=" + database + strings.ReplaceAll(user, "#", "")
		}
		return differential.OverHTTP(l.address, database, "user="+l.user+"&password="+l.password+params)
	}
	l := as(name, r.gateway.Addresses["mysql"])
	if user == "direct" {
		l = direct(r.server.Address)
	}
	db := policyDB(r.T, l, database)
	if !session {
		return differential.OverMySQL(db, database)
	}
	conn, err := db.Conn(r.Context())
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	return differential.OverMySQL(conn, database)
}

func (r *policyRig) must(run differential.Runner, statements ...string) {
	r.Helper()
	for _, sql := range statements {
		_, err := run(sql)
		require.NoError(r, err, sql)
	}
}

// policyRows leaves out the labels and types, and writes rows as 1,a 2,b.
func policyRows(result string) string {
	lines := strings.Split(result, "\n")
	return strings.NewReplacer("\t", ",", `\N`, "NULL").Replace(strings.Join(lines[min(2, len(lines)):], " "))
}

// lines returns those of a file that are for the rig's engine. One such as [mysql mariadb] says whom the next are for.
func (r *policyRig) lines(name string) []string {
	text, err := os.ReadFile(filepath.Join("testdata", "policies", name))
	require.NoError(r, err)
	var lines []string
	applies := true
	for line := range strings.SplitSeq(strings.ReplaceAll(string(text), "\n\t", " "), "\n") {
		switch {
		case strings.HasPrefix(line, "["):
			applies = line == "[all]" || slices.Contains(strings.Fields(strings.Trim(line, "[]")), r.engine)
		case applies && line != "" && line[0] != '#':
			lines = append(lines, line)
		}
	}
	return lines
}

// play runs files of lines such as "ana: SQL => rows", or "ana: SQL !! words of its error".
func (r *policyRig) play(names ...string) {
	for _, name := range names {
		for _, line := range r.lines(name) {
			user, sql, _ := strings.Cut(line, ": ")
			sql, words, fails := strings.Cut(sql, " !! ")
			sql, rows, gives := strings.Cut(sql, " =>")
			switch result, err := r.as(user)(sql); {
			case fails:
				assert.ErrorContains(r, err, strings.ReplaceAll(words, differential.Database, r.database), line)
			case assert.NoError(r, err, line) && gives:
				assert.Equal(r, strings.TrimSpace(rows), policyRows(result), line)
			}
		}
	}
}

func TestPolicyScripts(t *testing.T) {
	for _, name := range []string{"reads", "statements", "masks", "writes", "reach"} {
		t.Run(name, func(t *testing.T) { eachPolicyRig(t, func(r *policyRig) { r.play("shop.txt", name+".txt") }) })
	}
}

func (r *policyRig) fill(database string, whole bool, hidden uint64) {
	r.must(r.open("direct", database, false), differential.Fixture(r.server == nil, whole, hidden)...)
}

// replanned returns a runner for each of MySQL's optimizer switches that is on, with that one off.
func (r *policyRig) replanned(database string) (runners []differential.Runner) {
	if r.server == nil { // with this on, ClickHouse 26.7 drops a condition that cannot hold from the ON of a join
		l := direct(stack.ClickHouse[0].HTTP)
		return append(runners, differential.OverHTTP(l.address, database, "optimize_redundant_comparisons=0&user="+l.user+"&password="+l.password))
	}
	var switches string
	require.NoError(r, r.server.Root.QueryRow("SELECT @@optimizer_switch").Scan(&switches))
	for each := range strings.SplitSeq(switches, ",") {
		if name, on := strings.CutSuffix(each, "=on"); on {
			runners = append(runners, differential.OverMySQL(policyDB(r.T, direct(r.server.Address), database+"?optimizer_switch='"+name+"=off'"), database))
		}
	}
	return runners
}

func TestPolicyQueriesGiveWhatACopyWould(t *testing.T) {
	eachPolicyRig(t, func(r *policyRig) {
		copied := r.newDatabase()
		r.fill(r.database, true, 0)
		r.fill(copied, false, 0)
		r.must(r.as("dbadmin"), differential.Policies...)
		both := differential.Comparison{Filtered: r.open(differential.User, r.database, false), OnCopy: r.open("direct", copied, false), Replanned: r.replanned(copied), Log: r.Log}

		reports := r.lines("reports.txt")
		assert.Equal(r, len(reports), both.Run(len(reports), func(n int) string { return reports[n] }).WithRows)

		faults := r.lines("faults.txt")
		report := both.Run(len(faults), func(n int) string { return faults[n] })
		assert.Equal(r, len(faults), report.Same+len(report.ServerFaults))

		report = both.Run(*policyQueries, func(n int) string { return differential.Query(r.server == nil, *policySeed, uint64(n)) })
		r.Log(report)
		assert.Zero(r, len(report.Different))
		assert.Less(r, 100*len(report.Refused), *policyQueries, "too many are refused")
		assert.Less(r, 10*report.Invalid, *policyQueries, "the backend rejects too many")
		assert.Greater(r, 3*report.WithRows, *policyQueries, "too few of them tell anything")
	})
}

func TestPolicyHiddenRowsHaveNoEffect(t *testing.T) {
	eachPolicyRig(t, func(r *policyRig) {
		tries, seen := r.lines("hidden.txt"), map[string]string{}
		for hidden := range uint64(3) {
			if r.fill(r.database, true, hidden); hidden == 0 {
				r.must(r.as("dbadmin"), differential.Policies...)
			}
			ana := r.open(differential.User, r.database, true)
			for _, sql := range tries {
				result, err := ana(sql)
				if result += fmt.Sprint("\n", err); r.server != nil {
					warnings, _ := ana("SHOW WARNINGS")
					variable, _ := ana("SELECT @seen, FOUND_ROWS()")
					result += "\n" + warnings + "\n" + variable
				}
				if assert.NotContains(r, result, "SECRET", sql); hidden > 0 {
					assert.Equal(r, seen[sql], result, sql)
				}
				assert.NotRegexp(r, "(?i)syntax error:|in your SQL syntax|unknown (column|expression)", result, sql)
				seen[sql] = result
			}
		}
	})
}
