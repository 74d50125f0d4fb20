package main

import (
	"database/sql"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"sluice/integration/services"
)

func init() {
	studies["MySQL client on ClickHouse"] = func(b *bench) error { return b.withSluice(b.bridge) }
}

// bridge compares a million rows on their way to a MySQL client with the same rows as TSV over HTTP.
func (b *bench) bridge() error {
	const query = "SELECT * FROM shop.million"
	for _, statement := range []string{"CREATE DATABASE IF NOT EXISTS shop", `CREATE TABLE shop.million ORDER BY id AS SELECT number AS id, toInt32(cityHash64(number) % 100000) AS customer,
		toDateTime(1700000000 + number * 7) AS at, toDecimal64(cityHash64(number, 1) % 1000000 / 100, 2) AS price, toLowCardinality(['eu', 'us', 'apac'][number % 3 + 1]) AS region,
		if(number % 5 = 0, NULL, hex(sipHash128(number))) AS note FROM numbers(1000000)`} {
		if _, err := b.ClickHouse[0].Query(statement); err != nil {
			return err
		}
	}
	direct := path{b.backends["http"], "etl", services.ETLPassword, nil}
	bridged := path{b.sluice.Addresses["bridge"], "loader", services.Password, b.sluice.Process}
	// The client prints on one thread, so no server can make it faster than its own CPU time.
	var printing []time.Duration
	client := func(p path) (int, error) {
		cmd := exec.Command(b.Programs.MySQL, "--no-defaults", "--quick", "-h127.0.0.1", "-P"+services.Port(p.address), "-u"+p.user, "-p"+p.password, "--ssl-mode=DISABLED", "-e", query)
		units, err := feed(cmd, nil)
		if err == nil {
			printing = append(printing, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		}
		return units, err
	}
	ways := []struct {
		workload
		path
	}{
		{workload{name: "TSV over HTTP, to curl", run: func(p path) (int, error) { return feed(curl(p, ""), strings.NewReader(query+" FORMAT TSV")) }}, direct},
		{workload{name: "mysql --quick", run: client}, bridged},
		{workload{name: "go-sql-driver", run: func(p path) (int, error) { return drain(p, query) }}, bridged},
	}
	medians, err := inTurn(len(ways), func(i int) (sample, error) { return measure(ways[i].workload, ways[i].path) })
	if err != nil {
		return err
	}
	fmt.Printf("a million rows, %s: %v\n", ways[0].name, short(medians[0].wall))
	for i, m := range medians[1:] {
		fmt.Printf("a million rows, %s: %v, × %.2f; Sluice's CPU %v, peak %d MB\n", ways[i+1].name, short(m.wall), float64(m.wall)/float64(medians[0].wall), short(m.cpu), m.peak>>20)
	}
	fmt.Printf("a million rows, the mysql client's own CPU: %v\n", short(median(printing)))
	return nil
}

// drain reads a result with a client that prints nothing.
func drain(p path, query string) (int, error) {
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/", p.user, p.password, p.address))
	if err != nil {
		return 0, err
	}
	defer db.Close()
	_, err = db.Exec(query)
	return 1, err
}
