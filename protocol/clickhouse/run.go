package clickhouse

import (
	"bytes"
	"context"
	"io"
	"slices"
	"time"

	"sluice/protocol/wire"
)

// cancelTime is how long a server gets to end a query that has been cancelled.
const cancelTime = 30 * time.Second

// Strings is a block whose columns are all Nullable(String).
type Strings struct {
	Names   []string
	rows    int
	nulls   [][]byte
	columns []encoder
	size    int
}

// Add appends a row, in which nil is NULL.
func (s *Strings) Add(row [][]byte) {
	if s.columns == nil {
		s.nulls, s.columns = make([][]byte, len(row)), make([]encoder, len(row))
	}
	for i, value := range row {
		null := byte(0)
		if value == nil {
			null = 1
		}
		s.nulls[i] = append(s.nulls[i], null)
		s.columns[i].varint(uint64(len(value)))
		s.columns[i].raw(value...)
		s.size += 2 + len(value)
	}
	s.rows++
}

// Size is about the bytes that its rows take.
func (s *Strings) Size() int { return s.size }

// Reset drops the rows.
func (s *Strings) Reset() {
	for i := range s.columns {
		s.nulls[i], s.columns[i] = s.nulls[i][:0], s.columns[i][:0]
	}
	s.rows, s.size = 0, 0
}

// Append encodes the block as a revision does. The Native format is revision zero.
func (s *Strings) Append(dst []byte, revision Revision) []byte {
	e := encoder(dst)
	e.varint(uint64(len(s.Names)), uint64(s.rows))
	for i, name := range s.Names {
		e.text(name, "Nullable(String)")
		e.raw(make([]byte, revision.count(customSerialization))...)
		e.raw(s.nulls[i]...)
		e.raw(s.columns[i]...)
	}
	return e
}

// dataHead starts a Data packet: no table's name, and the fields of an ordinary block.
var dataHead = []byte{byte(ClientData), 0, 1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0}

func (e *encoder) emptyBlock() { *e = append(append(*e, dataHead...), 0, 0) }

// Derive returns a query of Sluice's own with the id, the settings and the parameters of q.
func (c *Conn) Derive(q *Query, text string) *Query {
	own := c.NewQuery(text)
	own.ID, own.Settings, own.Parameters = q.ID, q.Settings, q.Parameters
	own.MakeRoom()
	return own
}

// LongQuery is the length from which a text that Sluice has written may pass the server's default max_query_size.
const LongQuery = 200 << 10

// MakeRoom lets the server parse q, however long Sluice has made it.
func (q *Query) MakeRoom() {
	if len(q.Text) > LongQuery {
		q.Settings = append(slices.Clip(q.Settings), Integer("max_query_size", len(q.Text)+1<<10))
	}
}

// HasWideTimes reports whether the other end knows Date32, DateTime64 and Bool, which came before this revision.
func (c *Conn) HasWideTimes() bool { return c.Revision >= parallelReplicas }

// CountsWrites reports whether Progress tells the rows written.
func (c *Conn) CountsWrites() bool { return c.Revision >= writeProgress }

// Run is Ask for a query that may take long. It sends data if the query is an INSERT
// that waits for some, reports progress, and cancels the query when ctx ends.
// After an error that is not an *Exception or the cause of ctx, the connection is closed.
func (c *Conn) Run(ctx context.Context, q *Query, data *Strings, progress func(Progress)) ([][]string, error) {
	e := q.encode(c.Revision)
	e.emptyBlock()
	d, result := c.decoder(), &Result{}
	d.fail(c.send(e))
	if data != nil { // a Cancel may not come in the middle of it, and one block is quickly taken
		ctx = context.WithoutCancel(ctx)
	}
	cancelled := make(chan *time.Timer, 1)
	stop := context.AfterFunc(ctx, func() {
		_ = c.send(encoder{byte(ClientCancel)}) // else the next read fails
		cancelled <- time.AfterFunc(cancelTime, c.Close)
	})
	var refusal error
	for ended := false; !ended && d.err == nil; {
		switch code := d.varint(); {
		case d.err != nil:
		case code == serverEndOfStream:
			ended = true
		case code == serverException:
			refusal, ended = d.refusal(), true
		case code == serverProgress:
			progress(d.progress())
		case code == serverData && data != nil:
			c.skipData(d, false)
			e = data.Append(append(e[:0], dataHead...), c.Revision)
			e.emptyBlock()
			d.fail(c.send(e))
			data = nil
		case code == serverData:
			d.skipStrings(1)
			result.read(d)
		default:
			c.skipReplyPacket(d, code, false)
		}
	}
	if d.err != nil {
		c.Close()
	}
	if !stop() { // a cancelled query ends as if it were complete
		(<-cancelled).Stop()
		return nil, context.Cause(ctx)
	} else if d.err != nil {
		return nil, d.err
	}
	return result.Rows, refusal
}

// ReadNative returns the rows of a result in the Native format whose columns are strings.
func ReadNative(data []byte) ([][]string, error) {
	in, result := wire.NewReader(bytes.NewReader(data)), &Result{}
	for next, _ := in.Peek(1); next != nil; next, _ = in.Peek(1) {
		// A block of the format is one of the protocol without its first fields.
		in = wire.NewReader(io.MultiReader(bytes.NewReader([]byte{0}), in))
		d := &decoder{in: in}
		if result.read(d); d.err != nil {
			return nil, d.err
		}
	}
	return result.Rows, nil
}
