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
	f, ok := fields{rest: payload[1:]}, OK{}
	if payload[0] == gomysql.OK_HEADER || c.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		ok.Rows = f.length()
		f.length()
		ok.Status, ok.Warnings = uint16(f.fixed(2)), uint16(f.fixed(2))
	} else {
		ok.Warnings, ok.Status = uint16(f.fixed(2)), uint16(f.fixed(2))
	}
	return ok
}
