package tunnel

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// The requests in this file go to the service endpoint, not to the Tunnel's.

var hostAndPort = regexp.MustCompile(`^([\w.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(:\d{1,5})?$`)

// Route asks which host[:port] serves a project's Tunnel. The answer would
// choose where signed requests go, so the caller must check it.
func (c *Client) Route(ctx context.Context, project string) (string, error) {
	text, err := c.fetch(ctx, request{method: http.MethodGet, resource: "/projects/" + project + "/tunnel", query: url.Values{"service": {""}}})
	if err != nil {
		return "", err
	}
	if host := strings.TrimSpace(string(text)); hostAndPort.MatchString(host) {
		return host, nil
	}
	return "", fmt.Errorf("the answer of %s is not a host's name", c.Endpoint)
}

// A Partition holds a value for each of a table's partition keys. It is empty for a table that has none.
type Partition []PartitionKey

// A PartitionKey is one level of a partition.
type PartitionKey struct {
	Name  string `xml:"Name,attr"`
	Value string `xml:"Value,attr"`
}

// ParsePartition reads k=v,k=v. As in the vendor's tools, values may be quoted and / may stand for the comma.
func ParsePartition(text string) (Partition, error) {
	var p Partition
	for part := range strings.FieldsFuncSeq(strings.TrimSpace(text), func(r rune) bool { return r == ',' || r == '/' }) {
		name, value, _ := strings.Cut(part, "=")
		key := PartitionKey{strings.TrimSpace(name), strings.Trim(strings.TrimSpace(value), `'"`)}
		if _, twice := p.Value(key.Name); twice || key.Name == "" || key.Value == "" {
			return nil, fmt.Errorf("the partition %.200q is not of the form key=value,key=value", text)
		}
		p = append(p, key)
	}
	return p, nil
}

func (p Partition) String() string {
	parts := make([]string, len(p))
	for i, key := range p {
		parts[i] = key.Name + "=" + key.Value
	}
	return strings.Join(parts, ",")
}

// Value returns that of a key. Names ignore case in MaxCompute.
func (p Partition) Value(name string) (string, bool) {
	for _, key := range p {
		if strings.EqualFold(key.Name, name) {
			return key.Value, true
		}
	}
	return "", false
}

// Partitions lists those of a table.
func (c *Client) Partitions(ctx context.Context, t Table) ([]Partition, error) {
	var all []Partition
	query := url.Values{"partitions": {""}, "expectmarker": {"true"}, "maxitems": {"10000"}}
	for seen := map[string]bool{}; ; {
		text, err := c.fetch(ctx, request{method: http.MethodGet, resource: t.resource(), query: query})
		if err != nil {
			return nil, err
		}
		var page struct {
			XMLName    xml.Name `xml:"Partitions"`
			Marker     string
			Partitions []struct {
				Keys Partition `xml:"Column"`
			} `xml:"Partition"`
		}
		if err := xml.Unmarshal(text, &page); err != nil {
			return nil, fmt.Errorf("the answer of %s is not a list of partitions: %w", c.Endpoint, err)
		}
		for _, p := range page.Partitions {
			all = append(all, p.Keys)
		}
		switch {
		case page.Marker == "":
			return all, nil
		case seen[page.Marker]:
			return nil, errors.New("the list of partitions repeats itself")
		}
		seen[page.Marker] = true
		query.Set("marker", page.Marker)
	}
}
