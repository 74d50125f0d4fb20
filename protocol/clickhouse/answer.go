package clickhouse

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"
)

const (
	// serverLogs is the first revision with Log packets. From threadIDs on, clients expect a wider column in them.
	serverLogs Revision = 54406
	threadIDs  Revision = 54432
)

// Progress counts what a query has done, since it began or since the last report.
type Progress struct {
	ReadRows, ReadBytes, WrittenRows, WrittenBytes uint64
}

func (d *decoder) progress() Progress {
	p := Progress{ReadRows: d.varint(), ReadBytes: d.varint()}
	d.skipVarints(1 + int(d.revision.count(totalBytes)))
	if d.revision >= writeProgress {
		p.WrittenRows, p.WrittenBytes = d.varint(), d.varint()
	}
	d.skipVarints(int(d.revision.count(elapsedInProgress)))
	return p
}

// WriteProgress sends what has been done since the last such packet.
func (c *Conn) WriteProgress(p Progress) error {
	e := encoder{serverProgress}
	e.varint(p.ReadRows, p.ReadBytes)
	e.raw(make([]byte, 1+c.Revision.count(totalBytes))...)
	if c.Revision >= writeProgress {
		e.varint(p.WrittenRows, p.WrittenBytes)
	}
	e.raw(make([]byte, c.Revision.count(elapsedInProgress))...)
	return c.send(e)
}

// WriteEnd ends a reply that has no rows.
func (c *Conn) WriteEnd() error { return c.send(encoder{serverEndOfStream}) }

// ReadTables reads the packets that follow every query, up to the empty block
// that ends its external tables. WriteQuery then sends them with q.
func (c *Conn) ReadTables(q *Query, limit int) error {
	d := c.decoder()
	q.tables = d.capture(limit, func() {
		for last := false; !last && d.err == nil; {
			code := ClientPacket(d.fixed(1))
			if code != ClientData && code != ClientScalar {
				d.fail(fmt.Errorf("%w: unexpected code %d after a query", ErrMalformed, code))
			}
			last = c.skipData(d, q.Compressed) == 0 && code == ClientData
		}
	})
	return d.err
}

// WriteWarnings sends lines of the server's log, which clients print.
func (c *Conn) WriteWarnings(queryID string, warnings []string) error {
	if len(warnings) == 0 || c.Revision < serverLogs {
		return nil
	}
	const warning = 4 // the priority
	thread, threadType := "thread_number", "UInt32"
	if c.Revision >= threadIDs {
		thread, threadType = "thread_id", "UInt64"
	}
	now, n := binary.LittleEndian.AppendUint32(nil, uint32(time.Now().Unix())), len(warnings)
	e := append(encoder{serverLog}, dataHead[1:]...)
	e.varint(8, uint64(n))
	column := func(name, typeName string, value []byte) {
		e.text(name, typeName)
		e.raw(make([]byte, c.Revision.count(customSerialization))...)
		e.raw(bytes.Repeat(value, n)...)
	}
	text := func(s string) (e encoder) {
		e.text(s)
		return e
	}
	column("event_time", "DateTime", now)
	column("event_time_microseconds", "UInt32", make([]byte, 4))
	column("host_name", "String", text(""))
	column("query_id", "String", text(queryID))
	column(thread, threadType, make([]byte, 4+4*c.Revision.count(threadIDs)))
	column("priority", "Int8", []byte{warning})
	column("source", "String", text("Sluice"))
	column("text", "String", nil)
	e.text(warnings...)
	return c.send(e)
}
