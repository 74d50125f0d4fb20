package integration

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/integration/differential"
)

func policyDB(t *testing.T, l login, database string) *sql.DB {
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", l.user, l.password, l.address, database))
	require.NoError(t, err)
	db.SetMaxIdleConns(4)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (r *policyRig) gives(run differential.Runner, sql, rows string) {
	r.Helper()
	result, err := run(sql)
	require.NoError(r, err, sql)
	assert.Equal(r, rows, policyRows(result), sql)
}

func TestPolicyPreparedStatementsAndDumps(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		r := newPolicyRig(t, strings.ToLower(route.name), route.server)
		r.play("shop.txt")
		r.must(r.as("dbadmin"), "ALTER ACCESS POLICY ON orders FOR ROWS DISABLE", "ALTER ACCESS POLICY ON ship FOR ROWS DISABLE")
		ana := as("ana", r.gateway.Addresses["mysql"])
		conn, err := policyDB(t, ana, r.database).Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		statement, err := conn.PrepareContext(t.Context(), "SELECT count(*) FROM orders WHERE id >= ?")
		require.NoError(t, err)
		count := func() (n int) {
			require.NoError(t, statement.QueryRow(2).Scan(&n))
			return n
		}
		assert.Equal(t, 3, count())
		r.must(r.as("dbadmin"), "ALTER ACCESS POLICY ON orders FOR ROWS ENABLE")
		assert.Equal(t, 1, count(), "a policy that comes after the statement")

		// A number makes MySQL convert the column, and warn of each value that it cannot.
		with := func(args ...any) differential.Runner { return differential.OverMySQL(conn, r.database, args...) }
		r.gives(with(3, 0), "SELECT id FROM orders WHERE id = ? AND note = ?", "")
		r.gives(with(), "SHOW WARNINGS", "")
		r.gives(with("x", 1, "1"), "SELECT ?, id FROM orders WHERE id = ? AND trim(note) = ?", "x,1")
		r.gives(with("1", 1), "SELECT id FROM orders WHERE trim(note) = ? AND id = ?", "1")

		r.must(r.as("dbadmin"), "ALTER ACCESS POLICY ON orders FOR ROWS GRANT TRUSTED ENABLE")
		r.must(with(0, 1), "UPDATE orders SET amount = ? WHERE id = ? AND (SELECT count(*) FROM (SELECT id FROM orders) t) = 2")
		r.gives(r.as("direct"), "SELECT id FROM orders WHERE amount = 0", "1")

		// Under one sql_mode this is a string, and under the next it reads the table.
		sly, err := conn.PrepareContext(t.Context(), `SELECT 'a\', note FROM orders -- ', txt FROM labels`)
		require.NoError(t, err)
		r.must(with(), "SET sql_mode = 'NO_BACKSLASH_ESCAPES'")
		r.must(r.as("direct"), "ALTER TABLE labels COMMENT 'changed'")
		rows, err := sly.Query()
		require.NoError(t, err)
		for rows.Next() {
			var first, second string
			require.NoError(t, rows.Scan(&first, &second))
			assert.NotEqual(t, "SECRET", second)
		}

		// What the server reads to find one row shows whether it used the key.
		r.must(r.as("direct"), "INSERT INTO orders (id, tenant) WITH RECURSIVE n (i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 199) SELECT a.i * 100 + b.i - 9600, 'a' FROM n a, n b",
			"INSERT INTO ship SELECT id, id, tenant FROM orders WHERE id >= 100", "CREATE VIEW plain AS SELECT id AS n, note FROM orders", "ANALYZE TABLE orders, ship")
		r.must(r.as("dbadmin"), "ALTER ACCESS POLICY ON ship FOR ROWS ENABLE")
		reads := func() (n int) {
			rows, err := conn.QueryContext(t.Context(), "SHOW SESSION STATUS WHERE Variable_name IN ('Handler_read_next', 'Handler_read_key', 'Handler_read_rnd_next')")
			require.NoError(t, err)
			for rows.Next() {
				var each int
				require.NoError(t, rows.Scan(new(string), &each))
				n += each
			}
			return n
		}
		for _, sql := range []string{"SELECT id FROM orders WHERE id = %s", "SELECT id FROM orders WHERE id = %s AND coalesce(note, '') = ''",
			"SELECT n FROM plain WHERE n = %s AND coalesce(note, '') = ''", "SELECT o.id FROM orders o JOIN ship s ON s.id = o.id WHERE o.id = %s"} {
			for mark, args := range map[string][]any{"500": nil, "?": {500}} {
				before := reads()
				r.gives(with(args...), fmt.Sprintf(sql, mark), "500")
				assert.Less(t, reads()-before, 3000, sql, mark)
			}
		}
		before := reads()
		r.gives(with(), "SELECT o.id FROM ship s JOIN orders o ON o.id = s.order_id WHERE s.id = 500 AND coalesce(note, '') = ''", "500")
		assert.Less(t, reads()-before, 3000, "a join behind the barrier")

		r.must(r.as("dbadmin"), "ALTER ACCESS POLICY ON ship FOR ROWS WHERE order_id IN (SELECT order_id FROM labels WHERE txt = 'x') ENABLE")
		dump, err := ana.mysqlProgram(filepath.Join(filepath.Dir(stack.Programs.MySQL), "mysqldump"), "", "--no-tablespaces", "--set-gtid-purged=OFF",
			fmt.Sprint("--column-statistics=", route.name == "MySQL"), r.database, "orders", "ship")
		require.NoError(t, err, dump)
		assert.Contains(t, dump, "(2,'a',20,'2')")
		assert.Contains(t, dump, "`ship` VALUES (10,1,'a');")
		assert.NotContains(t, dump, "SECRET")
	})
}

func TestPolicyOverNativeAndParameters(t *testing.T) {
	r := newPolicyRig(t, "clickhouse", nil)
	r.play("shop.txt")
	db := as("pool", r.gateway.Addresses["native"]).native(t, clickhouse.CompressionLZ4)
	db.SetMaxOpenConns(1)
	exec := func(sql string) {
		_, err := db.Exec(sql)
		require.NoError(t, err, sql)
	}
	exec("USE " + r.database)
	exec("SET ROLE bob")
	r.gives(differential.OverMySQL(db, r.database), "SELECT id FROM orders", "3 4")
	r.gives(differential.OverMySQL(db, r.database, clickhouse.Named("t", "orders"), clickhouse.Named("n", "4")), "SELECT id FROM {t:Identifier} WHERE id = {n:Int32}", "4")
	r.gives(differential.OverMySQL(db, r.database, clickhouse.Named("t", "labels"), clickhouse.Named("n", "3")), "SELECT count() FROM {t:Identifier} WHERE order_id = {n:Int32}", "1")
	exec("SET ROLE DEFAULT")
	r.gives(differential.OverMySQL(db, r.database), "SELECT id FROM orders", "")

	ana, in := as("ana", r.gateway.Addresses["http"]), "database="+r.database
	assert.Equal(t, "2\n", ana.post(t, "", "SELECT count() FROM orders", "X-ClickHouse-Database", r.database).body)
	for _, params := range []string{"database=default&" + in, in + "&database=default", "database=&" + in} {
		assert.NotEqual(t, "4\n", ana.post(t, params, "SELECT count() FROM orders").body, params)
	}
	assert.Equal(t, "2\n", ana.post(t, "param_d="+r.database, "SELECT count() FROM {d:Identifier}.orders").body)
	assert.Contains(t, ana.post(t, in+"&additional_table_filters={'orders':'throwIf(id=3)'}", "SELECT count() FROM orders").body, "Sluice: ")
	assert.Contains(t, ana.post(t, in+"&"+query("INSERT INTO labels VALUES"), strings.Repeat("(1, 'x'),", 1<<19)+"(3 IN orders, 'x')").body, "Sluice: ")
	as("pool", ana.address).refused(t, "SET ROLE ana", "session_id")
	assert.Contains(t, as("dbadmin", ana.address).run(t, "SELECT sluice($$SHOW ACCESS POLICIES$$) FORMAT CSV"), `.orders","Enabled","Row Policy"`)
}

func TestPolicyOverHTTPReadsWhatTheBackendWill(t *testing.T) {
	r := newPolicyRig(t, "clickhouse", nil)
	r.play("shop.txt")
	ana, session := as("ana", r.gateway.Addresses["http"]), "session_id=moving"
	const read, header = "SELECT note FROM orders", "X-ClickHouse-Database"
	ana.post(t, session, "USE "+r.database)
	assert.Contains(t, ana.post(t, session+"&database=default", read, header, "").body, "UNKNOWN_TABLE")
	assert.Contains(t, ana.post(t, "", read, header, "=?UTF-8?Q?"+r.database+"?=").body, "would decode")
	assert.Equal(t, "1\n2\n", ana.post(t, "", read, header, r.database, "Referer", "http://localhost/?q=?").body)

	form := func(name string) string {
		return "--x\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\nSELECT note FROM " + r.database + ".orders\r\n--x--\r\n"
	}
	assert.Contains(t, ana.post(t, "", "SELECT 1 /*\r\n"+form("query")+"*/", "Content-Type", "=?UTF-8?Q?multipart/form-data;_boundary=3Dx?=").body, "would decode")
	for name, want := range map[string]string{"query": "1\n2\n", "=?UTF-8?Q?query?=": "another name", "query ": "another name",
		`=?UTF-8?Q?query=22;_x=3D=22?="; filename="data`: "another name"} {
		body := ana.post(t, "", form(name), "Content-Type", "multipart/form-data; boundary=x").body
		assert.Contains(t, body, want, name)
		assert.NotContains(t, body, "SECRET", name)
	}

	// One request changes the session's database while another is being planned.
	const rounds = 60
	var moving sync.WaitGroup
	defer moving.Wait()
	moving.Go(func() {
		for i := range rounds {
			_, err := ana.request(session, strings.NewReader("USE "+[]string{"default", r.database}[i%2]))
			assert.NoError(t, err)
		}
	})
	for range rounds {
		assert.NotContains(t, ana.post(t, session, read).body, "SECRET")
	}
}

func TestPolicyOutlastsARestartAndReachesOtherGateways(t *testing.T) {
	r := newPolicyRig(t, "mysql", stack.MySQL)
	r.play("shop.txt")
	other := &policyRig{T: t, engine: r.engine, server: r.server, database: r.database, runners: map[string]differential.Runner{},
		gateway: serve(t, append([]string{"backends:", "catalog: " + filepath.Join(r.gateway.Dir, "sluice.db") + "\nbackends:"}, policyUsers...)...)}
	other.gives(other.as("ana"), "SELECT id FROM orders", "1 2")
	r.must(r.as("dbadmin"), "ALTER ACCESS POLICY ON orders FOR ROWS WHERE id = 4 ENABLE")
	time.Sleep(time.Second) // the promise
	other.gives(other.as("ana"), "SELECT id FROM orders", "4")

	// A name that the other gateway knows as harmless is made to lead to the table.
	other.gives(other.as("ana"), "SELECT count(*) FROM labels", "2")
	r.must(r.as("ana"), "DROP TABLE labels", "CREATE VIEW labels AS SELECT id FROM orders")
	if result, err := other.as("ana")("SELECT count(*) FROM labels"); err == nil {
		assert.Equal(t, "1", policyRows(result))
	} else {
		assert.ErrorContains(t, err, "try again")
	}

	r.gateway.Drain()
	plan, err := r.gateway.Command("explain", "--backend", "shop", "--user", "ana", "SELECT id FROM "+r.database+".orders WHERE amount > 5").CombinedOutput()
	require.NoError(t, err, string(plan))
	assert.Contains(t, string(plan), "`id` = 4) AND ( amount > 5)")
	require.NoError(t, r.gateway.Start())
	r.gives(r.open("ana", r.database, false), "SELECT id FROM orders", "4")
}

func TestPolicyFailsClosedWhereSluiceCannotSee(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		r := newPolicyRig(t, strings.ToLower(route.name), route.server)
		r.play("shop.txt")
		_, err := route.server.Root.Exec(strings.ReplaceAll(`CREATE VIEW @db.theirs AS SELECT id FROM @db.orders;
			CREATE FUNCTION @db.f() RETURNS INT DETERMINISTIC RETURN (SELECT count(*) FROM @db.orders);
			REVOKE SHOW VIEW, TRIGGER ON @db.* FROM etl`, "@db", r.database))
		require.NoError(t, err)
		for _, c := range [][2]string{{"SELECT * FROM theirs", "SHOW VIEW"}, {"SELECT f()", "SHOW_ROUTINE"}, {"DELETE FROM labels", "TRIGGER"}} {
			_, err := r.as("ana")(c[0])
			assert.ErrorContains(t, err, c[1])
		}
		r.gives(r.as("ana"), "SELECT count(*) FROM labels", "2")
	})
}
