package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// certificate writes one for 127.0.0.1, which is its own authority.
func certificate(t *testing.T) (cert, key string, pool *x509.CertPool) {
	t.Helper()
	source := httptest.NewTLSServer(nil)
	defer source.Close()
	private, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	dir, pool := t.TempDir(), x509.NewCertPool()
	require.NoError(t, services.WriteFiles(dir, map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}))
	pool.AddCert(source.Certificate())
	return filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), pool
}

func TestTLS(t *testing.T) {
	cert, key, pool := certificate(t)
	secure := ", tls: {cert: " + cert + ", key: " + key + "}"
	inner := serve(t, "@@mysql", "@@mysql"+secure, "@@native", "@@native"+secure, "@@http", "@@http"+secure,
		"users:", "users:\n  etl: {password: "+services.ETLPassword+", roles: [staff]}")

	for _, plugin := range []string{"caching_sha2_password", "mysql_native_password"} {
		text, err := as("ana", inner.Addresses["mysql"]).mysqlClient("SELECT LENGTH(REPEAT('x', 1e6)), REPEAT('x', 1e6)", "-N", "--ssl-mode=VERIFY_IDENTITY", "--ssl-ca="+cert, "--default-auth="+plugin)
		require.NoError(t, err)
		require.Len(t, text, len("1000000\t\n")+1e6)
	}
	text, _ := as("ana", inner.Addresses["mysql"]).mysqlClient("", "--ssl-mode=DISABLED")
	require.Contains(t, text, "this listener requires TLS")
	for protocol, listener := range map[clickhouse.Protocol]string{clickhouse.Native: "native", clickhouse.HTTP: "http"} {
		options := as("ana", inner.Addresses[listener]).nativeOptions(clickhouse.CompressionNone)
		options.Protocol, options.TLS = protocol, &tls.Config{RootCAs: pool}
		conn, err := clickhouse.Open(options)
		require.NoError(t, err)
		require.NoError(t, conn.Exec(t.Context(), "SELECT sleep(0.3)"))
		require.NoError(t, conn.Close())
	}

	// The embedded ClickHouse has no TLS port, so the first gateway is the backend of a second.
	node := stack.ClickHouse[0]
	through := []string{stack.MySQL.Address + "]", inner.Addresses["mysql"] + "]\n    tls: {ca: " + cert + "}",
		node.Native + ", " + stack.ClickHouse[1].Native + "]", inner.Addresses["native"] + "]\n    tls: {ca: " + cert + "}", node.HTTP, inner.Addresses["http"]}
	require.Equal(t, allFine, eachRoute(t, serve(t, through...)))
	for _, text := range eachRoute(t, serve(t, append(through, "{ca: "+cert+"}", "{}", "{ca: "+cert+"}", "{}")...)) {
		require.Contains(t, text, "certificate signed by unknown authority")
	}
}

func TestTLSToMySQL(t *testing.T) {
	cert, key, _ := certificate(t)
	_, err := stack.MySQL.Root.Exec("SET GLOBAL ssl_ca = '" + cert + "', GLOBAL ssl_cert = '" + cert + "', GLOBAL ssl_key = '" + key + "'; ALTER INSTANCE RELOAD TLS; FLUSH PRIVILEGES")
	require.NoError(t, err)
	s := serve(t, "type: mysql", "type: mysql\n    tls: {ca: "+cert+"}")
	text, err := as("ana", s.Addresses["mysql"]).mysqlClient("SHOW STATUS LIKE 'Ssl_version'", "-N")
	require.NoError(t, err, text)
	require.Contains(t, text, "TLSv1")
}
