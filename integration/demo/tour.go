package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"sluice/integration/services"
)

type tour struct {
	*services.Stack
	gateway *services.Sluice
}

// A part shows one thing that Sluice does.
type part struct {
	title string
	steps []func() error
}

// laterParts are those that the other files add.
var laterParts []func(*tour) part

const columns = "uid UInt32, date DateTime, revenue UInt32"

func (t *tour) run() error {
	if err := t.S3.Put("in/orders.csv", "60333391,2021-08-04 11:26:01,89\n38826285,2021-08-03 10:47:29,27\n"); err != nil {
		return err
	}
	parts := []part{
		{"A loader with no storage key loads a CSV and exports it again", []func() error{
			t.loader("CREATE TABLE orders (" + columns + ") ENGINE = MergeTree ORDER BY date"),
			t.loader("INSERT INTO orders SELECT * FROM s3('s3://test/in/orders.csv', 'CSV', '" + columns + "')"),
			t.loader("INSERT INTO FUNCTION s3('s3://test/exports/orders.parquet') SELECT * FROM orders"),
			t.loader("SELECT * FROM s3('s3://test/exports/orders.parquet')"),
		}},
		{"A grant is the limit, also by way of a table", []func() error{
			t.refused("loader", "SELECT * FROM s3('s3://test/in/../payroll.csv')"),
			t.loader("CREATE TABLE incoming (" + columns + ") ENGINE = S3('s3://test/in/*.csv', 'CSV')"),
			t.refused("ana", "SELECT count() FROM incoming"),
		}},
		{"The key is rotated in Vault and the old one revoked; the table carries on", []func() error{
			t.rotate,
			t.loader("SELECT count() FROM incoming"),
		}},
		{"Kafka gets its login from Vault too (the broker is a stand-in)", []func() error{
			t.loader("CREATE TABLE queue (uid UInt32) ENGINE = Kafka SETTINGS kafka_broker_list = '" + t.Kafka.Address +
				"', kafka_topic_list = 'lineorder', kafka_group_name = 'etl-1', kafka_format = 'CSV', kafka_flush_interval_ms = 200, kafka_auto_offset_reset = 'earliest'"),
			t.loader("CREATE MATERIALIZED VIEW consumed ENGINE = Memory AS SELECT * FROM queue"),
			t.produce,
			t.loader("SELECT * FROM consumed"),
		}},
		{"On MySQL, users log in to Sluice and share a backend account", []func() error{
			t.mysql("ana", "SELECT VERSION(), CURRENT_USER()"),
			t.mysql("loader", "SHOW CREDENTIALS"),
		}},
	}
	for _, more := range laterParts {
		parts = append(parts, more(t))
	}
	for _, part := range parts {
		fmt.Printf("\n== %s\n", part.title)
		for _, step := range part.steps {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return nil
}

func show(label, text string) {
	fmt.Printf("  %-9s %s\n", label, strings.ReplaceAll(cmp.Or(strings.TrimSpace(text), "Ok."), "\n", "\n            "))
}

// send runs a statement over HTTP. What the backend received is read from the backend's own log.
func (t *tour) send(user, sql string) error {
	id := rand.Text()
	result, err := services.Fetch(http.MethodPost, fmt.Sprintf("http://%s/?user=%s&password=%s&query_id=%s", t.gateway.Addresses["http"], user, services.Password, id),
		strings.NewReader(sql), nil)
	log, unread := os.ReadFile(filepath.Join(t.ClickHouse[0].Dir, "server.log"))
	received := "nothing"
	if found := regexp.MustCompile(`\{` + id + `\} <Debug> executeQuery: \(from [^)]*\) (?:\(query[^)]*\) )?(.*) \(stage:`).FindSubmatch(log); found != nil {
		received = string(found[1])
	}
	fmt.Println()
	show(user+">", sql)
	show("backend:", received)
	show("result:", result)
	return errors.Join(err, unread)
}

func (t *tour) loader(sql string) func() error {
	return func() error { return t.send("loader", sql) }
}

func (t *tour) refused(user, sql string) func() error {
	return func() error {
		if t.send(user, sql) == nil {
			return errors.New("that should have been refused")
		}
		return nil
	}
}

func (t *tour) mysql(user, sql string) func() error {
	return func() error {
		plan, err := t.gateway.Command("explain", "--backend", "shop", "--user", user, sql).Output()
		if err != nil {
			return err
		}
		result, err := exec.Command(t.Programs.MySQL, "--no-defaults", "-h127.0.0.1", "-P"+services.Port(t.gateway.Addresses["mysql"]),
			"-u"+user, "-p"+services.Password, "--table", "-e", sql).Output()
		_, received, _ := strings.Cut(string(plan), ": ")
		if len(received) > 100 {
			received = received[:100] + " ..."
		}
		fmt.Println()
		show(user+">", sql)
		show("backend:", received)
		show("result:", string(result))
		return err
	}
}

var firstKey, secondKey = services.Key{ID: "FIRSTKEY", Secret: rand.Text()}, services.Key{ID: "SECONDKEY", Secret: rand.Text()}

func issue(stack *services.Stack, key services.Key) error {
	if err := stack.S3.Accept(key); err != nil {
		return err
	}
	return stack.Vault.Put("lake", key.Fields())
}

func (t *tour) rotate() error {
	if err := issue(t.Stack, secondKey); err != nil {
		return err
	}
	if err := await(func() bool { return strings.Contains(t.gateway.Log(), "new keys are in use") }); err != nil {
		return err
	}
	return t.S3.Revoke(firstKey)
}

func (t *tour) produce() error {
	if err := t.Kafka.Produce("lineorder", "70246093"); err != nil {
		return err
	}
	return await(func() bool {
		rows, _ := t.ClickHouse[0].Query("SELECT * FROM consumed")
		return rows != ""
	})
}

func await(happened func() bool) error {
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("the tour gave up waiting")
		}
	}
	return nil
}
