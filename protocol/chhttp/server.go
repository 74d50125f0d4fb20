package chhttp

import (
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"

	"sluice/protocol/wire"
)

// A Server is a connection to ClickHouse.
type Server struct {
	*wire.Conn
	Address string
	// scratch is where a usual request is encoded.
	scratch [1024]byte
}

// passes reports whether a client's header goes on to the backend.
func passes(name string) bool {
	switch name {
	case "Accept", "Accept-Encoding", "Content-Encoding", "Content-Type", "User-Agent", "Referer", "Origin", "Traceparent", "Tracestate":
		return true
	case "X-Clickhouse-User", "X-Clickhouse-Key", "X-Clickhouse-Ssl-Certificate-Auth", "X-Clickhouse-Query-Id", "X-Clickhouse-100-Continue",
		"X-Forwarded-For":
		return false
	}
	return strings.HasPrefix(name, "X-") || strings.HasPrefix(name, "Access-Control-")
}

// head encodes a request up to the header that gives its body's length.
func (s *Server) head(r *Request, user, password string) []byte {
	b := s.scratch[:0]
	add := func(parts ...string) {
		for _, part := range parts {
			b = append(b, part...)
		}
	}
	add(r.Method, " ", r.URL.EscapedPath())
	for separator, i := "?", 0; i < len(r.Params); separator, i = "&", i+1 {
		add(separator, url.QueryEscape(r.Params[i].Name), "=", url.QueryEscape(r.Params[i].Value))
	}
	connection := "keep-alive"
	if r.Close {
		connection = "close"
	}
	peer, _, _ := net.SplitHostPort(r.client.RemoteAddr())
	add(" ", r.Proto, "\r\nHost: ", s.Address, "\r\nConnection: ", connection, "\r\nX-Forwarded-For: ", peer, "\r\n")
	if user != "" {
		add("Authorization: Basic ")
		b = base64.StdEncoding.AppendEncode(b, []byte(user+":"+password))
		add("\r\n")
	}
	for name, values := range r.Header {
		if passes(name) {
			add(name, ": ", values[0], "\r\n")
		}
	}
	return b
}

// Send writes a request whose whole body is at hand.
func (s *Server) Send(r *Request, user, password, body string) error {
	b := strconv.AppendInt(append(s.head(r, user, password), "Content-Length: "...), int64(len(body)), 10)
	_, err := s.Write(append(append(b, "\r\n\r\n"...), body...))
	return err
}

// Stream writes a request whose body comes from write. If that fails the body
// is left unfinished, which the backend cannot mistake for a whole one.
func (s *Server) Stream(r *Request, user, password string, write func(io.Writer) error) error {
	sink := marked{s}
	if _, err := sink.Write(append(s.head(r, user, password), "Transfer-Encoding: chunked\r\n\r\n"...)); err != nil {
		return err
	}
	chunks := newChunkWriter(sink)
	if err := write(chunks); err != nil {
		return err
	}
	return chunks.Close()
}

// ErrNotTaken tells Stream's failure to write to the backend from a failure to read the body.
var ErrNotTaken = errors.New("the backend stopped taking the request")

type marked struct{ sink io.Writer }

func (m marked) Write(p []byte) (int, error) {
	n, err := m.sink.Write(p)
	if err != nil {
		return n, ErrNotTaken
	}
	return n, nil
}

// A chunkWriter sends each write as one chunk, in one system call.
type chunkWriter struct {
	sink io.Writer
	buf  []byte
}

func newChunkWriter(sink io.Writer) *chunkWriter { return &chunkWriter{sink: sink} }

func (c *chunkWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.buf = append(strconv.AppendInt(c.buf[:0], int64(len(p)), 16), "\r\n"...)
	c.buf = append(append(c.buf, p...), "\r\n"...)
	_, err := c.sink.Write(c.buf)
	return len(p), err
}

func (c *chunkWriter) Close() error {
	_, err := io.WriteString(c.sink, "0\r\n\r\n")
	return err
}
