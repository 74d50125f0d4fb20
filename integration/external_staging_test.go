package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func TestExternalStagingTellsNothingOfHiddenRows(t *testing.T) {
	eachScene(t, dataRoutes[1:2], func(s *scene) {
		s.do("CREATE EXTERNAL TABLE $t_e (n int, note varchar) LOCATION 's3://~/'")
		_, err := s.tryAs("dbadmin", "CREATE ACCESS POLICY ON $t_e FOR ROWS WHERE n = 1 ENABLE")
		require.NoError(s, err)
		var seen []string
		for _, hidden := range []string{"b", "\"b\n\""} {
			s.put("a.csv", "1,a\n2,"+hidden+"\n")
			tables, err := s.tryAs("reader", "SELECT engine FROM system.tables WHERE is_temporary AND 1 IN (SELECT n FROM $t_e) ORDER BY 1")
			require.NoError(s, err)
			seen = append(seen, tables)
		}
		require.NotEmpty(s, seen[0])
		require.Equal(s, seen[0], seen[1])
	})
}

func TestExternalLoadByAnAccountThatMayNotStageInMemory(t *testing.T) {
	nodes, err := stack.StartClickHouse(t.TempDir(), 1)
	require.NoError(t, err)
	node := nodes[0]
	defer func() { node.Stop() }()
	for _, statement := range []string{"CREATE DATABASE product", "CREATE TABLE product.t (n int) ENGINE = Log"} {
		_, err = node.Query(statement)
		require.NoError(t, err)
	}
	edit := func(file, old, text string) {
		was, err := os.ReadFile(filepath.Join(node.Dir, file))
		require.NoError(t, err)
		require.Contains(t, string(was), old)
		require.NoError(t, os.WriteFile(filepath.Join(node.Dir, file), []byte(strings.Replace(string(was), old, text, 1)), 0o600))
	}
	account := func(name, text string) string {
		return fmt.Sprintf("<%s><password>%s</password>%s</%[1]s>", name, services.ETLPassword, text)
	}
	node.Stop()
	edit("config.xml", "<logger>", "<access_control_improvements><table_engines_require_grant>true</table_engines_require_grant></access_control_improvements><logger>")
	edit("users.xml", "<profiles>", "<profiles><fixed><constraints><max_memory_usage><readonly/></max_memory_usage></constraints></fixed>")
	edit("users.xml", "<users>", "<users>"+account("fixed", "<profile>fixed</profile><named_collection_control>1</named_collection_control>")+
		account("unstaged", "<grants><query>GRANT SELECT, INSERT ON product.*</query></grants>")+
		account("logonly", "<grants><query>GRANT SELECT, INSERT ON product.*</query><query>GRANT S3, CREATE ARBITRARY TEMPORARY TABLE ON *.*</query>"+
			"<query>GRANT NAMED COLLECTION ON *</query><query>GRANT TABLE ENGINE ON Log</query></grants>"))
	require.NoError(t, node.Start())

	require.NoError(t, stack.S3.Put("in/staging.txt", "1\n2\n"))
	for name, reply := range map[string]string{"fixed": `^2\n$`, "logonly": `^2\n$`, "unstaged": `^Code: 497\..* the rows are staged in a temporary table`} {
		s := serve(t, stack.ClickHouse[0].Native+", "+stack.ClickHouse[1].Native, node.Native, stack.ClickHouse[0].HTTP, node.HTTP, "username: etl", "username: "+name)
		assert.Regexp(t, reply, as("loader", s.Addresses["http"]).post(t, "", "COPY product.t FROM 's3://test/in/staging.txt'").body, name)
	}
}

func TestExternalLoadKeepsTheOrderOfRows(t *testing.T) {
	eachScene(t, dataRoutes[1:2], func(s *scene) {
		var file strings.Builder
		for version := range 400_000 {
			fmt.Fprintf(&file, "%d|%d\n", version%100, version)
		}
		s.put("a.txt", file.String())
		s.do("CREATE TABLE $t_latest (id Int32, version Int32) ENGINE = ReplacingMergeTree ORDER BY id")
		// Many small blocks and threads do to this file what the defaults do to a large one.
		s.do("SET max_threads = 8, max_insert_threads = 8, max_block_size = 1000, min_chunk_bytes_for_parallel_parsing = 10000, " +
			"min_insert_block_size_rows = 10000")
		s.do("CREATE TABLE $t_all (id Int32, version Int32) ENGINE = MergeTree ORDER BY id")
		s.do("CREATE MATERIALIZED VIEW $t_feed TO $t_latest AS SELECT * FROM $t_all")
		defer s.do("DROP VIEW $t_feed")
		for i := range 12 {
			s.do("COPY " + []string{"$t_latest", "$t_all"}[i%2] + " FROM 's3://~/a.txt'")
			require.Equal(s, "399900", strings.TrimSpace(s.do("SELECT min(version) FROM $t_latest FINAL")))
			s.do("TRUNCATE TABLE $t_latest")
		}
	})
}

func TestExternalLoadThatTheTableRefusesIsNoOutage(t *testing.T) {
	eachScene(t, dataRoutes[2:3], func(s *scene) {
		s.put("a.txt", "1\n2\n")
		s.do("CREATE TABLE $t_small (n Int32, CONSTRAINT small CHECK n < 2) $ENGINE")
		_, err := s.tryAs("loader", "COPY $t_small FROM 's3://~/a.txt'")
		require.ErrorContains(s, err, "some may remain")
		require.ErrorContains(s, err, "INCORRECT_DATA")
	})
}

// By default a Distributed table only queues the rows of other shards, and nobody hears if a shard refuses them.
func TestExternalLoadWaitsForEveryShard(t *testing.T) {
	eachScene(t, dataRoutes[1:3], func(s *scene) {
		for node := range stack.ClickHouse {
			onNode(s.T, node, s.fill("CREATE TABLE $DB.local (id UInt8, CONSTRAINT small CHECK id < 100) $ENGINE"))
			onNode(s.T, node, s.fill("CREATE TABLE $DB.whole (id UInt8) ENGINE = Distributed(main, $DB, local, id)"))
		}
		for _, id := range []string{"100", "101"} {
			s.put("refused.txt", id+"\n")
			s.fails("COPY whole FROM 's3://~/refused.txt'", "Constraint `small`")
		}
		s.put("sound.txt", "1\n2\n")
		s.do("COPY whole FROM 's3://~/sound.txt'")
		require.Equal(s, "2\n", s.do("SELECT count() FROM whole"))
	})
}
