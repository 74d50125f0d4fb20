package chhttp

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

const maxLine = 1 << 20

// A Response is the backend's reply, on its way to the client.
type Response struct {
	server  *Server
	request *Request
	// wait is called before each wait for the backend that may be long.
	wait func() error

	status  int
	length  int64
	chunked bool
	// Started means that some of it has been read, and KeepAlive that the connection outlives it.
	Started, KeepAlive bool
	// Failure is the code of the exception that its head reports, or zero.
	Failure int32
	// Rows is the count of rows written or returned that its head reports. A streamed result has none there.
	Rows uint64
}

// Response returns the reply to r, of which nothing has been read yet.
func (s *Server) Response(r *Request, wait func() error) *Response {
	return &Response{server: s, request: r, wait: wait, length: -1}
}

// line consumes a line, and returns it with its end.
func (r *Response) line() ([]byte, error) {
	for {
		buf := r.server.Buffered()
		if n := bytes.IndexByte(buf, '\n'); n >= 0 {
			r.Started = true
			return r.server.Next(n + 1)
		}
		if len(buf) > maxLine {
			return nil, fmt.Errorf("%w: an endless line from the backend", ErrMalformed)
		}
		if err := r.wait(); err != nil {
			return nil, err
		}
		if _, err := r.server.Peek(len(buf) + 1); err != nil {
			return nil, err
		}
	}
}

// head consumes the status and headers. It shows visit each line that does not frame the body.
func (r *Response) head(visit func(line []byte) error) error {
	for {
		line, err := r.line()
		if err != nil {
			return err
		}
		name, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(":"))
		is := func(b []byte, text string) bool { return len(b) == len(text) && bytes.EqualFold(b, []byte(text)) }
		switch value = bytes.TrimSpace(value); {
		case r.status == 0:
			if len(line) < len("HTTP/1.1 200") || !bytes.HasPrefix(line, []byte("HTTP/1.")) {
				return fmt.Errorf("%w: the backend does not speak HTTP", ErrMalformed)
			}
			r.status, err = strconv.Atoi(string(line[9:12]))
			r.KeepAlive = line[7] == '1'
		case len(name) == 0:
			if r.request.Method == http.MethodHead || r.status == http.StatusNoContent || r.status == http.StatusNotModified {
				r.length, r.chunked = 0, false
			}
			r.KeepAlive = r.KeepAlive && (r.chunked || r.length >= 0)
			return nil
		case is(name, "Connection"):
			r.KeepAlive = is(value, "keep-alive")
		case is(name, "X-ClickHouse-Exception-Code"):
			code, _ := strconv.ParseInt(string(value), 10, 32)
			r.Failure = int32(code)
		case is(name, "X-ClickHouse-Summary"):
			r.Rows = max(counted(value, `"written_rows":"`), counted(value, `"result_rows":"`))
		case is(name, "Transfer-Encoding"):
			r.chunked, line = true, nil
		case is(name, "Content-Length"):
			r.length, err = strconv.ParseInt(string(value), 10, 63)
			line = nil
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		if err := visit(line); err != nil {
			return err
		}
	}
}

// counted returns the number that follows a key in a summary, or zero.
func counted(summary []byte, key string) uint64 {
	_, rest, _ := bytes.Cut(summary, []byte(key))
	digits, _, found := bytes.Cut(rest, []byte(`"`))
	if !found {
		return 0
	}
	n, _ := strconv.ParseUint(string(digits), 10, 64)
	return n
}

// body consumes the body, and leaves each run of its content to consume. A
// length of -1 means up to the end of the connection.
func (r *Response) body(consume func(length int64) error) error {
	if !r.chunked {
		return consume(r.length)
	}
	for {
		line, err := r.line()
		if err != nil {
			return err
		}
		digits, _, _ := bytes.Cut(bytes.TrimSpace(line), []byte(";"))
		size, err := strconv.ParseUint(string(digits), 16, 62)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		if err := consume(int64(size)); err != nil {
			return err
		}
		// The chunk's line end, or after the last one any trailers and an empty line.
		for line, err = r.line(); err == nil && len(line) > 2; {
			line, err = r.line()
		}
		if err != nil || size == 0 {
			return err
		}
	}
}

func (r *Response) skip(length int64) error {
	if length < 0 {
		return r.server.Drain()
	}
	return r.server.Skip(uint64(length))
}

// Relay passes the reply on, each header as it comes, and byte for byte if there
// is no filter. A reply that the backend cuts short is cut short for the client too.
func (r *Response) Relay(filter *Filter) error {
	if filter != nil {
		return r.relayThrough(filter)
	}
	return r.server.Relay(r.request.client, func() error {
		if err := r.head(func([]byte) error { return nil }); err != nil {
			return err
		}
		return r.body(r.skip)
	})
}

// copyBody writes the body's content to w.
func (r *Response) copyBody(w io.Writer, pause func() error) error {
	return r.body(func(length int64) error {
		if err := r.server.Relay(w, func() error { return r.skip(length) }); err != nil || length == 0 {
			return err
		}
		return pause()
	})
}
