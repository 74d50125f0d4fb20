package mysql

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// Capabilities are MySQL's flags in the low half, and MariaDB's in the high.
type Capabilities uint64

// Has reports whether a flag of the low half is set.
func (c Capabilities) Has(flag uint32) bool { return uint32(c)&flag != 0 }

const (
	mariaBulkOperations   Capabilities = 1 << 34
	mariaExtendedMetadata Capabilities = 1 << 35

	// Relayable are the capabilities whose packets this package can follow.
	// Compression, query attributes and optional metadata are not among them.
	Relayable = mariaBulkOperations | mariaExtendedMetadata | loginCapabilities | Capabilities(
		gomysql.CLIENT_LONG_PASSWORD|gomysql.CLIENT_FOUND_ROWS|gomysql.CLIENT_LONG_FLAG|gomysql.CLIENT_CONNECT_WITH_DB|
			gomysql.CLIENT_NO_SCHEMA|gomysql.CLIENT_ODBC|gomysql.CLIENT_LOCAL_FILES|gomysql.CLIENT_IGNORE_SPACE|
			gomysql.CLIENT_INTERACTIVE|gomysql.CLIENT_IGNORE_SIGPIPE|gomysql.CLIENT_TRANSACTIONS|gomysql.CLIENT_RESERVED|
			gomysql.CLIENT_MULTI_STATEMENTS|gomysql.CLIENT_MULTI_RESULTS|gomysql.CLIENT_PS_MULTI_RESULTS|
			gomysql.CLIENT_CONNECT_ATTRS|gomysql.CLIENT_SESSION_TRACK|gomysql.CLIENT_DEPRECATE_EOF)

	loginCapabilities = Capabilities(gomysql.CLIENT_PROTOCOL_41 | gomysql.CLIENT_SECURE_CONNECTION |
		gomysql.CLIENT_PLUGIN_AUTH | gomysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA)
)

const (
	protocolVersion = 10
	// maxLoginPacket leaves room for 64 KB of connection attributes, the server's own limit.
	maxLoginPacket = 128 << 10
)

// A Greeting is the server's first packet.
type Greeting struct {
	Version      string
	ConnectionID uint32
	Capabilities Capabilities
	Collation    byte
	Status       uint16
	Plugin       string
	Scramble     []byte
}

// IsMariaDB tells the two families of server apart.
func (g *Greeting) IsMariaDB() bool { return strings.Contains(g.Version, "MariaDB") }

// VersionNumber returns 80402 for 8.4.2.
func (g *Greeting) VersionNumber() int {
	var major, minor, patch int
	// MariaDB 10 puts 5.5.5- before its version, for the sake of old replicas.
	_, _ = fmt.Sscanf(strings.TrimPrefix(g.Version, "5.5.5-"), "%d.%d.%d", &major, &minor, &patch)
	return major*10000 + minor*100 + patch
}

// ReadGreeting reads a greeting, or the *Error that a server sends in its place.
func (c *Conn) ReadGreeting() (*Greeting, error) {
	payload, err := c.readReply(maxLoginPacket)
	if err != nil {
		return nil, err
	}
	f := fields{rest: payload}
	if f.fixed(1) != protocolVersion {
		return nil, fmt.Errorf("%w: not a MySQL greeting", ErrMalformed)
	}
	g := &Greeting{Version: f.terminated(), ConnectionID: uint32(f.fixed(4)), Scramble: slices.Clone(f.bytes(8))}
	f.bytes(1)
	g.Capabilities = Capabilities(f.fixed(2))
	g.Collation, g.Status = byte(f.fixed(1)), uint16(f.fixed(2))
	g.Capabilities |= Capabilities(f.fixed(2) << 16)
	f.bytes(7)
	g.Capabilities |= Capabilities(f.fixed(4) << 32)
	g.Scramble = append(g.Scramble, f.bytes(scrambleSize-8)...)
	f.bytes(1)
	g.Plugin = f.terminated()
	return g, f.err()
}

func (c *Conn) writeGreeting(g *Greeting) error {
	le := binary.LittleEndian
	b := le.AppendUint32(appendTerminated([]byte{protocolVersion}, g.Version), g.ConnectionID)
	b = le.AppendUint16(append(append(b, g.Scramble[:8]...), 0), uint16(g.Capabilities))
	b = le.AppendUint16(le.AppendUint16(append(b, g.Collation), g.Status), uint16(g.Capabilities>>16))
	b = le.AppendUint32(append(b, scrambleSize+1, 0, 0, 0, 0, 0, 0), uint32(g.Capabilities>>32))
	return c.WritePacket(appendTerminated(append(append(b, g.Scramble[8:]...), 0), g.Plugin))
}
