package main

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

type bench struct {
	*services.Stack
	sluice  *services.Sluice
	haproxy *services.Process
	// backends and relays hold the addresses of the servers and of HAProxy, by listener.
	backends, relays map[string]string
}

// secure names the listener whose clients speak TLS to the proxy. The direct path to it has no TLS.
const secure = "https"

func (b *bench) startHAProxy() (err error) {
	b.backends = map[string]string{"mysql": b.MySQL.Address, "native": b.ClickHouse[0].Native, "http": b.ClickHouse[0].HTTP, secure: b.ClickHouse[0].HTTP}
	pem := filepath.Join(b.Dir, "bench.pem")
	if _, err := feed(exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=bench", "-keyout", pem+".key", "-out", pem), nil); err != nil {
		return err
	}
	config := "global\n maxconn 6000\ndefaults\n mode tcp\n timeout connect 5s\n timeout client 10m\n timeout server 10m\n"
	b.relays = map[string]string{}
	for name, address := range b.backends {
		b.relays[name] = services.FreeAddress()
		config += fmt.Sprintf("listen %s\n bind %s %s\n server only %s\n", name, b.relays[name], map[string]string{secure: "ssl crt " + pem}[name], address)
	}
	if err := services.WriteFiles(b.Dir, map[string]string{"haproxy.cfg": config}); err != nil {
		return err
	}
	b.haproxy, err = services.Start(exec.Command("haproxy", "-f", "haproxy.cfg"), b.Dir, services.Accepts(b.relays["http"]))
	return err
}

// setUp makes the tables, and a gateway with an audit log, metrics, and a row policy on each backend.
func (b *bench) setUp() (err error) {
	listener := fmt.Sprintf("listeners:\n  - {protocol: clickhouse-http, address: @@%s, backend: events, tls: {cert: %s, key: %[2]s.key}}\n", secure, filepath.Join(b.Dir, "bench.pem"))
	if b.sluice, err = b.ConfigureSluice(filepath.Join(b.Dir, "sluice-config"), "audit: audit.jsonl\n"+strings.Replace(b.Config(), "listeners:\n", listener, 1)); err != nil {
		return err
	}
	for _, statement := range []string{"CREATE TABLE sink (s String) ENGINE = Null",
		"CREATE TABLE orders_sink (id Int32, price Decimal(10, 2), name String, at DateTime, note Nullable(String)) ENGINE = Null",
		"CREATE TABLE guarded ENGINE = MergeTree ORDER BY id AS SELECT number AS id, 1 AS k FROM numbers(100000)"} {
		if _, err := b.ClickHouse[0].Query(statement); err != nil {
			return err
		}
	}
	if _, err := b.MySQL.Root.Exec(`CREATE TABLE sink (s LONGTEXT) ENGINE = BLACKHOLE; SET GLOBAL max_connections = 6000;
		CREATE TABLE orders_sink (id int, price decimal(10, 2), name varchar(40), at datetime, note text) ENGINE = BLACKHOLE`); err != nil {
		return err
	}
	if _, err := sysbench(path{address: b.MySQL.Address, user: "etl", password: services.ETLPassword}, "prepare").Output(); err != nil {
		return err
	}
	if err := b.awaitPeers(); err != nil {
		return err
	}
	return b.withSluice(func() error {
		admin := path{address: b.sluice.Addresses["http"], user: "dbadmin", password: services.Password}
		if _, err := feed(curl(admin, ""), strings.NewReader("CREATE ACCESS POLICY ON guarded FOR ROWS WHERE k >= 0 ENABLE")); err != nil {
			return err
		}
		return b.protect("sbtest1")
	})
}

// protect gives tables a row policy that hides nothing, but that only the backend can evaluate.
func (b *bench) protect(tables ...string) error {
	db, err := sql.Open("mysql", path{address: b.sluice.Addresses["mysql"], user: "dbadmin", password: services.Password}.source())
	if err != nil {
		return err
	}
	defer db.Close()
	var all errgroup.Group
	all.SetLimit(16) // they share their readings of the schema
	for _, table := range tables {
		all.Go(func() error {
			_, err := db.Exec("CREATE ACCESS POLICY ON " + table + " FOR ROWS WHERE k >= 0 ENABLE")
			return err
		})
	}
	return all.Wait()
}

func (b *bench) addPolicies() error {
	tables := make([]string, 1000)
	for i := range tables {
		tables[i] = fmt.Sprint("protected", i)
		if _, err := b.MySQL.Root.Exec("CREATE TABLE " + tables[i] + " (k int) ENGINE = BLACKHOLE"); err != nil {
			return err
		}
	}
	start := time.Now()
	err := b.protect(tables...)
	fmt.Printf("setting %d policies: %v\n", len(tables), short(time.Since(start)))
	return err
}

func addPeer(flag string) error {
	parts := append(strings.Split(flag, ","), "", "")
	process, err := strconv.Atoi(parts[2])
	if err != nil || !slices.Contains([]string{"mysql", "native", "http"}, parts[0]) {
		return errors.New("it is not LISTENER,ADDRESS,PID")
	}
	peers[parts[0]] = path{parts[1], "etl", services.ETLPassword, pid(process)}
	return nil
}

// awaitPeers waits until each has been pointed at its backend, whose address is new in each run.
func (b *bench) awaitPeers() error {
	for _, listener := range slices.Sorted(maps.Keys(peers)) {
		log.Printf("Point the %s peer at %s, with the user etl and the password %s on both sides, and press Enter", listener, b.backends[listener], services.ETLPassword)
		_, _ = fmt.Scanln() // any line will do
		if err := services.Accepts(peers[listener].address)(); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) paths(listener string) []path {
	paths := []path{
		{b.backends[listener], "etl", services.ETLPassword, nil},
		{b.relays[listener], "etl", services.ETLPassword, b.haproxy},
		{b.sluice.Addresses[listener], "loader", services.Password, b.sluice.Process},
	}
	if other, ok := peers[listener]; ok {
		return append(paths, other)
	}
	return paths
}

// withSluice gives do a gateway of its own, so that the peak of memory is that of do's work.
func (b *bench) withSluice(do func() error) error {
	if err := b.sluice.Start(); err != nil {
		return err
	}
	defer func() { b.sluice.Drain() }()
	return do()
}
