package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"sluice/integration/services"
	"sluice/sqltext"
)

var tableRows = flag.Int("rows", 1_000_000, "rows of the table that transfers move; ten times as many show their memory")

func init() {
	studies["transfers, MySQL"] = func(b *bench) error { return b.transfers((*mover).onMySQL) }
	studies["transfers, ClickHouse"] = func(b *bench) error { return b.transfers((*mover).onClickHouse) }
	studies["transfers, memory"] = func(b *bench) error { return b.transfers((*mover).memory) }
}

// A mover compares Sluice's transfers with other ways to move the same rows. It keeps the first error.
type mover struct {
	*bench
	err error
}

const (
	// A row is about 190 bytes, like sysbench's.
	moved          = "(id int, k int, c varchar(120), pad varchar(60))"
	movedStructure = "id Int32, k Int32, c String, pad String"
	digits         = "arrayStringConcat(arrayMap(i -> leftPad(toString(cityHash64(number, i) %% 100000000000), 11, '0'), range(%d, %d)), '-')"
)

func (b *bench) transfers(study func(*mover)) error {
	m := &mover{bench: b}
	m.clickhouse("CREATE TABLE IF NOT EXISTS moved ENGINE = MergeTree ORDER BY id EMPTY AS SELECT * FROM null('" + movedStructure + "')")()
	if count, _ := b.ClickHouse[0].Query("SELECT count() FROM moved"); count == "0\n" {
		m.clickhouse(fmt.Sprintf("INSERT INTO moved SELECT number + 1, cityHash64(number) %% 1000000, "+digits+", "+digits+" FROM numbers(%d)", 0, 10, 10, 15, *tableRows))()
		m.clickhouse("INSERT INTO FUNCTION " + m.s3("source/moved.csv", "CSV") + " SELECT * FROM moved")()
		m.mysql("CREATE TABLE moved (id int PRIMARY KEY, k int, c char(120), pad char(60)); CREATE TABLE loaded LIKE moved")()
		m.pipeIn("moved")()
	}
	if m.err != nil {
		return m.err
	}
	return b.withSluice(func() error {
		study(m)
		return m.err
	})
}

func (m *mover) step(do func() error) func() {
	return func() {
		if m.err == nil {
			m.err = do()
		}
	}
}

func (m *mover) s3(name, format string) string {
	quote := sqltext.ClickHouse.Quote
	return fmt.Sprintf("s3('%s/%s/exports/%s', %s, %s, '%s', '%s')", m.S3.URL, services.Bucket, name, quote(services.RootKey.ID), quote(services.RootKey.Secret), format, movedStructure)
}

func (m *mover) clickhouse(sql string) func() {
	return m.step(func() error {
		_, err := services.Fetch("POST", "http://"+m.ClickHouse[0].HTTP+"/?s3_truncate_on_insert=1", strings.NewReader(sql), nil)
		return err
	})
}

func (m *mover) overHTTP(sql string) func() {
	return m.step(func() error {
		_, err := services.Fetch("POST", fmt.Sprintf("http://%s/?user=loader&password=%s", m.sluice.Addresses["http"], services.Password), strings.NewReader(sql), nil)
		return err
	})
}

func (m *mover) client(address, user, password string) string {
	return fmt.Sprintf("%s --no-defaults -h127.0.0.1 -P%s -u%s -p%s --ssl-mode=DISABLED --get-server-public-key --local-infile --quick shop", m.Programs.MySQL, services.Port(address), user, password)
}

// shell runs a pipeline in which $SQL is a statement, and lake: is the store for rclone.
func (m *mover) shell(pipeline, sql string) func() {
	return m.step(func() error {
		cmd := exec.Command("bash", "-o", "pipefail", "-c", pipeline)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SQL=" + sql, "RCLONE_CONFIG=" + os.DevNull, "RCLONE_CONFIG_LAKE_TYPE=s3", "RCLONE_CONFIG_LAKE_PROVIDER=Other",
			"RCLONE_CONFIG_LAKE_ENDPOINT=" + m.S3.URL, "RCLONE_CONFIG_LAKE_ACCESS_KEY_ID=" + services.RootKey.ID, "RCLONE_CONFIG_LAKE_SECRET_ACCESS_KEY=" + services.RootKey.Secret}
		_, err := feed(cmd, nil)
		return err
	})
}

func (m *mover) mysql(sql string) func() {
	return m.shell(m.client(m.MySQL.Address, "etl", services.ETLPassword)+` -e "$SQL"`, sql)
}

func (m *mover) overMySQL(sql string) func() {
	return m.shell(m.client(m.sluice.Addresses["mysql"], "loader", services.Password)+` -e "$SQL"`, sql)
}

func (m *mover) pipeIn(table string) func() {
	return m.shell("rclone cat lake:"+services.Bucket+"/exports/source/moved.csv | "+m.client(m.MySQL.Address, "etl", services.ETLPassword)+` -e "$SQL"`,
		"LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE "+table+` FIELDS TERMINATED BY ',' ENCLOSED BY '"'`)
}

// race runs Sluice's way and another in turn, each after before, and prints their medians.
func (m *mover) race(what, other string, before, theirs, ours func()) {
	medians, err := inTurn(2, func(i int) (sample, error) {
		before()
		return timed(func() error {
			[]func(){theirs, ours}[i]()
			return m.err
		})
	})
	if err == nil {
		a, b := medians[0].wall, medians[1].wall
		fmt.Printf("%s: %s %v, Sluice %v, × %.2f\n", what, other, short(a), short(b), float64(b)/float64(a))
	}
}

func external(name, options, folder string) string {
	return "CREATE EXTERNAL TABLE IF NOT EXISTS " + name + " " + moved + " " + options + " LOCATION 's3://" + services.Bucket + "/exports/" + folder + "/'"
}

const copyCSV = " FROM 's3://" + services.Bucket + `/exports/source/moved.csv' DELIMITER ',' ENCLOSED BY '"' NO ESCAPE`

func (m *mover) onMySQL() {
	from, nothing := fmt.Sprintf(" SELECT * FROM mysql('%s', 'shop', 'moved', 'etl', '%s')", m.MySQL.Address, services.ETLPassword), func() {}
	m.overMySQL(external("to_parquet", "STORED AS PARQUET", "my-parquet") + ";" + external("to_csv", "", "my-csv") + ";" + external("source", "", "source"))()
	m.race("MySQL to Parquet", "ClickHouse", nothing, m.clickhouse("INSERT INTO FUNCTION "+m.s3("theirs/a.parquet", "Parquet")+from), m.overMySQL("INSERT OVERWRITE to_parquet SELECT * FROM moved"))
	m.step(func() error {
		ratio, err := m.ClickHouse[0].Query(fmt.Sprintf("SELECT round((SELECT any(_size) FROM %s) / (SELECT any(_size) FROM %s), 2)", m.s3("my-parquet/*", "Parquet"), m.s3("theirs/a.parquet", "Parquet")))
		fmt.Print("MySQL to Parquet, size: × ", ratio)
		return err
	})()
	m.race("MySQL to Parquet", "reading alone", nothing, m.mysql("SELECT * FROM moved"), m.overMySQL("INSERT OVERWRITE to_parquet SELECT * FROM moved"))
	m.race("MySQL to CSV", "ClickHouse", nothing, m.clickhouse("INSERT INTO FUNCTION "+m.s3("theirs/a.csv", "CSV")+from), m.overMySQL("INSERT OVERWRITE to_csv SELECT * FROM moved"))
	empty := m.mysql("TRUNCATE loaded")
	m.race("external table into MySQL", "rclone cat | LOAD DATA", empty, m.pipeIn("loaded"), m.overMySQL("INSERT INTO loaded SELECT * FROM source"))
	m.race("COPY into MySQL", "rclone cat | LOAD DATA", empty, m.pipeIn("loaded"), m.overMySQL("COPY loaded"+copyCSV))
}

func (m *mover) onClickHouse() {
	nothing := func() {}
	m.clickhouse("CREATE TABLE loaded AS moved")()
	for _, f := range []struct{ name, options string }{{"Parquet", "STORED AS PARQUET"}, {"CSV", ""}} {
		theirs, sum := m.s3("theirs/b."+f.name, f.name), "SELECT sum(k), max(c), max(pad) FROM "
		m.overHTTP(external("e"+f.name, f.options, "ch-"+f.name))()
		m.race("ClickHouse to "+f.name, "s3()", nothing, m.clickhouse("INSERT INTO FUNCTION "+theirs+" SELECT * FROM moved"), m.overHTTP("INSERT OVERWRITE e"+f.name+" SELECT * FROM moved"))
		m.race("ClickHouse query of "+f.name, "s3()", nothing, m.clickhouse(sum+theirs), m.overHTTP(sum+"e"+f.name))
		m.race(f.name+" table into ClickHouse", "s3()", m.clickhouse("TRUNCATE loaded"), m.clickhouse("INSERT INTO loaded SELECT * FROM "+theirs), m.overHTTP("INSERT INTO loaded SELECT * FROM e"+f.name))
	}
	m.race("COPY into ClickHouse", "s3()", m.clickhouse("TRUNCATE loaded"), m.clickhouse("INSERT INTO loaded SELECT * FROM "+m.s3("source/moved.csv", "CSV")), m.overHTTP("COPY loaded"+copyCSV))
}

// memory runs each transfer once, on a gateway that has done nothing else.
func (m *mover) memory() {
	const tenfold = "SELECT moved.* FROM moved, (VALUES ROW(0), ROW(1), ROW(2), ROW(3), ROW(4), ROW(5), ROW(6), ROW(7), ROW(8), ROW(9)) AS ten"
	m.mysql("CREATE TABLE nowhere " + moved + " ENGINE = BLACKHOLE")()
	m.overMySQL(external("big_parquet", "STORED AS PARQUET", "big-parquet") + ";" + external("big_csv", "", "big-csv") + ";" + external("parts", "PARTITIONED BY (p int) STORED AS PARQUET", "parts"))()
	m.overHTTP(external("parts", "PARTITIONED BY (p int) STORED AS PARQUET", "ch-parts"))()
	for _, c := range []struct {
		what string
		run  func()
	}{
		{"ten times the rows to Parquet", m.overMySQL("INSERT INTO big_parquet " + tenfold)},
		{"ten times the rows to CSV", m.overMySQL("INSERT INTO big_csv " + tenfold)},
		{"ten times the rows from Parquet", m.overMySQL("INSERT INTO nowhere SELECT * FROM big_parquet")},
		{"COPY", m.overMySQL("COPY nowhere" + copyCSV)},
		{"COPY of ten times the rows", m.overMySQL("COPY nowhere" + strings.Replace(copyCSV, "source/moved.csv", "big-csv/*", 1))},
		{"5,000 partitions, unsorted, from MySQL", m.overMySQL("INSERT OVERWRITE parts SELECT moved.*, k % 5000 FROM moved")},
		{"5,000 partitions, unsorted, from ClickHouse", m.overHTTP("INSERT OVERWRITE parts SELECT *, k % 5000 FROM moved")},
	} {
		m.sluice.Drain()
		m.step(m.sluice.Start)()
		start := time.Now()
		c.run()
		m.step(func() error {
			_, peak, err := m.sluice.Usage()
			fmt.Printf("%s: %v, Sluice's peak %d MB\n", c.what, short(time.Since(start)), peak>>20)
			return err
		})()
	}
}
