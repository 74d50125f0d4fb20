package integration

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sluice/integration/services"
)

func TestBridgeWrites(t *testing.T) {
	conn := bridgeConn(t, "ana", "")
	bridgeExec(t, conn, "CREATE OR REPLACE TABLE written (id UInt32, note String) ORDER BY id SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1")
	require.EqualValues(t, 2, bridgeExec(t, conn, "INSERT INTO written VALUES (1, 'a;b'), (2, UPPER('é'))"))
	require.EqualValues(t, 1, bridgeExec(t, conn, "INSERT INTO written (id, note) VALUES (?, ?)", 3, "c"))
	require.EqualValues(t, 1000, bridgeExec(t, conn, "INSERT INTO written SELECT number + 10, '' FROM numbers(1000)"))
	require.EqualValues(t, 2, bridgeExec(t, conn, "INSERT INTO written FORMAT CSV\n4,it's; #\n5,x\n"))
	require.EqualValues(t, 0, bridgeExec(t, conn, "INSERT INTO written VALUES"))
	require.EqualValues(t, 1000, bridgeExec(t, conn, "DELETE FROM written WHERE id >= ?", 10))
	require.EqualValues(t, 1, bridgeExec(t, conn, "UPDATE written SET note = 'y' WHERE id = 5"))
	require.Equal(t, "1", bridgeText(t, conn, "SELECT ROW_COUNT()"))
	require.Equal(t, "a;b|É|c|it's; #|y", bridgeText(t, conn, "SELECT GROUP_CONCAT(note ORDER BY id SEPARATOR '|') FROM written"))
	require.EqualValues(t, 200_000, bridgeExec(t, conn, "INSERT INTO written VALUES (6, 'x')"+strings.Repeat(", (-(-6), 'x')", 199_999)))
	require.EqualValues(t, 200_005, bridgeExec(t, conn, "DELETE FROM written"))
}

func TestBridgeTransactions(t *testing.T) {
	conn := bridgeConn(t, "ana", "multiStatements=true")
	const write = "INSERT INTO undone VALUES (1);"
	bridgeExec(t, conn, "CREATE TEMPORARY TABLE undone (n Int8); BEGIN; SELECT 1; SAVEPOINT a; ROLLBACK TO a; ROLLBACK; BEGIN;"+write+"COMMIT; ROLLBACK;"+write+"ROLLBACK")
	require.EqualValues(t, 1196, errorCode(t, conn, "START TRANSACTION;"+write+"ROLLBACK"))
	require.EqualValues(t, 1196, errorCode(t, conn, "SET autocommit = 0; SELECT sluice('INSERT INTO undone VALUES (1)'); ROLLBACK"))
	require.EqualValues(t, 1054, errorCode(t, conn, "ROLLBACK; INSERT INTO undone SELECT nope"))
	require.Contains(t, bridgeText(t, conn, "ROLLBACK; SHOW WARNINGS"), "1196\tSluice: ClickHouse has no transactions")
	require.EqualValues(t, 1792, errorCode(t, conn, "START TRANSACTION READ ONLY;"+write))
	require.EqualValues(t, 1792, errorCode(t, conn, "COMMIT; SET TRANSACTION READ ONLY; BEGIN;"+write))
	require.EqualValues(t, 1792, errorCode(t, conn, "UPDATE session SET n = 2"))
	require.EqualValues(t, 1792, errorCode(t, conn, "WITH 1 AS n INSERT INTO undone SELECT n"))
	require.Equal(t, "4", bridgeText(t, conn, "SELECT COUNT(*) FROM undone"))
}

func TestBridgeSettingsTakeEffect(t *testing.T) {
	conn := bridgeConn(t, "ana", "multiStatements=true")
	const moment = "SELECT toDateTime(0), toDateTime(0, 'Asia/Tokyo'), TIMEDIFF(NOW(), UTC_TIMESTAMP())"
	require.Equal(t, "1970-01-01 08:00:00\t1970-01-01 09:00:00\t08:00:00", bridgeText(t, conn, "SET time_zone = '+08:00';"+moment))
	require.Equal(t, "1970-01-01 05:30:00\t1970-01-01 09:00:00\t05:30:00", bridgeText(t, conn, "SET @old = @@time_zone, time_zone = 'Asia/Kolkata';"+moment))
	require.Equal(t, "1970-01-01 01:00:00", bridgeText(t, conn, "SELECT toDateTime(0) SETTINGS session_timezone = 'Europe/Paris'"))
	require.Equal(t, "+08:00", bridgeText(t, conn, "SET time_zone = @old; SELECT @@time_zone"))
	require.EqualValues(t, 1298, errorCode(t, conn, "SET sql_select_limit = 1, time_zone = 'Mars/Olympus'"))
	require.Equal(t, "0\n1", bridgeText(t, conn, "SELECT number FROM numbers(2)"), "a SET that fails changes nothing")

	require.Equal(t, "0\n1", bridgeText(t, conn, "SET SQL_SELECT_LIMIT = 2; SELECT number FROM system.numbers"))
	require.Equal(t, "0\n1\n2", bridgeText(t, conn, "SELECT number FROM system.numbers LIMIT 3"))
	require.Equal(t, "0\n1\n2", bridgeText(t, conn, "SET SQL_SELECT_LIMIT = DEFAULT; SELECT number FROM numbers(3)"))

	require.Equal(t, "3\t3", bridgeText(t, conn, "SET max_threads = 3; SELECT @@max_threads, getSetting('max_threads')"))
	require.EqualValues(t, 1193, errorCode(t, conn, "SET no_such_thing = 1"))
	require.EqualValues(t, 1231, errorCode(t, conn, "SET lc_time_names = 'de_DE'"))
	require.EqualValues(t, 1115, errorCode(t, conn, "SET NAMES gbk"))
	require.Equal(t, "\xc9?\t2", bridgeText(t, conn, "SET NAMES latin1; SELECT UPPER(CONCAT('\xe9', X'E4B8AD')), LENGTH('\xe9')"))
	require.Equal(t, "7", bridgeText(t, conn, `SET sql_mode = 'ANSI_QUOTES'; SELECT "n" FROM (SELECT 7 AS n)`))
	require.EqualValues(t, 3024, errorCode(t, conn, "SET max_execution_time = 100; SELECT count() FROM system.numbers"))
}

// Whether the driver or Sluice writes a value into the statement, it stays one value.
func TestBridgeParametersStayValues(t *testing.T) {
	conns := []*sql.Conn{bridgeConn(t, "ana", ""), bridgeConn(t, "ana", "interpolateParams=true"), bridgeConn(t, "ana", "interpolateParams=true&sql_mode=NO_BACKSLASH_ESCAPES")}
	pieces := rapid.SampledFrom([]string{"'", `"`, "`", `\`, "\x00", "\x1a", "\n", "--", "/*", "*/", "#", "$$", "?", ";", "’", "\xbf", "x", `\N`, "{a:String}", " OR 1"})
	rapid.Check(t, func(r *rapid.T) {
		text, n := strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(r, "text"), ""), rapid.Int32().Draw(r, "n")
		conn := conns[rapid.IntRange(0, 2).Draw(r, "connection")]
		require.Equal(r, fmt.Sprintf("%X\t%[1]X\t%d", text, 1-int64(n)), bridgeText(t, conn, "SELECT hex(?), hex(?), 1-?", text, []byte(text), n))
	})
}

func TestBridgeErrorsLeaveTheConnection(t *testing.T) {
	conn := bridgeConn(t, "ana", "")
	bridgeExec(t, conn, "SET max_threads = 3")
	for statement, code := range map[string]uint16{
		"SELEC 1": 1064, "SELECT 'open": 1064, "SELECT (1": 1064, "SELECT 1; SELECT 2": 1064, "SELECT * FROM nothing": 1146, "SELECT nope": 1054, "USE nowhere": 1049,
		"CALL p()": 1235, "LOAD DATA LOCAL INFILE 'f' INTO TABLE t": 1235, "SELECT DATE_FORMAT(now(), concat('%', 'Y'))": 1235, "SET GLOBAL time_zone = 'UTC'": 1227,
		"SELECT " + strings.Repeat("(", 1000): 1473, "SELECT " + strings.Repeat("CAST(", 30) + "1" + strings.Repeat(" AS SIGNED)", 30): 1473,
		"SELECT sumState(1)": 1235, "SELECT histogramState(3)(number) FROM numbers(9)": 1235, "SELECT * FROM s3('" + object("in/x.csv") + "')": 1227,
	} {
		require.Equal(t, code, errorCode(t, conn, statement), statement)
		require.Equal(t, "shop\t3", bridgeText(t, conn, "SELECT DATABASE(), @@max_threads"), statement)
	}
	lines, err := bridgeRows(t, conn, "SELECT throwIf(number = 500000, 'late') FROM numbers(1000000)")
	require.ErrorContains(t, err, "late")
	require.Greater(t, len(lines), 1, "it came in mid-result")
	require.Contains(t, bridgeText(t, conn, "SHOW ERRORS"), "late")

	// A row longer than a frame, and a parameter that the driver sends ahead.
	require.Len(t, bridgeText(t, conn, "SELECT arrayStringConcat(arrayMap(x -> repeat('x', 1000000), range(17)))"), 17_000_000)
	small := as("ana", gateway.Addresses["bridge"]).mysql(t, "maxAllowedPacket=4096")
	require.Equal(t, "100000", bridgeText(t, small, "SELECT LENGTH(?)", strings.Repeat("y", 100_000)))
}

func TestBridgeKill(t *testing.T) {
	victim, other := bridgeConn(t, "ana", ""), bridgeConn(t, "ana", "")
	id := bridgeText(t, victim, "SELECT CONNECTION_ID()")
	runs := func() bool {
		return onNode(t, 0, "SELECT count() FROM system.processes WHERE query LIKE '%bridge'||' victim%'") != "0\n"
	}
	for _, statement := range []string{"SELECT SLEEP(600), 'bridge victim'", "SELECT number, sleepEachRow(0.01), 'bridge victim' FROM system.numbers SETTINGS max_block_size = 1"} {
		ended := make(chan error)
		go func() {
			_, err := bridgeRows(t, victim, statement)
			ended <- err
		}()
		eventually(t, "the query runs", runs)
		require.EqualValues(t, 1095, errorCode(t, bridgeConn(t, "reader", ""), "KILL QUERY "+id))
		bridgeExec(t, other, "KILL QUERY "+id)
		require.ErrorIs(t, <-ended, &mysql.MySQLError{Number: 1317})
		eventually(t, "the query ends", func() bool { return !runs() })
		require.Equal(t, id, bridgeText(t, victim, "SELECT CONNECTION_ID()"))
	}
	require.Contains(t, bridgeText(t, other, "SHOW PROCESSLIST"), id+"\tana")

	ctx, leave := context.WithCancel(t.Context())
	go func() { _, _ = other.ExecContext(ctx, "SELECT count(), 'bridge victim' FROM system.numbers") }()
	eventually(t, "the query runs", runs)
	leave()
	eventually(t, "the query of a client that has left ends", func() bool { return !runs() })
}

// go-mysql sends commands that database/sql hides, and reads results that end in EOF packets.
func TestBridgeCommands(t *testing.T) {
	onNode(t, 0, "CREATE DATABASE IF NOT EXISTS shop")
	onNode(t, 0, "CREATE OR REPLACE TABLE shop.listed (id UInt16, price Nullable(Decimal(9, 2))) ORDER BY id")
	_, err := client.Connect(gateway.Addresses["bridge"], "ana", "wrong", "")
	require.ErrorContains(t, err, "1045")
	_, err = client.Connect(gateway.Addresses["bridge"], "ana", services.Password, "nowhere")
	require.ErrorContains(t, err, "1049")
	c, err := client.Connect(gateway.Addresses["bridge"], "ana", services.Password, "")
	require.NoError(t, err)
	defer c.Close()
	require.NoError(t, c.UseDB("shop"))
	value := func(statement string) string {
		r, err := c.Execute(statement)
		require.NoError(t, err)
		return r.Values[0][0].String()
	}
	require.Equal(t, fmt.Sprintf("'%s %[1]s %d'", c.GetServerVersion(), c.GetConnectionID()), value("SELECT CONCAT_WS(' ', VERSION(), @@version, CONNECTION_ID())"))

	fields, err := c.FieldList("listed", "")
	require.NoError(t, err)
	require.Len(t, fields, 2)
	require.Equal(t, []any{"price", gomysql.MYSQL_TYPE_NEWDECIMAL, uint8(2)}, []any{string(fields[1].Name), fields[1].Type, fields[1].Decimal})

	for statement, want := range map[string][2]int{"SELECT *, ? FROM listed WHERE id > ? LIMIT ?, ?": {4, 3}, "INSERT INTO listed VALUES (?, ?)": {2, 0}, "SHOW TABLES LIKE 'x'": {0, 1}} {
		s, err := c.Prepare(statement)
		require.NoError(t, err)
		require.Equal(t, want, [2]int{s.ParamNum(), s.ColumnNum()}, statement)
	}
	_, err = c.Prepare("SELECT ? FROM nothing")
	require.ErrorContains(t, err, "1146")

	_, err = c.Execute("SET @kept = 1, time_zone = '+08:00'")
	require.NoError(t, err)
	c.ResetSequence()
	require.NoError(t, c.WritePacket([]byte{0, 0, 0, 0, gomysql.COM_RESET_CONNECTION}))
	_, err = c.ReadOKPacket()
	require.NoError(t, err)
	require.Equal(t, "'shop UTC'", value("SELECT CONCAT_WS(' ', DATABASE(), @kept, timezone())"))
}

func TestBridgeSuppliesKeys(t *testing.T) {
	require.NoError(t, stack.S3.Put("in/bridged/n.csv", "1\n2\n"))
	conn := bridgeConn(t, "loader", "")
	require.Equal(t, "3", bridgeText(t, conn, "SELECT SUM(n) FROM s3(?, 'CSV', 'n Int8')", "s3://test/in/bridged/n.csv"))
	require.Contains(t, bridgeText(t, conn, "SHOW CREDENTIALS"), "lake\ts3")
}
