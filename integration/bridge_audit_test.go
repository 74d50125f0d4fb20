package integration

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func TestBridgeCertificatesAndAudit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	ca := opsIssue(t, in("ca"), "authority", nil)
	opsIssue(t, in("server"), "server", &ca)
	opsIssue(t, in("robot"), "robot.example.com", &ca)
	opsIssue(t, in("other"), "other.example.com", &ca)
	opsIssue(t, in("forged"), "robot.example.com", nil)
	onNode(t, 0, "CREATE DATABASE IF NOT EXISTS shop")
	s := serve(t, "@@bridge", "@@bridge, tls: {cert: "+in("server.pem")+", key: "+in("server.key")+", client_ca: "+in("ca.pem")+", client_cert_optional: true}",
		"users:", "audit: audit.jsonl\nusers:\n  robot: {certificate: robot.example.com, roles: [staff, loaders]}")
	run := func(user, password, certificate, statement string, args ...string) (string, error) {
		args = append(args, "-N", "--ssl-mode=VERIFY_IDENTITY", "--ssl-ca="+in("ca.pem"), "--password="+password)
		if certificate != "" {
			args = append(args, "--ssl-cert="+in(certificate+".pem"), "--ssl-key="+in(certificate+".key"))
		}
		return login{s.Addresses["bridge"], user, "replaced"}.mysqlClient(statement, args...)
	}

	for _, plugin := range []string{"caching_sha2_password", "mysql_native_password"} {
		text, err := run("ana", services.Password, "", "SELECT REPEAT('x', 1000000)", "--default-auth="+plugin)
		require.NoError(t, err, text)
		require.Len(t, text, 1e6+1)
	}
	text, _ := as("ana", s.Addresses["bridge"]).mysqlClient("", "--ssl-mode=DISABLED")
	require.Contains(t, text, "this listener requires TLS")
	for _, c := range [][2]string{{"ana", "robot"}, {"robot", "other"}, {"robot", "forged"}, {"robot", ""}} {
		_, err := run(c[0], "", c[1], "SELECT 1")
		require.Error(t, err, c)
	}
	opsAwaitEntry(t, s, opsEntry{Event: "login", User: "robot", Backend: "events", Outcome: "refused"})

	require.NoError(t, stack.S3.Put("in/bridged.csv", "1\n2\n"))
	const read = `SELECT n FROM s3('s3://test/in/bridged.csv', 'CSV', 'n String') WHERE n != "hunter2"`
	text, err := run("robot", "", "robot", read)
	require.NoError(t, err, text)
	opsAwaitEntry(t, s, opsEntry{Event: "login", User: "robot", Method: "certificate", Outcome: "ok"})
	opsAwaitEntry(t, s, opsEntry{Event: "credential", User: "robot", Credentials: []string{"lake"}, Rows: 2})

	for statement, recorded := range map[string]string{
		read:                             "SELECT n FROM s3(?, ?, ?) WHERE n != ?",
		`CALL p("hunter2", $$hunter2$$)`: "CALL",
		`START TRANSACTION READ ONLY; DELETE FROM t WHERE s = "hunter2"`: "DELETE FROM t WHERE s = ?",
	} {
		_, err := run("ana", services.Password, "", statement)
		require.Error(t, err, statement)
		opsAwaitEntry(t, s, opsEntry{Event: "refusal", User: "ana", Outcome: "refused", Statement: recorded})
	}
	require.Zero(t, s.Drain())
	require.Empty(t, opsEntries(t, opsAuditFile(s), opsEntry{Event: "refusal", Statement: "select"}), "the client's probe at login")
	opsRequireUnrecorded(t, s, "hunter2", services.Password, services.LakeKey.ID)
}
