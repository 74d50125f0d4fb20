package integration

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func overHTTP(user string) login { return as(user, gateway.Addresses["http"]) }

var exceptionTag = regexp.MustCompile(`\b[a-z]{16}\b`)

// summary is what a reply says, less what differs from run to run.
func (r reply) summary() string {
	return fmt.Sprintln(r.status, r.cut, r.header["Content-Type"], r.header["Content-Encoding"], r.header["X-Clickhouse-Format"],
		r.header["X-Clickhouse-Exception-Code"], len(r.header["X-Clickhouse-Summary"]), exceptionTag.ReplaceAllString(r.body, "TAG"))
}

func sameHTTP(t *testing.T, see func(login) string) string {
	t.Helper()
	want := see(direct(stack.ClickHouse[0].HTTP))
	require.Equal(t, want, see(overHTTP("ana")))
	return want
}

func (l login) curl(stdin, params string, args ...string) (string, error) {
	return output(stdin, "curl", append(args, "-sS", "--noproxy", "*", "-u", l.user+":"+l.password, "http://"+l.address+"/?"+params)...)
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func framed(t *testing.T, text string) string {
	t.Helper()
	w := compress.NewWriter(0, compress.LZ4)
	require.NoError(t, w.Compress([]byte(text)))
	return string(w.Data)
}

func unframed(text string) string {
	content, _ := io.ReadAll(compress.NewReader(strings.NewReader(text))) // it takes the end for an error
	return string(content)
}

func TestHTTPStatementsAreUntouched(t *testing.T) {
	for name, send := range map[string]func(l login, s string) reply{
		"body": func(l login, s string) reply { return l.post(t, "default_format=TSVWithNamesAndTypes", s) },
		"url":  func(l login, s string) reply { return l.post(t, query(s), "") },
		"both": func(l login, s string) reply {
			verb, rest, _ := strings.Cut(s, " ")
			return l.post(t, query(verb), rest)
		},
		"gzip": func(l login, s string) reply {
			return l.post(t, "", gzipped(s), "Content-Encoding", "gzip", "Accept-Encoding", "gzip")
		},
		"compress":   func(l login, s string) reply { return l.post(t, "compress=1", s) },
		"decompress": func(l login, s string) reply { return l.post(t, "decompress=1", framed(t, s)) },
	} {
		seen := sameHTTP(t, func(l login) (out string) {
			for _, s := range statements(t, "clickhouse.sql") {
				out += send(l, s).summary()
			}
			return out
		})
		require.Contains(t, seen, "404 false", name)
	}
}

func TestHTTPWithCurl(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ids.tsv")
	require.NoError(t, os.WriteFile(file, []byte(strings.Repeat("3\n4\n", 2<<20)), 0o600))
	onNode(t, 0, "CREATE TABLE curled (n UInt8) ENGINE = Null")
	for want, args := range map[string][]string{
		"1\t3\n":        {"max_threads=1&param_s=x%5Cty&" + query("SELECT getSetting('max_threads'), length({s:String})")},
		"READONLY":      {query("DROP TABLE curled")},
		"UNKNOWN_SETT":  {"no_such_setting=1", "-d", "SELECT 1"},
		"7\n":           {"", "--http1.0", "-d", "SELECT 7"},
		"8\n":           {"", "--compressed", "-H", "Transfer-Encoding: chunked", "-d", "SELECT 8"},
		"14680064\n":    {"ids_structure=n+UInt8&" + query("SELECT sum(n) FROM ids"), "-F", "ids=@" + file},
		"4194304\t5\n":  {"", "-F", "ids_structure=n UInt8", "-F", "ids=@" + file, "-F", "param_p=5", "-F", "query=SELECT count(), {p:UInt8} FROM ids"},
		"200":           {query("INSERT INTO curled FORMAT TSV"), "--data-binary", "@" + file, "-H", "Expect: 100-continue", "-w", "%{http_code}"},
		"UNKNOWN_TABLE": {query("INSERT INTO nowhere FORMAT TSV"), "--data-binary", "@" + file},
		"system\n":      {"", "-H", "X-ClickHouse-Database: system", "-d", "SELECT currentDatabase()"},
	} {
		require.Contains(t, sameHTTP(t, func(l login) string {
			text, _ := l.curl("", args[0], args[1:]...)
			return text
		}), want)
	}
}

func TestHTTPDriver(t *testing.T) {
	for _, method := range append(compressions, clickhouse.CompressionGZIP, clickhouse.CompressionDeflate, clickhouse.CompressionBrotli) {
		options := overHTTP("loader").nativeOptions(method)
		options.Protocol, options.Compression.Level = clickhouse.HTTP, 3
		conn, err := clickhouse.Open(options)
		require.NoError(t, err)
		defer conn.Close()
		file := fmt.Sprintf("s3('%s', 'CSV', 'n UInt64')", object("exports/driver-"+method.String()+".csv"))
		require.NoError(t, conn.Exec(t.Context(), "CREATE OR REPLACE TABLE driven (n UInt64) ENGINE = Memory"))
		batch, err := conn.PrepareBatch(t.Context(), "INSERT INTO driven")
		require.NoError(t, err)
		for n := range uint64(100_000) {
			require.NoError(t, batch.Append(n))
		}
		require.NoError(t, batch.Send(), method)
		require.NoError(t, conn.Exec(t.Context(), "INSERT INTO FUNCTION "+file+" SELECT * FROM driven"))
		var rows []struct {
			N uint64 `ch:"n"`
		}
		require.NoError(t, conn.Select(t.Context(), &rows, "SELECT n FROM "+file), method)
		require.Len(t, rows, 100_000)
		require.ErrorContains(t, conn.Select(t.Context(), &rows, "SELECT nope FROM "+file), "UNKNOWN_IDENTIFIER", method)
		require.ErrorContains(t, conn.Select(t.Context(), &rows, "SELECT n FROM s3('"+object("other.csv")+"')"), "may not read", method)
	}
}

func TestHTTPLogins(t *testing.T) {
	address, password := "http://"+gateway.Addresses["http"], services.Password
	for want, requests := range map[string][][]string{
		"1\n": {{"-u", "ana:" + password, "/?query=SELECT+1"}, {"/?query=SELECT+1&user=ana&password=" + password},
			{"-H", "X-ClickHouse-User: ana", "-H", "X-ClickHouse-Key: " + password, "/?query=SELECT+1"}},
		"Ok.\n":                           {{"/ping"}, {"/"}},
		"wrong password, or no such user": {{"-u", "ana:wrong", "/?query=SELECT+1"}, {"/?query=SELECT+1"}, {"-d", "SELECT 1", "/"}, {"-X", "GET", "-d", "SELECT 1", "/"}},
		"another way of logging in":       {{"-u", "ana:" + password, "-H", "X-ClickHouse-User: ana", "/?query=SELECT+1"}},
		"only /, /ping and /play":         {{"-u", "ana:" + password, "/custom?query=SELECT+1"}},
	} {
		for _, args := range requests {
			args[len(args)-1] = address + args[len(args)-1]
			text, err := output("", "curl", append(args, "-sS", "--noproxy", "*")...)
			require.NoError(t, err)
			require.Contains(t, text, want, args)
		}
	}
}

func TestHTTPSessionsBelongToTheirUser(t *testing.T) {
	require.Equal(t, http.StatusOK, overHTTP("ana").post(t, "session_id=s1", "CREATE TEMPORARY TABLE mine AS SELECT 5").status)
	require.Equal(t, "5\n", overHTTP("ana").post(t, "session_id=s1", "SELECT * FROM mine").body)
	require.Contains(t, overHTTP("loader").post(t, "session_id=s1", "SELECT * FROM mine").body, "UNKNOWN_TABLE")
}

func TestHTTPErrorAfterStatus200(t *testing.T) {
	const failing = "SELECT throwIf(number = 5000000) FROM numbers(6000000)"
	want := direct(stack.ClickHouse[0].HTTP).post(t, "", failing)
	require.NoError(t, stack.S3.Put("in/one.csv", "1\n"))
	for _, statement := range []string{failing, failing + " WHERE 1 IN (SELECT c1 FROM s3('" + object("in/one.csv") + "'))"} {
		got := overHTTP("loader").post(t, "", statement)
		require.Equal(t, []any{http.StatusOK, true, true}, []any{got.status, got.cut, want.cut})
		require.Contains(t, got.body[len(got.body)-600:], "FUNCTION_THROW_IF_VALUE_IS_NON_ZERO")
	}
}

// mock stands in for a ClickHouse that misbehaves, which a real one cannot be made to do.
func mock(t *testing.T, handler http.HandlerFunc) login {
	t.Helper()
	address := services.FreeAddress()
	server := &http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: 1200 * time.Millisecond}
	go func() { _ = server.ListenAndServe() }()
	t.Cleanup(func() { _ = server.Close() })
	eventually(t, "the mock listens", func() bool { return services.Accepts(address)() == nil })
	return as("ana", serve(t, "["+stack.ClickHouse[0].HTTP, "["+address).Addresses["http"])
}

func TestHTTPFailureNeverLooksLikeSuccess(t *testing.T) {
	l := mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("drop") {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("X-ClickHouse-Exception-Code", "209")
	})
	require.Equal(t, "209", l.post(t, "", "INSERT INTO t VALUES (1)").header.Get("X-ClickHouse-Exception-Code"))
	require.Contains(t, l.post(t, "drop=1", "INSERT INTO t VALUES (1)").body, "the statement may or may not have run")
}

func TestHTTPDataIsNotSQL(t *testing.T) {
	data := strings.Repeat("1,it's s3('x') /* SELECT $$\n", 100_000)
	l := mock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.URL.Query().Get("query"), "|", string(body))
	})
	const insert = "INSERT INTO t FORMAT CSV"
	require.True(t, "|"+insert+"\n"+data == l.post(t, "", insert+"\n"+data).body)
	require.True(t, "|"+insert+"\n"+data == l.post(t, "", gzipped(insert+"\n"+data), "Content-Encoding", "gzip").body)
	require.True(t, insert+"|"+gzipped(data) == l.post(t, query(insert), gzipped(data), "Content-Encoding", "gzip").body)
}

func TestHTTPValuesStream(t *testing.T) {
	l, rows := overHTTP("ana"), strings.Repeat("(1, 'SELECT s3(''x''), \\'', now()),", 200_000)
	l.run(t, "CREATE TABLE valued (n UInt8, s String, at DateTime) ENGINE = Memory")
	l.run(t, "INSERT INTO valued VALUES "+rows+"(2, '"+strings.Repeat("long", 1<<20)+"', 0)")
	require.Equal(t, http.StatusOK, l.post(t, query("INSERT INTO valued FORMAT Values"), gzipped(rows), "Content-Encoding", "gzip").status)
	l.run(t, "INSERT INTO valued VALUES ((SELECT 3), '', 0)")
	hidden := "((SELECT 1 FROM s3('" + object("in/one.csv") + "')), '', 0)"
	l.refused(t, "INSERT INTO valued VALUES "+hidden, "user ana may not read")
	l.refused(t, "INSERT INTO valued VALUES "+rows+hidden, "VALUES data that streams cannot read tables")
	require.Equal(t, "400005\n", l.run(t, "SELECT sum(n) FROM valued"))
}

func TestHTTPProgressIsRelayedLive(t *testing.T) {
	conn, err := net.Dial("tcp", gateway.Addresses["http"])
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "GET /?user=ana&password=%s&query_id=live&send_progress_in_http_headers=1&http_headers_progress_interval_ms=1&interactive_delay=1000&%s HTTP/1.1\r\nHost: x\r\n\r\n",
		services.Password, query(endless))
	// The query never ends, so these can only arrive while it runs.
	for lines, seen := bufio.NewScanner(conn), 0; seen < 300; {
		require.True(t, lines.Scan())
		if strings.HasPrefix(lines.Text(), "X-ClickHouse-Progress") {
			seen++
		}
	}
	require.NoError(t, conn.Close())
	eventually(t, "the query ends", func() bool { return !running(t, "live") })
}

func TestHTTPQueryEndsWhenItsClientLeavesOrKills(t *testing.T) {
	onNode(t, 0, "CREATE TABLE IF NOT EXISTS sink (n UInt64) ENGINE = Null")
	ana, other := overHTTP("ana"), overHTTP("loader")
	for _, statement := range []string{endless, "INSERT INTO sink " + endless} {
		for _, leave := range []bool{true, false} {
			ctx, cancel := context.WithCancel(t.Context())
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://ana:"+ana.password+"@"+ana.address+"/?query_id=q1", strings.NewReader(statement))
			require.NoError(t, err)
			go func() {
				if response, err := plainClient.Do(request); err == nil {
					_ = response.Body.Close()
				}
			}()
			eventually(t, "the query runs", func() bool { return running(t, "q1") })

			require.Empty(t, other.run(t, "KILL QUERY WHERE query_id = 'q1' OR 1 = 0 SYNC"))
			require.Contains(t, other.post(t, "query_id=q1&replace_running_query=1", "SELECT 1").body, "another user is running a query with the id q1")
			require.True(t, running(t, "q1"))
			if leave {
				cancel()
			} else {
				require.Contains(t, ana.run(t, "KILL QUERY WHERE query_id='q1'"), "q1")
			}
			eventually(t, "the id can be used again", func() bool { return ana.post(t, "query_id=q1", "SELECT queryID()").body == "q1\n" })
			cancel()
		}
	}
}

// The backend hangs up on idle connections, and Sluice reads the start of a body before it sends anything.
func TestHTTPSlowBody(t *testing.T) {
	body, rest := io.Pipe()
	go func() {
		_, _ = io.WriteString(rest, "SELECT ")
		time.Sleep(1500 * time.Millisecond)
		_, _ = io.WriteString(rest, "1")
		_ = rest.Close()
	}()
	r, err := mock(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }).request("", body)
	require.NoError(t, err)
	require.Equal(t, "SELECT 1", r.body)
}
