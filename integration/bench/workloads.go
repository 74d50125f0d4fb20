package main

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

// A workload returns how many units of work it did: statements, or 1 for a transfer.
type workload struct {
	name, listener string
	run            func(path) (int, error)
}

// rowSize is about the size of each row of a large result or INSERT.
const rowSize = 200

func rows() int { return *megabytes << 20 / rowSize }

var row = strings.Repeat("x", rowSize-1) + "\n"

func (b *bench) prepare() error {
	if _, err := b.ClickHouse[0].Query("CREATE TABLE sink (s String) ENGINE = Null"); err != nil {
		return err
	}
	if _, err := b.MySQL.Root.Exec("CREATE TABLE sink (s LONGTEXT) ENGINE = BLACKHOLE"); err != nil {
		return err
	}
	_, err := sysbench(path{address: b.MySQL.Address, user: "etl", password: services.ETLPassword}, "prepare").Output()
	return err
}

func (b *bench) workloads() []workload {
	result := fmt.Sprintf("SELECT concat(toString(number), '%s') AS s FROM numbers(%d)", row[8:rowSize-1], rows())
	return []workload{
		{"MySQL point select, text", "mysql", func(p path) (int, error) { return count(sysbench(p, "--db-ps-mode=disable", "run"), `queries: +(\d+)`) }},
		{"MySQL point select, prepared", "mysql", func(p path) (int, error) { return count(sysbench(p, "run"), `queries: +(\d+)`) }},
		{"HTTP SELECT 1", "http", func(p path) (int, error) {
			return count(exec.Command("wrk", "-t1", "-c8", fmt.Sprintf("-d%ds", *seconds), p.url("SELECT+1")), `(\d+) requests in .*\n(?: +Socket.*\n)?Requests`)
		}},
		{"native SELECT 1", "native", nativeSelects},

		{"MySQL large result", "mysql", func(p path) (int, error) {
			return feed(exec.Command(b.Programs.MySQL, "--no-defaults", "-h127.0.0.1", "-P"+services.Port(p.address), "-u"+p.user, "-p"+p.password, "--ssl-mode=DISABLED", "--quick", "--raw", "shop",
				"-e", fmt.Sprintf("SELECT a.id, a.c, a.pad, b.k FROM sbtest1 a, sbtest1 b LIMIT %d", rows())), nil)
		}},
		{"HTTP large result", "http", func(p path) (int, error) { return feed(curl(p, ""), strings.NewReader(result+" FORMAT RowBinary")) }},
		{"native large result", "native", func(p path) (int, error) {
			return 1, native(p, func(c *ch.Client) error {
				return c.Do(context.Background(), ch.Query{Body: result, Result: proto.Results{{Name: "s", Data: new(proto.ColStr)}},
					OnResult: func(context.Context, proto.Block) error { return nil }})
			})
		}},

		{"MySQL large LOAD DATA", "mysql", func(p path) (int, error) {
			return feed(exec.Command(b.Programs.MySQL, "--no-defaults", "-h127.0.0.1", "-P"+services.Port(p.address), "-u"+p.user, "-p"+p.password, "--ssl-mode=DISABLED", "--local-infile", "shop",
				"-e", "LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE sink"), repeat(row))
		}},
		{"MySQL large INSERT, one statement", "mysql", func(p path) (int, error) {
			db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/shop?maxAllowedPacket=0&multiStatements=true", p.user, p.password, p.address))
			if err != nil {
				return 0, err
			}
			defer db.Close()
			value := "('" + strings.Repeat("x", 1<<20) + "')"
			_, err = db.Exec("INSERT INTO sink VALUES " + value + strings.Repeat(","+value, min(*megabytes, 1000)-1)) // MySQL takes up to 1 GB
			return 1, err
		}},
		{"HTTP large INSERT, TSV", "http", func(p path) (int, error) { return feed(curl(p, "INSERT+INTO+sink+FORMAT+TSV"), repeat(row)) }},
		{"HTTP large INSERT, VALUES", "http", func(p path) (int, error) { return feed(curl(p, "INSERT+INTO+sink+VALUES"), repeat("('"+row[5:]+"'),")) }},
		{"native large INSERT", "native", nativeInsert},
	}
}

func (p path) url(query string) string {
	return fmt.Sprintf("http://%s/?user=%s&password=%s&async_insert=0&query=%s", p.address, p.user, p.password, query)
}

func curl(p path, query string) *exec.Cmd {
	return exec.Command("curl", "-sS", "--fail", "--noproxy", "*", "-X", "POST", "-T", "-", "-H", "Expect:", p.url(query))
}

func sysbench(p path, args ...string) *exec.Cmd {
	cmd := exec.Command("sysbench", append([]string{"oltp_point_select", "--mysql-host=127.0.0.1", "--mysql-port=" + services.Port(p.address), "--mysql-user=" + p.user,
		"--mysql-password=" + p.password, "--mysql-db=shop", "--table-size=100000", "--threads=16", fmt.Sprint("--time=", *seconds)}, args...)...)
	cmd.Env = append(os.Environ(), "LIBMYSQL_PLUGINS=caching_sha2_password") // or its threads race to load it
	return cmd
}

// count runs a load generator, and reads from its report how many statements it sent.
func count(cmd *exec.Cmd, pattern string) (int, error) {
	report, err := cmd.CombinedOutput()
	found := regexp.MustCompile(pattern).FindSubmatch(report)
	if err != nil || found == nil {
		return 0, fmt.Errorf("%s: %s", cmd, report)
	}
	return strconv.Atoi(string(found[1]))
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

func nativeSelects(p path) (int, error) {
	var sent atomic.Int64
	var clients errgroup.Group
	end := time.Now().Add(time.Duration(*seconds) * time.Second)
	for range 8 {
		clients.Go(func() error {
			return native(p, func(c *ch.Client) (err error) {
				for ; err == nil && time.Now().Before(end); sent.Add(1) {
					err = c.Do(context.Background(), ch.Query{Body: "SELECT 1 AS n", Result: proto.Results{{Name: "n", Data: new(proto.ColUInt8)}}})
				}
				return err
			})
		})
	}
	err := clients.Wait()
	return int(sent.Load()), err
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
