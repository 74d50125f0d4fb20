package integration

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func TestOpsSlowWorkLeavesNoConnectionOpen(t *testing.T) {
	t.Setenv("GOGC", "off") // a finalizer would close it
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	var open atomic.Int64
	go func() { // a relay that counts a connection until Sluice closes it
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", stack.ClickHouse[0].HTTP); err == nil {
				open.Add(1)
				go func() { _, _ = io.Copy(client, server); _ = client.(*net.TCPConn).CloseWrite() }()
				go func() {
					_, _ = io.Copy(server, client)
					_, _ = server.Close(), client.Close()
					open.Add(-1)
				}()
			}
		}
	}()
	s := serve(t, stack.ClickHouse[0].HTTP, listener.Addr().String())
	as("loader", s.Addresses["http"]).run(t, "SELECT S3EXPORT(* USING PARAMETERS url='s3://test/exports/slow.txt') OVER () FROM (SELECT sleep(1.1) AS n)")
	plainClient.CloseIdleConnections()
	require.Eventually(t, func() bool { return open.Load() == 0 }, patience/6, patience/1000)
}

func TestOpsSessionKeysOutlastALongRequest(t *testing.T) {
	t.Parallel()
	require.NoError(t, stack.S3.Put("in/outlast.csv", "7\n"))
	ana := as("ana", gateway.Addresses["http"])
	var last reply
	for _, sql := range []string{"ALTER SESSION SET AWSAuth='" + services.RootKey.ID + ":" + services.RootKey.Secret + "'",
		"SELECT sleep(2.5)", "SELECT * FROM s3('s3://test/in/outlast.csv')"} {
		last = ana.post(t, "session_id=outlast&session_timeout=2", sql)
		require.Equal(t, http.StatusOK, last.status, last.body)
	}
	require.Equal(t, "7\n", last.body)
}

func TestOpsHTTPOnTheNativePort(t *testing.T) {
	as("ana", gateway.Addresses["native"]).refused(t, "SELECT 1", "HTTP needs a clickhouse-http listener")
}
