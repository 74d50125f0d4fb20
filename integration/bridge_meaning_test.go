package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// What is not valid on MySQL keeps ClickHouse's meaning, and translated conditions and orders keep its indexes.
func TestBridgeKeepsClickHouseSQL(t *testing.T) {
	conn := bridgeConn(t, "ana", "")
	onNode(t, 0, "CREATE OR REPLACE TABLE shop.kept (id UInt32, d Date, l Array(UInt8)) PARTITION BY toYear(d) ORDER BY id")
	onNode(t, 0, "INSERT INTO shop.kept VALUES (1, '1970-01-01', [2, 4]), (2, '2024-01-01', [])")
	for statement, want := range map[string]string{
		"SELECT id + 1 AS next, next * 2 FROM kept WHERE next > 2":                                                                                         "3\t6",
		"SELECT * FROM (SELECT SUM(id) AS id, id + 1 AS more FROM kept)":                                                                                   "3\t4",
		"SELECT intDiv(id, 10) AS id, count() FROM kept GROUP BY id":                                                                                       "0\t2",
		"SELECT arraySum(arrayMap(x -> x / id, l)), concat(l, l) FROM kept WHERE id = 1":                                                                   "6\t[2,4,2,4]",
		"SELECT CONCAT(toLowCardinality('a'), e, u, l) FROM (SELECT CAST('x' AS Enum8('x' = 1)) e, toIPv4('1.2.3.4') AS u, l FROM kept WHERE id = 1)":      "ax1.2.3.4[2,4]",
		"SELECT CONCAT(top, '.'), MAX(toString(id)) top FROM kept":                                                                                         "2.\t2",
		"SELECT quantile(1/2)(id), round(avg(id) / 3, 1) FROM kept":                                                                                        "1.5\t0.5",
		"SELECT ROUND(a / b), ROUND(a * b / 100), ROUND(SUM(a) / 9 * b) FROM (SELECT toDecimal256(9000000000, 30) a, toDecimal256(3, 30) b) GROUP BY a, b": "3e+09\t2.7e+08\t3e+09",
		"SELECT l / 2, (id, 4) / 2, 1 / id FROM kept WHERE id = 1":                                                                                         "[1,2]\t(0.5,2)\t1",
		"SELECT d - INTERVAL 1 DAY FROM kept WHERE id = 1":                                                                                                 "1969-12-31",
		"SELECT id FROM kept WHERE (id, d) NOT IN (SELECT id, d FROM kept WHERE id = 1)":                                                                   "2",
	} {
		require.Equal(t, want, bridgeText(t, conn, statement), statement)
	}
	require.Equal(t, "3", bridgeText(t, conn, "SELECT id + 1 AS next FROM kept WHERE next > ?", 2))
	require.Equal(t, "0.666667\tNULL", bridgeText(t, conn, "SELECT CAST(id AS DECIMAL(5, 2)) / ?, id NOT IN (1, ?) FROM kept WHERE id = 2", 3, nil))
	for _, condition := range []string{"d - INTERVAL 1 DAY > '2020-01-01'", "id IN (2, NULL)", "id > 2 * 2 / (1 + 2)"} {
		require.Equal(t, "shop\tkept\t1\t1\t1", bridgeText(t, conn, "EXPLAIN ESTIMATE SELECT * FROM kept WHERE "+condition), condition)
	}
	require.Contains(t, bridgeText(t, conn, "EXPLAIN SELECT * FROM kept ORDER BY id LIMIT 1"), "InOrder")
	require.Zero(t, bridgeExec(t, conn, "DELETE FROM kept WHERE id NOT IN (SELECT nullIf(id, 1) FROM shop.kept)"))
	require.EqualValues(t, 1, bridgeExec(t, conn, "DELETE FROM kept WHERE id NOT IN (SELECT 1)"))
	require.Equal(t, "1", bridgeText(t, conn, "SELECT id FROM kept"))
}

// A dump cannot replace the table that it was taken from, even if the client goes on after errors. It can be restored elsewhere.
func TestBridgeRestoreKeepsTables(t *testing.T) {
	for _, statement := range []string{"CREATE DATABASE original", "CREATE DATABASE copied", "CREATE TABLE original.t (a UInt8 DEFAULT 7) ENGINE = ReplacingMergeTree ORDER BY a", "INSERT INTO original.t VALUES (1)"} {
		onNode(t, 0, statement)
	}
	ana, conn := as("ana", gateway.Addresses["bridge"]), bridgeConn(t, "ana", "")
	dump, err := ana.mysqlProgram(bridgeMySQLDump(), "", "original")
	require.NoError(t, err, dump)
	_, dump, _ = strings.Cut(dump, "-- MySQL dump") // the client's warnings come first
	dump = "--" + dump
	text, _ := ana.mysqlProgram(stack.Programs.MySQL, dump+"INSERT INTO t VALUES (2);", "--force", "original")
	require.Contains(t, text, "may not replace a table")
	require.Equal(t, "1\n2", bridgeText(t, conn, "SELECT a FROM original.t ORDER BY a"))
	require.Contains(t, bridgeText(t, conn, "SELECT sluice('SHOW CREATE TABLE original.t')"), "ReplacingMergeTree")
	text, err = ana.mysqlProgram(stack.Programs.MySQL, dump, "copied")
	require.NoError(t, err, text)
	require.Equal(t, "1", bridgeText(t, conn, "SELECT a FROM copied.t"))
}
