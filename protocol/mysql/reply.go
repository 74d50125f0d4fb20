package mysql

import (
	"encoding/binary"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// ComStmtBulkExecute is MariaDB's command for running a statement on many rows.
const ComStmtBulkExecute = 0xFA

// A Shape is the layout of the reply to a command.
type Shape uint8

// The shapes.
const (
	Unsupported Shape = iota
	NoReply
	OnePacket
	Results  // one or more, each an OK, an error, a file request or a result set
	Executed // the same, but a cursor may hold the rows back
	Rows     // packets up to an EOF
	Prepared
)

// Shapes gives the reply of each command that can be relayed as it is.
var Shapes = [256]Shape{
	gomysql.COM_QUERY: Results, gomysql.COM_PROCESS_INFO: Results, ComStmtBulkExecute: Results,
	gomysql.COM_STMT_PREPARE: Prepared, gomysql.COM_STMT_EXECUTE: Executed,
	gomysql.COM_STMT_FETCH: Rows, gomysql.COM_FIELD_LIST: Rows,
	gomysql.COM_STMT_SEND_LONG_DATA: NoReply, gomysql.COM_STMT_CLOSE: NoReply,
	gomysql.COM_INIT_DB: OnePacket, gomysql.COM_PING: OnePacket, gomysql.COM_STATISTICS: OnePacket,
	gomysql.COM_REFRESH: OnePacket, gomysql.COM_DEBUG: OnePacket, gomysql.COM_SHUTDOWN: OnePacket,
	gomysql.COM_STMT_RESET: OnePacket, gomysql.COM_RESET_CONNECTION: OnePacket, gomysql.COM_SET_OPTION: OnePacket,
}

// statusReach is how far into an OK packet its status flags and warnings can end.
const statusReach = 1 + 9 + 9 + 2 + 2

// A Summary is what was learnt of a reply in relaying it.
type Summary struct {
	// Failure is the code of the error that ended it, or zero.
	Failure uint16
	// Rows counts those that it held or reported as changed.
	Rows     uint64
	Warnings uint16
	// Statement and Parameters describe a statement that has been prepared.
	Statement  uint32
	Parameters int
}

// An Ending is what is added to the packet that ends a result.
type Ending struct {
	// More tells the client that another statement's results follow.
	More     bool
	Warnings uint16
}

// A reply is being relayed. It looks at headers only, and builds no row.
type reply struct {
	server, client *Conn
	ending         Ending
	Summary
}

// RelayReply streams the server's reply to client.
func (c *Conn) RelayReply(client *Conn, shape Shape, ending Ending) (_ Summary, err error) {
	if shape == NoReply {
		return Summary{}, nil
	}
	if err := c.Await(client.Conn); err != nil {
		return Summary{}, err
	}
	if header, err := c.Peek(headerSize); err == nil && header[3] < c.sequence {
		c.sequence = header[3] // it has answered a long command before its end
	}
	r := reply{server: c, client: client, ending: ending}
	err = c.Relay(client, func() error {
		switch shape {
		case Results, Executed:
			return r.results(shape == Executed)
		case Prepared:
			return r.prepared()
		case Rows:
			_, err := r.rows()
			return err
		}
		return r.pass(1)
	})
	return r.Summary, err
}

func (r *reply) pass(packets uint64) error {
	for ; packets > 0; packets-- {
		if _, err := r.server.pass(r.client); err != nil {
			return err
		}
	}
	return nil
}

// peek returns the start of the next packet, which is not empty.
func (r *reply) peek() ([]byte, error) {
	head, length, err := r.server.PeekFrame(statusReach)
	if err == nil && length == 0 {
		err = ErrMalformed
	}
	return head, err
}

func (r *reply) results(cursors bool) error {
	for more := true; more; {
		head, err := r.peek()
		if err != nil {
			return err
		}
		switch head[0] {
		case gomysql.OK_HEADER, gomysql.ERR_HEADER:
			more, err = r.end(head)
		case gomysql.LocalInFile_HEADER:
			err = r.localFile()
		default:
			more, err = r.resultSet(head, cursors)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reply) resultSet(head []byte, cursors bool) (more bool, err error) {
	if err := r.pass(1 + (&fields{rest: head}).length()); err != nil {
		return false, err
	}
	// An OK always follows a procedure's OUT parameters, but MySQL says so only in the first EOF.
	outParameters := false
	if !r.server.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		if head, err = r.peek(); err != nil {
			return false, err
		}
		status, _ := r.server.counters(head)
		if head[0] == gomysql.ERR_HEADER || cursors && hasFlag(status, gomysql.SERVER_STATUS_CURSOR_EXISTS) {
			return r.end(head)
		}
		outParameters = hasFlag(status, gomysql.SERVER_PS_OUT_PARAMS)
		if err := r.pass(1); err != nil {
			return false, err
		}
	}
	more, err = r.rows()
	return more || outParameters && r.Failure == 0, err
}

func (r *reply) rows() (more bool, err error) {
	for {
		r.passBufferedRows()
		head, length, err := r.server.PeekFrame(statusReach)
		if err != nil {
			return false, err
		}
		// A row that starts with 0xFE has a value of 16 MB or more, so it fills its frame.
		if length > 0 && (head[0] == gomysql.ERR_HEADER || head[0] == gomysql.EOF_HEADER && length < MaxFrame) {
			return r.end(head)
		}
		r.Rows++
		if err := r.pass(1); err != nil {
			return false, err
		}
	}
}

// passBufferedRows is the inner loop of a large result.
func (r *reply) passBufferedRows() {
	buf, n, rows := r.server.Buffered(), 0, uint64(0)
	from, to := r.server.sequence, r.client.sequence
	for len(buf)-n > headerSize {
		frame := (*[headerSize + 1]byte)(buf[n : n+headerSize+1])
		length := int(binary.LittleEndian.Uint32(frame[:]) & MaxFrame)
		if n+headerSize+length > len(buf) || length == MaxFrame || frame[3] != from || frame[4] >= gomysql.EOF_HEADER {
			break
		}
		frame[3] = to
		from, to, n, rows = from+1, to+1, n+headerSize+length, rows+1
	}
	r.server.sequence, r.client.sequence, r.Rows = from, to, r.Rows+rows
	r.server.Advance(n)
}

// end passes the packet that closes a result, and reports whether another result follows.
func (r *reply) end(head []byte) (more bool, err error) {
	if head[0] == gomysql.ERR_HEADER {
		r.Failure = max(1, uint16((&fields{rest: head[1:]}).fixed(2)))
	} else {
		ok := r.server.readOK(head)
		r.Rows += ok.Rows
		status, warnings := r.server.counters(head)
		if status == nil || warnings == nil {
			return false, ErrMalformed
		}
		more = hasFlag(status, gomysql.SERVER_MORE_RESULTS_EXISTS)
		r.Warnings = ok.Warnings
		binary.LittleEndian.PutUint16(warnings, ok.Warnings+min(r.ending.Warnings, ^ok.Warnings))
		if r.ending.More {
			status[0] |= byte(gomysql.SERVER_MORE_RESULTS_EXISTS)
		}
	}
	return more, r.pass(1)
}

func hasFlag(status []byte, flag uint16) bool {
	return status != nil && binary.LittleEndian.Uint16(status)&flag != 0
}

// localFile passes the server's request for a file, then the client's packets up to an empty one.
func (r *reply) localFile() error {
	if err := r.pass(1); err != nil {
		return err
	}
	if err := r.server.RelayTo(r.client); err != nil {
		return err
	}
	return r.client.Relay(r.server, func() error {
		for {
			if length, err := r.client.pass(r.server); err != nil || length == 0 {
				return err
			}
		}
	})
}

func (r *reply) prepared() error {
	head, err := r.peek()
	if err != nil {
		return err
	}
	if head[0] == gomysql.ERR_HEADER {
		_, err := r.end(head)
		return err
	}
	f := fields{rest: head}
	f.bytes(1)
	r.Statement = uint32(f.fixed(4))
	packets := uint64(1)
	for range 2 { // columns, then parameters
		n := f.fixed(2)
		r.Parameters = int(n)
		if packets += n; n > 0 && !r.server.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
			packets++
		}
	}
	if f.short {
		return ErrMalformed
	}
	return r.pass(packets)
}
