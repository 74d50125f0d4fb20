package mysql

import (
	"encoding/binary"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// An OK is the packet that reports success.
type OK struct {
	Rows             uint64
	Status, Warnings uint16
	Info             string
}

// WriteOK sends ok.
func (c *Conn) WriteOK(ok OK) error {
	b := append(gomysql.AppendLengthEncodedInteger([]byte{gomysql.OK_HEADER}, ok.Rows), 0) // no insert id
	b = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, ok.Status), ok.Warnings)
	if ok.Info != "" { // servers give its length whatever the capabilities
		b = appendCounted(b, []byte(ok.Info))
	}
	return c.WritePacket(b)
}

// readOK decodes the packet that ends a result, which is an OK or an EOF. It leaves out Info.
func (c *Conn) readOK(payload []byte) OK {
	status, warnings := c.counters(payload)
	ok := OK{Status: uint16(gomysql.FixedLengthInt(status)), Warnings: uint16(gomysql.FixedLengthInt(warnings))}
	if payload[0] == gomysql.OK_HEADER {
		ok.Rows = (&fields{rest: payload[1:]}).length()
	}
	return ok
}

// counters returns the two bytes of status flags in such a packet, and the two that count its warnings.
func (c *Conn) counters(payload []byte) (status, warnings []byte) {
	f := fields{rest: payload[1:]}
	if payload[0] != gomysql.OK_HEADER && !c.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		warnings = f.bytes(2)
		return f.bytes(2), warnings
	}
	f.length() // affected rows
	f.length() // last insert id
	return f.bytes(2), f.bytes(2)
}
