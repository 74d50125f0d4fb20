package mysql

import (
	"encoding/binary"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// A Column describes a column of a result, or a parameter.
type Column struct {
	Table, Name      string
	Type, Decimals   byte
	Flags, Collation uint16
	Length           uint32
}

// flushSize is how much a Writer gathers for one system call.
const flushSize = 64 << 10

// A Writer builds the packets of a reply in place, and sends them in runs.
type Writer struct {
	conn *Conn
	// buf holds whole frames, the first of which has the number first.
	buf   []byte
	first byte
}

// NewWriter returns a Writer. Nothing else may write to c until Flush or Drop.
func (c *Conn) NewWriter() *Writer { return &Writer{conn: c, first: c.sequence} }

// Begin starts a packet. The caller appends its payload, and passes the whole to End.
func (w *Writer) Begin() []byte { return append(w.buf, 0, 0, 0, 0) }

// End completes a packet.
func (w *Writer) End(b []byte) error {
	start := len(w.buf)
	n := len(b) - start - headerSize
	if n >= MaxFrame {
		if err := w.Flush(); err != nil {
			return err
		}
		err := w.conn.WritePacket(b[start+headerSize:])
		w.first = w.conn.sequence
		return err
	}
	binary.LittleEndian.PutUint32(b[start:], uint32(n)|uint32(w.conn.sequence)<<24)
	w.conn.sequence++
	if w.buf = b; len(b) < flushSize {
		return nil
	}
	return w.Flush()
}

// Flush sends the packets that are complete.
func (w *Writer) Flush() (err error) {
	if len(w.buf) > 0 {
		_, err = w.conn.Write(w.buf)
	}
	w.buf, w.first = w.buf[:0], w.conn.sequence
	return err
}

// Drop forgets the packets that have not been sent, so that an error can take their place.
func (w *Writer) Drop() { w.buf, w.conn.sequence = w.buf[:0], w.first }

// packet adds a packet and never sends, so that a header is sent whole or not at all.
func (w *Writer) packet(payload []byte) {
	w.buf = append(binary.LittleEndian.AppendUint32(w.buf, uint32(len(payload))|uint32(w.conn.sequence)<<24), payload...)
	w.conn.sequence++
}

// Header starts a result. If status says that a cursor exists, it is also the reply's end.
func (w *Writer) Header(columns []Column, status uint16) {
	w.packet(gomysql.AppendLengthEncodedInteger(nil, uint64(len(columns))))
	if w.definitions(columns, status); status&gomysql.SERVER_STATUS_CURSOR_EXISTS != 0 && w.conn.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		w.Trailer(OK{Status: status})
	}
}

// Prepared is the reply to COM_STMT_PREPARE.
func (w *Writer) Prepared(id uint32, parameters int, columns []Column, status uint16) {
	le := binary.LittleEndian
	w.packet(append(le.AppendUint16(le.AppendUint16(le.AppendUint32([]byte{gomysql.OK_HEADER}, id), uint16(len(columns))), uint16(parameters)), 0, 0, 0))
	mark := Column{Name: "?", Type: gomysql.MYSQL_TYPE_VAR_STRING, Collation: BinaryCollation}
	for _, list := range [][]Column{slices.Repeat([]Column{mark}, parameters), columns} {
		if len(list) > 0 {
			w.definitions(list, status)
		}
	}
}

// Fields is the reply to COM_FIELD_LIST.
func (w *Writer) Fields(columns []Column, status uint16) {
	for _, column := range columns {
		w.packet(append(column.encode(), nullValue)) // its default
	}
	w.Trailer(OK{Status: status})
}

// BinaryCollation is that of bytes, numbers and dates.
const BinaryCollation = 63

func (c Column) encode() (b []byte) {
	for _, text := range []string{"def", "", c.Table, c.Table, c.Name, c.Name} {
		b = appendCounted(b, []byte(text))
	}
	le := binary.LittleEndian
	b = le.AppendUint32(le.AppendUint16(append(b, 12), c.Collation), c.Length)
	return append(le.AppendUint16(append(b, c.Type), c.Flags), c.Decimals, 0, 0)
}

func (w *Writer) definitions(columns []Column, status uint16) {
	for _, column := range columns {
		w.packet(column.encode())
	}
	if !w.conn.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		w.Trailer(OK{Status: status})
	}
}

// Trailer ends a run of rows.
func (w *Writer) Trailer(ok OK) {
	le := binary.LittleEndian
	if w.conn.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		w.packet(le.AppendUint16(le.AppendUint16([]byte{gomysql.EOF_HEADER, 0, 0}, ok.Status), ok.Warnings))
	} else {
		w.packet(le.AppendUint16(le.AppendUint16([]byte{gomysql.EOF_HEADER}, ok.Warnings), ok.Status))
	}
}
