package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	externalrows "sluice/external/rows"
	"sluice/external/tunnel"
	"sluice/integration/maxcompute"
	"sluice/integration/services"
)

func init() { studies["tunnel"] = (*bench).tunnel }

const (
	salesOnClickHouse = "(shop_name String, customer_id String, total_price Float64, id Int64, at DateTime)"
	salesOnMySQL      = "(shop_name varchar(40), customer_id varchar(40), total_price double, id bigint, at datetime)"
)

func sales(count int) *maxcompute.Table {
	return &maxcompute.Table{
		Columns: []maxcompute.Column{{Name: "shop_name", Type: "string"}, {Name: "customer_id", Type: "string"},
			{Name: "total_price", Type: "double"}, {Name: "id", Type: "bigint"}, {Name: "at", Type: "datetime"}},
		Partitions: map[string]maxcompute.Rows{"": {Count: count, At: func(i int) []maxcompute.Value {
			mixed := int(uint32(i) * 2654435761)
			return []maxcompute.Value{"shop " + strconv.Itoa(mixed%5000), "customer-" + strconv.Itoa(mixed), float64(mixed%100000) / 100, i, 1e12 + i*1000}
		}}},
	}
}

// tunnel compares the decoding of one range with each backend's own insert of the same rows,
// and then Sluice's memory for a copy of those rows and of ten times as many.
func (b *bench) tunnel() error {
	server, credential, err := b.StartMaxCompute()
	if err != nil {
		return err
	}
	defer server.Stop()
	count := *megabytes * 1_000_000 / 1024
	server.Put("test_project.sales", sales(count))
	if _, err := b.ClickHouse[0].Query("CREATE TABLE tunnel_sales " + salesOnClickHouse + " ENGINE = MergeTree ORDER BY customer_id"); err != nil {
		return err
	}
	if _, err := b.MySQL.Root.Exec("CREATE TABLE tunnel_sales " + salesOnMySQL); err != nil {
		return err
	}
	if err := b.tunnelRates(server, count); err != nil {
		return err
	}
	gateway, err := b.ConfigureSluice(filepath.Join(b.Dir, "tunnel-config"), services.WithCredential(b.Config(), credential))
	if err != nil {
		return err
	}
	for _, backend := range []string{"ClickHouse", "MySQL"} {
		var peaks []int
		for _, count := range []int{count, 10 * count} {
			server.Put("test_project.sales", sales(count))
			s, err := b.tunnelCopy(gateway, backend)
			if err != nil {
				return err
			}
			peaks = append(peaks, s.peak)
			fmt.Printf("tunnel, %d rows into %s: %v, Sluice's CPU %v, peak %d MB\n", count, backend, short(s.wall), short(s.cpu), s.peak>>20)
		}
		fmt.Printf("tunnel, peak with ten times the rows into %s: × %.2f\n", backend, float64(peaks[1])/float64(peaks[0]))
	}
	return nil
}

func (b *bench) tunnelRates(server *maxcompute.Server, count int) error {
	var text bytes.Buffer
	decode := func(transport replay, each func(externalrows.Row)) error { return readSales(server, transport, each) }
	compressed, plain := replay{}, replay{}
	err := decode(compressed, func(row externalrows.Row) { text.Write(append(bytes.Join(row, []byte("\t")), '\n')) })
	server.Set(maxcompute.Options{Encoding: "identity"})
	err = errors.Join(err, decode(plain, func(externalrows.Row) {}))
	if server.Set(maxcompute.Options{}); err != nil {
		return err
	}
	ways := []func() error{
		func() error { return decode(compressed, func(externalrows.Row) {}) },
		func() error { return decode(plain, func(externalrows.Row) {}) },
		func() error {
			_, err := services.Fetch(http.MethodPost, "http://"+b.ClickHouse[0].HTTP+"/?query=INSERT+INTO+tunnel_sales+FORMAT+TSV", bytes.NewReader(text.Bytes()), nil)
			return err
		},
		func() error {
			_, err := feed(b.tunnelMySQL(path{address: b.MySQL.Address, user: "etl", password: services.ETLPassword},
				"LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE tunnel_sales"), bytes.NewReader(text.Bytes()))
			return err
		},
	}
	medians, err := inTurn(len(ways), func(i int) (sample, error) { return timed(ways[i]) })
	if err != nil {
		return err
	}
	clickhouse, mysql := medians[2].wall, medians[3].wall
	for i, stream := range []string{"compressed", "uncompressed"} {
		fmt.Printf("tunnel, decoding one %s range of %d rows: %v, × %.2f ClickHouse's insert (%v), × %.2f MySQL's (%v)\n", stream, count,
			short(medians[i].wall), float64(medians[i].wall)/float64(clickhouse), short(clickhouse), float64(medians[i].wall)/float64(mysql), short(mysql))
	}
	return nil
}

func (b *bench) tunnelMySQL(p path, sql string) *exec.Cmd {
	return exec.Command(b.Programs.MySQL, "--no-defaults", "-h127.0.0.1", "-P"+services.Port(p.address), "-u"+p.user, "-p"+p.password,
		"--ssl-mode=DISABLED", "--local-infile", "shop", "-e", sql)
}

// tunnelCopy starts the gateway afresh, so that the peak of memory is that of one copy.
func (b *bench) tunnelCopy(gateway *services.Sluice, backend string) (sample, error) {
	if err := gateway.Start(); err != nil {
		return sample{}, err
	}
	defer gateway.Drain()
	p := path{gateway.Addresses["http"], "loader", services.Password, gateway.Process}
	create := "CREATE TABLE IF NOT EXISTS tunnel_source " + salesOnClickHouse + " ENGINE = MaxCompute('', 'test_project', 'sales', '')"
	send := func(sql string) (int, error) { return feed(curl(p, ""), strings.NewReader(sql)) }
	if backend == "MySQL" {
		p.address = gateway.Addresses["mysql"]
		create = "CREATE TABLE IF NOT EXISTS tunnel_source " + salesOnMySQL + ` ENGINE='ODPS' TABLE_PROPERTIES='{"project_name":"test_project", "table_name":"sales"}'`
		send = func(sql string) (int, error) { return feed(b.tunnelMySQL(p, sql), nil) }
	}
	for _, sql := range []string{create, "TRUNCATE TABLE tunnel_sales"} {
		if _, err := send(sql); err != nil {
			return sample{}, err
		}
	}
	return measure(workload{run: func(path) (int, error) { return send("INSERT INTO tunnel_sales SELECT * FROM tunnel_source") }}, p)
}

// readSales reads the whole table as one range.
func readSales(server *maxcompute.Server, transport http.RoundTripper, each func(externalrows.Row)) error {
	var columns []*externalrows.Column
	for column := range strings.SplitSeq(strings.Trim(salesOnClickHouse, "()"), ", ") {
		name, declared, _ := strings.Cut(column, " ")
		t, _ := externalrows.ClickHouseType(declared)
		columns = append(columns, &externalrows.Column{Name: name, Type: t})
	}
	ctx, client := context.Background(), &tunnel.Client{Endpoint: server.Tunnel, Transport: transport, Redact: func(tunnel.Keys, []byte) {},
		Keys: func(context.Context) (tunnel.Keys, error) { return tunnel.Keys(services.WarehouseKey), nil }}
	session, err := client.Download(ctx, tunnel.Table{Project: "test_project", Name: "sales"}, nil)
	if err != nil {
		return err
	}
	selection, err := session.Select(columns)
	if err != nil {
		return err
	}
	for reader := selection.Read(ctx, 0, session.Rows); ; {
		row, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		each(row)
	}
}

// A replay keeps each reply and gives it again, so that the server's work is not measured.
type replay map[string]recording

type recording struct {
	http.Response
	body []byte
}

func (r replay) RoundTrip(request *http.Request) (*http.Response, error) {
	kept, known := r[request.URL.String()]
	if !known {
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if kept.body, err = io.ReadAll(response.Body); err != nil {
			return nil, err
		}
		kept.Response = *response
		r[request.URL.String()] = kept
	}
	kept.Body = io.NopCloser(bytes.NewReader(kept.body))
	return &kept.Response, nil
}
