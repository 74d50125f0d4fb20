package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// backends has one route to each.
var backends = dataRoutes[:2]

// numbers returns a table of n from 0 up to a count of at most a million, in either dialect.
func (s *scene) numbers(count int) string {
	if s.clickhouse {
		return fmt.Sprintf("(SELECT number AS n FROM numbers(%d)) AS numbers", count)
	}
	return fmt.Sprintf("(WITH RECURSIVE d (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 999) "+
		"SELECT a.i * 1000 + b.i AS n FROM d a, d b WHERE a.i <= %d AND a.i * 1000 + b.i < %d) AS numbers", count/1000, count)
}

// slowly returns a SELECT of one number that takes a minute.
func (s *scene) slowly() string {
	if s.clickhouse {
		return "SELECT sum(sleepEachRow(0.1)) FROM numbers(600) SETTINGS max_block_size = 1"
	}
	return "SELECT n FROM " + s.numbers(600) + " WHERE SLEEP(0.1 + n * 0) = 0"
}

func TestExternalTimesAndNumbersAreExact(t *testing.T) {
	eachScene(t, []dataRoute{dataRoutes[0], dataRoutes[2]}, func(s *scene) {
		setZone := func(offset, name string) {
			if s.clickhouse {
				s.do("SET session_timezone = '" + name + "'")
			} else {
				s.do("SET time_zone = '" + offset + "'")
			}
		}
		for _, format := range []string{"PARQUET", "TEXTFILE"} {
			setZone("+08:00", "Asia/Shanghai")
			s.do("CREATE EXTERNAL TABLE $t_d (instant timestamp, wall datetime, amount decimal(20,4), big bigint unsigned, ratio float, bytes varbinary) " +
				"PARTITIONED BY (at timestamp) STORED AS " + format + " LOCATION 's3://~/" + format + "/'")
			values := "'2031-02-03 01:30:00', '2031-02-03 01:30:00', '1234567890123456.7891', 18446744073709551615, CAST(1.2345678 AS FLOAT), unhex('FF00')"
			s.do("INSERT INTO $t_d PARTITION (at='2031-02-03 01:30:00') SELECT " + values)
			s.do("INSERT INTO $t_d SELECT " + values + ", '2031-02-03 01:30:00'")
			require.Equal(s, strings.Repeat("at=2031-02-02 17%3A30%3A00/*\n", 2), strings.NewReplacer(".csv", "", ".parquet", "").Replace(s.objects(format+"/")))
			read := "SELECT DISTINCT instant, wall, at, amount, big, ratio = CAST(1.2345678 AS FLOAT), hex(bytes) FROM $t_d"
			require.Equal(s, "2031-02-03 01:30:00|2031-02-03 01:30:00|2031-02-03 01:30:00|1234567890123456.7891|18446744073709551615|1|FF00\n", s.do(read+" WHERE at = '2031-02-03 01:30:00'"))
			setZone("+00:00", "UTC")
			require.Contains(s, s.do(read), "2031-02-02 17:30:00|2031-02-03 01:30:00|2031-02-02 17:30:00|")
			s.do("DROP TABLE $t_d")
		}
		require.Equal(s, "2031-02-02 17:30:00\n", onNode(s.T, 0, fmt.Sprintf("SELECT DISTINCT toDateTime(instant, 'UTC') FROM s3('%s', '%s', '%s')",
			object(s.folder+"PARQUET/*/*.parquet"), services.RootKey.ID, services.RootKey.Secret)))
		s.do("CREATE EXTERNAL TABLE $t_narrow (amount decimal(6,2)) PARTITIONED BY (at timestamp) STORED AS PARQUET LOCATION 's3://~/PARQUET/'")
		s.fails("SELECT amount FROM $t_narrow", "does not fit decimal(6,2)")
	})
}

func TestExternalPruningChangesNoResult(t *testing.T) {
	eachScene(t, backends, func(s *scene) {
		s.do("CREATE TABLE $t_real (n int, k int NULL, w varchar(5) NULL) $ENGINE")
		s.do("INSERT INTO $t_real SELECT n, NULLIF(n % 3, 0), NULLIF(concat('w', CAST(n % 2 AS CHAR)), 'w1') FROM " + s.numbers(12))
		s.do("CREATE EXTERNAL TABLE $t_ext (n int) PARTITIONED BY (k int, w varchar(5)) LOCATION 's3://~/'")
		s.do("INSERT INTO $t_ext SELECT * FROM $t_real")
		random := rand.New(rand.NewPCG(1, 2))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		var condition func(depth int) string
		condition = func(depth int) string {
			if depth == 0 {
				return pick("a.k = 1", "a.k IS NULL", "a.k BETWEEN 1 AND 2", "a.w = 'w0'", "a.w IS NULL", "a.n > 4", "b.k = 2", "b.w IS NULL", "a.k = b.k",
					"a.k NOT IN (2)", "coalesce(a.k, 0) < 2", "CASE WHEN a.k = 1 AND a.n > 2 THEN 1 ELSE 0 END = 1")
			}
			return fmt.Sprintf(pick("%s AND %s", "%s AND %s", "(%s AND %s)", "%s OR %s", "NOT (%s) AND %s"), condition(depth-1), condition(random.IntN(depth)))
		}
		if s.clickhouse {
			s.do("SET join_use_nulls = 1")
		}
		for range 25 {
			query := "SELECT a.n, b.n FROM $t_X AS a " + pick("JOIN", "LEFT JOIN", "RIGHT JOIN") + " $t_X AS b ON b.n = a.n * 2 WHERE " + condition(random.IntN(3)) + " ORDER BY 1, 2"
			require.Equal(s, s.do(strings.ReplaceAll(query, "_X", "_real")), s.do(strings.ReplaceAll(query, "_X", "_ext")), query)
		}
	})
}

func TestExternalManyPartitionsAndLargeObjects(t *testing.T) {
	eachScene(t, backends, func(s *scene) {
		s.do("CREATE EXTERNAL TABLE $t_e (n int, pad varchar) PARTITIONED BY (p int) LOCATION 's3://~/e/'")
		// The first partition is large enough for several parts, and the others for the spool to use its file.
		s.do("INSERT INTO $t_e SELECT n, repeat('x', 1000), if(n % 3 = 0, 0, n % 100) FROM " + s.numbers(60_000))
		require.Equal(s, "60000|1799970000|100|60000000\n", s.do("SELECT count(*), sum(n), count(DISTINCT p), sum(length(pad)) FROM $t_e"+map[bool]string{true: " SETTINGS max_threads = 2"}[s.clickhouse]))
		s.fails("INSERT OVERWRITE $t_e SELECT n, '', n FROM "+s.numbers(101), "more than 100 partitions; see limits.open_partitions")
		require.Equal(s, 100, strings.Count(s.objects("e/"), "\n"))
	}, "users:", "limits: {open_partitions: 100}\nusers:")
}

func TestExternalLimitsAndCluster(t *testing.T) {
	eachScene(t, backends, func(s *scene) {
		s.do("CREATE EXTERNAL TABLE $t_e (n int) PARTITIONED BY (p int) LOCATION 's3://~/e/'")
		s.do("INSERT INTO $t_e SELECT n, n % 4 FROM " + s.numbers(1000))
		require.Equal(s, "124500\n", s.do("SELECT sum(n) FROM $t_e WHERE p = 0"))
		s.do("CREATE TABLE $t_copy (n int, p int) $ENGINE")
		s.do("INSERT INTO $t_copy SELECT * FROM $t_e")
		require.Equal(s, "499500\n", s.do("SELECT sum(n) FROM $t_copy"), "a plain copy has no cap")
		if !s.clickhouse {
			s.fails("SELECT sum(n) FROM $t_e", "limits.temporary_size")
			return
		}
		require.Equal(s, "499500\n", s.do("SELECT sum(n) FROM $t_e"))
		require.Contains(s, s.do("SELECT * FROM viewExplain('EXPLAIN', '', (SELECT n FROM $t_e))"), "ReadFromCluster")
	}, "users:", "limits: {temporary_size: 2KB}\nusers:", "    type: clickhouse\n", "    type: clickhouse\n    cluster: main\n")
}

func TestExternalLoadThatOutgrowsItsMemoryIsStagedOnDisk(t *testing.T) {
	overruns := func(s *scene) string {
		return onNode(s.T, 0, "SELECT sum(value) FROM system.errors WHERE name = 'MEMORY_LIMIT_EXCEEDED'")
	}
	eachScene(t, dataRoutes[1:3], func(s *scene) {
		s.do("CREATE EXTERNAL TABLE $t_e (n int, pad varchar) STORED AS PARQUET LOCATION 's3://~/e/'")
		s.do("INSERT INTO $t_e SELECT number, repeat('x', 500) FROM numbers(200000)")
		s.do("CREATE TABLE $t_t (n int, pad String) $ENGINE")
		before := overruns(s)
		s.do("INSERT INTO $t_t SELECT * FROM $t_e")
		require.NotEqual(s, before, overruns(s), "its objects are small, so memory was tried")
		require.Equal(s, "200000|200000|100000000", strings.TrimSpace(s.do("SELECT count(), uniqExact(n), sum(length(pad)) FROM $t_t")))
	}, "users:", "limits: {staging_memory: 32MB}\nusers:")
}

// ClickHouse counts quotes to find where it may cut a file, so after a stray one it cuts inside values.
func TestExternalStrayQuoteSplitsNoRow(t *testing.T) {
	eachScene(t, dataRoutes[2:3], func(s *scene) {
		s.do("SET max_threads = 4, min_chunk_bytes_for_parallel_parsing = 100000")
		for i, end := range []string{"\n", "\n\r"} {
			s.put(fmt.Sprint(i, "/a.csv"), "1,5\" pipe\n"+strings.Repeat("1,\"a"+end+"2,b\"\n", 49_999))
			s.do(fmt.Sprintf("CREATE EXTERNAL TABLE $t_e%d (id int, note varchar) LOCATION 's3://~/%[1]d/'", i))
			s.do(fmt.Sprintf("CREATE TABLE $t_t%d (id int, note String) $ENGINE", i))
			s.do(fmt.Sprintf("INSERT INTO $t_t%d SELECT * FROM $t_e%[1]d", i))
			for _, table := range []string{"$t_e", "$t_t"} {
				assert.Equal(s, "1|50000\n", s.do(fmt.Sprint("SELECT id, count() FROM ", table, i, " GROUP BY id")), "%s with %q", table, end)
			}
		}
	})
}

func TestExternalWritersTakeTurns(t *testing.T) {
	eachScene(t, backends, func(s *scene) {
		s.do("CREATE EXTERNAL TABLE $t_e (n int) LOCATION 's3://~/e/'")
		s.do("INSERT INTO $t_e SELECT 0")
		var writers sync.WaitGroup
		for range 3 {
			say := s.open(s.T, s.gateway, "loader", s.database)
			writers.Go(func() {
				for range 3 {
					_, err := say(s.fill("INSERT OVERWRITE $t_e SELECT n + 1 FROM $t_e"))
					assert.NoError(s, err)
				}
			})
		}
		writers.Wait()
		require.Equal(s, "9\n", s.do("SELECT n FROM $t_e"))
	})
}

func TestExternalTransfersStopWithTheirClient(t *testing.T) {
	g := serve(t)
	for _, route := range dataRoutes[:3] {
		t.Run(route.name, func(t *testing.T) {
			s := newScene(t, route, g)
			s.do("CREATE EXTERNAL TABLE $t_e (n int) LOCATION 's3://~/e/'")
			s.do("INSERT INTO $t_e SELECT 7")
			ctx, cancel := context.WithCancel(context.Background())
			statement, ended := s.fill("INSERT OVERWRITE $DB.$t_e "+s.slowly()), make(chan error)
			send := s.cancellable(statement)
			go func() { ended <- send(ctx) }()
			state := func(want string) func() bool {
				return func() bool { return strings.Contains(s.do("SHOW JOBS LIMIT 1"), "|loader|"+statement+"|"+want+"|") }
			}
			eventually(t, "the job is listed", state("running"))
			cancel()
			require.Error(t, <-ended)
			eventually(t, "the job is cancelled", state("cancelled"))
			require.Equal(t, "7\n", s.do("SELECT n FROM $t_e"))
			require.Equal(t, "*.csv\n", s.objects("e/"))
			jobs, err := s.tryAs("ana", "SHOW JOBS")
			require.NoError(t, err)
			require.Empty(t, jobs, "those of others")
		})
	}
}

func TestExternalPreparedStatementsAndBatches(t *testing.T) {
	s := newScene(t, dataRoutes[0], serve(t))
	conn, ctx := as("loader", s.gateway.Addresses["mysql"]).mysql(t, "multiStatements=true"), context.Background()
	_, err := conn.ExecContext(ctx, s.fill("CREATE EXTERNAL TABLE $t_e (n int, note varchar) PARTITIONED BY (p varchar) LOCATION 's3://~/e/'; "+
		"SET @n = 1; INSERT INTO $t_e SELECT @n, 'batch', 'a'; CREATE TABLE $t_real (n int PRIMARY KEY, note text)"))
	require.NoError(t, err)
	write, err := conn.PrepareContext(ctx, s.fill("INSERT OVERWRITE $t_e PARTITION (p = ?) SELECT ?, ?"))
	require.NoError(t, err)
	defer write.Close()
	read, err := conn.PrepareContext(ctx, s.fill("SELECT n, note FROM $t_e WHERE p = ? AND n > ?"))
	require.NoError(t, err)
	defer read.Close()
	for n, p := range []string{"b", "it's", "b"} {
		result, err := write.Exec(p, n+2, `\' OR 1`)
		require.NoError(t, err)
		count, _ := result.RowsAffected()
		require.EqualValues(t, 1, count)
		got, err := lines(read.Query(p, 0))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%d|\\' OR 1\n", n+2), got)
	}

	// A load is one statement of a transaction, and a duplicate key is no mere warning.
	for _, options := range []string{"SET GLOBAL local_infile = 0", "SET GLOBAL local_infile = 1"} {
		_, err = stack.MySQL.Root.Exec(options)
		require.NoError(t, err)
		s.do("BEGIN")
		s.do("INSERT INTO $t_real SELECT n, note FROM $t_e WHERE p = 'a'")
		s.fails("INSERT INTO $t_real SELECT n, note FROM $t_e", "Duplicate entry '1'")
		require.Equal(t, "1|batch\n", s.do("SELECT * FROM $t_real"))
		s.do("ROLLBACK")
		require.Empty(t, s.do("SELECT * FROM $t_real"))
	}

	// What the session has set neither cuts an export nor garbles it, and stays set.
	s.do("SET sql_select_limit = 1, character_set_results = latin1, sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'")
	s.do("INSERT INTO $t_e SELECT n, '中\\', 'c' FROM " + s.numbers(3))
	require.Equal(t, "3|E4B8AD5C|latin1\n", s.do(`SELECT count(*), hex(max(note)), @@character_set_results FROM "$t_e" WHERE p = 'c'`))
}

func TestExternalTransfersIgnoreSettingsThatCutThemShort(t *testing.T) {
	s := newScene(t, dataRoutes[2], serve(t))
	loader := as("loader", s.gateway.Addresses["http"])
	s.do("CREATE EXTERNAL TABLE $t_e (n int) LOCATION 's3://~/e/'")
	s.do("CREATE TABLE $t_t (n int) $ENGINE")
	s.put("gbk.txt", "1\n2\n3\n")
	for _, statement := range []string{"INSERT INTO $t_e SELECT n FROM " + s.numbers(5), "INSERT INTO $t_t SELECT count() FROM $t_e",
		"COPY $t_t FROM 's3://~/e/*'", "COPY $t_t FROM 's3://~/gbk.txt' DELIMITER '::'"} {
		r := loader.post(t, "limit=2&database="+s.database, s.fill(statement))
		require.Equal(t, http.StatusOK, r.status, r.body)
	}
	require.Equal(t, "9|21\n", s.do("SELECT count(), sum(n) FROM $t_t"))
	for params, tail := range map[string]string{"max_execution_time=0.3&timeout_overflow_mode=break": "", "": ", max_execution_time = 0.3, timeout_overflow_mode = 'break'"} {
		r := loader.post(t, params, s.fill("INSERT OVERWRITE $DB.$t_e SELECT sleepEachRow(0.1) FROM numbers(5) SETTINGS max_block_size = 1"+tail))
		require.Equal(t, "5\n", s.do("SELECT count() FROM $t_e"), r.body)
	}
	for limit, query := range map[string]string{"max_rows_to_group_by=2&group_by": "number FROM numbers(9) GROUP BY 1", "max_rows_in_distinct=2&distinct": "DISTINCT number FROM numbers(9)"} {
		r := loader.post(t, "max_block_size=1&"+limit+"_overflow_mode=break", s.fill("INSERT OVERWRITE $DB.$t_e SELECT "+query))
		require.Equal(t, "5\n", s.do("SELECT count() FROM $t_e"), r.body)
	}
}

func TestExternalTablesOverHTTPWithoutASession(t *testing.T) {
	s := newScene(t, dataRoutes[2], serve(t))
	loader := as("loader", s.gateway.Addresses["http"])
	s.put("e/a.csv", "1,\xd6\xd0\n")
	s.do(`CREATE TABLE $t_e (n int, note varchar) ENGINE='OSS' TABLE_PROPERTIES='{"url":"s3://~/e/", "charset":"gbk"}'`)
	params := "database=" + s.database + "&param_t=" + s.tag + "_e&param_n=1"
	require.Equal(t, "中\n", loader.post(t, params, "SELECT note FROM {t:Identifier} WHERE n = {n:Int32}").body)
	written := loader.post(t, params+"&query_id=mine&"+query("INSERT INTO {t:Identifier} SELECT {n:Int32} + 1, note FROM {t:Identifier}"), "")
	require.Contains(t, written.header.Get("X-ClickHouse-Summary"), `"written_rows":"1"`, written.body)
	require.Equal(t, "mine", written.header.Get("X-ClickHouse-Query-Id"))
	require.Contains(t, loader.post(t, params, "SHOW JOBS FORMAT JSONEachRow").body, `"state":"finished"`)
	loader.refused(t, "ALTER SESSION SET UDPARAMETER FOR awslib aws_id='a'", "send a session_id")
	require.Contains(t, loader.post(t, "readonly=2", s.fill("DROP TABLE $DB.$t_e")).body, "is read-only")
	require.Equal(t, "2\n", s.do("SELECT count() FROM $t_e"))
	require.Empty(t, s.do("SHOW TEMPORARY TABLES"))
	require.Contains(t, loader.post(t, "query="+url.QueryEscape(s.fill("SHOW CREATE TABLE $DB.$t_e")), "").body, `"charset":"gbk"`)
	loader.run(t, s.fill("DROP DATABASE $DB"))
	loader.run(t, s.fill("CREATE DATABASE $DB"))
	require.Empty(t, s.do("SHOW TABLES"))
}
