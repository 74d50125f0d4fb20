// Package chhttp reads and writes ClickHouse's HTTP interface, from both ends.
//
// It does not use net/http's server or client. They hold a reply back until its
// last header is in, and ClickHouse reports progress by adding headers while a
// query runs.
package chhttp

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"sluice/protocol/wire"
)

// maxHead leaves room for ClickHouse's own limit on a URL, which is 1 MB.
const maxHead = 2 << 20

// Errors in what a peer sent.
var (
	ErrMalformed = errors.New("malformed HTTP message")
	ErrTooLarge  = errors.New("HTTP message is too large")
)

// A Client is a connection from a client.
type Client struct {
	*wire.Conn
	limited io.LimitedReader
	in      *bufio.Reader
}

// NewClient wraps a connection on which nothing has been said.
func NewClient(conn *wire.Conn) *Client {
	c := &Client{Conn: conn, limited: io.LimitedReader{R: conn}}
	c.in = bufio.NewReader(&c.limited)
	return c
}

// HasRequest reports whether the start of another request has been read already.
func (c *Client) HasRequest() bool { return c.in.Buffered() > 0 }

// HasHead reports whether the next request can be read, up to its body, without waiting.
func (c *Client) HasHead() bool {
	return !c.HasRequest() && bytes.Contains(c.Buffered(), []byte("\r\n\r\n"))
}

// A Param is one of a URL's parameters, or a field of a form.
type Param struct{ Name, Value string }

// Params keep their order, because a later setting overrides an earlier one.
type Params []Param

// Get returns the first value of a parameter, as ClickHouse does.
func (p Params) Get(name string) string {
	if i := slices.IndexFunc(p, func(each Param) bool { return each.Name == name }); i >= 0 {
		return p[i].Value
	}
	return ""
}

// Take removes a parameter, and returns what Get would have.
func (p *Params) Take(name string) string {
	value := p.Get(name)
	*p = slices.DeleteFunc(*p, func(each Param) bool { return each.Name == name })
	return value
}

// Set replaces a parameter.
func (p *Params) Set(name, value string) {
	p.Take(name)
	*p = append(*p, Param{name, value})
}

// A Request is a client's request. It is always encoded afresh for the
// backend, so that the backend reads what Sluice read.
type Request struct {
	*http.Request
	Params Params
	client *Client
	// awaitsContinue means that the client holds its body back until it is told to send it.
	awaitsContinue bool
}

// ReadRequest reads a request up to its body.
func (c *Client) ReadRequest() (*Request, error) {
	c.limited.N = maxHead
	head, err := http.ReadRequest(c.in)
	if c.limited.N == 0 {
		return nil, fmt.Errorf("%w: its URL and headers pass %d MB; put the query in the body", ErrTooLarge, maxHead>>20)
	}
	if _, network := errors.AsType[net.Error](err); err != nil && !network && !errors.Is(err, io.EOF) {
		return nil, ErrMalformed // the library's message quotes the request, password and all
	} else if err != nil {
		return nil, err
	}
	c.limited.N = math.MaxInt64
	r := &Request{Request: head, Params: make(Params, 0, 8), client: c, awaitsContinue: strings.EqualFold(head.Header.Get("Expect"), "100-continue")}
	for pair := range strings.SplitSeq(head.URL.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		name, badName := url.QueryUnescape(name)
		value, badValue := url.QueryUnescape(value)
		if badName != nil || badValue != nil {
			return nil, fmt.Errorf("%w: the URL has a %% that starts no escape", ErrMalformed)
		}
		if name != "" {
			r.Params = append(r.Params, Param{name, value})
		}
	}
	return r, nil
}

// TakeLogin removes the user and password, in whichever of the three ways they came.
func (r *Request) TakeLogin() (user, password string, err error) {
	user, password = r.Params.Take("user"), r.Params.Take("password")
	authorization := r.Header.Get("Authorization")
	if name, key := r.Header.Get("X-Clickhouse-User"), r.Header.Get("X-Clickhouse-Key"); name+key != "" {
		if user+password != "" || authorization != "" && authorization != "never" {
			return "", "", errors.New("it is not allowed to use X-ClickHouse HTTP headers and another way of logging in at once")
		}
		return name, key, nil
	}
	// Parameters come first, because browsers repeat an Authorization header unasked.
	if user+password == "" && authorization != "" && authorization != "never" {
		var basic bool
		if user, password, basic = r.BasicAuth(); !basic {
			return "", "", errors.New("the only Authorization scheme supported is Basic")
		}
	}
	return cmp.Or(user, "default"), password, nil
}

// Continue tells a client that is waiting to send its body.
func (r *Request) Continue() error {
	if !r.awaitsContinue {
		return nil
	}
	r.awaitsContinue = false
	_, err := io.WriteString(r.client, "HTTP/1.1 100 Continue\r\n\r\n")
	return err
}

// Discard reads what is left of the body, up to limit, and reports whether that was all of it.
func (r *Request) Discard(limit int64) bool {
	if r.awaitsContinue || r.Body == http.NoBody {
		return !r.awaitsContinue
	}
	_, err := io.CopyN(io.Discard, r.Body, limit)
	return errors.Is(err, io.EOF)
}
