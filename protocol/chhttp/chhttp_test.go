package chhttp

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/internal/wiretest"
)

func request(text string) (*Request, *bytes.Buffer, error) {
	conn, written := wiretest.Conn([]byte(text))
	r, err := NewClient(conn).ReadRequest()
	return r, written, err
}

func relay(reply string, filter *Filter) (string, error) {
	r, written, _ := request("GET / HTTP/1.1\r\n\r\n")
	conn, _ := wiretest.Conn([]byte(reply))
	err := (&Server{Conn: conn}).Response(r, func() error { return nil }).Relay(filter)
	return written.String(), err
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

var passAll = &Filter{Redact: func([]byte) {}, Finish: func() {}, Writer: func(w io.Writer, _ string) io.WriteCloser { return nopCloser{w} }}

const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n1\n\r\n0\r\n\r\n"

func TestCutReplyNeverLooksWhole(t *testing.T) {
	for _, reply := range []string{chunked, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n1\n"} {
		got, err := relay(reply+"next", nil)
		require.NoError(t, err)
		require.Equal(t, reply, got)
		got, err = relay(reply, passAll)
		require.NoError(t, err)
		require.Equal(t, chunked, got)
		for n := range len(reply) {
			for _, filter := range []*Filter{nil, passAll} {
				got, err := relay(reply[:n], filter)
				require.Error(t, err)
				require.False(t, strings.HasSuffix(got, "0\r\n\r\n"), got)
			}
		}
	}
}

func TestCodingsRoundTrip(t *testing.T) {
	for _, c := range codings {
		if c.writer == nil {
			continue
		}
		r, written, err := request("GET /?compress=1 HTTP/1.0\r\nAccept-Encoding: " + c.name + "\r\n\r\n")
		require.NoError(t, err)
		body, err := r.startBody(nil, r.TakePacking())
		require.NoError(t, err)
		_, err = io.WriteString(body, "rows")
		require.NoError(t, body.end(err))

		head, packed, _ := strings.Cut(written.String(), "\r\n\r\n")
		r, _, err = request("POST /?decompress=1 HTTP/1.1\r\nContent-Length: " + strconv.Itoa(len(packed)) + "\r\n" + head + "\r\n\r\n" + packed)
		require.NoError(t, err)
		plain, err := r.Decode()
		require.NoError(t, err)
		text, err := io.ReadAll(plain)
		require.NoError(t, err, c.name)
		require.Equal(t, "rows", string(text))
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("POST /?query=a+b%3B;&user=u&param_x=%0D%0A HTTP/1.1\r\nX-ClickHouse-Key: k\r\nContent-Length: 1\r\n\r\nx")
	f.Fuzz(func(t *testing.T, text string) {
		r, _, err := request(text)
		if err != nil || r.URL.Path != "/" {
			return
		}
		_, _, _ = r.TakeLogin()
		conn, sent := wiretest.Conn(nil)
		require.NoError(t, (&Server{Conn: conn, Address: "backend"}).Send(r, "etl", "password", "body"))
		again, _, err := request(sent.String())
		require.NoError(t, err)
		require.Equal(t, append(Params{}, r.Params...), append(Params{}, again.Params...), "the server must read what Sluice read")
		user, password, err := again.TakeLogin()
		require.NoError(t, err)
		require.Equal(t, "etl:password", user+":"+password)
	})
}

func FuzzResponse(f *testing.F) {
	f.Add(chunked)
	f.Fuzz(func(t *testing.T, reply string) {
		got, _ := relay(reply, nil)
		require.True(t, strings.HasPrefix(reply, got))
		_, _ = relay(reply, passAll)
	})
}
