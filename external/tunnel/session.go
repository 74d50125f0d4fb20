package tunnel

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// initiationLimit is how long the service may take to prepare a session.
const initiationLimit = 10 * time.Minute

// A Session is a snapshot of a table or of one partition. The service ends it after a day.
type Session struct {
	// Rows is how many it has.
	Rows int64

	client    *Client
	table     Table
	partition Partition
	id        string
	schema    schema
}

type schema struct {
	Columns       []column `json:"columns"`
	PartitionKeys []column `json:"partitionKeys"`
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Download opens a session, and waits until it is ready.
func (c *Client) Download(ctx context.Context, t Table, p Partition) (*Session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, initiationLimit, fmt.Errorf("the download was not ready after %v", initiationLimit))
	defer cancel()
	s := &Session{client: c, table: t, partition: p}
	next := s.request(http.MethodPost, url.Values{"downloads": {""}, "asyncmode": {"true"}})
	for poll := (backoff{}); ; {
		text, err := c.fetch(ctx, next)
		if err != nil {
			return nil, s.explain(err)
		}
		var reply struct {
			DownloadID, Status string
			RecordCount        *int64
			Schema             schema
		}
		if err := json.Unmarshal(text, &reply); err != nil || reply.DownloadID == "" {
			return nil, s.explain(fmt.Errorf("the answer of %s is not a download session; is it a Tunnel endpoint?", c.Endpoint))
		}
		switch status := strings.ToUpper(reply.Status); {
		case status == "INITIATING":
		case status != "NORMAL":
			return nil, s.explain(fmt.Errorf("the download has the status %.20q", reply.Status))
		case reply.RecordCount == nil || *reply.RecordCount < 0:
			return nil, s.explain(fmt.Errorf("%s did not say how many rows there are", c.Endpoint))
		default:
			s.id, s.Rows, s.schema = reply.DownloadID, *reply.RecordCount, reply.Schema
			return s, nil
		}
		if err := poll.sleep(ctx); err != nil {
			return nil, s.explain(err)
		}
		next = s.request(http.MethodGet, url.Values{"downloadid": {reply.DownloadID}})
	}
}

func (s *Session) request(method string, query url.Values) request {
	if len(s.partition) > 0 {
		query.Set("partition", s.partition.String())
	}
	return request{method: method, resource: s.table.resource(), query: query}
}

func (s *Session) String() string {
	if len(s.partition) > 0 {
		return s.table.String() + ", partition " + s.partition.String()
	}
	return s.table.String()
}

// explain says in an error what was being read.
func (s *Session) explain(err error) error { return fmt.Errorf("reading %s: %w", s, err) }
