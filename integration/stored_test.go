package integration

import (
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/catalog"
	"sluice/integration/services"
)

var collectionName = regexp.MustCompile(`sluice_(call|stored)_\w+`)

// database creates one on both nodes, for the length of a test.
func database(t *testing.T, name string) {
	t.Helper()
	for node := range stack.ClickHouse {
		onNode(t, node, "CREATE DATABASE "+name)
		t.Cleanup(func() { onNode(t, node, "DROP DATABASE IF EXISTS "+name+" SYNC") })
	}
}

func hasCollection(t *testing.T, node int, name string) bool {
	t.Helper()
	return onNode(t, node, "SELECT count() FROM system.named_collections WHERE name = '"+name+"'") == "1\n"
}

func TestStoredDefinitionsNeedTheReadersGrant(t *testing.T) {
	database(t, "kept")
	require.NoError(t, stack.S3.Put("exports/kept/rows.csv", "7\n"))
	loader, reader, ana, file := overHTTP("loader"), overHTTP("reader"), overHTTP("ana"), object("exports/kept/rows.csv")
	for _, definition := range []string{
		"TABLE kept.file (n Int8) ENGINE = S3('" + file + "')", "TABLE kept.function AS s3('" + file + "', 'CSV', 'n Int8')",
		"VIEW kept.seen AS SELECT * FROM s3('" + file + "', 'CSV', 'n Int8')", "VIEW kept.nested AS SELECT * FROM kept.seen", "TABLE kept.twin AS kept.file",
		"TABLE kept.merged (n Int8) ENGINE = Merge('kept', '^file$')", "TABLE kept.buffered (n Int8) ENGINE = Buffer(kept, file, 1, 1, 1, 1, 1, 1, 1)",
	} {
		name := strings.Fields(definition)[1]
		ana.refused(t, "CREATE "+definition, "user ana may not read")
		loader.run(t, "CREATE "+definition)
		require.Equal(t, "7\n", reader.run(t, "SELECT n FROM "+name))
		ana.refused(t, "SELECT n FROM "+name, "user ana may not read "+file, "by way of "+name)
		reader.refused(t, "INSERT INTO "+name+" VALUES (8)", "user reader may not write")
		require.Contains(t, ana.run(t, "DESCRIBE "+name), "Int8")
	}

	loader.run(t, "CREATE TABLE kept.loaded ENGINE = Memory AS SELECT * FROM kept.file")
	onNode(t, 0, "CREATE TABLE default.file (seen Int8) ENGINE = Memory")
	require.Equal(t, "7\n", ana.run(t, "SELECT n FROM kept.loaded"), "a copy of the rows is the backend's to guard")
	require.Empty(t, ana.run(t, "SELECT seen FROM file"), "the same names in another database")
	require.Contains(t, ana.post(t, "database=kept", "SELECT * FROM file").body, "may not read")
	require.Contains(t, ana.post(t, "param_t=file", "SELECT * FROM kept.{t:Identifier}").body, "may not read")
	for _, statement := range []string{"SELECT 7 IN kept.file", "SELECT * FROM merge('kept', 'fi.e')", "SELECT * FROM `kept`.\"fil\\x65\"", "SELECT * FROM cluster(main, 'kept.file')",
		"SELECT * FROM loop('kept', concat('fi', 'le'))", "SELECT 7 AS n SETTINGS additional_result_filter = 'n IN (SELECT n FROM kept.file)'",
		"INSERT INTO kept.loaded VALUES ((SELECT n FROM kept.file))", "RENAME TABLE kept.file TO kept.mine"} {
		ana.refused(t, statement, "may not read")
	}
	for _, statement := range []string{"TRUNCATE TABLE kept.file", "TRUNCATE ALL TABLES FROM kept", "CREATE TEMPORARY TABLE mine AS kept.file",
		"CREATE MATERIALIZED VIEW kept.pump TO kept.file AS SELECT n FROM kept.loaded"} {
		reader.refused(t, statement, "may not write")
	}

	loader.run(t, "RENAME TABLE kept.file TO kept.renamed")
	ana.refused(t, "SELECT * FROM kept.renamed", "may not read")
	onNode(t, 0, "CREATE VIEW kept.made_directly AS SELECT * FROM kept.renamed")
	eventually(t, "a view made directly is guarded", func() bool {
		return strings.Contains(ana.post(t, "", "SELECT * FROM kept.made_directly").body, "may not read")
	})

	conn, err := as("ana", gateway.Addresses["native"]).native(t, clickhouse.CompressionLZ4).Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	onNode(t, 0, "CREATE VIEW default.seen AS SELECT 'harmless'")
	require.Equal(t, "harmless", one[string](t, conn, "SELECT * FROM seen"))
	_, err = conn.ExecContext(t.Context(), "USE kept")
	require.NoError(t, err)
	require.ErrorContains(t, conn.QueryRowContext(t.Context(), "SELECT * FROM seen").Scan(new(sql.RawBytes)), "by way of kept.seen")
}

func TestWritesByOtherRoutesNeedAWriteGrant(t *testing.T) {
	database(t, "side")
	loader, ana := overHTTP("loader"), overHTTP("ana")
	fill := strings.NewReplacer("$IN", object("in/side.csv"), "$OUT", object("exports/side")).Replace
	for _, statement := range []string{
		"CREATE TABLE side.source (n Int8) ENGINE = Null", "CREATE TABLE side.readable (n Int8) ENGINE = S3('$IN')",
		"CREATE TABLE side.target (n Int8) ENGINE = S3('$OUT-target.csv')", "CREATE MATERIALIZED VIEW side.pump TO side.target AS SELECT n FROM side.source",
		"CREATE MATERIALIZED VIEW side.own ENGINE = S3('$OUT-own.csv') AS SELECT n FROM side.source",
		"CREATE FUNCTION side_total AS () -> (SELECT sum(n) FROM side.target)", "INSERT INTO side.source VALUES (5)",
	} {
		loader.run(t, fill(statement))
	}
	defer loader.run(t, "DROP FUNCTION side_total")
	require.Equal(t, "5\t5\n", loader.run(t, "SELECT n, side_total() FROM side.own"))
	for _, statement := range []string{"SELECT * FROM side.own", "SELECT * FROM side.pump", "SELECT side_total()"} {
		ana.refused(t, statement, "user ana may not read")
	}
	ana.refused(t, "INSERT INTO side.source VALUES (6)", "user ana may not write")
	require.Empty(t, ana.run(t, "SELECT * FROM side.source"))
	for _, statement := range []string{
		"CREATE MATERIALIZED VIEW side.v ENGINE = S3('$IN') AS SELECT n FROM side.source",
		"CREATE TABLE side.b ENGINE = Buffer(side, readable, 1, 0, 0, 0, 0, 0, 0) AS SELECT 1 AS n",
		"CREATE TEMPORARY TABLE b (n Int8) ENGINE = Buffer(side, readable, 1, 0, 0, 0, 0, 0, 0)",
		"CREATE TABLE side.i (n Int32) ENGINE = IcebergS3('$IN')",
		"CREATE TABLE side.q (n Int8) ENGINE = S3Queue('$IN') SETTINGS mode = 'unordered', after_processing = 'delete'",
	} {
		loader.refused(t, fill(statement), "user loader may not write")
	}
	loader.refused(t, fill("CREATE DATABASE files ENGINE = S3('$OUT')"), "no keys to a database")
}

func TestCollectionsComeAndGo(t *testing.T) {
	database(t, "life")
	require.NoError(t, stack.S3.Put("in/life.csv", "3\n"))
	s := serve(t)
	loader, file := as("loader", s.Addresses["http"]), object("in/life.csv")
	collections := map[string]string{}
	for _, name := range []string{"dropped", "detached", "kept"} {
		loader.run(t, fmt.Sprintf("CREATE TABLE life.%s (n Int8) ENGINE = S3('%s', 'CSV')", name, strings.Replace(file, "life", "{life,"+name+"}*", 1)))
		collections[name] = collectionName.FindString(loader.run(t, "SHOW CREATE life."+name))
		require.True(t, hasCollection(t, 1, collections[name]), "it is on every node")
	}
	call := collectionName.FindString(loader.post(t, "", "SELECT nope FROM s3('"+file+"')").body)
	loader.run(t, "DETACH TABLE life.detached")
	loader.run(t, "DROP TABLE life.dropped")

	// The gateway dies in the middle of a reload, and meanwhile a node loses a collection.
	require.Zero(t, s.Drain())
	require.False(t, hasCollection(t, 0, call), "call collections go with the gateway")
	journal, err := catalog.Open(t.Context(), s.Dir+"/sluice.db")
	require.NoError(t, err)
	require.NoError(t, journal.BeginReload(t.Context(), "events", catalog.Reload{Node: stack.ClickHouse[0].Native, Table: "`life`.`kept`"}))
	require.NoError(t, journal.Close())
	onNode(t, 0, "DETACH TABLE life.kept")
	onNode(t, 1, "DROP NAMED COLLECTION "+collections["kept"])
	const orphan = "sluice_call_1000000000_orphan"
	onNode(t, 1, "CREATE NAMED COLLECTION "+orphan+" AS url = ''")
	require.NoError(t, s.Start())

	eventually(t, "all is put right", func() bool {
		return !hasCollection(t, 0, collections["dropped"]) && !hasCollection(t, 1, collections["dropped"]) && !hasCollection(t, 1, orphan) &&
			hasCollection(t, 1, collections["kept"]) && loader.post(t, "", "SELECT * FROM life.kept").body == "3\n"
	})
	loader.run(t, "ATTACH TABLE life.detached")
	require.Equal(t, "3\n", loader.run(t, "SELECT * FROM life.detached"))
	as("ana", loader.address).refused(t, "SELECT * FROM life.detached", "may not read")
}

// The embedded engine cannot run ON CLUSTER, so this looks at what it was sent.
func TestOnClusterCarriesNoKey(t *testing.T) {
	r := overHTTP("loader").post(t, "query_id=on-cluster", "CREATE TABLE t ON CLUSTER main (n Int8) ENGINE = S3('"+object("in/cluster.csv")+"', 'CSV')")
	require.NotContains(t, r.body, "SYNTAX_ERROR")
	sent := regexp.MustCompile(`\{on-cluster\}.* (CREATE TABLE t ON CLUSTER main .* ENGINE = S3\(sluice_stored_\w+, format = 'CSV'\))`).FindStringSubmatch(serverLog(t))
	require.NotNil(t, sent)
	require.NoError(t, stack.S3.Put("in/cluster.csv", "4\n"))
	onNode(t, 1, strings.Replace(sent[1], " ON CLUSTER main", "", 1))
	require.Equal(t, "4\n", onNode(t, 1, "SELECT * FROM t"))
	onNode(t, 1, "DROP TABLE t")
}

func kafkaTable(name, brokers, topic, group, more string) string {
	return fmt.Sprintf(`CREATE TABLE %s (LO_ORDERKEY UInt32, LO_SHIPMODE LowCardinality(String)) ENGINE = Kafka()
SETTINGS
    kafka_broker_list = '%s', kafka_topic_list = '%s', kafka_group_name = '%s', kafka_format = 'CSV',
    kafka_num_consumers = 1, kafka_max_block_size = 65536, kafka_skip_broken_messages = 0, kafka_flush_interval_ms = 200%s`, name, brokers, topic, group, more)
}

func TestKafka(t *testing.T) {
	database(t, "ck_test")
	loader, broker := overHTTP("loader"), stack.Kafka.Address
	require.NoError(t, stack.Kafka.Produce("lineorder", "1,BEFORE"))
	loader.run(t, "CREATE TABLE ck_test.lineorder (LO_ORDERKEY UInt32, LO_SHIPMODE LowCardinality(String), reset String) ENGINE = MergeTree ORDER BY (LO_ORDERKEY)")
	for _, reset := range []string{"earliest", "latest"} {
		loader.run(t, kafkaTable("ck_test."+reset, broker, "lineorder", "etl-"+reset, ", kafka_auto_offset_reset = '"+reset+"';"))
		loader.run(t, fmt.Sprintf("CREATE MATERIALIZED VIEW ck_test.consumer_%s TO ck_test.lineorder AS SELECT *, '%[1]s' AS reset FROM ck_test.%[1]s", reset))
	}
	const consumed = "SELECT DISTINCT reset, LO_SHIPMODE FROM ck_test.lineorder ORDER BY ALL"
	eventually(t, "both consumers get a new message", func() bool {
		require.NoError(t, stack.Kafka.Produce("lineorder", "2,AFTER"))
		return strings.Count(overHTTP("ana").run(t, consumed), "AFTER") == 2
	})
	require.Equal(t, "earliest\tAFTER\nearliest\tBEFORE\nlatest\tAFTER\n", loader.run(t, consumed))

	loader.run(t, "CREATE TABLE ck_test.positional (n UInt32, s String) ENGINE = Kafka('"+broker+"', 'lineorder,lineorder2', 'etl-positional', 'CSV')")
	eventually(t, "the positional form reads", func() bool {
		return loader.run(t, "SELECT s FROM ck_test.positional LIMIT 1 SETTINGS stream_like_engine_allow_direct_select = 1") == "BEFORE\n"
	})

	loader.refused(t, kafkaTable("t", broker, "lineorder, payroll", "etl-1", ""), "user loader may not read topic payroll")
	loader.refused(t, kafkaTable("t", broker, "^.*", "etl-1", ""), "may not read topic ^.*")
	loader.refused(t, kafkaTable("t", broker, "lineorder", "billing", ""), `does not list the consumer group "billing"`)
	loader.refused(t, "INSERT INTO ck_test.positional VALUES (1, '')", "may not write topic lineorder")
	loader.refused(t, "CREATE TABLE t AS ck_test.latest SETTINGS kafka_broker_list = '127.0.0.1:1'", "other settings")
	overHTTP("ana").refused(t, "CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT * FROM ck_test.latest", "user ana may not read topic lineorder")

	// A broker that no credential names gets no login, but its offset reset takes effect.
	stranger, err := services.StartKafka(map[string]string{"mine": "my-own"}, "lineorder")
	require.NoError(t, err)
	defer stranger.Stop()
	require.NoError(t, stranger.Produce("lineorder", "3,BEFORE"))
	ana := overHTTP("ana")
	ana.run(t, kafkaTable("ck_test.own", stranger.Address, "lineorder", "any", ", kafka_auto_offset_reset = 'latest', kafka_security_protocol = 'sasl_plaintext', "+
		"kafka_sasl_mechanism = 'PLAIN', kafka_sasl_username = 'mine', kafka_sasl_password = 'my-own'"))
	ana.run(t, "CREATE MATERIALIZED VIEW ck_test.own_rows ENGINE = Memory AS SELECT * FROM ck_test.own")
	eventually(t, "the user's own login works", func() bool {
		require.NoError(t, stranger.Produce("lineorder", "4,AFTER"))
		return ana.run(t, "SELECT DISTINCT LO_SHIPMODE FROM ck_test.own_rows") != ""
	})
	require.Equal(t, "AFTER\n", ana.run(t, "SELECT DISTINCT LO_SHIPMODE FROM ck_test.own_rows"))
	ana.run(t, "DROP TABLE ck_test.own SYNC")
}
