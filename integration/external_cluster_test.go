package integration

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// A swapper replaces a text with another of its length in what is written.
type swapper struct {
	io.Writer
	from, to string
}

func (s swapper) Write(p []byte) (int, error) {
	return s.Writer.Write(bytes.ReplaceAll(p, []byte(s.from), []byte(s.to)))
}

// The embedded ClickHouse has no distributed DDL, so a relay turns the DROP into a query with the columns of a node's report.
func TestExternalTablesGoWithADatabaseOnACluster(t *testing.T) {
	const drop, report = "DROP DATABASE clustered ON CLUSTER main", "SELECT 'h', toUInt16(9000), toInt64(0) "
	relay := func(target string) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				if server, err := net.Dial("tcp", target); err == nil {
					go func() { _, _ = io.Copy(swapper{server, drop, report}, client); _ = server.Close() }()
					go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
				}
			}
		}()
		return listener.Addr().String()
	}
	database(t, "clustered")
	node := stack.ClickHouse[0]
	eachScene(t, dataRoutes[1:3], func(s *scene) {
		s.do("CREATE EXTERNAL TABLE clustered.e (n int) LOCATION 's3://~/'")
		s.do(drop)
		require.Empty(s, s.do("SHOW TABLES FROM clustered"))
	}, node.Native+", "+stack.ClickHouse[1].Native, relay(node.Native), node.HTTP, relay(node.HTTP))
}
