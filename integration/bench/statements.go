package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

type loadFunc = func(path) (units int, p99 time.Duration, err error)

// asText keeps sysbench from preparing its statements.
const asText = "--db-ps-mode=disable"

func pointSelectWorkloads() []workload {
	return []workload{
		{name: "MySQL point select, text", listener: "mysql", load: pointSelects(16, asText)},
		{name: "MySQL point select, prepared", listener: "mysql", load: pointSelects(16)},
	}
}

// statementWorkloads are many small exchanges. Those on MySQL read a table that has a row policy.
func (b *bench) statementWorkloads() []workload {
	list := "0" + strings.Repeat(",1234567", 100<<10/8)
	const on, off = "\nusers:", "\nio_uring: false\nusers:"
	return append(pointSelectWorkloads(), []workload{
		{name: "MySQL point select, no io_uring", listener: "mysql", load: pointSelects(16, asText), before: b.reload(on, off), after: b.reload(off, on)},
		{name: "MySQL point select, 1 client", listener: "mysql", load: pointSelects(1, asText)},
		{name: "MySQL point select, 256 clients", listener: "mysql", load: pointSelects(256, asText)},
		{name: "MySQL statements that never repeat", listener: "mysql", load: mysqlLoad(true, func() string {
			return fmt.Sprintf("SELECT c AS c%d FROM sbtest1 WHERE id = 7", rand.Uint64())
		})},
		{name: "MySQL statements of 100 KB", listener: "mysql", load: mysqlLoad(true, func() string {
			return fmt.Sprintf("SELECT c FROM sbtest1 WHERE id = %d AND k NOT IN (%s)", 1+rand.IntN(1000), list)
		})},
		{name: "MySQL connection for each statement", listener: "mysql", load: mysqlLoad(false, func() string { return "SELECT c FROM sbtest1 WHERE id = 7" })},
		{name: "HTTP SELECT 1", listener: "http", load: wrk("http", "SELECT+1")},
		{name: "HTTP SELECT 1, TLS", listener: secure, load: wrk(secure, "SELECT+1")},
		{name: "HTTP point select", listener: "http", load: wrk("http", "SELECT+k+FROM+guarded+WHERE+id=7")},
		{name: "native SELECT 1", listener: "native", load: nativeSelects},
	}...)
}

// reload returns a step that edits the gateway's configuration.
func (b *bench) reload(old, now string) func() error {
	return func() error {
		_, err := b.sluice.Reload(old, now)
		return err
	}
}

func (p path) source() string {
	return fmt.Sprintf("%s:%s@tcp(%s)/shop", p.user, p.password, p.address)
}

func sysbench(p path, args ...string) *exec.Cmd {
	cmd := exec.Command("sysbench", append([]string{"oltp_point_select", "--mysql-host=127.0.0.1", "--mysql-port=" + services.Port(p.address), "--mysql-user=" + p.user,
		"--mysql-password=" + p.password, "--mysql-db=shop", "--table-size=100000", fmt.Sprint("--time=", *seconds)}, args...)...)
	cmd.Env = append(os.Environ(), "LIBMYSQL_PLUGINS=caching_sha2_password") // or its threads race to load it
	return cmd
}

func pointSelects(clients int, options ...string) loadFunc {
	return func(p path) (int, time.Duration, error) {
		return report(sysbench(p, append(options, fmt.Sprint("--threads=", clients), "--percentile=99", "run")...), `queries: +(\d+)`, `99th percentile: +([\d.]+)`, "ms")
	}
}

func wrk(scheme, query string) loadFunc {
	return func(p path) (int, time.Duration, error) {
		url := p.url(query)
		if p.proxy != nil {
			url = scheme + strings.TrimPrefix(url, "http")
		}
		// A report with failed requests has a line about them after the count, and so does not match.
		return report(exec.Command("wrk", "-t1", "-c8", "--latency", fmt.Sprintf("-d%ds", *seconds), url), `(\d+) requests in .*\n(?: +Socket.*\n)?Requests`, ` 99% +(\S+)`, "")
	}
}

// report runs a load generator, and reads from its output how many statements it sent, and their p99 in a unit.
func report(cmd *exec.Cmd, count, latency, unit string) (int, time.Duration, error) {
	output, err := cmd.CombinedOutput()
	sent, slow := regexp.MustCompile(count).FindSubmatch(output), regexp.MustCompile(latency).FindSubmatch(output)
	if err != nil || sent == nil || slow == nil {
		return 0, 0, fmt.Errorf("%s: %s", cmd, output)
	}
	n, _ := strconv.Atoi(string(sent[1]))
	p99, err := time.ParseDuration(string(slow[1]) + unit)
	return n, p99, err
}

// drive runs clients for the length of a run. Each calls repeat with its one statement.
func drive(clients int, client func(repeat func(statement func() error) error) error) (int, time.Duration, error) {
	var all errgroup.Group
	var mu sync.Mutex
	var times []time.Duration
	end := time.Now().Add(time.Duration(*seconds) * time.Second)
	for range clients {
		all.Go(func() error {
			return client(func(statement func() error) (err error) {
				var own []time.Duration
				for start := time.Now(); err == nil && start.Before(end); start = time.Now() {
					err = statement()
					own = append(own, time.Since(start))
				}
				mu.Lock()
				defer mu.Unlock()
				times = append(times, own...)
				return err
			})
		})
	}
	if err := all.Wait(); err != nil {
		return 0, 0, err
	}
	slices.Sort(times)
	return len(times), times[len(times)*99/100], nil
}

func mysqlLoad(keepsConnection bool, statement func() string) loadFunc {
	return func(p path) (int, time.Duration, error) {
		return drive(16, func(repeat func(func() error) error) error {
			db, err := sql.Open("mysql", p.source())
			if err != nil {
				return err
			}
			defer db.Close()
			if !keepsConnection {
				db.SetMaxIdleConns(0)
			}
			return repeat(func() error { return db.QueryRow(statement()).Scan(new(string)) })
		})
	}
}

func nativeSelects(p path) (int, time.Duration, error) {
	return drive(8, func(repeat func(func() error) error) error {
		return native(p, func(c *ch.Client) error {
			return repeat(func() error {
				return c.Do(context.Background(), ch.Query{Body: "SELECT 1 AS n", Result: proto.Results{{Name: "n", Data: new(proto.ColUInt8)}}})
			})
		})
	})
}

func init() { studies["idle connections"] = func(b *bench) error { return b.withSluice(b.idle) } }

// idle measures what a MySQL connection holds once it has run a statement.
func (b *bench) idle() error {
	const count = 5000
	for i, p := range b.paths("mysql")[1:3] {
		db, err := sql.Open("mysql", p.source())
		if err != nil {
			return err
		}
		var held []*sql.Conn
		_, before, err := p.proxy.Usage()
		for err == nil && len(held) < count {
			var conn *sql.Conn
			if conn, err = db.Conn(context.Background()); err == nil {
				held, err = append(held, conn), conn.QueryRowContext(context.Background(), "SELECT c FROM sbtest1 WHERE id = 7").Scan(new(string))
			}
		}
		time.Sleep(time.Second) // a connection that has gone quiet is watched in another way
		_, after, _ := p.proxy.Usage()
		for _, conn := range held {
			_ = conn.Close()
		}
		if _ = db.Close(); err != nil {
			return err
		}
		fmt.Printf("%d idle connections, %s: %.1f KB each\n", count, []string{"HAProxy", "Sluice"}[i], float64(after-before)/count/1024)
	}
	return nil
}
