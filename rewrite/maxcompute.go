package rewrite

import (
	"cmp"
	"fmt"
	"strconv"

	"sluice/credentials"
	"sluice/external/table"
	"sluice/external/tunnel"
	"sluice/sqltext"
)

// defineMaxCompute completes d.Table for ENGINE = 'ODPS', MaxCompute(...) or MaxComputeRaw(...), and checks the user's grant.
func (p *phrase) defineMaxCompute(d *definition) error {
	t, read := d.Table, p.readEngineCall
	if d.engine == "ODPS" {
		read = (*definition).readODPS
	}
	hasKeys, err := read(d)
	if err != nil {
		return invalid(err)
	}
	use, err := p.r.grantedTable(t.MaxCompute)
	if err != nil && hasKeys {
		return fmt.Errorf("%w. An external table holds no keys of its own; the backend's own engine is used only with inline_keys", err)
	} else if err != nil {
		return err
	}
	if t.MaxCompute.Endpoint, _ = use.Table(); d.engine == "ODPS" {
		t.Properties = append(table.Properties{{Name: "endpoint", Value: t.MaxCompute.Endpoint}}, t.Properties.Without("endpoint", "accessid", "accesskey")...)
	}
	if hasKeys {
		d.Warnings = append(d.Warnings, fmt.Sprintf("the keys were dropped: %s is read with the keys of whoever uses it", t))
	}
	return nil
}

func (d *definition) readODPS() (hasKeys bool, err error) {
	t, get := d.Table, d.Table.Properties.Get
	if err := t.Properties.Only("endpoint", "accessid", "accesskey", "project_name", "table_name", "partition_column"); err != nil {
		return false, err
	}
	t.MaxCompute = &table.MaxCompute{Endpoint: get("endpoint"), Routed: true, Project: get("project_name"), Table: get("table_name")}
	if t.MaxCompute.Project == "" || t.MaxCompute.Table == "" || d.arguments != nil {
		return false, Refusef(Invalid, "ENGINE='ODPS' needs the table properties project_name and table_name")
	}
	if err := d.parseColumns(); err != nil {
		return false, err
	}
	return !isLeftOut(get("accessid")) || !isLeftOut(get("accesskey")), d.partitionColumns()
}

func (p *phrase) readEngineCall(d *definition) (hasKeys bool, err error) {
	a := &analysis{Request: p.r, tokens: p.tokens}
	c, err := a.readMaxCompute(d.engine, d.arguments)
	switch {
	case err != nil:
		return false, err
	case c.collection:
		return false, Refusef(Unsupported, "Sluice cannot read a named collection; write MaxCompute('endpoint', 'project', 'table', 'partition')")
	case d.Table.Properties != nil || d.partitioned > 0:
		return false, Refusef(Invalid, "MaxCompute() reads one partition, and takes no properties; to read them all, use ENGINE='ODPS'")
	}
	endpoint, place, err := c.place(a)
	if err != nil {
		return false, err
	}
	m := &table.MaxCompute{Endpoint: endpoint, Routed: c.routed, Project: place.Project, Table: place.Name}
	text := func(name string) string {
		s, given := c.args[name]
		value, ok := a.literal(s)
		if given && !ok {
			err = Refusef(Invalid, "the %s of MaxCompute() must be a string", name)
		}
		return value
	}
	number := func(name string) int64 {
		s, given := c.args[name]
		n, malformed := strconv.ParseUint(a.scalar(s), 10, 62)
		if given && malformed != nil {
			err = Refusef(Invalid, "the %s of MaxCompute() must be a whole number", name)
		}
		return int64(n)
	}
	partition, malformed := tunnel.ParsePartition(text("partition"))
	m.Partition, m.Threads, m.Quota, m.Start, m.Count = partition.String(), number("thread_num"), text("quota_name"), number("start"), number("count")
	d.Table.MaxCompute = m
	columns := d.clickHouseColumns
	if p.mode.Dialect != sqltext.ClickHouse {
		columns = d.parseColumns
	}
	given, blank := c.keys(a)
	return blank < given, cmp.Or(err, malformed, columns())
}

func (r *Request) grantedTable(m *table.MaxCompute) (credentials.Use, error) {
	return r.forTable(m.Endpoint, tunnel.Table{Project: m.Project, Name: m.Table}, m.Routed, credentials.Read)
}

// maxComputeUse returns the credential with which the user may read a MaxCompute table.
func (r *Request) maxComputeUse(t *table.Table) (credentials.Use, error) {
	use, err := r.grantedTable(t.MaxCompute)
	if err != nil {
		err = fmt.Errorf("%w (by way of the external table %s)", err, t)
	}
	return use, err
}
