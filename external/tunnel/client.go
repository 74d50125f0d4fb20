// Package tunnel reads MaxCompute's tables by its Tunnel protocol.
//
// A download session is a snapshot of one table or partition, with a schema and
// a count of rows. Any range of those rows can be asked for, any number of times.
package tunnel

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// stallLimit is how long the service may send nothing while it is waited for.
	stallLimit = 2 * time.Minute
	// maxReply caps a reply that is not rows. The longest is a page of partitions.
	maxReply = 32 << 20
)

// A Client sends signed requests to one endpoint.
type Client struct {
	// Endpoint is a URL with no final slash.
	Endpoint string
	// Transport is used directly, so that no redirect is followed.
	Transport http.RoundTripper
	// Region, if set, selects version 4 signatures.
	Region string
	// Quota, if set, names the Tunnel quota to use.
	Quota string
	// Keys is asked before each request, so a long read outlives a key.
	Keys func(context.Context) (Keys, error)
	// Redact strikes keys from what the service says of a failure.
	Redact func(keys Keys, text []byte)
}

// A Table names one in MaxCompute.
type Table struct{ Project, Name string }

func (t Table) String() string { return t.Project + "." + t.Name }

func (t Table) resource() string { return "/projects/" + t.Project + "/tables/" + t.Name }

// An Error is the service's refusal of a request.
type Error struct {
	Status                   int
	Code, Message, RequestID string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("MaxCompute answered %d", e.Status)
	if said := strings.Trim(e.Code+": "+e.Message, ": "); said != "" {
		text += ", " + said
	}
	if e.RequestID != "" {
		text += " (request " + e.RequestID + ")"
	}
	return text
}

// HasCode reports whether err is a refusal with that code.
func HasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}

// A request is one without a body, as all of a download's are.
type request struct {
	method, resource string
	query            url.Values
	// encoding is the compression to ask for.
	encoding string
	// fetched, unless it is nil, counts the bytes of the reply as they come.
	fetched *atomic.Int64
}

// fetch returns a short reply, and tries again after failures that may pass.
func (c *Client) fetch(ctx context.Context, r request) ([]byte, error) {
	for retry := (backoff{}); ; {
		text, err := c.fetchOnce(ctx, r)
		if err == nil {
			return text, nil
		}
		if err = retry.wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

func (c *Client) fetchOnce(ctx context.Context, r request) ([]byte, error) {
	body, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxReply+1))
	if err != nil {
		return nil, broken{err}
	}
	if len(text) > maxReply {
		return nil, fmt.Errorf("the reply of %s is longer than %d MB", c.Endpoint, maxReply>>20)
	}
	return text, nil
}

// send makes one attempt, and returns the reply's body, decompressed.
func (c *Client) send(ctx context.Context, r request) (io.ReadCloser, error) {
	keys, err := c.Keys(ctx)
	if err != nil {
		return nil, keyless{err}
	}
	if c.Quota != "" {
		r.query.Set("quotaName", c.Quota)
	}
	watch := newWatch(ctx, r.fetched)
	out, err := http.NewRequestWithContext(watch.ctx, r.method, c.Endpoint+r.resource+"?"+r.query.Encode(), nil)
	if err != nil {
		watch.Close()
		return nil, err
	}
	out.Header.Set("X-Odps-Tunnel-Version", "5")
	out.Header.Set("Odps-Tunnel-Date-Transform", "v1")
	out.Header.Set("Accept-Encoding", cmp.Or(r.encoding, "identity"))
	keys.sign(r.method, r.resource, r.query, out.Header, c.Region, time.Now())
	response, err := c.Transport.RoundTrip(out) //nolint:bodyclose // the watch closes it
	if err != nil {
		watch.Close()
		return nil, broken{fmt.Errorf("cannot reach %s: %w", c.Endpoint, err)}
	}
	watch.body = response.Body
	body, err := decompress(watch, response.Header.Get("Content-Encoding"))
	if err != nil {
		watch.Close()
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer body.Close()
		return nil, c.refusal(response, body, keys)
	}
	return body, nil
}

// refusal reads an error, which the Tunnel sends as JSON and the service as XML.
func (c *Client) refusal(response *http.Response, body io.Reader, keys Keys) *Error {
	text, _ := io.ReadAll(io.LimitReader(body, 64<<10)) // the status alone will do
	var said struct{ Code, Message string }
	if json.Unmarshal(text, &said) != nil && xml.Unmarshal(text, &said) != nil {
		said.Message = http.StatusText(response.StatusCode)
	}
	clean := func(said string) string {
		text := []byte(said)
		c.Redact(keys, text)
		return fmt.Sprintf("%.1000s", strings.Join(strings.Fields(string(text)), " "))
	}
	return &Error{response.StatusCode, clean(said.Code), clean(said.Message), clean(response.Header.Get("X-Odps-Request-Id"))}
}
