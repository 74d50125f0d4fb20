package mysql

import (
	"encoding/binary"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// A Login is what a client says of itself, in its handshake response or in COM_CHANGE_USER.
type Login struct {
	User, Database string
	Collation      uint16
	MaxPacket      uint32
	// Attributes are the connection attributes, still encoded.
	Attributes []byte

	plugin string
	proof  []byte
}

// responseHeaderSize is the fixed part of a handshake response. Sent alone, it asks for TLS.
const responseHeaderSize = 32

func decodeResponse(payload []byte, offered Capabilities) (*Login, Capabilities, error) {
	f := fields{rest: payload}
	claimed := Capabilities(f.fixed(4))
	l := &Login{MaxPacket: uint32(f.fixed(4)), Collation: uint16(f.fixed(1))}
	f.bytes(19)
	if extended := f.fixed(4); !claimed.Has(gomysql.CLIENT_LONG_PASSWORD) {
		claimed |= Capabilities(extended << 32)
	}
	l.User = f.terminated()
	if claimed.Has(gomysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
		l.proof = slices.Clone(f.bytes(f.length()))
	} else {
		l.proof = slices.Clone(f.bytes(f.fixed(1)))
	}
	if claimed.Has(gomysql.CLIENT_CONNECT_WITH_DB) {
		l.Database = f.terminated()
	}
	l.decodeTail(&f, claimed)
	return l, claimed & offered, f.err()
}

func (l *Login) decodeTail(f *fields, c Capabilities) {
	l.plugin = gomysql.AUTH_NATIVE_PASSWORD
	if c.Has(gomysql.CLIENT_PLUGIN_AUTH) {
		l.plugin = f.terminated()
	}
	if c.Has(gomysql.CLIENT_CONNECT_ATTRS) && len(f.rest) > 0 {
		l.Attributes = slices.Clone(f.bytes(f.length()))
	}
}

func (l *Login) encodeResponse(c Capabilities) []byte {
	le := binary.LittleEndian
	b := append(le.AppendUint32(le.AppendUint32(nil, uint32(c)), l.MaxPacket), byte(l.Collation))
	b = le.AppendUint32(append(b, make([]byte, 19)...), uint32(c>>32))
	b = appendCounted(appendTerminated(b, l.User), l.proof)
	if c.Has(gomysql.CLIENT_CONNECT_WITH_DB) {
		b = appendTerminated(b, l.Database)
	}
	return l.appendTail(b, c)
}

func (l *Login) appendTail(b []byte, c Capabilities) []byte {
	b = appendTerminated(b, l.plugin)
	if c.Has(gomysql.CLIENT_CONNECT_ATTRS) {
		b = appendCounted(b, l.Attributes)
	}
	return b
}

// ReadChangeUser reads a COM_CHANGE_USER. Its proof is ignored: Challenge asks for a fresh one.
func (c *Conn) ReadChangeUser() (*Login, error) {
	payload, err := c.ReadPacket(maxLoginPacket)
	if err != nil {
		return nil, err
	}
	f := fields{rest: payload}
	f.bytes(1)
	l := &Login{User: f.terminated()}
	f.bytes(f.fixed(1))
	if l.Database = f.terminated(); len(f.rest) > 0 {
		l.Collation = uint16(f.fixed(2))
	}
	l.decodeTail(&f, c.Capabilities)
	return l, f.err()
}

func (l *Login) encodeChangeUser(c Capabilities) []byte {
	b := appendCounted(appendTerminated([]byte{gomysql.COM_CHANGE_USER}, l.User), l.proof)
	return l.appendTail(binary.LittleEndian.AppendUint16(appendTerminated(b, l.Database), l.Collation), c)
}
