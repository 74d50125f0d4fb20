package rewrite

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
	"sluice/sqltext"
)

func recorded(text string, dialect sqltext.Dialect) string {
	mode := sqltext.Mode{Dialect: dialect, Version: 80402}
	return Recorded(AppendShape(nil, text, mode), mode)
}

func TestShapes(t *testing.T) {
	for _, c := range []struct {
		dialect    sqltext.Dialect
		text, want string
	}{
		{sqltext.MySQL, "SELECT  c\nFROM `t` /* pw */ WHERE id=17 AND s IN ('a', \"b\", 0x4142, 1.5e3) -- x", "SELECT c FROM `t` WHERE id=? AND s IN (?, ?, ?, ?)"},
		{sqltext.MySQL, "INSERT INTO t VALUES (1,'a'),(2,NULL)", "INSERT INTO t VALUES (?,?), ..."},
		{sqltext.MySQL, "INSERT INTO t VALUES (1)" + strings.Repeat(", (2)", MaxShape) + ", ((SELECT a FROM u))", "INSERT INTO t VALUES (?), ..., ((SELECT a FROM u))"},
		{sqltext.MySQL, "SELECT /*!50000 'in' */ 'never closed", "SELECT ? ?"},
		{sqltext.MySQL, `SELECT 'a\', hunter2, \'b'`, "SELECT ?"},
		{sqltext.MySQL, "select sluice('ALTER SESSION SET UDPARAMETER FOR awslib aws_secret=''hunter2''')", "ALTER SESSION SET UDPARAMETER FOR awslib aws_secret=?"},
		{sqltext.ClickHouse, "SELECT sluice($$SELECT AWS_SET_CONFIG('aws_secret', 'hunter2')$$) FORMAT TSV", "SELECT AWS_SET_CONFIG(?, ?)"},
		{sqltext.ClickHouse, `SELECT * FROM s3('https://h/b/k', "AKIA", hunter2, 'CSV')`, "SELECT * FROM s3(?, \"AKIA\", ?, ?)"},
		{sqltext.ClickHouse, "INSERT INTO t FORMAT CSV\nana,hunter2", "INSERT INTO t FORMAT CSV"},
		{sqltext.ClickHouse, "INSERT INTO t (format, a) FORMAT CSV\nana,hunter2", "INSERT INTO t (format, a) FORMAT CSV"},
		{sqltext.ClickHouse, "SELECT format FROM t WHERE a = {a:String}", "SELECT format FROM t WHERE a = {a:String}"},
		{sqltext.ClickHouse, "SELECT " + strings.Repeat("x", 1<<20), "SELECT ..."},
	} {
		require.Equal(t, c.want, recorded(c.text, c.dialect), "%.200s", c.text)
	}
}

func TestStringsIncludeThoseOfLaterRows(t *testing.T) {
	require.Equal(t, []string{"a", "b"}, Strings("INSERT INTO t VALUES ('a'), ('b')", sqltext.Mode{Dialect: sqltext.MySQL}))
}

func TestShapeIsBlindToLiterals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := rapid.SampledFrom([]sqltext.Dialect{sqltext.MySQL, sqltext.ClickHouse}).Draw(t, "dialect")
		text := "SELECT a FROM t WHERE s = " + d.Quote(rapid.String().Draw(t, "value"))
		require.Equal(t, recorded("SELECT a FROM t WHERE s = "+d.Quote(""), d), recorded(text, d))
	})
}

func FuzzShape(f *testing.F) {
	f.Add("SELECT sluice('SELECT sluice(''KILL QUERY 7'')')", true)
	f.Add("INSERT INTO t FORMAT CSV\n1", false)
	f.Fuzz(func(t *testing.T, text string, mysql bool) {
		mode := sqltext.Mode{Dialect: sqltext.ClickHouse}
		if mysql {
			mode = sqltext.Mode{Dialect: sqltext.MySQL, Version: 80402}
		}
		shape := AppendShape(nil, text, mode)
		require.LessOrEqual(t, len(shape), MaxShape+8)
		Recorded(shape, mode)
		ReadKill(text, mode)
	})
}
