package integration

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func TestLoaderReadsBackWhatItExports(t *testing.T) {
	pieces := []string{"", "|", ",", `"`, `\`, `\N`, `\E`, "N", "NULL", "\n", "\r", "\r\n", "\t", " ", "\x00", "é", "😀", "\ufeff", "a", "id", ";;"}
	eachScene(t, backends, func(s *scene) {
		random := rand.New(rand.NewPCG(5, 6))
		orNull := func(value string) string { return []string{value, value, value, "NULL"}[random.IntN(4)] }
		text := func() string {
			var value string
			for range random.IntN(4) {
				value += pieces[random.IntN(len(pieces))]
			}
			return orNull("CAST(unhex('" + hex.EncodeToString([]byte(value)) + "') AS CHAR)")
		}
		const columns = "(id int, a text NULL, b text NULL, n bigint NULL, d decimal(30,10) NULL, f double NULL, day date NULL, at timestamp NULL) $ENGINE"
		s.do("CREATE TABLE $t_from " + columns)
		s.do("CREATE TABLE $t_to " + columns)
		var tuples []string
		for id := range 300 {
			tuples = append(tuples, fmt.Sprintf("(%d, %s, %s, %s, %s, %s, %s, %s)", id, text(), text(), orNull(fmt.Sprint(int64(random.Uint64()))),
				orNull(fmt.Sprintf("'%d.%010d'", random.Int64(), random.IntN(1e9))), orNull(fmt.Sprintf("%e", math.Ldexp(random.NormFloat64(), random.IntN(600)-300))),
				orNull(fmt.Sprintf("'%d-02-28'", 1971+random.IntN(100))), orNull(fmt.Sprintf("'%d-10-27 02:30:%02d'", 1971+random.IntN(60), random.IntN(60)))))
		}
		s.do("INSERT INTO $t_from VALUES " + strings.Join(tuples, ", "))
		for n, c := range []struct{ columns, parameters, options string }{
			{"*", "", ""}, {"a", "", ""}, {"*", ", delimiter=',', enclosed_by='\"'", "DELIMITER ',' ENCLOSED BY '\"'"},
			{"*", ", delimiter=E'\\t', null_as='NULL', record_terminator=';;', compression='zstd'", "ZSTD DELIMITER E'\\t' NULL 'NULL' RECORD TERMINATOR ';;'"},
		} {
			list, shown := "", "id, hex(a), hex(b), n, d, f, day, at FROM $t_X ORDER BY id"
			if c.columns != "*" {
				list, shown = "(a)", "hex(a) FROM $t_X ORDER BY 1"
				s.do("DROP TABLE $t_to")
				s.do("CREATE TABLE $t_to " + strings.Replace(columns, "id int", "id int NULL", 1))
			}
			s.do("TRUNCATE TABLE $t_to")
			count, url, _ := strings.Cut(strings.TrimSpace(s.do(fmt.Sprintf("SELECT S3EXPORT(%s USING PARAMETERS url='s3://~/%d.dat'%s) OVER () FROM $t_from", c.columns, n, c.parameters))), "|")
			require.Equal(s, "300", count)
			require.Equal(s, "300\n", s.do("COPY $t_to "+list+" FROM '"+url+"' "+c.options))
			require.Equal(s, s.do("SELECT "+strings.Replace(shown, "_X", "_from", 1)), s.do("SELECT "+strings.Replace(shown, "_X", "_to", 1)), c)
		}
	})
}

func TestLoaderTakesFilesAsPeopleSaveThem(t *testing.T) {
	const clean, want = "1,Ann,2031-02-03\n2,Bé,2031-12-31\n", "1|Ann|2031-02-03\n2|Bé|2031-12-31\n"
	utf16 := "\xff\xfe"
	for _, r := range clean {
		utf16 += string([]byte{byte(r), byte(r >> 8)})
	}
	// cause is empty for a file that must give the clean one's rows.
	files := []struct{ text, cause string }{
		{"\ufeff" + clean, ""}, {strings.ReplaceAll(clean, "\n", "\r\n"), ""}, {"\n" + strings.ReplaceAll(clean, "\n", "\n\n"), ""}, {strings.TrimSpace(clean), ""},
		{strings.ReplaceAll(clean, "-", "/"), ""}, {utf16, ""},
		{strings.ReplaceAll(clean, ",", ";"), "semicolons"}, {strings.ReplaceAll(clean, ",", "\t"), "tabs"},
		{"ID,Name,Day\n" + clean, "header"}, {"Staff list\n" + clean, "line 1"},
		{"1,Ann,03/02/2031\n", "03/02/2031"}, {strings.ReplaceAll(clean, "é", "\xe9"), "UTF-8"},
	}
	eachScene(t, backends, func(s *scene) {
		s.do("CREATE TABLE $t_t (id int, name varchar(10), day date) $ENGINE")
		s.do("CREATE EXTERNAL TABLE $t_e (id int, name varchar(10), day date) LOCATION 's3://~/f.csv'")
		for _, f := range files {
			s.put("f.csv", f.text)
			for _, load := range []string{"COPY $t_t FROM 's3://~/f.csv' DELIMITER ','", "INSERT INTO $t_t SELECT * FROM $t_e"} {
				if s.do("TRUNCATE TABLE $t_t"); f.cause == "" {
					s.do(load)
					require.Equal(s, want, s.do("SELECT * FROM $t_t ORDER BY id"), "%q", f.text)
				} else {
					s.fails(load, f.cause)
					require.Empty(s, s.do("SELECT * FROM $t_t"))
				}
			}
			// ClickHouse reads a query's objects by itself, and may refuse more.
			if got, err := s.tryAs("loader", "SELECT * FROM $t_e ORDER BY id"); err == nil || f.cause == "" && f.text != utf16 {
				require.Equal(s, want, got, "%q: %v", f.text, err)
			}
		}
	})
}

func TestLoaderMistypedKeysGoNowhere(t *testing.T) {
	const secret = "MISTYPEDq7Zk"
	bridged := dataRoute{"bridge", true, func(t *testing.T, g *services.Sluice, user, database string) talk {
		pool, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", user, services.Password, g.Addresses["bridge"], database))
		require.NoError(t, err)
		t.Cleanup(func() { _ = pool.Close() })
		return talkSQL(pool)
	}}
	eachScene(t, append(dataRoutes[:3:3], bridged), func(s *scene) {
		for _, statement := range []string{
			"SET AWSAuth='id:%s'", "ALTER SESION SET AWSAuth='id:%s'", "ALTER SESSION SET AWSAuth=id:%s", "ALTER SESSION SET AWSAuth='%s'",
			"SELECT 1, AWS_SET_CONFIG('aws_secret', '%s')", "SELECT AWS_SET_CONFIG('aws_secret', `%s`)", "COPY $DB.t FROM 's3://id:a/%s@~/a.txt'",
			`CREATE OR REPLACE TABLE t (n int) ENGINE='OSS' TABLE_PROPERTIES='{"accesskey":"%s"}'`,
		} {
			s.fails(fmt.Sprintf(statement, secret), "Sluice: ")
		}
		if s.clickhouse {
			s.fails("CREATE OR REPLACE TABLE t (n Int8) ENGINE = MaxCompute('e', 'p', 't', '', 'id', '"+secret+"')", "plain CREATE TABLE")
			require.NotContains(s, s.do("SELECT last_error_message FROM system.errors"), secret)
		}
		s.do("SELECT /* AWSAuth='id:" + secret + "' */ S3EXPORT(1 USING PARAMETERS url='s3://~/a.txt') OVER ()")
		s.requireNotKept(secret)
	}, "users:", "audit: audit.jsonl\nusers:")
}

// requireNotKept looks in the gateway's log, audit log and catalog.
func (s *scene) requireNotKept(secret string) {
	kept, err := filepath.Glob(filepath.Join(s.gateway.Dir, "*"))
	require.NoError(s, err)
	for _, file := range kept {
		text, err := os.ReadFile(file)
		require.NoError(s, err)
		require.NotContains(s, string(text), secret, file)
	}
}

func TestLoaderKeysStayInTheirSession(t *testing.T) {
	eachScene(t, dataRoutes[:3], func(s *scene) {
		s.put("a.txt", "1\n")
		s.do("CREATE TABLE $t_t (n int) $ENGINE")
		for _, statement := range []string{"SELECT AWS_SET_CONFIG('aws_id', '$ID'), AWS_SET_CONFIG('aws_secret', '$SECRET')", "/* it gives no rows */ SELECT sluice('ALTER SESSION SET AWSAuth=''$ID:$SECRET''')",
			"COPY $t_t FROM 's3://~/a.txt'"} {
			_, err := s.tryAs("ana", statement)
			require.NoError(s, err, statement)
		}
		_, err := s.tryAs("ana", "ALTER SESSION SET UDPARAMETER FOR awslib aws_secret '$SECRET'")
		require.Error(s, err)
		require.NotContains(s, err.Error(), services.RootKey.Secret)
		_, err = s.open(s.T, s.gateway, "ana", s.database)(s.fill("COPY $t_t FROM 's3://~/a.txt'"))
		require.ErrorContains(s, err, "user ana may not read", "in another session")
		if !s.clickhouse {
			s.do("CREATE EXTERNAL TABLE $t_e (n int) LOCATION 's3://~/a.txt'")
			pretender := as("ana", s.gateway.Addresses["mysql"]).mysql(s.T, "")
			_, err = pretender.ExecContext(s.Context(), "ALTER SESSION SET AWSAuth=?", "made:up")
			require.NoError(s, err)
			_, err = pretender.PrepareContext(s.Context(), s.fill("SELECT * FROM $t_e")) //nolint:sqlclosecheck // it fails
			require.ErrorContains(s, err, "cannot look up")
		}
		s.requireNotKept(services.RootKey.Secret)
	}, "users:", "audit: audit.jsonl\nusers:")
}
