package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
	"sluice/sqltext"
)

// loaders are the programs that the walk-through runs with. Each sends a statement and its data as a user.
var loaders = map[string]func(user, sql, data string) (string, error){
	"curl": func(user, sql, data string) (string, error) {
		return overHTTP(user).curl(data, query(sql), "--fail-with-body", "--data-binary", "@-")
	},
}

const (
	ordersStructure = "uid UInt32, date DateTime, skuId UInt32, order_revenue UInt32"
	ordersCSV       = "60333391,\"2021-08-04 11:26:01\",49358700,89\n38826285,\"2021-08-03 10:47:29\",25166907,27\n"
)

// The main job: import from a store and export again, by function and by table, with no key in any statement.
func TestImportAndExport(t *testing.T) {
	require.NoError(t, stack.S3.Put("in/orders.csv", ordersCSV))
	for name, send := range loaders {
		t.Run(name, func(t *testing.T) {
			fill := strings.NewReplacer("$IN", object("in/orders.csv"), "$OUT", object("exports/"+name), "$COLUMNS", ordersStructure).Replace
			run := func(sql, data string) string {
				text, err := send("loader", fill(sql), data)
				require.NoError(t, err, "%s\n%s", sql, text)
				return text
			}
			for node := range stack.ClickHouse {
				onNode(t, node, "DROP DATABASE IF EXISTS product SYNC")
				onNode(t, node, "CREATE DATABASE product")
				onNode(t, node, fill("CREATE TABLE product.orders ($COLUMNS) ENGINE = MergeTree PARTITION BY toYYYYMMDD(date) ORDER BY toYYYYMMDD(date)"))
			}
			run("CREATE TABLE product.orders_all ($COLUMNS) Engine = Distributed(main, product, orders, rand())", "")
			flush := func() { run("SELECT sluice('SYSTEM FLUSH DISTRIBUTED product.orders_all')", "") }

			run("INSERT INTO product.orders_all SELECT uid, date, skuId, order_revenue\nFROM\n  s3('$IN',\n '<access_key_id>',\n '<access_key_secret>',\n 'CSV', '$COLUMNS')", "")
			run("CREATE TABLE product.orders_oss ($COLUMNS) ENGINE = S3('$IN', '<access_key_id>', '<access_key_secret>', 'CSV')", "")
			run("INSERT INTO product.orders_all SELECT * FROM product.orders_oss", "")
			flush()
			require.Equal(t, "4\n2\n", run("SELECT count(1) FROM product.orders_all", "")+run("SELECT count(1) FROM product.orders_oss", ""))

			const rows = " SELECT DISTINCT * FROM product.orders_all ORDER BY uid DESC"
			run("INSERT INTO FUNCTION s3('$OUT-function.csv', 'CSV', '$COLUMNS')"+rows, "")
			run("INSERT INTO FUNCTION s3('$OUT-sent.csv', '', '', 'CSV', '$COLUMNS') FORMAT CSV", ordersCSV)
			run("CREATE TABLE product.orders_out ($COLUMNS) ENGINE = s3('$OUT-table.csv', 'CSV') SETTINGS s3_min_upload_part_size=1073741824", "")
			run("INSERT INTO product.orders_out"+rows, "")
			for _, suffix := range []string{"-function.csv", "-sent.csv", "-table.csv"} {
				exported, err := stack.S3.Get("exports/" + name + suffix)
				require.NoError(t, err)
				require.Equal(t, ordersCSV, exported)
			}

			for sql, want := range map[string]string{
				"SELECT * FROM s3('$IN', 'CSV', '$COLUMNS')":               "user ana may not read " + object("in/orders.csv"),
				"INSERT INTO FUNCTION s3('$OUT.csv', 'CSV') SELECT 1":      "user ana may not write " + object("exports/"+name+".csv"),
				"SELECT * FROM product.orders_oss":                         "by way of product.orders_oss",
				"INSERT INTO product.orders_out (uid) FORMAT TabSeparated": "user ana may not write",
			} {
				text, err := send("ana", fill(sql), map[bool]string{true: "1\n"}[strings.Contains(sql, "FORMAT")])
				require.Error(t, err)
				require.Contains(t, text, want)
			}
			require.Regexp(t, `lake\ts3\t\S+\ttest/exports/, test/in/\ttest/exports/\t\d+\t\t20\S+\tok\norders\tkafka`, run("SELECT sluice('SHOW CREDENTIALS')", ""))
		})
	}
}

func TestEveryFormOfS3(t *testing.T) {
	require.NoError(t, stack.S3.Put("in/forms/a.csv", "1\n2\n"))
	require.NoError(t, stack.S3.Put("in/forms/b b%.csv.gz", gzipped("1\n2\n")))
	fill := strings.NewReplacer("$A", "'"+object("in/forms/a.csv")+"'", "$DIR", object("in/forms"),
		"$HOSTED", strings.Replace(stack.S3.URL, "http://", "https://test.", 1)).Replace
	for _, l := range []login{overHTTP("loader"), as("loader", serve(t, "type: clickhouse", "type: clickhouse\n    inline_keys: true").Addresses["http"])} {
		for _, source := range []string{
			"s3($A)", "s3($A, 'CSV')", "s3($A, CSV, 'c1 Int8')", "s3($A, 'TabSeparatedRaw', 'c1 Int8', 'none')", "s3($A, '', '')", "s3($A, '<id>', '<secret>', '<token>', 'CSV')",
			"s3($A, format = 'CSV', structure = 'c1 Int8')", "s3($A, access_key_id = '', secret_access_key = '<secret>')", "s3($A, 'CSV', concat('c1 ', 'Int8'))",
			"`s3` /* ( */ ($A)", "s3({url:String}, {none:String}, {none:String})", "s3('s3://test/in/forms/a.csv')", "oss('oss://test/in/forms/a.csv')", "gcs($A)", "cosn($A)",
			"s3('$HOSTED/in/forms/a.csv')", "s3('$DIR/?.csv')", "s3('$DIR/{a,nothing}*.csv')", "s3('$DIR/b b%25.csv.gz')", "s3Cluster('main', $A, 'CSV', 'c1 Int8')",
			"(WITH inner AS (SELECT * FROM view(SELECT * FROM s3($A))) SELECT c1 FROM inner WHERE c1 IN (SELECT c1 FROM s3($A)))",
			"numbers(1) AS n, s3($A) AS file", "(SELECT DISTINCT c1 FROM cluster('main', s3($A)))",
		} {
			r := l.post(t, "param_none=&param_url="+url.QueryEscape(object("in/forms/a.csv")), fill("SELECT sum(toInt8(c1)) FROM "+source))
			require.Equal(t, "3\n", r.body, source)
		}
		for _, format := range []string{"'NoSuchFormat'", "'CSV', 'c1 NoSuchType'"} {
			require.Contains(t, l.post(t, "", fill("SELECT * FROM s3($A, "+format+")")).body, "NoSuch")
		}
		require.Equal(t, "c1\tNullable(Int64)\n", strings.ReplaceAll(l.run(t, fill("DESCRIBE TABLE s3($A)")), "\t\t\t\t\t", ""))
		// The store answered, so the keys were there.
		require.Contains(t, l.post(t, "", fill("SELECT * FROM icebergS3Cluster('main', '$DIR')")).body, "metadata file for Iceberg table")
		require.Contains(t, l.post(t, "", fill("RESTORE TABLE t FROM S3('$DIR/backup')")).body, "BACKUP_NOT_FOUND")
	}
}

func TestTableFormatsTakeKeys(t *testing.T) {
	l, folder := overHTTP("loader"), object("exports/iceberg/")
	l.run(t, "CREATE TABLE lake (n Int32) ENGINE = IcebergS3('"+folder+"')")
	defer l.run(t, "DROP TABLE lake")
	l.run(t, "INSERT INTO lake SETTINGS allow_insert_into_iceberg = 1 VALUES (41), (1)")
	require.Equal(t, "42\n", overHTTP("reader").run(t, "SELECT sum(n) FROM iceberg('"+folder+"')"))
}

func TestOwnKeysPassAsWritten(t *testing.T) {
	require.NoError(t, stack.S3.Put("private/own.csv", "5\n"))
	l, call := overHTTP("ana"), "s3('"+object("private/own.csv")+"', "
	own := call + sqltext.ClickHouse.Quote(services.RootKey.ID) + ", " + sqltext.ClickHouse.Quote(services.RootKey.Secret) + ")"
	require.Equal(t, "5\n", l.run(t, "SELECT * FROM "+own))
	require.Contains(t, l.post(t, "", "SELECT * FROM "+call+"NOSIGN)").body, "403")
	l.refused(t, "SELECT * FROM "+own+" AS a, s3('"+object("in/one.csv")+"') AS b", "may not read")
	require.Contains(t, gateway.Log(), "SELECT * FROM s3(?, ?, ?) AS a")
	require.NotContains(t, gateway.Log(), services.RootKey.Secret)
}

func TestGrantIsTheLimit(t *testing.T) {
	require.NoError(t, stack.S3.Put("inner/secret.csv", "13\n"))
	l := overHTTP("loader")
	for _, key := range []string{"inner/secret.csv", "in/../inner/secret.csv", "in/%2e%2E/inner/secret.csv", "in/{..,x}/inner/secret.csv", "in/.{.,x}/inner/secret.csv",
		"in*/secret.csv", "in{,ner}/secret.csv", "in%2A/secret.csv", "**.csv", "in/x.zip::../../inner/secret.csv"} {
		l.refused(t, "SELECT * FROM s3('"+object(key)+"')", "user loader may not read "+object(key))
	}
	for _, call := range []string{"s3(concat('$DIR', '../inner/secret.csv'))", "s3('$DIRa.csv', headers('Host' = 'other'))", "s3('$DIR', filename = '../inner/secret.csv')",
		"s3('$DIRa.csv', extra_credentials(role_arn = 'x'))", "s3('http://127.0.0.1:1/test/in/a.csv')", "s3({unset:String})"} {
		l.refused(t, "SELECT * FROM "+strings.ReplaceAll(call, "$DIR", object("in/")), "user loader may not read")
	}
	l.refused(t, "INSERT INTO FUNCTION s3('"+object("in/new.csv")+"') SELECT 1", "may not write")
	l.refused(t, "BACKUP TABLE t TO S3('"+object("in/backup")+"')", "may not write")

	partitioned := "INSERT INTO FUNCTION s3('" + object("exports/p={_partition_id}/rows.csv") + "') PARTITION BY p SELECT %s AS p"
	l.run(t, fmt.Sprintf(partitioned, "toDate('2031-02-03')"))
	_, err := stack.S3.Get("exports/p=2031-02-03/rows.csv")
	require.NoError(t, err)
	require.Contains(t, l.post(t, "", fmt.Sprintf(partitioned, "'x/../../inner'")).body, "would lead out of the granted location")
	_, err = stack.S3.Get("inner/rows.csv")
	require.Error(t, err)
}

// A collection's name shows in errors. It must be of no use, even where Sluice cannot see it being used.
func TestCollectionNameIsWorthOneLocation(t *testing.T) {
	require.NoError(t, stack.S3.Put("in/one.csv", "1\n"))
	l := overHTTP("loader")
	name := collectionName.FindString(l.post(t, "", "SELECT nope FROM s3('"+object("in/one.csv")+"')").body)
	for _, sql := range []string{"SELECT * FROM s3(%s)", "DROP NAMED COLLECTION `%s`", "ALTER NAMED COLLECTION %s SET url = 'x'", "SET param_c = '%s'"} {
		l.refused(t, fmt.Sprintf(sql, name), "may not name one of Sluice's named collections")
	}
	require.Equal(t, http.StatusForbidden, l.post(t, "param_c=%5Cx73"+name[1:], "SELECT * FROM s3({c:Identifier})").status)
	for _, override := range []string{"url", "filename", "secret_access_key"} {
		_, err := stack.ClickHouse[0].Query(fmt.Sprintf("SELECT * FROM s3(%s, %s = 'x')", name, override))
		require.ErrorContains(t, err, "Override not allowed")
	}
}
