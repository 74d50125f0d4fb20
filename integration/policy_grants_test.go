package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/differential"
	"sluice/integration/services"
)

// documentedGrants returns those that the manual lists for Sluice's account, without their TO.
func documentedGrants(t *testing.T, backend string) (grants []string) {
	manual, err := os.ReadFile("../docs/policies.md")
	require.NoError(t, err)
	row := regexp.MustCompile(`(?m)^\| ` + backend + ` \|.*`).FindString(string(manual))
	for _, grant := range regexp.MustCompile("`(GRANT [^`]*) TO sluice`").FindAllStringSubmatch(row, -1) {
		grants = append(grants, grant[1])
	}
	require.NotEmpty(t, grants)
	return grants
}

// The reader's account can only read and write, so all that Sluice sees of definitions comes from its own.
func TestPolicyNeedsOnlyTheDocumentedGrants(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		_, err := route.server.Root.Exec(fmt.Sprintf("CREATE USER surveyor IDENTIFIED BY '%s'; %s TO surveyor", services.OwnPassword, documentedGrants(t, route.name)[0]))
		require.NoError(t, err)
		defer func() { _, _ = route.server.Root.Exec("DROP USER surveyor") }()
		r := newPolicyRig(t, strings.ToLower(route.name), route.server, "username: sluice", "username: surveyor")
		r.play("shop.txt")
		_, err = route.server.Root.Exec(strings.ReplaceAll(`CREATE VIEW @db.theirs AS SELECT id FROM @db.orders;
			CREATE FUNCTION @db.tally() RETURNS INT DETERMINISTIC RETURN (SELECT count(*) FROM @db.orders);
			CREATE FUNCTION @db.uno() RETURNS INT DETERMINISTIC RETURN 1;
			CREATE TRIGGER @db.peek BEFORE INSERT ON @db.labels FOR EACH ROW SET NEW.txt = (SELECT max(note) FROM @db.orders);
			CREATE TABLE @db.plain (n INT);
			CREATE EVENT @db.nightly ON SCHEDULE EVERY 1 DAY DISABLE DO INSERT INTO @db.plain SELECT id FROM @db.later;
			REVOKE ALL ON @db.* FROM etl; GRANT SELECT, INSERT, EXECUTE ON @db.* TO etl`, "@db", r.database))
		require.NoError(t, err)
		r.play("grants.txt")
	})
}

func TestPolicyNeedsOnlyTheDocumentedGrantsOnClickHouse(t *testing.T) {
	nodes, err := stack.StartClickHouse(t.TempDir(), 1)
	require.NoError(t, err)
	node := nodes[0]
	node.Stop() // it reads its accounts only as it starts
	account := func(name, password string, grants ...string) string {
		return fmt.Sprintf("<%s><password>%s</password><grants><query>%s</query></grants></%[1]s>", name, password, strings.Join(grants, "</query><query>"))
	}
	require.NoError(t, os.WriteFile(filepath.Join(node.Dir, "users.xml"), []byte("<clickhouse><profiles><default/></profiles><users><default><password/></default>"+
		account("sluice", services.OwnPassword, documentedGrants(t, "ClickHouse")...)+account("etl", services.ETLPassword, "GRANT SELECT, INSERT ON shop.*")+"</users></clickhouse>"), 0o600))
	require.NoError(t, node.Start())
	t.Cleanup(node.Stop)

	r := &policyRig{T: t, engine: "clickhouse", database: "shop", runners: map[string]differential.Runner{"direct": differential.OverHTTP(node.HTTP, "shop", "")}}
	r.must(node.Query, "CREATE DATABASE shop")
	r.gateway = serve(t, append([]string{stack.ClickHouse[0].Native + ", " + stack.ClickHouse[1].Native, node.Native, stack.ClickHouse[0].HTTP, node.HTTP}, policyUsers...)...)
	r.play("shop.txt", "grants.txt")
}
