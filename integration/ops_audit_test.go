package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// An opsEntry is a line of the audit log, as the manual describes it.
type opsEntry struct {
	Time                                                                         time.Time
	Gateway, Event, User, Login, Address, Backend, Method, Role, Outcome, Reason string
	Statement                                                                    string
	Tables, Locations, Credentials                                               []string
	Count, Rows                                                                  int
	Version                                                                      int     `json:"policy_version"`
	Duration                                                                     float64 `json:"duration_ms"`
}

// opsEntries returns the lines of a log that have each field that is set in want.
func opsEntries(t *testing.T, path string, want opsEntry) (found []opsEntry) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range strings.Lines(string(text[:strings.LastIndexByte(string(text), '\n')+1])) {
		var e opsEntry
		require.NoError(t, json.Unmarshal([]byte(line), &e), line)
		matches := true
		for field, value := range reflect.ValueOf(want).Fields() {
			matches = matches && (value.IsZero() || reflect.DeepEqual(value.Interface(), reflect.ValueOf(e).FieldByIndex(field.Index).Interface()))
		}
		if matches {
			found = append(found, e)
		}
	}
	return found
}

func opsAuditFile(s *services.Sluice) string { return filepath.Join(s.Dir, "audit.jsonl") }

func opsAwaitEntry(t *testing.T, s *services.Sluice, want opsEntry) opsEntry {
	t.Helper()
	for deadline := time.Now().Add(patience / 6); ; time.Sleep(20 * time.Millisecond) {
		if found := opsEntries(t, opsAuditFile(s), want); found != nil {
			return found[len(found)-1]
		} else if time.Now().After(deadline) {
			text, _ := os.ReadFile(opsAuditFile(s))
			t.Fatalf("no line is like %+v in\n%s", want, text)
		}
	}
}

var opsAudited = []string{"users:", "audit: audit.jsonl\nusers:"}

func TestOpsAuditOfLoginsRefusalsAndCredentials(t *testing.T) {
	s := serve(t, opsAudited...)
	require.NoError(t, stack.S3.Put("in/audited.csv", "1\n2\n3\n"))
	const read = "SELECT n FROM s3('s3://test/in/audited.csv', 'CSV', 'n UInt8') WHERE n != 77177"
	want := opsEntry{Event: "credential", User: "loader", Backend: "events", Credentials: []string{"lake"}, Locations: []string{object("in/audited.csv")},
		Outcome: "ok", Statement: "SELECT n FROM s3(?, ?, ?) WHERE n != ?", Rows: 3}
	native := as("loader", s.Addresses["native"]).native(t, clickhouse.CompressionLZ4)
	require.Contains(t, describe(native.Query(read)), "3")
	e := opsAwaitEntry(t, s, want)
	require.WithinDuration(t, time.Now(), e.Time, patience)
	require.Contains(t, e.Gateway, s.Addresses["mysql"])
	require.Contains(t, e.Address, "127.0.0.1:")
	require.Positive(t, e.Duration)

	loader := as("loader", s.Addresses["http"])
	loader.run(t, "INSERT INTO FUNCTION s3('s3://test/exports/audited.csv', 'CSV', 'n UInt8, s String') SETTINGS s3_truncate_on_insert = 1 FORMAT CSV\n1,hunter2\n2,x")
	opsAwaitEntry(t, s, opsEntry{Event: "credential", Locations: []string{object("exports/audited.csv")}, Rows: 2})
	require.Contains(t, loader.post(t, "", "SELECT toInt8('hunter2') FROM s3('s3://test/in/audited.csv')").body, "hunter2")
	opsAwaitEntry(t, s, opsEntry{Event: "credential", Outcome: "failed", Reason: "backend error 6"})
	_, err := native.Exec("SELECT throwIf(1, 'hunter2') FROM s3('s3://test/in/audited.csv')")
	require.Error(t, err)
	opsAwaitEntry(t, s, opsEntry{Event: "credential", Outcome: "failed", Reason: "backend error 395"})

	as("ana", s.Addresses["http"]).refused(t, read, "may not read")
	require.Contains(t, opsAwaitEntry(t, s, opsEntry{Event: "refusal", User: "ana", Outcome: "refused", Statement: want.Statement}).Reason, "no grant covers it")
	errorCode(t, as("ana", s.Addresses["mysql"]).mysql(t, ""), "SELECT sluice('SET PASSWORD = ''hunter2'' /* hunter2 */')")
	opsAwaitEntry(t, s, opsEntry{Event: "refusal", Backend: "shop", Statement: "SET PASSWORD = ?"})
	login{s.Addresses["http"], "ana\"}", "hunter2"}.refused(t, "SELECT 1")
	opsAwaitEntry(t, s, opsEntry{Event: "login", User: "ana\"}", Outcome: "refused"})
	require.Len(t, opsEntries(t, opsAuditFile(s), opsEntry{Event: "login", User: "loader", Method: "password", Outcome: "ok"}), 2, "one for each connection")

	page, err := s.Admin("/metrics")
	require.NoError(t, err)
	require.Empty(t, slices.DeleteFunc(strings.Split(strings.TrimSpace(page), "\n"), regexp.MustCompile(`^(# \w+ )?sluice_`).MatchString))
	require.EqualValues(t, 1, opsMetric(t, s, `sluice_refusals_total{backend="events",cause="denied"}`))
	require.EqualValues(t, 1, opsMetric(t, s, `sluice_statement_duration_seconds_count{backend="events",outcome="failed",protocol="clickhouse-http"}`))
	require.EqualValues(t, 1, opsMetric(t, s, `sluice_sessions{backend="shop",protocol="mysql",state="idle"}`))

	require.Zero(t, s.Drain())
	opsAwaitEntry(t, s, opsEntry{Event: "stop"})
	opsRequireUnrecorded(t, s, "hunter2", "!= 77177", services.Password, services.LakeKey.ID, services.LakeKey.Secret[:6])
}

func opsRequireUnrecorded(t *testing.T, s *services.Sluice, secrets ...string) {
	t.Helper()
	text, err := os.ReadFile(opsAuditFile(s))
	require.NoError(t, err)
	for _, secret := range secrets {
		require.NotContains(t, string(text)+s.Log(), secret)
	}
}

func TestOpsAuditLogIsReopenedAndFailsClosed(t *testing.T) {
	s := serve(t, opsAudited...)
	readOne(t, s)
	opsAwaitEntry(t, s, opsEntry{Event: "credential"})
	path := opsAuditFile(s)
	require.NoError(t, os.Rename(path, path+".1"))
	require.NoError(t, os.Symlink("/dev/full", path))
	opsReload(t, s)
	eventually(t, "it is not ready", func() bool {
		_, err := s.Admin("/readyz")
		return err != nil && strings.Contains(err.Error(), "no space left on device")
	})
	as("loader", s.Addresses["http"]).refused(t, "SELECT * FROM s3('s3://test/in/one.csv')", "the audit log cannot be written")
	require.Equal(t, allFine, eachRoute(t, s), "other statements carry on")
	require.Zero(t, opsMetric(t, s, "sluice_audit_up"))

	require.NoError(t, os.Remove(path))
	eventually(t, "it recovers by itself", func() bool { return opsMetric(t, s, "sluice_audit_up") == 1 })
	require.Equal(t, "1\n", readOne(t, s))
	opsAwaitEntry(t, s, opsEntry{Event: "credential"})
	require.Len(t, opsEntries(t, path, opsEntry{Event: "login", User: "ana"}), 3, "lines wait for the file")
	require.Len(t, opsEntries(t, path, opsEntry{Event: "refusal"}), 1)
	require.Len(t, opsEntries(t, path+".1", opsEntry{Event: "credential"}), 1)
}

func TestOpsTurningTheAuditLogOffIsItsLastLine(t *testing.T) {
	t.Parallel()
	s := serve(t, opsAudited...)
	opsAwaitEntry(t, s, opsEntry{Event: "start"})
	opsReload(t, s, "audit: audit.jsonl", "")
	opsAwaitEntry(t, s, opsEntry{Event: "reload", Outcome: "ok"})
}
