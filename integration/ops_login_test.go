package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// opsIssue writes path.pem and path.key. With no authority, the certificate is one.
func opsIssue(t *testing.T, path, name string, authority *tls.Certificate) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IsCA: authority == nil,
		BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	require.NoError(t, os.WriteFile(path+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	pair, err := tls.LoadX509KeyPair(path+".pem", path+".key")
	require.NoError(t, err)
	return pair
}

func TestOpsCertificates(t *testing.T) {
	t.Parallel()
	dir, pool := t.TempDir(), x509.NewCertPool()
	in := func(name string) string { return filepath.Join(dir, name) }
	ca := opsIssue(t, in("ca"), "authority", nil)
	pool.AddCert(ca.Leaf)
	opsIssue(t, in("server"), "first", &ca)
	certificates := map[string]tls.Certificate{"robot": opsIssue(t, in("robot"), "robot.example.com", &ca),
		"other": opsIssue(t, in("other"), "other.example.com", &ca), "forged": opsIssue(t, in("forged"), "robot.example.com", nil)}
	secure := ", tls: {cert: " + in("server.pem") + ", key: " + in("server.key") + ", client_ca: " + in("ca.pem") + ", client_cert_optional: true}"
	s := serve(t, "@@mysql", "@@mysql"+secure, "@@native", "@@native"+secure, "@@http", "@@http"+secure,
		"users:", "audit: audit.jsonl\nusers:\n  robot: {certificate: robot.example.com, roles: [staff]}")

	admitted := func(user, password, certificate string) (routes int) {
		args, config := []string{"--ssl-mode=VERIFY_IDENTITY", "--ssl-ca=" + in("ca.pem"), "--password=" + password}, &tls.Config{RootCAs: pool}
		if certificate != "" {
			args = append(args, "--ssl-cert="+in(certificate+".pem"), "--ssl-key="+in(certificate+".key"))
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return new(certificates[certificate]), nil
			}
		}
		if _, err := (login{s.Addresses["mysql"], user, "replaced"}).mysqlClient("SELECT 1", args...); err == nil {
			routes++
		}
		for protocol, listener := range map[clickhouse.Protocol]string{clickhouse.Native: "native", clickhouse.HTTP: "http"} {
			options := login{s.Addresses[listener], user, password}.nativeOptions(clickhouse.CompressionNone)
			options.Protocol, options.TLS = protocol, config
			conn, err := clickhouse.Open(options)
			require.NoError(t, err)
			if conn.Exec(t.Context(), "SELECT 1") == nil {
				routes++
			}
			require.NoError(t, conn.Close())
		}
		return routes
	}
	require.Equal(t, 3, admitted("robot", "", "robot"))
	require.Equal(t, 3, admitted("ana", services.Password, ""))
	require.Zero(t, admitted("ana", "", "robot"))
	require.Zero(t, admitted("robot", "", "other"))
	require.Zero(t, admitted("robot", "", "forged"))
	require.Zero(t, admitted("robot", "", ""))
	opsAwaitEntry(t, s, opsEntry{Event: "login", User: "robot", Method: "certificate", Outcome: "ok"})
	eventually(t, "each listener's failed handshake has its line", func() bool {
		sessions := map[string]int{}
		for _, e := range opsEntries(t, opsAuditFile(s), opsEntry{Event: "login", Outcome: "refused"}) {
			if strings.Contains(e.Reason, "certificate signed by unknown authority") {
				sessions[e.Backend]++
			}
		}
		return sessions["shop"] >= 1 && sessions["events"] >= 2
	})

	served := func() string {
		conn, err := tls.Dial("tcp", s.Addresses["native"], &tls.Config{RootCAs: pool})
		require.NoError(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	require.NoError(t, os.WriteFile(in("server.key"), []byte("half written"), 0o600))
	eventually(t, "it notices, and keeps the last", func() bool {
		return served() == "first" && strings.Contains(s.Log(), "cannot read a certificate again")
	})
	opsIssue(t, in("server"), "second", &ca)
	eventually(t, "it serves the new one, with no signal", func() bool { return served() == "second" })

	opsReload(t, s, "client_cert_optional: true", "client_cert_optional: false")
	require.Equal(t, 2, admitted("ana", services.Password, ""), "one listener now wants a certificate as well")
}

func TestOpsGuessingIsSlowedDown(t *testing.T) {
	t.Parallel()
	s := serve(t, opsAudited...)
	var guesses sync.WaitGroup
	answers := make([]string, 60)
	for i := range answers {
		guesses.Go(func() {
			r, _ := login{s.Addresses["http"], "ana", "guess"}.request("", strings.NewReader("SELECT 1"))
			answers[i] = r.body
		})
	}
	guesses.Wait()
	all := strings.Join(answers, "")
	judged := strings.Count(all, "wrong password")
	require.Less(t, judged, 30)
	require.Equal(t, len(answers)-judged, strings.Count(all, "too many failed logins"))
	require.EqualValues(t, len(answers), opsMetric(t, s, `sluice_logins_total{backend="events",outcome="refused"}`))
	require.Equal(t, allFine, eachRoute(t, s), "the user is not locked out")
	opsAwaitEntry(t, s, opsEntry{Event: "login", Outcome: "ok"})
	require.Less(t, len(opsEntries(t, opsAuditFile(s), opsEntry{Event: "login", Outcome: "refused"})), len(answers), "those turned away share lines")
}
