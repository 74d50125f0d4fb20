package main

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"sluice/integration/services"
)

// A workload has one of run and load. They return how many units of work they did: statements, or 1 for a transfer.
type workload struct {
	name, listener string
	run            func(path) (int, error)
	load           func(path) (units int, p99 time.Duration, err error)
	// before and after, if set, run once.
	before, after func() error
}

// rowSize is about the size of each row of a large result or INSERT.
const rowSize = 200

func rows() int { return *megabytes << 20 / rowSize }

var row = strings.Repeat("x", rowSize-1) + "\n"

// shortValues is a row of orders_sink, which has more tokens for its size.
const shortValues = "(1234567,1234.56,'name 1234567','2031-01-02 03:04:05',NULL)"

func (b *bench) workloads() []workload {
	result := fmt.Sprintf("SELECT concat(toString(number), '%s') AS s FROM numbers(%d)", row[8:rowSize-1], rows())
	mysqlResult := func(columns string, count int) func(path) (int, error) {
		return func(p path) (int, error) {
			return feed(b.mysql(p, "--quick", "--raw", "-e", fmt.Sprintf("SELECT %s FROM sbtest1 a, sbtest1 b LIMIT %d", columns, count)), nil)
		}
	}
	transfers := []struct {
		name, listener string
		run            func(path) (int, error)
	}{
		{"MySQL large result", "mysql", mysqlResult("a.id, a.c, a.pad, b.k", rows())},
		{"MySQL large result, narrow rows", "mysql", mysqlResult("a.id", 2*rows())},
		{"MySQL large result, wide rows", "mysql", mysqlResult("a.id"+strings.Repeat(", a.c", 100), rows()/60)},
		{"HTTP large result", "http", func(p path) (int, error) { return feed(curl(p, ""), strings.NewReader(result+" FORMAT RowBinary")) }},
		{"native large result", "native", func(p path) (int, error) {
			return 1, native(p, func(c *ch.Client) error {
				return c.Do(context.Background(), ch.Query{Body: result, Result: proto.Results{{Name: "s", Data: new(proto.ColStr)}},
					OnResult: func(context.Context, proto.Block) error { return nil }})
			})
		}},

		{"MySQL large LOAD DATA", "mysql", func(p path) (int, error) {
			return feed(b.mysql(p, "--local-infile", "-e", "LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE sink"), repeat(row))
		}},
		{"MySQL large INSERT, statements of 1 MB", "mysql", mysqlInserts("sink", "('"+row[5:]+"')", *megabytes)},
		{"MySQL large INSERT, short values", "mysql", mysqlInserts("orders_sink", shortValues, max(1, *megabytes/8))},
		{"HTTP large INSERT, TSV", "http", func(p path) (int, error) { return feed(curl(p, "INSERT+INTO+sink+FORMAT+TSV"), repeat(row)) }},
		{"HTTP large INSERT, VALUES", "http", func(p path) (int, error) { return feed(curl(p, "INSERT+INTO+sink+VALUES"), repeat("('"+row[5:]+"'),")) }},
		{"HTTP large INSERT, short VALUES", "http", func(p path) (int, error) {
			return feed(curl(p, "INSERT+INTO+orders_sink+VALUES"), repeat(shortValues+","))
		}},
		{"native large INSERT", "native", nativeInsert},
	}
	all := b.statementWorkloads()
	for _, t := range transfers {
		all = append(all, workload{name: t.name, listener: t.listener, run: t.run})
	}
	// This one leaves its policies behind.
	return append(all, workload{name: "MySQL point select, 1,000 policies", listener: "mysql", load: pointSelects(16, asText), before: b.addPolicies})
}

// mysqlInserts sends so many statements of 1 MB.
func mysqlInserts(table, values string, count int) func(path) (int, error) {
	statement := "INSERT INTO " + table + " VALUES " + values + strings.Repeat(","+values, 1<<20/(len(values)+1))
	return func(p path) (int, error) {
		db, err := sql.Open("mysql", p.source())
		if err != nil {
			return 0, err
		}
		defer db.Close()
		for i := 0; i < count && err == nil; i++ {
			_, err = db.Exec(statement)
		}
		return 1, err
	}
}

func (b *bench) mysql(p path, args ...string) *exec.Cmd {
	return exec.Command(b.Programs.MySQL, append([]string{"--no-defaults", "-h127.0.0.1", "-P" + services.Port(p.address), "-u" + p.user, "-p" + p.password,
		"--ssl-mode=DISABLED", "--get-server-public-key", "-Dshop"}, args...)...)
}

func (p path) url(query string) string {
	return fmt.Sprintf("http://%s/?user=%s&password=%s&async_insert=0&query=%s", p.address, p.user, p.password, query)
}

func curl(p path, query string) *exec.Cmd {
	return exec.Command("curl", "-sS", "--fail", "--noproxy", "*", "-X", "POST", "-T", "-", "-H", "Expect:", p.url(query))
}

// feed runs a client on some input, and discards its output.
func feed(cmd *exec.Cmd, input io.Reader) (int, error) {
	var complaints bytes.Buffer
	cmd.Stdin, cmd.Stderr = input, &complaints
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("%w: %s", err, &complaints)
	}
	return 1, nil
}

func repeat(line string) io.Reader {
	block := strings.Repeat(line, 1<<20/len(line))
	blocks := make([]io.Reader, *megabytes)
	for i := range blocks {
		blocks[i] = strings.NewReader(block)
	}
	return io.MultiReader(blocks...)
}

func native(p path, use func(*ch.Client) error) error {
	c, err := ch.Dial(context.Background(), ch.Options{Address: p.address, User: p.user, Password: p.password})
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

func nativeInsert(p path) (int, error) {
	const blockRows = 50_000
	var block proto.ColStr
	for range blockRows {
		block.Append(row)
	}
	left := rows() / blockRows
	return 1, native(p, func(c *ch.Client) error {
		return c.Do(context.Background(), ch.Query{Body: "INSERT INTO sink VALUES", Input: proto.Input{{Name: "s", Data: &block}},
			Settings: []ch.Setting{ch.SettingInt("async_insert", 0)},
			OnInput: func(context.Context) error {
				if left--; left <= 0 {
					block.Reset()
					return io.EOF
				}
				return nil
			}})
	})
}
