package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"sluice/integration/services"
)

// The table facts has the ids from 0 up to factCount. Odd ones are ana's, and even ones reader's.
// Each write to an external table has batchSize rows.
const factCount, batchSize = 1000, 200

// A task is a statement, with the check of its result.
type task struct {
	name string
	slow bool
	run  func(*route) error
}

var overwrite = task{"overwrite an external table", true, func(r *route) error { return r.writeBatch("INSERT OVERWRITE", "snapshot") }}

var tasks = []task{
	{"read a protected table", false, readFacts},
	{"insert a row", false, func(r *route) error {
		return r.books.write("ledger", func(id int64) error {
			return r.exec("loader", fmt.Sprintf("INSERT INTO ledger (id, n) SELECT %d, 0", id))
		})
	}},
	overwrite,
	{"append to an external table", true, func(r *route) error { return r.writeBatch("INSERT INTO", "journal") }},
	{"read an external table", true, readSnapshot},
	{"load with COPY", true, func(r *route) error {
		return r.books.write("loaded", func(id int64) error {
			var text strings.Builder
			for n := range batchSize {
				fmt.Fprintf(&text, "%d|%d\n", id, n)
			}
			name := fmt.Sprintf("in/%s-%d.txt", r.backend, id)
			if err := r.books.store.Put(name, text.String()); err != nil {
				return err
			}
			return r.exec("loader", "COPY loaded FROM 's3://test/"+name+"'")
		})
	}},
}

func (s *soak) createTables() error {
	var facts, seeds []string
	for id := range factCount {
		facts = append(facts, fmt.Sprintf("(%d, '%s', %d)", id, []string{"reader", "ana"}[id%2], 7*id))
	}
	for n := range batchSize {
		seeds = append(seeds, fmt.Sprintf("(%d)", n))
	}
	statements := func(database, engine string) []string {
		return []string{
			"CREATE DATABASE IF NOT EXISTS " + database,
			"CREATE TABLE " + database + ".facts (id BIGINT, tenant VARCHAR(20), amount BIGINT)" + engine,
			"CREATE TABLE " + database + ".ledger (id BIGINT, n BIGINT)" + engine,
			"CREATE TABLE " + database + ".loaded (id BIGINT, n BIGINT)" + engine,
			"CREATE TABLE " + database + ".seeds (n BIGINT)" + engine,
			"INSERT INTO " + database + ".facts VALUES " + strings.Join(facts, ", "),
			"INSERT INTO " + database + ".seeds VALUES " + strings.Join(seeds, ", "),
		}
	}
	for _, node := range s.ClickHouse { // sessions fail over to the second
		for _, statement := range statements("soak", " ENGINE = MergeTree ORDER BY ()") {
			if _, err := node.Query(statement); err != nil {
				return err
			}
		}
	}
	for _, b := range s.books {
		b.store = s.S3
	}
	_, err := s.MySQL.Root.Exec("SET GLOBAL innodb_flush_log_at_trx_commit = 1; GRANT ALL ON catalog.* TO etl;" + strings.Join(statements("shop", ""), ";"))
	return err
}

// defineTables does it all on one gateway. The other has a second to learn of it.
func (s *soak) defineTables() error {
	defer time.Sleep(time.Second)
	for _, r := range s.routes[:2] {
		statements := []string{"CREATE ACCESS POLICY ON facts FOR ROWS WHERE tenant = CURRENT_USER() ENABLE"}
		for name, format := range map[string]string{"snapshot": "PARQUET", "journal": "TEXTFILE"} {
			statements = append(statements, fmt.Sprintf("CREATE EXTERNAL TABLE %s (id bigint, n bigint) STORED AS %s LOCATION 's3://%s/exports/%s/%[1]s/'",
				name, format, services.Bucket, r.backend))
		}
		for _, statement := range statements {
			if err := r.exec("dbadmin", statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
	}
	return nil
}

func readFacts(r *route) error {
	parity, from := rand.N[int64](2), rand.N[int64](factCount-20)
	statement, args := "SELECT id, amount FROM facts WHERE id >= ? AND id < ? ORDER BY id", []any{from, from + 20}
	if rand.N(2) == 0 { // as text, where the other is prepared
		statement, args = fmt.Sprintf(strings.ReplaceAll(statement, "?", "%d"), args...), nil
	}
	var want [][2]int64
	for id := from + (from+parity)%2; id < from+20; id += 2 {
		want = append(want, [2]int64{id, 7 * id})
	}
	got, err := r.query([]string{"reader", "ana"}[parity], statement, args...)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%w: got %v, want %v", errWrong, got, want)
	}
	return err
}

func (r *route) writeBatch(verb, table string) error {
	return r.books.write(table, func(id int64) error {
		return r.exec("loader", fmt.Sprintf("%s %s SELECT %d, n FROM seeds", verb, table, id))
	})
}

const countByID = "SELECT id, count(*) FROM %s GROUP BY id"

func readSnapshot(r *route) error {
	began := time.Now()
	got, err := r.query("loader", fmt.Sprintf(countByID, "snapshot"))
	switch {
	case err != nil:
		return err
	case len(got) != 1 || got[0][1] != batchSize:
		return fmt.Errorf("%w: not the rows of one overwrite: %v", errWrong, got)
	}
	return r.books.checkLatest("snapshot", got[0][0], began)
}

// audit compares what the tables hold with the books. It reads the backends' own tables directly.
func (s *soak) audit() error {
	var failures []error
	for _, r := range s.routes[:2] {
		for table, size := range map[string]int64{"ledger": 1, "loaded": batchSize, "journal": batchSize} {
			var held [][2]int64
			var err error
			switch statement := fmt.Sprintf(countByID, r.database+"."+table); {
			case table == "journal":
				held, err = r.query("loader", statement)
			case r.backend == "shop":
				held, err = scanPairs(s.MySQL.Root.Query(statement))
			default:
				held, err = s.askNodes(statement)
			}
			if err == nil {
				err = r.books.checkAll(table, size, held)
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("%s on %s: %w", table, r.backend, err))
			}
		}
		r.disconnect()
	}
	return errors.Join(failures...)
}

func (s *soak) askNodes(statement string) (pairs [][2]int64, err error) {
	for _, node := range s.ClickHouse {
		text, err := node.Query(statement)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(text) {
			var p [2]int64
			if _, err := fmt.Sscan(line, &p[0], &p[1]); err != nil {
				return nil, err
			}
			pairs = append(pairs, p)
		}
	}
	return pairs, nil
}
