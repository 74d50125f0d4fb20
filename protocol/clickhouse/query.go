package clickhouse

import "fmt"

// A Query is a client's request to run a statement.
type Query struct {
	ID   string
	Text string
	// Parameters' values are quoted as string literals.
	Settings, Parameters []Setting
	// Compressed says that the blocks of this query travel in compressed frames.
	Compressed bool

	clientInfo []byte
	stage      uint64
	// tables are the packets that ReadTables has taken.
	tables []byte
}

const (
	stageComplete = 2
	interfaceTCP  = 1
	interfaceHTTP = 2
)

// ReadQuery reads a Query packet whose text, and whose parameters, take up to limit bytes.
func (c *Conn) ReadQuery(limit int, encodings Encodings) (*Query, error) {
	d := c.decoder()
	d.varint()
	q := &Query{ID: d.short(), clientInfo: d.capture(maxShort, d.skipClientInfo), Settings: d.settings(maxShort, encodings)}
	if d.revision >= interserverSecret {
		d.short() // a signature between the nodes of a cluster, which Sluice is not one of
	}
	q.stage, q.Compressed, q.Text = d.varint(), d.varint() != 0, d.text(limit)
	if d.revision >= parameters {
		q.Parameters = d.settings(limit, nil)
	}
	return q, d.err
}

// WriteQuery sends q. It is encoded afresh, so the server reads what Sluice read.
func (c *Conn) WriteQuery(q *Query) error { return c.send(append(q.encode(c.Revision), q.tables...)) }

func (q *Query) encode(revision Revision) encoder {
	e := append(make(encoder, 0, 512+len(q.Text)), byte(ClientQuery))
	e.text(q.ID)
	e.raw(q.clientInfo...)
	e.settings(q.Settings, revision)
	if revision >= interserverSecret {
		e.text("")
	}
	if e.varint(q.stage); q.Compressed {
		e.varint(1)
	} else {
		e.varint(0)
	}
	if e.text(q.Text); revision >= parameters {
		e.settings(q.Parameters, revision)
	}
	return e
}

func (d *decoder) skipClientInfo() {
	r := d.revision
	if kind := d.fixed(1); kind == 0 {
		return
	}
	d.skipStrings(3) // the first user, query id and address
	d.skip(r.count(queryStartTime), 8)
	via := d.fixed(1)
	switch via {
	case interfaceTCP:
		d.skipStrings(3) // OS user, host and client
		d.skipVarints(3) // versions
	case interfaceHTTP:
		d.skip(1, 1) // method
		d.skipStrings(1 + r.count(forwardedFor, referer))
	}
	d.skipStrings(r.count(quotaKey))
	d.skipVarints(int(r.count(distributedDepth)))
	if via == interfaceTCP {
		d.skipVarints(int(r.count(versionPatch)))
	}
	if r >= openTelemetry && d.fixed(1) != 0 {
		d.skip(1, 16+8) // trace and span
		d.skipStrings(1)
		d.skip(1, 1)
	}
	d.skipVarints(3 * int(r.count(parallelReplicas)))
}

// NewQuery returns a query of Sluice's own.
func (c *Conn) NewQuery(text string) *Query {
	r := c.Revision
	e := encoder{1} // an initial query
	e.text("", "", "0.0.0.0:0")
	e.raw(make([]byte, 8*r.count(queryStartTime))...)
	e.raw(interfaceTCP)
	e.text("", "", "Sluice")
	e.varint(0, 0, uint64(r))
	e.raw(make([]byte, r.count(quotaKey, distributedDepth, versionPatch, openTelemetry)+3*r.count(parallelReplicas))...)
	return &Query{Text: text, clientInfo: e, stage: stageComplete}
}

// SkipPacket consumes any packet of a client's but a hello or a query.
func (c *Conn) SkipPacket(compressed bool) error {
	d := c.decoder()
	switch code := ClientPacket(d.fixed(1)); code {
	case ClientCancel, ClientPing:
	case ClientData, ClientScalar:
		c.skipData(d, compressed)
	case ClientTablesStatus:
		d.skipStrings(2 * d.varint())
	default:
		d.fail(fmt.Errorf("%w: unexpected code %d", ErrMalformed, code))
	}
	return d.err
}
