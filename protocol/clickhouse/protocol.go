// Package clickhouse reads and writes ClickHouse's native protocol, from both ends.
//
// Its packets carry no length. The only way to find where one ends is to walk
// it, and what it holds depends on the revision that the two ends agreed on.
package clickhouse

import (
	"errors"

	"sluice/protocol/wire"
)

// A Revision is a version of the protocol. Each named one is the first to have that feature.
type Revision uint64

const (
	clientInfo          Revision = 54032
	serverTimeZone      Revision = 54058
	quotaKey            Revision = 54060
	serverDisplayName   Revision = 54372
	versionPatch        Revision = 54401
	writeProgress       Revision = 54420
	settingsAsStrings   Revision = 54429
	interserverSecret   Revision = 54441
	openTelemetry       Revision = 54442
	forwardedFor        Revision = 54443
	referer             Revision = 54447
	distributedDepth    Revision = 54448
	queryStartTime      Revision = 54449
	parallelReplicas    Revision = 54453
	customSerialization Revision = 54454
	addendum            Revision = 54458
	parameters          Revision = 54459
	elapsedInProgress   Revision = 54460
	passwordRules       Revision = 54461
	interserverNonce    Revision = 54462
	totalBytes          Revision = 54463
	timeZoneUpdates     Revision = 54464

	// Oldest is the first revision that this package handles.
	Oldest = clientInfo
	// Newest is the last. The next would let sparse columns onto the wire.
	Newest = timeZoneUpdates
)

// A ClientPacket is the code that starts a packet from a client.
type ClientPacket uint8

// The packets of a client.
const (
	ClientHello        ClientPacket = 0
	ClientQuery        ClientPacket = 1
	ClientData         ClientPacket = 2
	ClientCancel       ClientPacket = 3
	ClientPing         ClientPacket = 4
	ClientTablesStatus ClientPacket = 5
	ClientScalar       ClientPacket = 7
)

const (
	serverHello          = 0
	serverData           = 1
	serverException      = 2
	serverProgress       = 3
	serverPong           = 4
	serverEndOfStream    = 5
	serverProfileInfo    = 6
	serverTotals         = 7
	serverExtremes       = 8
	serverLog            = 10
	serverTableColumns   = 11
	serverProfileEvents  = 14
	serverTimeZoneUpdate = 17
)

// Errors in the stream itself. The connection cannot be used after any of them.
var (
	ErrMalformed   = errors.New("malformed ClickHouse packet")
	ErrTooLarge    = errors.New("ClickHouse packet is too large")
	ErrUnsupported = errors.New("not supported over the native protocol")
)

// A Conn is one leg of a session.
type Conn struct {
	*wire.Conn
	// Revision is set by the handshake.
	Revision Revision
	// plain reads what frames decompresses.
	frames *frameReader
	plain  *wire.Reader
}

// NewConn wraps a connection on which nothing has been said.
func NewConn(conn *wire.Conn) *Conn { return &Conn{Conn: conn} }

func (c *Conn) decoder() *decoder { return &decoder{in: c.Reader, revision: c.Revision} }

func (c *Conn) send(e encoder) error {
	_, err := c.Write(e)
	return err
}

// PeekPacket waits for a client's next packet and returns its code.
func (c *Conn) PeekPacket() (ClientPacket, error) {
	code, err := c.Peek(1)
	if err != nil {
		return 0, err
	}
	return ClientPacket(code[0]), nil
}
