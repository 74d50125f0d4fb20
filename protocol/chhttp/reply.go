package chhttp

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"

	"sluice/protocol/clickhouse"
)

// errorMarker starts the message of every error, but data can hold it too. From
// 25.11 on, a header gives a random tag that comes before an error in the body.
const errorMarker = "DB::"

// A Filter changes what a client gets of a reply.
type Filter struct {
	Packing Packing
	// Wary distrusts the tag, which a setting can keep from an error.
	Wary bool
	// Redact changes a header in place.
	Redact func([]byte)
	// Writer redacts a body from a marker on.
	Writer func(sink io.Writer, marker string) io.WriteCloser
	// Finish is called before the client can tell that the reply is complete.
	Finish func()
}

// relayThrough passes on a reply that the backend did not compress.
func (r *Response) relayThrough(f *Filter) error {
	var pending []byte
	flush := func() error {
		_, err := r.request.client.Write(pending)
		pending = pending[:0]
		return err
	}
	marker := errorMarker
	err := r.head(func(line []byte) error {
		if bytes.HasPrefix(line, []byte("X-ClickHouse-Exception-Code")) {
			marker = ""
		} else if tag, ok := bytes.CutPrefix(line, []byte("X-ClickHouse-Exception-Tag:")); ok && marker != "" && !f.Wary {
			marker = string(bytes.TrimSpace(tag))
		}
		if bytes.Contains(line, []byte(errorMarker)) {
			f.Redact(line)
		}
		if pending = append(pending, line...); len(r.server.Buffered()) > 0 {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	if r.status != http.StatusOK {
		marker = ""
	}
	r.KeepAlive = r.KeepAlive && r.request.ProtoAtLeast(1, 1)
	body, err := r.request.startBody(pending, f.Packing)
	if err != nil {
		return err
	}
	redacted := f.Writer(body, marker)
	err = r.copyBody(redacted, func() error {
		if len(r.server.Buffered()) > len("\r\n") {
			return nil
		}
		return body.flush()
	})
	f.Finish()
	return body.end(cmp.Or(redacted.Close(), err))
}

// A bodyWriter compresses and frames the body of a reply that Sluice writes.
type bodyWriter struct {
	io.Writer
	coding     *coding
	compressor io.WriteCloser
	chunks     *chunkWriter
	socket     *bufio.Writer
}

// startBody finishes a reply's head.
func (r *Request) startBody(head []byte, p Packing) (*bodyWriter, error) {
	b := &bodyWriter{coding: p.coding, socket: bufio.NewWriter(r.client)}
	b.Writer = b.socket
	if p.coding != nil {
		head = append(head, "Content-Encoding: "+p.coding.name+"\r\n"...)
	}
	if r.Method == http.MethodHead {
		b.Writer = io.Discard
	} else if r.ProtoAtLeast(1, 1) {
		head, b.chunks = append(head, "Transfer-Encoding: chunked\r\n"...), newChunkWriter(b.socket)
		b.Writer = b.chunks
	}
	_, err := b.socket.Write(append(head, "\r\n"...))
	if p.coding != nil && err == nil {
		b.compressor, err = p.coding.compressor(b.Writer)
		b.Writer = b.compressor
	}
	if p.framed {
		b.Writer = clickhouse.NewFrameWriter(b.Writer)
	}
	return b, err
}

func (b *bodyWriter) flush() error {
	if flusher, ok := b.compressor.(interface{ Flush() error }); ok {
		if err := flusher.Flush(); err != nil {
			return err
		}
	}
	return b.socket.Flush()
}

// end sends what is left. After a failure it leaves out the last chunk, as
// ClickHouse does, so that the client cannot take the reply for a whole one.
func (b *bodyWriter) end(failure error) error {
	if b.compressor != nil {
		failure = cmp.Or(failure, b.compressor.Close())
		b.coding.pool().Put(b.compressor)
	}
	if b.chunks != nil && failure == nil {
		failure = b.chunks.Close()
	}
	return cmp.Or(failure, b.socket.Flush())
}

// An Error is a refusal in the terms of ClickHouse's HTTP interface.
type Error struct {
	clickhouse.Exception
	Status int
	// Name is ClickHouse's name for the code. The backend's own messages need none.
	Name string
}

// WriteError answers a request. If last is set, it says that the connection will close.
func (r *Request) WriteError(e Error, p Packing, last bool) error {
	head := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=UTF-8\r\nX-Content-Type-Options: nosniff\r\n"+
		"X-ClickHouse-Exception-Code: %d\r\n", e.Status, http.StatusText(e.Status), e.Code)
	if e.Status == http.StatusUnauthorized {
		head = append(head, "WWW-Authenticate: Basic realm=\"Sluice\"\r\n"...)
	}
	if last {
		head = append(head, "Connection: close\r\n"...)
	}
	body, err := r.startBody(head, Packing{framed: p.framed})
	if err != nil {
		return err
	}
	if e.Name != "" {
		e.Message += ". (" + e.Name + ")"
	}
	_, err = fmt.Fprintf(body, "Code: %d. DB::Exception: %s\n", e.Code, e.Message)
	return body.end(err)
}

// Unreadable returns a stand-in for a request that could not be read, to answer it with an error.
func (c *Client) Unreadable() *Request {
	return &Request{Request: &http.Request{ProtoMajor: 1, ProtoMinor: 1}, client: c}
}
