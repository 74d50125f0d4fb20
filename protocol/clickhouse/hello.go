package clickhouse

import "fmt"

// maxLoginField bounds what a client may send before it has logged in.
const maxLoginField = 16 << 10

// A Hello is a client's first packet.
type Hello struct {
	Name                     string
	Major, Minor             uint64
	Revision                 Revision
	Database, User, Password string
}

// A Welcome is the server's answer to a Hello.
type Welcome struct {
	Name         string
	Major, Minor uint64
	// rest is what follows the revision, still encoded.
	rest []byte
}

// ReadHello reads a client's first packet.
func (c *Conn) ReadHello() (Hello, error) {
	d := c.decoder()
	if code := d.varint(); code != uint64(ClientHello) {
		d.malformed("this port speaks ClickHouse's native protocol, and that was no hello")
	}
	h := Hello{Name: d.text(maxLoginField), Major: d.varint(), Minor: d.varint(), Revision: Revision(d.varint()),
		Database: d.text(maxLoginField), User: d.text(maxLoginField), Password: d.text(maxLoginField)}
	if h.Revision < Oldest {
		d.fail(fmt.Errorf("protocol revision %d is %w", h.Revision, ErrUnsupported))
	}
	return h, d.err
}

// Greet sends a hello to a server, and settles on the newest revision that the
// hello, the server and this package all have. A refusal is an *Exception.
// WriteQuotaKey must follow.
func (c *Conn) Greet(h Hello) (*Welcome, error) {
	h.Revision = min(h.Revision, Newest)
	e := encoder{byte(ClientHello)}
	e.text(h.Name)
	e.varint(h.Major, h.Minor, uint64(h.Revision))
	e.text(h.Database, h.User, h.Password)
	if err := c.send(e); err != nil {
		return nil, err
	}
	d := c.decoder()
	if code := d.varint(); code == serverException {
		return nil, d.refusal()
	} else if code != serverHello {
		d.malformed("the server does not speak ClickHouse's native protocol")
	}
	w := &Welcome{Name: d.short(), Major: d.varint(), Minor: d.varint()}
	c.Revision = min(h.Revision, Revision(d.varint()))
	w.rest = d.capture(maxShort, func() {
		d.skipStrings(c.Revision.count(serverTimeZone, serverDisplayName))
		d.skipVarints(int(c.Revision.count(versionPatch)))
		if c.Revision >= passwordRules {
			d.skipStrings(2 * d.varint())
		}
		d.skip(c.Revision.count(interserverNonce), 8)
	})
	return w, d.err
}

// count returns how many of the features r has.
func (r Revision) count(features ...Revision) (n uint64) {
	for _, feature := range features {
		if r >= feature {
			n++
		}
	}
	return n
}

// WriteQuotaKey ends the handshake with a server.
func (c *Conn) WriteQuotaKey(key string) error {
	if c.Revision < addendum {
		return nil
	}
	var e encoder
	e.text(key)
	return c.send(e)
}

// Welcome passes a server's answer to the client, with the revision that the
// server's leg settled on. It returns the client's quota key.
func (c *Conn) Welcome(w *Welcome, revision Revision) (string, error) {
	c.Revision = revision
	e := encoder{serverHello}
	e.text(w.Name)
	e.varint(w.Major, w.Minor, uint64(revision))
	e.raw(w.rest...)
	if err := c.send(e); err != nil || revision < addendum {
		return "", err
	}
	d := c.decoder()
	return d.text(maxLoginField), d.err
}
