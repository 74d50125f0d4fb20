package mysql

import (
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

const scrambleSize = 20

// provers maps each plugin that this package speaks to its proof of a password.
var provers = map[string]func(scramble, password []byte) []byte{
	gomysql.AUTH_NATIVE_PASSWORD:       gomysql.CalcNativePassword,
	gomysql.AUTH_CACHING_SHA2_PASSWORD: gomysql.CalcCachingSha2Password,
}

// ErrTLSRequired is the end of a handshake in which the client did not ask for TLS.
var ErrTLSRequired = errors.New("this listener requires TLS")

// A Proof is a client's answer to a challenge.
type Proof struct {
	plugin           string
	scramble, answer []byte
}

// Matches reports whether the client knows password.
func (p Proof) Matches(password string) bool {
	return subtle.ConstantTimeCompare(p.answer, provers[p.plugin](p.scramble, []byte(password))) == 1
}

// Accept greets a client as the given server would, and returns who it claims
// to be, with its proof. TLS is offered if config is set.
func (c *Conn) Accept(server Greeting, config *tls.Config, requireTLS bool) (*Login, Proof, error) {
	c.scramble = newScramble()
	server.Scramble, server.Capabilities = c.scramble, server.Capabilities&Relayable
	if provers[server.Plugin] == nil {
		server.Plugin = gomysql.AUTH_NATIVE_PASSWORD
	}
	if config != nil {
		server.Capabilities |= Capabilities(gomysql.CLIENT_SSL)
	}
	if err := c.writeGreeting(&server); err != nil {
		return nil, Proof{}, err
	}
	payload, err := c.ReadPacket(maxLoginPacket)
	if err == nil && config != nil && len(payload) == responseHeaderSize {
		if err = c.StartTLS(tls.Server, config); err == nil {
			payload, err = c.ReadPacket(maxLoginPacket)
		}
	}
	if err != nil {
		return nil, Proof{}, err
	}
	login, agreed, err := decodeResponse(payload, server.Capabilities)
	switch c.Capabilities = agreed; {
	case err != nil:
		return nil, Proof{}, err
	case !agreed.Has(gomysql.CLIENT_PROTOCOL_41):
		return nil, Proof{}, fmt.Errorf("%w: the client is older than MySQL 4.1", ErrMalformed)
	case requireTLS && !c.Secure():
		return nil, Proof{}, ErrTLSRequired
	case login.plugin == server.Plugin, !agreed.Has(gomysql.CLIENT_PLUGIN_AUTH):
		return login, newProof(login.plugin, server.Scramble, login.proof), nil
	}
	// A client that prefers another plugin may not have used the greeting's scramble.
	proof, err := c.Challenge(login)
	return login, proof, err
}

// Challenge asks the client for a new proof, by its own plugin if this package speaks it.
// The scramble stays the greeting's: in a change of user, some clients ignore any other.
func (c *Conn) Challenge(login *Login) (Proof, error) {
	plugin, scramble := login.plugin, c.scramble
	if provers[plugin] == nil {
		plugin = gomysql.AUTH_CACHING_SHA2_PASSWORD
	}
	if err := c.WritePacket(appendTerminated(appendTerminated([]byte{gomysql.EOF_HEADER}, plugin), string(scramble))); err != nil {
		return Proof{}, err
	}
	answer, err := c.ReadPacket(maxLoginPacket)
	return newProof(plugin, scramble, slices.Clone(answer)), err
}

func newProof(plugin string, scramble, answer []byte) Proof {
	if len(answer) == 1 && answer[0] == 0 {
		answer = nil // how libmysqlclient spells an empty password
	}
	return Proof{plugin, scramble, answer}
}

// Admit ends a login with the backend's OK packet. Sluice knows the password,
// so caching_sha2_password always takes its fast path, which needs no TLS or RSA.
func (c *Conn) Admit(proof Proof, ok []byte) error {
	if proof.plugin == gomysql.AUTH_CACHING_SHA2_PASSWORD && len(proof.answer) > 0 {
		if err := c.WritePacket([]byte{gomysql.MORE_DATE_HEADER, gomysql.CACHE_SHA2_FAST_AUTH}); err != nil {
			return err
		}
	}
	return c.WritePacket(ok)
}

// newScramble returns printable bytes, because clients read a scramble as a C string.
func newScramble() []byte { return []byte(rand.Text()[:scrambleSize]) }
