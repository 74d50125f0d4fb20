package integration

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// Sluice's own statements keep their meaning through the translation.
func TestBridgeOwnStatements(t *testing.T) {
	onNode(t, 0, "CREATE DATABASE IF NOT EXISTS shop")
	address := serve(t, "reader: {password: *password,", "reader: {password: *password, may_act_as: [ana],").Addresses["bridge"]
	loader, admin, reader := as("loader", address).mysql(t, ""), as("dbadmin", address).mysql(t, ""), as("reader", address).mysql(t, "")

	bridgeExec(t, loader, `CREATE TABLE bridge_lake (id bigint, dt date) ENGINE='OSS' TABLE_PROPERTIES='{"url": "s3://test/exports/bridge/", "accessid": "a", "accesskey": "b"}'`)
	require.Contains(t, bridgeText(t, loader, "SHOW WARNINGS"), "accessid")
	require.EqualValues(t, 2, bridgeExec(t, loader, "/*+output_filename=one.csv*/ INSERT OVERWRITE bridge_lake SELECT number, ADDDATE(?, number) FROM numbers(2)", "2024-02-28"))
	require.Equal(t, "1\tThursday", bridgeText(t, loader, "SELECT id, DAYNAME(dt) FROM bridge_lake WHERE dt > ?", "2024-02-28 00:00:00"))
	require.Equal(t, "0.5", bridgeText(t, loader, "SELECT id / 2 AS half FROM bridge_lake WHERE half > 0 AND id NOT IN (SELECT id + 5 FROM bridge_lake) ORDER BY dt"))
	require.Equal(t, "2", bridgeText(t, loader, "SELECT COUNT(*) FROM s3('s3://test/exports/bridge/one.csv', 'LineAsString')"))
	require.Contains(t, bridgeText(t, loader, "SHOW CREATE TABLE bridge_lake"), "ENGINE='OSS'")
	c, err := client.Connect(address, "loader", services.Password, "shop")
	require.NoError(t, err)
	defer c.Close()
	prepared, err := c.Prepare("SELECT * FROM bridge_lake WHERE id = ?")
	require.NoError(t, err)
	require.Equal(t, 2, prepared.ColumnNum())

	bridgeExec(t, admin, "CREATE OR REPLACE TABLE bridge_owned (owner String, at DateTime, note String) ORDER BY owner")
	bridgeExec(t, admin, "INSERT INTO bridge_owned VALUES ('ana', NOW(), 'a'), ('reader', NOW(), 'r')")
	bridgeExec(t, admin, "CREATE ACCESS POLICY ON bridge_owned FOR ROWS WHERE owner = CURRENT_USER() ENABLE")
	bridgeExec(t, admin, "CREATE ACCESS POLICY ON bridge_owned FOR COLUMN note upper(note) ENABLE")
	const owned = "SELECT o.note, CURRENT_USER() FROM bridge_owned o LEFT JOIN bridge_owned p USING (owner) WHERE o.at > ? AND YEAR(o.at) > 2000"
	require.Equal(t, "R\treader@%", bridgeText(t, reader, owned, "2020-01-01 00:00:00"))
	// A NULL in a hidden row changes nothing, and an alias may have a masked column's name.
	require.Equal(t, "1\tr!", bridgeText(t, reader, `SELECT 'x' NOT IN (SELECT NULLIF(owner, 'ana') FROM bridge_owned), CONCAT(LOWER(note), '!') AS note FROM bridge_owned
		WHERE note = 'R' AND at - INTERVAL 1 DAY < NOW() UNION SELECT 2, '' ORDER BY 1 LIMIT 1`))
	bridgeExec(t, reader, "SET ROLE ana")
	require.Equal(t, "A\tana@%", bridgeText(t, reader, owned, "2020-01-01 00:00:00"))
	// A filtered user can send all that tools start with.
	bridgeExec(t, reader, "CREATE TABLE IF NOT EXISTS started (id INT PRIMARY KEY)")
	for _, statement := range append(statements(t, "bridge_startup.sql"), "SHOW CREATE TABLE bridge_owned", "SHOW TABLE STATUS", "SHOW KEYS FROM bridge_owned", "SELECT SLEEP(0)") {
		bridgeText(t, reader, statement)
	}
}
