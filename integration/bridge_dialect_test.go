package integration

import (
	"database/sql"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bridgeConn connects to ClickHouse as a MySQL client.
func bridgeConn(t *testing.T, user, options string) *sql.Conn {
	t.Helper()
	onNode(t, 0, "CREATE DATABASE IF NOT EXISTS shop")
	return as(user, gateway.Addresses["bridge"]).mysql(t, options)
}

func bridgeExec(t *testing.T, conn *sql.Conn, statement string, args ...any) (rows int64) {
	t.Helper()
	result, err := conn.ExecContext(t.Context(), statement, args...)
	require.NoError(t, err, statement)
	rows, err = result.RowsAffected()
	require.NoError(t, err)
	return rows
}

// bridgeRows returns a result's labels and then its rows, with tabs between values.
func bridgeRows(t *testing.T, conn *sql.Conn, statement string, args ...any) (lines []string, err error) {
	rows, err := conn.QueryContext(t.Context(), statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	labels, _ := rows.Columns()
	lines = []string{strings.Join(labels, "\t")}
	for rows.Next() {
		values, texts := make([]any, len(labels)), make([]string, len(labels))
		for i := range values {
			values[i] = &sql.NullString{}
		}
		require.NoError(t, rows.Scan(values...))
		for i, value := range values {
			if texts[i] = "NULL"; value.(*sql.NullString).Valid {
				texts[i] = value.(*sql.NullString).String
			}
		}
		lines = append(lines, strings.Join(texts, "\t"))
	}
	return lines, rows.Err()
}

// bridgeText returns a result's rows.
func bridgeText(t *testing.T, conn *sql.Conn, statement string, args ...any) string {
	t.Helper()
	lines, err := bridgeRows(t, conn, statement, args...)
	require.NoError(t, err, statement)
	return strings.Join(lines[1:], "\n")
}

// Each statement gets the columns that MySQL gives it, and rows if MySQL gives rows.
func TestBridgeStartUp(t *testing.T) {
	onMySQL, onClickHouse := as("ana", gateway.Addresses["mysql"]).mysql(t, ""), bridgeConn(t, "ana", "")
	for _, conn := range []*sql.Conn{onMySQL, onClickHouse} {
		bridgeExec(t, conn, "CREATE TABLE IF NOT EXISTS started (id INT PRIMARY KEY, note TEXT) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4")
	}
	for _, statement := range statements(t, "bridge_startup.sql") {
		got, err := bridgeRows(t, onClickHouse, statement)
		require.NoError(t, err, statement)
		want, err := bridgeRows(t, onMySQL, statement)
		if strings.Contains(statement, "before MySQL 8") {
			require.ErrorContains(t, err, "Error 1193", "the greeting tells a driver not to ask this")
			continue
		}
		require.NoError(t, err, statement)
		assert.Equal(t, want[0], got[0], statement)
		assert.Equal(t, len(want) > 1, len(got) > 1, statement)
	}
}

// MySQL is the judge of each translated expression: of its label and its value, in UTC and in another zone.
func TestBridgeExpressionsAgreeWithMySQL(t *testing.T) {
	onMySQL, onClickHouse := direct(stack.MySQL.Address).mysql(t, "collation=utf8mb4_bin"), bridgeConn(t, "ana", "")
	bridgeExec(t, onMySQL, "CREATE TABLE bridged (id INT, d DATE, ts DATETIME, us DATETIME(6), s VARCHAR(20) COLLATE utf8mb4_bin, n INT, price DECIMAL(10, 2), f DOUBLE)")
	bridgeExec(t, onClickHouse, `CREATE TABLE bridged (id Int32, d Nullable(Date32), ts Nullable(DateTime), us Nullable(DateTime64(6)), s Nullable(String),
		n Nullable(Int32), price Nullable(Decimal(10, 2)), f Nullable(Float64)) ORDER BY id`)
	defer bridgeExec(t, onMySQL, "DROP TABLE bridged")
	defer bridgeExec(t, onClickHouse, "DROP TABLE bridged")
	text, err := os.ReadFile("testdata/bridge_expressions.txt")
	require.NoError(t, err)
	// The two may differ in how many zeros end a fraction.
	zeros := regexp.MustCompile(`(?m)(\.\d*[1-9])0+(\t|$)|\.0+(\t|$)`)
	for _, zone := range []string{"+00:00", "+08:00"} {
		for _, conn := range []*sql.Conn{onMySQL, onClickHouse} {
			bridgeExec(t, conn, "SET time_zone = '"+zone+"'")
			bridgeExec(t, conn, "TRUNCATE TABLE bridged")
			bridgeExec(t, conn, `INSERT INTO bridged VALUES
				(1, '2024-02-29', '2024-12-30 23:59:59', '2023-01-01 00:00:00.999999', 'Héllo wörld', 7, 2.50, 0.29),
				(2, '2023-01-01', '2021-01-03 00:00:00', '2020-02-29 13:04:05.000100', '12.55abc', -3, -2.55, -1.75),
				(3, '1965-01-02', '1999-11-11 11:11:11', '1969-12-31 12:00:00.5', '', 0, 0.05, 1e9),
				(4, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`)
		}
		for line := range strings.Lines(string(text)) {
			statement := "SELECT " + strings.TrimSpace(line)
			if !strings.Contains(line, " FROM bridged") && !strings.Contains(line, "DUAL") {
				statement += " FROM bridged ORDER BY id"
			}
			want, err := bridgeRows(t, onMySQL, statement)
			require.NoError(t, err, statement)
			got, err := bridgeRows(t, onClickHouse, statement)
			if strings.Contains(line, "/*") { // MySQL's labels leave some comments out, and escapes in
				want[0] = ""
				got = append([]string{""}, got[min(1, len(got)):]...)
			}
			if assert.NoError(t, err, statement) {
				assert.Equal(t, zeros.ReplaceAllString(strings.Join(want, "\n"), "$1$2$3"), zeros.ReplaceAllString(strings.Join(got, "\n"), "$1$2$3"), "%s in %s", statement, zone)
			}
		}
	}
}

func TestBridgeBrowsing(t *testing.T) {
	conn := bridgeConn(t, "ana", "")
	onNode(t, 0, `CREATE OR REPLACE TABLE shop.browsed (tag LowCardinality(Nullable(String)) COMMENT 'it''s', id UInt64, at DateTime64(3, 'UTC'), price Decimal(9, 2) DEFAULT 1,
		fine DateTime64(9), list Array(Int8), ok Bool, code FixedString(2) DEFAULT 'eu', total SimpleAggregateFunction(sum, Int64), twice UInt64 ALIAS id * 2) ORDER BY (at, id)`)
	require.Equal(t, `tag	text	YES		NULL	
id	bigint unsigned	NO	PRI	NULL	
at	datetime(3)	NO	PRI	NULL	
price	decimal(9,2)	NO		1	
fine	text	NO		NULL	
list	text	NO		NULL	
ok	tinyint(1)	NO		NULL	
code	varchar(2)	NO		eu	
total	bigint	NO		NULL	
twice	bigint unsigned	NO		NULL	INVISIBLE`, bridgeText(t, conn, "SHOW COLUMNS FROM browsed"))
	require.Equal(t, "at\t1\nid\t2", bridgeText(t, conn, "select k.column_name, ordinal_position from INFORMATION_SCHEMA.key_column_usage k where table_name = 'browsed' order by 2"))
	require.Equal(t, "decimal\t9\t2", bridgeText(t, conn,
		"SELECT columns.data_type, numeric_precision, numeric_scale FROM information_schema.columns WHERE is_nullable = 'no' AND data_type = 'DECIMAL' AND table_name = ?", "browsed"))
	require.Equal(t, "browsed\tBASE TABLE", bridgeText(t, conn, "SHOW FULL TABLES IN shop LIKE 'brow%'"))
	require.Contains(t, bridgeText(t, conn, "SHOW GRANTS"), "GRANT SELECT ON `shop`.* TO `ana`@`%`")
	require.Contains(t, bridgeText(t, conn, "SELECT sluice('SHOW CREATE TABLE browsed')"), "ENGINE = MergeTree")
	require.EqualValues(t, 1146, errorCode(t, conn, "DESCRIBE nothing"))
	require.EqualValues(t, 1049, errorCode(t, conn, "SHOW TABLES FROM nowhere"))

	// MySQL takes the definition.
	_, definition, _ := strings.Cut(bridgeText(t, conn, "SHOW CREATE TABLE browsed"), "\t")
	bridgeExec(t, direct(stack.MySQL.Address).mysql(t, ""), strings.Replace(definition, "TABLE", "TEMPORARY TABLE", 1))
}

func bridgeMySQLDump() string { return filepath.Join(filepath.Dir(stack.Programs.MySQL), "mysqldump") }

// With default options, a dump has each value under its own column, though SELECT * would leave some out.
func TestBridgeDump(t *testing.T) {
	for _, statement := range []string{"CREATE DATABASE dumped", "CREATE TABLE dumped.t (a UInt8, b UInt8 ALIAS a + 1, c UInt8 MATERIALIZED a + 2, d Array(String)) ORDER BY a",
		"INSERT INTO dumped.t VALUES (1, ['x'])", "CREATE VIEW dumped.v AS SELECT a FROM dumped.t"} {
		onNode(t, 0, statement)
	}
	dump, err := as("ana", gateway.Addresses["bridge"]).mysqlProgram(bridgeMySQLDump(), "", "dumped")
	require.NoError(t, err, dump)
	require.NotContains(t, dump, "Error")
	require.Contains(t, dump, "INSERT INTO `t` (`a`, `b`, `c`, `d`) VALUES (1,2,3,'[\\'x\\']');")
	require.Contains(t, dump, "CREATE VIEW `v` AS SELECT a FROM dumped.t")
}
