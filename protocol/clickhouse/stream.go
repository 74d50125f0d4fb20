package clickhouse

import (
	"fmt"
	"io"
	"time"
)

// noRows is a Data packet with an empty block, which ends external tables and the data of an INSERT.
var noRows = encoder{byte(ClientData), 0, 1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0}

// A Stream is the reply to a query, decoded one block at a time.
type Stream struct {
	// Columns holds the block that Next read last.
	Columns []*Vector
	// Written counts the rows that the server has reported as written.
	Written uint64

	conn *Conn
	d    *decoder
	zone *time.Location
	// ended means that the last packet has been read.
	ended bool
}

// Stream sends an uncompressed query. Moments whose type names no zone are shown in the given one.
func (c *Conn) Stream(q *Query, zone *time.Location) (*Stream, error) {
	return &Stream{conn: c, d: c.decoder(), zone: zone}, c.send(append(q.encode(c.Revision), noRows...))
}

// Next reads a block and returns its number of rows. The first has none, and
// the totals come as one more. The end is io.EOF or an *Exception.
func (s *Stream) Next() (rows int, err error) {
	for d := s.d; d.err == nil; {
		switch code := d.varint(); {
		case d.err != nil:
		case code == serverEndOfStream:
			s.ended = true
			return 0, io.EOF
		case code == serverException:
			err := d.refusal()
			s.ended = d.err == nil
			return 0, err
		case code == serverProgress:
			s.Written += d.progress().WrittenRows
		case code == serverData, code == serverTotals:
			if columns, rows, err := s.readBlock(); columns > 0 || err != nil {
				return rows, err
			}
		default:
			s.conn.skipReplyPacket(d, code, false)
		}
	}
	return 0, s.d.err
}

func (s *Stream) readBlock() (columns, rows int, err error) {
	d, header := s.d, s.Columns == nil
	d.skipStrings(1)
	_, count := d.block(func(name, typeName string, rows uint64) {
		if header && err == nil {
			var t *ValueType
			if t, err = ParseValueType(typeName); err != nil {
				err = fmt.Errorf("column %s: %w", name, err)
			} else {
				s.Columns = append(s.Columns, newVector(t, s.zone, 0))
				s.Columns[columns].Name = name
			}
		}
		switch {
		case rows == 0: // even with a type that is refused, the stream stays in step
		case columns >= len(s.Columns):
			d.malformed("a block with more columns than its header")
		default:
			s.Columns[columns].readPrefix(d)
			s.Columns[columns].read(d, rows)
		}
		columns++
	})
	if count > 0 && columns != len(s.Columns) {
		d.malformed("a block with fewer columns than its header")
	}
	if d.err != nil {
		return 0, 0, d.err
	}
	return columns, int(count), err
}

// Ended reports whether the reply has been read to its end, so that the connection can be used again.
func (s *Stream) Ended() bool { return s.ended }

// SendNoRows answers the header with which an INSERT asks for data.
func (s *Stream) SendNoRows() error { return s.conn.send(noRows) }

// Cancel asks the server to end the reply soon. Any goroutine may call it.
func (s *Stream) Cancel() error { return s.conn.send(encoder{byte(ClientCancel)}) }

// Discard reads the rest of the reply, if it can.
func (s *Stream) Discard() {
	for d := s.d; !s.ended && d.err == nil; {
		code := d.varint()
		s.conn.skipReplyPacket(d, code, false)
		s.ended = d.err == nil && (code == serverEndOfStream || code == serverException)
	}
}
