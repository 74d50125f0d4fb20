package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"sluice/config"
	"sluice/credentials"
	"sluice/external/format"
	"sluice/external/rows"
	"sluice/external/table"
	"sluice/external/tunnel"
)

// leastRange is the fewest rows that are worth a request of their own.
const leastRange = 1 << 16

// A download reads one MaxCompute table for one statement.
type download struct {
	table    *table.Table
	remote   tunnel.Table
	clients  *credentials.MaxCompute
	endpoint string

	mu     sync.Mutex
	tunnel *tunnel.Client
}

// OpenMaxCompute lists the partitions of a table that is read by Tunnel.
func OpenMaxCompute(ctx context.Context, t *table.Table, c *config.Credential, secret func(context.Context) (credentials.Secret, error)) (*Source, error) {
	clients, err := credentials.NewMaxCompute(c, secret)
	if err != nil {
		return nil, err
	}
	m := t.MaxCompute
	d := &download{table: t, remote: tunnel.Table{Project: m.Project, Name: m.Table}, clients: clients, endpoint: credentials.EndpointFor(c, m.Endpoint, m.Routed)}
	if m.Quota != "default" {
		clients.Quota = m.Quota
	}
	partitions, err := d.partitions(ctx)
	if err != nil {
		clients.Close()
		return nil, err
	}
	return &Source{Table: t, Partitions: partitions, Unordered: true, Release: clients.Close}, nil
}

// partitions groups MaxCompute's by the values of the table's partition columns, which may be only some of its keys.
func (d *download) partitions(ctx context.Context) ([]Partition, error) {
	t := d.table
	if t.Partitions == 0 {
		only, err := tunnel.ParsePartition(t.MaxCompute.Partition)
		return []Partition{d.partition(nil, []tunnel.Partition{only})}, err
	}
	all, err := d.clients.At(d.endpoint).Partitions(ctx, d.remote)
	if err != nil {
		return nil, fmt.Errorf("listing the partitions of %s at %s: %w", d.remote, d.endpoint, err)
	}
	var partitions []Partition
	groups := map[string][]tunnel.Partition{}
	for _, p := range all {
		values := make(rows.Row, t.Partitions)
		for i, key := range t.Keys() {
			value, found := p.Value(key.Name)
			if !found {
				return nil, BadData("%s has no partition key %s; one of its partitions is %s", d.remote, key.Name, p)
			}
			if values[i], err = key.Fit(nil, []byte(value), nil); err != nil {
				return nil, BadData("%s, partition %s: column %s: %w", d.remote, p, key.Name, err)
			}
		}
		id := t.Folder(values)
		if groups[id] = append(groups[id], p); len(groups[id]) == 1 {
			partitions = append(partitions, Partition{Values: values})
		}
	}
	for i, p := range partitions {
		partitions[i] = d.partition(p.Values, groups[t.Folder(p.Values)])
	}
	return partitions, nil
}

func (d *download) partition(values rows.Row, group []tunnel.Partition) Partition {
	return Partition{Values: values, Parts: func(ctx context.Context, job *Job, options format.ReadOptions) (parts []Part, _ error) {
		client, err := d.client(ctx)
		if err != nil {
			return nil, err
		}
		for _, p := range group {
			session, err := client.Download(ctx, d.remote, p)
			if err != nil {
				return nil, d.explain(err)
			}
			more, err := d.ranges(session, job, options)
			if err != nil {
				return nil, d.explain(err)
			}
			parts = append(parts, more...)
		}
		return parts, nil
	}}
}

// client returns that of the Tunnel, which may have to be asked for first.
func (d *download) client(ctx context.Context) (_ *tunnel.Client, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.tunnel != nil:
	case d.table.MaxCompute.Routed:
		d.tunnel, err = d.clients.Route(ctx, d.endpoint, d.remote.Project)
	default:
		d.tunnel = d.clients.At(d.endpoint)
	}
	return d.tunnel, err
}

// ranges divides the rows of a session.
func (d *download) ranges(session *tunnel.Session, job *Job, options format.ReadOptions) ([]Part, error) {
	selection, err := session.Select(d.wanted(options))
	if err != nil {
		return nil, err
	}
	selection.MaxRowSize, selection.Fetched = cmp.Or(options.RowSize, selection.MaxRowSize), &job.Bytes
	m := d.table.MaxCompute
	start := min(m.Start, session.Rows)
	left := min(session.Rows-start, cmp.Or(m.Count, session.Rows))
	var parts []Part
	for n := min(cmp.Or(m.Threads, parallelFiles), parallelFiles, max(1, left/leastRange)); n > 0; n-- {
		from, count := start, left/n
		parts = append(parts, Part{fmt.Sprintf("%s from its row %d on", session, from+1), func(ctx context.Context) (rows.Reader, error) {
			return rangeReader{selection.Read(ctx, from, count), d}, nil
		}})
		start, left = start+count, left-count
	}
	return parts, nil
}

// wanted returns the stored columns, with nil for those that are not to be read.
func (d *download) wanted(options format.ReadOptions) []*rows.Column {
	columns := make([]*rows.Column, len(d.table.Stored()))
	for i, c := range d.table.Stored() {
		if d.table.Declared != nil && c.Type.Kind == rows.Text {
			c.Type.Kind = rows.Binary // ClickHouse's String holds any bytes
		}
		if options.Wanted == nil || options.Wanted[i] {
			columns[i] = &c
		}
	}
	return columns
}

// explain adds the remedy to an error that has one, and marks those that lie in the data.
func (d *download) explain(err error) error {
	if tunnel.HasCode(err, "MissingPartitionSpec") && d.table.Properties != nil {
		err = fmt.Errorf("%w; declare its partition keys as columns, and name them in partition_column", err)
	}
	if tunnel.IsOutage(err) {
		return err
	}
	return DataError{err}
}

type rangeReader struct {
	rows.Reader
	download *download
}

func (r rangeReader) Next() (rows.Row, error) {
	row, err := r.Reader.Next()
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.download.explain(err)
	}
	return row, err
}
