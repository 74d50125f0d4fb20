package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"sluice/integration/differential"
	"sluice/integration/services"
)

func init() { studies["policies"] = (*bench).policies }

// A policyCase is a query with FILTER where the policy would be written by hand, and KEY for a random key.
type policyCase struct{ name, sql string }

// unsafeCondition is one that could fail, and so calls for the barrier.
const unsafeCondition = " AND o.amount % 7 < 6"

var policyCases = []policyCase{
	{"look-up", "SELECT o.amount, o.note FROM purchases o WHERE FILTER o.id = KEY"},
	{"range", "SELECT sum(o.amount) FROM purchases o WHERE FILTER o.id BETWEEN KEY AND KEY + 2000"},
	{"join", "SELECT o.amount, b.name FROM buyers b JOIN purchases o ON o.id = b.id WHERE FILTER b.id = KEY"},
}

// policies compares a query on a protected table of a million rows with the same query with the filter
// written by hand, which a user whom the policy does not filter sends. Both go through Sluice, in turn.
func (b *bench) policies() error {
	gateway, err := b.ConfigureSluice(filepath.Join(b.Dir, "policies"), b.Config())
	if err == nil {
		err = gateway.Start()
	}
	if err != nil {
		return err
	}
	defer gateway.Drain()
	mysql := func(user string) differential.Runner {
		db, _ := sql.Open("mysql", path{address: gateway.Addresses["mysql"], user: user, password: services.Password}.source()) // a query tells of a fault
		return differential.OverMySQL(db, "shop")
	}
	clickHouse := func(user string) differential.Runner {
		return differential.OverHTTP(gateway.Addresses["http"], "default", "use_query_condition_cache=0&user="+user+"&password="+services.Password)
	}
	err = comparePolicy("MySQL", mysql, []policyCase{{"join, one to many", "SELECT sum(o.amount) FROM buyers b JOIN purchases o ON o.buyer = b.id WHERE FILTER b.id = KEY"}},
		"CREATE TABLE purchases (id INT PRIMARY KEY, tenant VARCHAR(9), buyer INT, day DATE, amount INT, note VARCHAR(40), KEY (buyer))",
		"CREATE TABLE buyers (id INT PRIMARY KEY, name VARCHAR(40))",
		`INSERT INTO purchases WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
			SELECT k, IF(k % 4, 'a', 'b'), k DIV 10, '2031-01-01', k % 100, concat('note ', k) FROM (SELECT a.i * 1000 + b.i AS k FROM n a, n b ORDER BY k) t`,
		"INSERT INTO buyers SELECT id, note FROM purchases WHERE id < 100000", "ANALYZE TABLE purchases, buyers")
	if err != nil {
		return err
	}
	return comparePolicy("ClickHouse", clickHouse, []policyCase{{"one partition", "SELECT sum(o.amount) FROM purchases o WHERE FILTER o.day BETWEEN '2031-03-01' AND '2031-03-31'"}},
		`CREATE TABLE purchases ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY id AS SELECT toInt32(number) AS id, if(id % 4 > 0, 'a', 'b') AS tenant,
			toDate('2031-01-01') + intDiv(id, 2740) AS day, id % 100 AS amount, concat('note ', toString(id)) AS note FROM numbers(1000000)`,
		"CREATE TABLE buyers ENGINE = MergeTree ORDER BY id AS SELECT id, note AS name FROM purchases WHERE id < 100000")
}

func comparePolicy(backend string, as func(user string) differential.Runner, more []policyCase, setUp ...string) error {
	admin, ways := as("dbadmin"), [2]differential.Runner{as("loader"), as("ana")}
	for _, sql := range append(setUp, "CREATE ACCESS POLICY ON purchases FOR ROWS WHERE tenant = 'a' OR ENABLED_ROLE('loaders') ENABLE") {
		if _, err := admin(sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	for _, c := range append(policyCases, more...) {
		for _, extra := range []string{"", unsafeCondition} {
			var times [2][]time.Duration
			for end, i := time.Now().Add(time.Duration(*seconds)*time.Second/2), 0; time.Now().Before(end); i++ {
				key, results := rand.IntN(100000), [2]string{}
				for turn := range 2 {
					way := (i + turn) % 2
					sql := strings.NewReplacer("FILTER", [...]string{"o.tenant = 'a' AND", ""}[way], "KEY + 2000", fmt.Sprint(key+2000), "KEY", fmt.Sprint(key)).Replace(c.sql + extra)
					start := time.Now()
					var err error
					if results[way], err = ways[way](sql); err != nil {
						return fmt.Errorf("%s: %w", sql, err)
					}
					times[way] = append(times[way], time.Since(start))
				}
				if results[0] != results[1] {
					return fmt.Errorf("%s gave %q by hand, and %q under the policy", c.sql, results[0], results[1])
				}
			}
			byHand, protected := median(times[0]), median(times[1])
			fmt.Printf("policies, %s, %s%s: by hand %v, protected %v, × %.2f\n", backend, c.name, map[bool]string{true: ", behind the barrier"}[extra != ""],
				short(byHand), short(protected), float64(protected)/float64(byHand))
		}
	}
	_, err := admin("DROP TABLE purchases, buyers")
	return err
}
