package mysql

import (
	"bytes"
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"sluice/internal/wiretest"
)

func open(input []byte, capabilities Capabilities) (*Conn, *bytes.Buffer) {
	conn, written := wiretest.Conn(input)
	return &Conn{Conn: conn, Capabilities: capabilities}, written
}

func packets(first byte, payloads ...string) []byte {
	c, written := open(nil, 0)
	c.sequence = first
	for _, payload := range payloads {
		_ = c.WritePacket([]byte(payload))
	}
	return written.Bytes()
}

const (
	column = "\x03def"
	eof    = "\xfe\x00\x00\x02\x00"
	ok     = "\x00\x00\x00\x02\x00\x00\x00"
)

var replies = []struct {
	shape    Shape
	payloads []string
}{
	{Results, []string{"\x01", column, eof, "\x01a", "\xfb", eof}},
	{Results, []string{"\x00\xfc\x00\x01\x00\x0a\x00\x00\x00", "\x01", column, eof, "\xff\x15\x04#28000late"}},
	{Executed, []string{"\x01", column, "\xfe\x00\x00\x42\x00"}},                          // a cursor
	{Executed, []string{"\x01", column, "\xfe\x00\x00\x0a\x10", "\x00\x00\x07", eof, ok}}, // OUT parameters
	{Prepared, []string{"\x00\x01\x00\x00\x00\x01\x00\x02\x00\x00\x00\x00", column, column, eof, column, eof}},
	{Rows, []string{"\x00\x00", eof}},
}

func TestReplyEndsWhereItEnds(t *testing.T) {
	for _, r := range replies {
		whole := packets(0, r.payloads...)
		server, _ := open(append(whole, "next"...), 0)
		client, got := open(nil, 0)
		client.sequence = 250
		_, err := server.RelayReply(client, r.shape, Ending{})
		require.NoError(t, err)
		require.Equal(t, packets(250, r.payloads...), got.Bytes(), "numbered for the client")
		require.Equal(t, "next", string(server.Buffered()))

		for n := range len(whole) {
			server, _ := open(whole[:n], 0)
			_, err := server.RelayReply(client, r.shape, Ending{})
			require.Error(t, err, "cut after %d bytes of %q", n, whole)
		}
	}
}

func TestLoginRoundTrip(t *testing.T) {
	capabilities := Relayable &^ Capabilities(gomysql.CLIENT_LONG_PASSWORD)
	want := &Login{User: "ana", Database: "shop", Collation: 45, MaxPacket: 99, Attributes: []byte("\x01a\x01b"), plugin: "plugin", proof: []byte("proof")}
	got, agreed, err := decodeResponse(want.encodeResponse(capabilities), Relayable)
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.Equal(t, capabilities, agreed)
}

func FuzzFromServer(f *testing.F) {
	for _, r := range replies {
		f.Add(packets(0, r.payloads...), byte(r.shape), false)
	}
	c, greeting := open(nil, 0)
	_ = c.writeGreeting(&Greeting{Version: "8.4.2", Scramble: newScramble(), Capabilities: Relayable})
	f.Add(append(greeting.Bytes(), packets(2, "\xfemysql_native_password\x00aaaaaaaaaaaaaaaaaaaa\x00")...), byte(0), true)
	f.Fuzz(func(t *testing.T, input []byte, shape byte, deprecate bool) {
		capabilities := Relayable
		if !deprecate {
			capabilities &^= Capabilities(gomysql.CLIENT_DEPRECATE_EOF)
		}
		server, _ := open(input, capabilities)
		client, got := open(packets(1, "file", ""), capabilities)
		_, _ = server.RelayReply(client, Shape(shape)%(Prepared+1), Ending{More: deprecate})
		require.LessOrEqual(t, got.Len(), len(input))

		server, _ = open(input, capabilities)
		_, _ = server.Query("", 1<<10)
		server, _ = open(input, 0)
		if g, err := server.ReadGreeting(); err == nil {
			_, _ = server.LogIn(g, Login{}, "password", capabilities, nil)
		}
	})
}

func FuzzFromClient(f *testing.F) {
	login := &Login{User: "ana", plugin: gomysql.AUTH_NATIVE_PASSWORD}
	f.Add(packets(1, string(login.encodeResponse(Relayable))))
	f.Add(packets(0, string(login.encodeChangeUser(Relayable))))
	f.Fuzz(func(t *testing.T, input []byte) {
		client, _ := open(input, Relayable)
		_, _ = client.ReadChangeUser()
		client, _ = open(input, 0)
		if _, proof, err := client.Accept(Greeting{Capabilities: Relayable}, nil, false); err == nil {
			require.False(t, proof.Matches("password"))
		}
	})
}
