package mysql

import (
	"cmp"
	"errors"
	"io"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// maxReply bounds the packets of a reply that are not rows.
const maxReply = 1 << 20

// Exec runs a statement of Sluice's own that gives no rows. A refusal is an *Error.
func (c *Conn) Exec(sql string) (OK, error) { return c.exchange(gomysql.COM_QUERY, sql, nil) }

// Status returns the session's flags, and leaves its warnings as they are.
func (c *Conn) Status() (uint16, error) {
	ok, err := c.exchange(gomysql.COM_PING, "", nil)
	return ok.Status, err
}

// Use changes the current database.
func (c *Conn) Use(database string) error {
	_, err := c.exchange(gomysql.COM_INIT_DB, database, nil)
	return err
}

// Load runs a LOAD DATA LOCAL, whose file is what send writes. If send fails the
// file ends there, and the server keeps what it has had unless that is rolled back.
func (c *Conn) Load(sql string, send func(io.Writer) error) (OK, error) {
	return c.exchange(gomysql.COM_QUERY, sql, send)
}

func (c *Conn) exchange(command byte, argument string, send func(io.Writer) error) (OK, error) {
	if err := c.WriteCommand(command, argument); err != nil {
		return OK{}, err
	}
	payload, err := c.readReply(maxReply)
	var failure error
	if err == nil && payload[0] == gomysql.LocalInFile_HEADER && send != nil {
		failure = send(&fileWriter{conn: c})
		if err = c.WritePacket(nil); err == nil {
			payload, err = c.readReply(maxReply)
		}
	}
	switch {
	case err != nil:
		return OK{}, c.broken(err, failure)
	case payload[0] != gomysql.OK_HEADER:
		return OK{}, c.broken(ErrMalformed, nil)
	}
	return c.readOK(payload), failure
}

// broken closes the connection unless err is the server's orderly refusal. It prefers an earlier cause.
func (c *Conn) broken(err, cause error) error {
	if _, orderly := err.(*Error); !orderly { //nolint:errorlint // readReply does not wrap it
		c.Close()
	}
	if errors.Is(err, io.EOF) { // which would pass for the end of a result
		err = io.ErrUnexpectedEOF
	}
	return cmp.Or(cause, err)
}

// A fileWriter sends a file in packets that stay below any server's max_allowed_packet.
type fileWriter struct {
	conn  *Conn
	frame []byte
}

func (w *fileWriter) Write(p []byte) (int, error) {
	const most = 512 << 10
	for rest := p; len(rest) > 0; {
		n := min(len(rest), most)
		w.frame = append(append(w.frame[:0], byte(n), byte(n>>8), byte(n>>16), w.conn.sequence), rest[:n]...)
		w.conn.sequence++
		if _, err := w.conn.Write(w.frame); err != nil {
			return 0, err
		}
		rest = rest[n:]
	}
	return len(p), nil
}

// PrepareSilently prepares a statement for Sluice, and returns its id. A refusal is an *Error.
func (c *Conn) PrepareSilently(sql string) (uint32, error) {
	if err := c.WriteCommand(gomysql.COM_STMT_PREPARE, sql); err != nil {
		return 0, err
	}
	payload, err := c.readReply(maxReply)
	if err != nil {
		return 0, c.broken(err, nil)
	}
	f := fields{rest: payload[1:]}
	id, columns, parameters := uint32(f.fixed(4)), f.fixed(2), f.fixed(2)
	if _, err = c.readFields(parameters); err == nil {
		_, err = c.readFields(columns)
	}
	if err = cmp.Or(err, f.err()); err != nil {
		return 0, c.broken(err, nil)
	}
	return id, nil
}

// WriteExecute starts a statement that has no parameters.
func (c *Conn) WriteExecute(id uint32, cursor bool) error {
	flags := "\x00"
	if cursor {
		flags = "\x01"
	}
	return c.WriteCommand(gomysql.COM_STMT_EXECUTE, string(gomysql.Uint32ToBytes(id))+flags+"\x01\x00\x00\x00")
}

// ResetStatement drops a prepared statement's long data.
func (c *Conn) ResetStatement(id uint32) error {
	_, err := c.exchange(gomysql.COM_STMT_RESET, string(gomysql.Uint32ToBytes(id)), nil)
	return err
}

// CloseStatement frees a prepared statement.
func (c *Conn) CloseStatement(id uint32) error {
	return c.WriteCommand(gomysql.COM_STMT_CLOSE, string(gomysql.Uint32ToBytes(id)))
}
