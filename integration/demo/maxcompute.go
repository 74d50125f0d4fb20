package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sluice/integration/maxcompute"
	"sluice/integration/services"
)

func init() { laterParts = append(laterParts, (*tour).maxCompute) }

func (t *tour) maxCompute() part {
	var server *maxcompute.Server
	start := func() (err error) {
		server, err = t.startMaxCompute()
		return err
	}
	fault := func(o maxcompute.Options, what string) func() error {
		return func() error {
			server.Set(o)
			fmt.Printf("\n  (%s)\n", what)
			return nil
		}
	}
	return part{"Stock ClickHouse and MySQL read MaxCompute, with no keys (the service is a stand-in)", []func() error{
		start,
		t.loader("CREATE TABLE odps_sales (shop String, total Float64) ENGINE = MaxCompute('', 'test_project', 'sales', 'ds=2031-02-03')"),
		fault(maxcompute.Options{Fault: maxcompute.Reset, Row: 1234, Times: 1}, "the connection will break in the middle of a row"),
		t.loader("SELECT shop, count(), sum(total) FROM odps_sales GROUP BY shop ORDER BY shop"),
		fault(maxcompute.Options{Fault: maxcompute.FlippedBit, Row: 1234, Times: 1}, "one bit will change on the way"),
		t.refused("loader", "SELECT sum(total) FROM odps_sales"),
		t.mysql("loader", `CREATE TABLE shop.odps_sales (shop varchar, total double, ds date) ENGINE='ODPS' `+
			`TABLE_PROPERTIES='{"project_name":"test_project", "table_name":"sales", "partition_column":"ds"}'`),
		t.mysql("loader", "SELECT ds, count(*), sum(total) FROM shop.odps_sales WHERE ds > '2031-02-03' GROUP BY ds"),
	}}
}

// startMaxCompute starts the stand-in, for as long as the demo runs, and has the gateway reload with a credential for it.
func (t *tour) startMaxCompute() (*maxcompute.Server, error) {
	server, credential, err := t.StartMaxCompute()
	if err != nil {
		return nil, err
	}
	day := maxcompute.Rows{Count: 10000, At: func(i int) []maxcompute.Value {
		return []maxcompute.Value{[]string{"books", "tea"}[i%2], float64(i % 100)}
	}}
	server.Put("test_project.sales", &maxcompute.Table{
		Columns:    []maxcompute.Column{{Name: "shop", Type: "string"}, {Name: "total", Type: "double"}},
		Keys:       []maxcompute.Column{{Name: "ds", Type: "string"}},
		Partitions: map[string]maxcompute.Rows{"ds=2031-02-03": day, "ds=2031-02-04": day},
	})
	config, err := os.ReadFile(filepath.Join(t.gateway.Dir, "sluice.yaml"))
	if err == nil {
		err = services.WriteFiles(t.gateway.Dir, map[string]string{"sluice.yaml": services.WithCredential(string(config), credential)})
	}
	if err != nil {
		return nil, err
	}
	t.gateway.Signal(syscall.SIGHUP)
	return server, await(func() bool {
		list, _ := services.Fetch(http.MethodPost, "http://"+t.gateway.Addresses["http"]+"/?user=loader&password="+services.Password, strings.NewReader("SHOW CREDENTIALS"), nil)
		return strings.Contains(list, "warehouse")
	})
}
