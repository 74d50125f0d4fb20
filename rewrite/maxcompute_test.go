package rewrite

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/credentials"
)

func TestInlineMaxComputeTablesAreGuarded(t *testing.T) {
	use := Statement(request("inline", "CREATE TABLE src (n Int8) ENGINE = MaxCompute('', 'shop', 'orders', '')")).Injections[0].Use
	snapshot := NewSnapshot([]Definition{
		{"db", "src", "MaxCompute", "CREATE TABLE db.src (n Int8) ENGINE = MaxCompute('http://dt.mc', 'shop', 'orders', '', 'id', 'secret')"},
		{"db", "over", "View", "CREATE VIEW db.over AS SELECT n FROM db.src"},
		{"db", "own", "MaxCompute", "CREATE TABLE db.own (n Int8) ENGINE = MaxCompute('http://dt.mc', 'shop', 'stock', '', 'id', 'secret')"},
	}, map[string]credentials.Use{"stored": use}, true)
	for _, c := range []struct{ user, text, want string }{
		{"", "SELECT * FROM over", "reaches: warehouse"},
		{"ana", "SELECT * FROM over", "user ana may not read shop.orders: no grant covers it (by way of db.over)"},
		{"ana", "SELECT * FROM own", "forward"},
		{"", "SHOW CREATE TABLE src", "the definition of db.src is withheld"},
		{"", "EXPLAIN SYNTAX SELECT 1 UNION ALL SELECT n FROM over", "is withheld"},
		{"", "SELECT engine_full FROM system.tables", "are withheld"},
	} {
		r := request("inline "+c.user, c.text)
		r.Snapshot = snapshot
		plan := Statement(r)
		require.Contains(t, plan.Describe(r), c.want)
	}
}
