package integration

import (
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// requireNoSecret searches text for every run of eight characters of each secret, as it is, in hexadecimal and URL-encoded.
func requireNoSecret(t *testing.T, where, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		for i := 0; i+8 <= len(secret); i++ {
			piece := secret[i : i+8]
			for _, spelling := range []string{piece, strings.ToUpper(hex.EncodeToString([]byte(piece))), url.QueryEscape(piece)} {
				if at := strings.Index(text, spelling); at >= 0 {
					require.FailNow(t, "a secret leaked", "%s: %q", where, text[max(0, at-300):min(len(text), at+100)])
				}
			}
		}
	}
}

func serverLog(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(stack.ClickHouse[0].Dir, "server.log"))
	require.NoError(t, err)
	return string(text)
}

// A tap sits in front of a listener, and records every byte that clients receive.
type tap struct {
	address string
	mu      sync.Mutex
	seen    strings.Builder
}

func (p *tap) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen.Write(b)
}

func (p *tap) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen.String()
}

func newTap(t *testing.T, target string) *tap {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &tap{address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
				go func() { _, _ = io.Copy(io.MultiWriter(p, client), server); _ = client.Close() }()
			}
		}
	}()
	return p
}

func TestNoSecretLeaks(t *testing.T) {
	require.NoError(t, stack.S3.Put("in/leak.csv", strings.Repeat("1\n", 3<<20)+"x\n"))
	for mode, replacements := range map[string][]string{"collections": nil, "inline": {"type: clickhouse", "type: clickhouse\n    inline_keys: true"}} {
		t.Run(mode, func(t *testing.T) {
			database(t, "leak")
			logged := len(serverLog(t))
			s := serve(t, replacements...)
			web, native, mysql := newTap(t, s.Addresses["http"]), newTap(t, s.Addresses["native"]), newTap(t, s.Addresses["mysql"])
			loader, db := as("loader", web.address), as("loader", native.address).native(t, clickhouse.CompressionNone)
			fill := strings.NewReplacer("$S3", "s3('"+object("in/leak.csv")+"', 'CSV', 'n Int8')", "$URL", object("in/leak.csv"), "$STORE", stack.S3.URL).Replace
			loader.run(t, fill("CREATE TABLE leak.file (n Int8) ENGINE = S3('$URL', 'CSV')"))
			loader.run(t, fill("CREATE VIEW leak.seen AS SELECT * FROM $S3"))
			loader.run(t, kafkaTable("leak.queue", stack.Kafka.Address, "lineorder2", "etl-leak", ""))
			require.Equal(t, "1\n1\n", loader.run(t, "SELECT * FROM leak.file LIMIT 1")+loader.run(t, "SELECT * FROM leak.seen LIMIT 1"))
			as("ana", web.address).refused(t, "SELECT * FROM leak.seen", "may not read")

			logs := clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{"send_logs_level": "test", "enable_s3_requests_logging": 1}))
			unpacked := ""
			for _, statement := range statements(t, "leaks.sql") {
				statement = fill(statement)
				loader.post(t, "format_display_secrets_in_show_and_select=1", statement)
				unpacked += unframed(loader.post(t, "compress=1", statement).body)
				if r, err := gzip.NewReader(strings.NewReader(loader.post(t, "", statement, "Accept-Encoding", "gzip").body)); err == nil {
					text, _ := io.ReadAll(r)
					unpacked += string(text)
				}
				_, _ = db.ExecContext(logs, statement)
			}
			for _, statement := range []string{"SHOW CREDENTIALS", "SHOW GRANTS", "SELECT sluice('SHOW CREDENTIALS')"} {
				_, err := as("loader", mysql.address).mysqlClient(statement)
				require.NoError(t, err)
			}
			require.Contains(t, web.text(), "UNKNOWN_IDENTIFIER")
			require.Contains(t, unpacked, "UNKNOWN_IDENTIFIER")
			require.Contains(t, native.text(), "executeQuery", "log packets were sent")

			places := map[string]string{"HTTP": web.text(), "compressed HTTP": unpacked, "native": native.text(), "MySQL": mysql.text()}
			for _, command := range [][]string{{"check"}, {"explain", "--backend", "events", "--user", "loader", fill("SELECT * FROM $S3, leak.file")}} {
				text, err := s.Command(command[0], command[1:]...).CombinedOutput()
				require.NoError(t, err, string(text))
				places[command[0]] = string(text)
			}
			folders := []string{s.Dir}
			if mode == "collections" { // with inline keys, the backend's own files do hold them
				places["the backend's log"] = serverLog(t)[logged:]
				folders = append(folders, filepath.Join(stack.ClickHouse[0].Dir, "data", "metadata", "leak")+"/")
			}
			for _, folder := range folders {
				require.NoError(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
					if err == nil && !entry.IsDir() && entry.Name() != "sluice.yaml" {
						text, err := os.ReadFile(path)
						places[path] = string(text)
						return err
					}
					return err
				}))
			}
			for where, text := range places {
				requireNoSecret(t, where, text, services.LakeKey.ID, services.LakeKey.Secret, services.KafkaPassword, services.ETLPassword, services.OwnPassword, services.VaultToken)
			}
			if mode == "inline" { // the server remembers its last errors, and a later test reads them
				onNode(t, 0, "DROP DATABASE leak SYNC")
				stack.ClickHouse[0].Stop()
				require.NoError(t, stack.ClickHouse[0].Start())
			}
		})
	}
}

// A store may quote a key in its error, and data may rightly hold one.
func TestErrorsAreRedactedAndRowsAreNot(t *testing.T) {
	store := services.FreeAddress()
	server := &http.Server{Addr: store, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodHead {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, "<Error><Code>Odd</Code><Message>no luck with %s</Message></Error>", r.Header.Get("Authorization"))
		}
	})}
	go func() { _ = server.ListenAndServe() }()
	defer server.Close()
	s := serve(t, stack.S3.URL, "http://"+store)
	const statement = "SELECT * FROM s3('s3://test/in/*.csv', 'CSV', 'n Int8')"
	_, err := as("loader", s.Addresses["native"]).native(t, clickhouse.CompressionLZ4).Exec(statement)
	for _, text := range []string{fmt.Sprint(err), as("loader", s.Addresses["http"]).post(t, "", statement).body} {
		require.Contains(t, text, "Credential=****************/")
	}

	require.NoError(t, stack.S3.Put("in/trail.csv", services.LakeKey.ID+"\n"))
	require.Equal(t, "DB::Exception\t"+services.LakeKey.ID+"\n", overHTTP("loader").run(t, "SELECT 'DB::Exception', * FROM s3('"+object("in/trail.csv")+"')"))
}
