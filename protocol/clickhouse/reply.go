package clickhouse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// maxMessage bounds an exception or a batch of log lines, which are read whole.
const maxMessage = 64 << 20

const notImplemented = 48

// A Summary is what was learnt of a reply in relaying it.
type Summary struct {
	// Rows counts those that it held or reported as written.
	Rows uint64
	// Failure is the code of the exception that ended it, or zero.
	Failure int32
	// Unread means that it has not ended, and that the rest cannot be walked.
	Unread bool
}

// RelayReply streams a server's reply to client. Exceptions and log lines pass
// through redact, which changes them in place. Just before the last packet goes
// out it calls finish. A result that it could not walk gives an *Exception, before
// the client has had any of it; but with no redact it is left Unread, for the caller to pass on.
func (c *Conn) RelayReply(client io.Writer, compressed bool, redact func([]byte), finish func(Summary)) error {
	var s Summary
	d, header := c.decoder(), true
	for {
		var code byte
		// Data passes as it is, in long runs, up to the next packet that needs a look.
		err := c.Relay(client, func() error {
			for d.err == nil {
				next, err := c.Peek(1)
				if d.fail(err); err == nil {
					if code = next[0]; code == serverException || code == serverLog || code == serverEndOfStream || code == serverData && header {
						break
					}
					s.Rows += c.skipReplyPacket(d, d.varint(), compressed)
				}
			}
			return d.err
		})
		if err != nil {
			return err
		}
		d.checkTypes = code == serverData
		packet := d.capture(maxMessage, func() { s.Rows += c.skipReplyPacket(d, d.varint(), compressed) })
		d.checkTypes, s.Unread = false, errors.Is(d.err, ErrUnsupported)
		switch {
		case s.Unread && redact != nil:
			return &Exception{notImplemented, "Sluice: " + d.err.Error()}
		case s.Unread:
			c.frames = nil // it stopped inside one
		case d.err != nil:
			return d.err
		case code == serverException:
			s.Failure = int32(binary.LittleEndian.Uint32(packet[1:]))
		}
		last := code == serverException || code == serverEndOfStream || s.Unread
		if header = header && code != serverData; code != serverData && redact != nil {
			redact(packet)
		}
		if last {
			finish(s)
		}
		if _, err := client.Write(packet); err != nil || last {
			return err
		}
	}
}

// MayEndReply guesses, without walking them, whether some bytes from a server are the last of a reply.
func MayEndReply(run []byte) bool {
	last := run[len(run)-1]
	return last == serverEndOfStream || last == serverPong || last == 0 && bytes.Contains(run[max(0, len(run)-16<<10):], []byte("DB::"))
}

// skipReplyPacket returns the rows of a result that the packet holds, or that it reports as written.
func (c *Conn) skipReplyPacket(d *decoder, code uint64, compressed bool) (rows uint64) {
	switch code {
	case serverPong, serverEndOfStream:
	case serverData:
		c.skipData(d, compressed)
		return d.rows
	case serverTotals, serverExtremes:
		c.skipData(d, compressed)
	case serverLog, serverProfileEvents:
		c.skipData(d, false)
	case serverException:
		_ = d.refusal()
	case serverProgress:
		return d.progress().WrittenRows
	case serverProfileInfo:
		d.skipVarints(6) // two are booleans, which are varints too
	case serverTableColumns:
		d.skipStrings(2)
	case serverTimeZoneUpdate:
		d.skipStrings(1)
	default:
		d.fail(fmt.Errorf("%w: unexpected code %d from the server", ErrMalformed, code))
	}
	return 0
}

// A Result is the answer to a query of Sluice's own.
type Result struct {
	Names []string
	Rows  [][]string
}

// Ask runs an uncompressed query whose columns are of type String or UInt8. A
// refusal is an *Exception, after which the connection can still be used.
func (c *Conn) Ask(q *Query) (*Result, error) {
	e := q.encode(c.Revision)
	// An empty block says that there are no external tables.
	e.raw(byte(ClientData), 0, 1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0)
	if err := c.send(e); err != nil {
		return nil, err
	}
	d, result := c.decoder(), &Result{}
	for d.err == nil {
		switch code := d.varint(); {
		case d.err != nil:
		case code == serverEndOfStream:
			return result, nil
		case code == serverException:
			return nil, d.refusal()
		case code == serverData:
			d.skipStrings(1)
			result.read(d)
		default:
			c.skipReplyPacket(d, code, false)
		}
	}
	return nil, d.err
}

func (r *Result) read(d *decoder) {
	first, header := len(r.Rows), r.Names == nil
	d.block(func(name, typeName string, rows uint64) {
		if header {
			r.Names = append(r.Names, name)
		}
		if rows > 0 && typeName != "String" && typeName != "UInt8" {
			d.fail(fmt.Errorf("%w: column %s is of type %s", ErrMalformed, name, typeName))
		}
		for i := first; uint64(i-first) < rows && d.err == nil; i++ {
			if i == len(r.Rows) {
				r.Rows = append(r.Rows, nil)
			}
			if typeName == "String" {
				r.Rows[i] = append(r.Rows[i], d.text(maxMessage))
			} else {
				r.Rows[i] = append(r.Rows[i], strconv.FormatUint(d.fixed(1), 10))
			}
		}
	})
}
