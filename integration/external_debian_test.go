//go:build debian

package integration

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
	"sluice/sqltext"
)

// ownSyntax matches the statements that clickhouse-client 18.16 cannot parse, and so must be given in a carrier.
var ownSyntax = regexp.MustCompile(`(?i)^(/\*|COPY|MSCK|ALTER SESSION|UPDATE|DELETE|REPLACE|WITH|DROP|CREATE|SHOW PARTITIONS|INSERT (OVERWRITE|INTO \w+ (PARTITION|OUTPUT)))|S3EXPORT|, \w+ AS b`)

func TestExternalDebianClickHouseClient(t *testing.T) {
	client := dataRoute{"clickhouse-client", true, func(_ *testing.T, g *services.Sluice, user, database string) talk {
		return func(statement string) (string, error) {
			if ownSyntax.MatchString(statement) {
				statement = "SELECT sluice(" + sqltext.ClickHouse.Quote(statement) + ")"
			}
			text, err := as(user, g.Addresses["native"]).clickhouseClient("", "--database", database, "--query", statement)
			if err != nil {
				return "", errors.New(text)
			}
			// Warnings come as lines of the server's log.
			return fromTSV(regexp.MustCompile(`(?m)^.*<Warning> Sluice: .*\n`).ReplaceAllString(text, "")), nil
		}
	}}
	g := serve(t)
	for _, file := range []string{"writes.txt", "partitions.txt"} {
		t.Run(file, func(t *testing.T) { newScene(t, client, g).play("testdata/external/" + file) })
	}

	s := newScene(t, client, g)
	text, err := as("loader", g.Addresses["native"]).clickhouseClient("", "--query", "SELECT sluice("+sqltext.ClickHouse.Quote(
		s.fill(`CREATE TABLE $DB.t (n int) ENGINE='OSS' TABLE_PROPERTIES='{"url":"s3://~/", "accessid":"a", "accesskey":"b"}'`))+")")
	require.NoError(t, err, text)
	require.Contains(t, text, "accessid and accesskey were dropped")
	require.Equal(t, "3|s3://"+services.Bucket+"/"+s.folder+"n.*.csv\n", withoutIDs(s.do("SELECT S3EXPORT(number USING PARAMETERS url='s3://~/n.csv') OVER () FROM numbers(3)")))
}

func TestExternalDebianMariaDB(t *testing.T) {
	playAll(t, []dataRoute{{"MariaDB", false, dataRoutes[0].open}}, stack.MySQL.Address, mysqlRoutes[1].server.Address)
}

func TestExternalDebianDumpLeavesTheObjectsAlone(t *testing.T) {
	s := newScene(t, dataRoutes[0], serve(t))
	s.do("CREATE EXTERNAL TABLE $t_e (n int) LOCATION 's3://~/'")
	s.do("INSERT INTO $t_e SELECT 1")
	loader := as("loader", s.gateway.Addresses["mysql"])
	dump, err := loader.mysqlProgram(strings.TrimSuffix(stack.Programs.MySQL, "mysql")+"mysqldump", "", "--no-tablespaces", "shop", s.tag+"_e")
	require.NoError(t, err, dump)
	require.NotContains(t, dump, "INSERT INTO")
	restored, err := loader.mysqlClient(dump)
	require.NoError(t, err, restored)
	require.Equal(t, "1\n", s.do("SELECT * FROM $t_e"))
}
