package mysql

import (
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

const requestPublicKey = 2

// LogIn answers a server's greeting, and returns its OK packet. The connection
// gets the wanted capabilities that the server has, and TLS if config is set.
func (c *Conn) LogIn(server *Greeting, login Login, password string, wanted Capabilities, config *tls.Config) ([]byte, error) {
	c.Capabilities = (wanted | loginCapabilities) & Relayable & server.Capabilities
	login.prove(server, password)
	if config != nil {
		if !server.Capabilities.Has(gomysql.CLIENT_SSL) {
			return nil, errors.New("the server does not offer TLS")
		}
		c.Capabilities |= Capabilities(gomysql.CLIENT_SSL)
		if err := c.WritePacket(login.encodeResponse(c.Capabilities)[:responseHeaderSize]); err != nil {
			return nil, err
		}
		if err := c.StartTLS(tls.Client, config); err != nil {
			return nil, err
		}
	}
	if err := c.WritePacket(login.encodeResponse(c.Capabilities)); err != nil {
		return nil, err
	}
	return c.finishLogin(server.Scramble, password)
}

// ChangeUser logs in again on the same connection, which resets its session.
func (c *Conn) ChangeUser(server *Greeting, login Login, password string) ([]byte, error) {
	login.prove(server, password)
	c.NewCommand()
	if err := c.WritePacket(login.encodeChangeUser(c.Capabilities)); err != nil {
		return nil, err
	}
	return c.finishLogin(server.Scramble, password)
}

func (l *Login) prove(server *Greeting, password string) {
	if l.plugin = server.Plugin; provers[l.plugin] == nil {
		l.plugin = gomysql.AUTH_NATIVE_PASSWORD
	}
	l.proof = provers[l.plugin](server.Scramble, []byte(password))
}

// finishLogin answers the server's requests until it accepts or refuses.
func (c *Conn) finishLogin(scramble []byte, password string) ([]byte, error) {
	for {
		payload, err := c.readReply(maxLoginPacket)
		if err != nil {
			return nil, err
		}
		var answer []byte
		switch f := (fields{rest: payload[1:]}); {
		case payload[0] == gomysql.OK_HEADER:
			return slices.Clone(payload), nil
		case payload[0] == gomysql.EOF_HEADER:
			plugin := f.terminated()
			if provers[plugin] == nil {
				return nil, fmt.Errorf("the account uses %s; Sluice speaks caching_sha2_password and mysql_native_password", plugin)
			}
			scramble, err = slices.Clone(f.bytes(scrambleSize)), f.err()
			answer = provers[plugin](scramble, []byte(password))
		case payload[0] != gomysql.MORE_DATE_HEADER || len(f.rest) == 0:
			return nil, ErrMalformed
		case f.rest[0] == gomysql.CACHE_SHA2_FAST_AUTH:
			continue
		case f.rest[0] == gomysql.CACHE_SHA2_FULL_AUTH && c.Secure():
			answer = appendTerminated(nil, password)
		case f.rest[0] == gomysql.CACHE_SHA2_FULL_AUTH:
			answer = []byte{requestPublicKey}
		default:
			answer, err = encryptPassword(password, scramble, f.rest)
		}
		if err == nil {
			err = c.WritePacket(answer)
		}
		if err != nil {
			return nil, err
		}
	}
}

func encryptPassword(password string, scramble, keyPEM []byte) ([]byte, error) {
	block, _ := pem.Decode(keyPEM)
	if block == nil {
		return nil, fmt.Errorf("%w: no public key", ErrMalformed)
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	public, ok := key.(*rsa.PublicKey)
	if !ok {
		return nil, errors.Join(fmt.Errorf("%w: not an RSA key", ErrMalformed), err)
	}
	return gomysql.EncryptPassword(password, scramble, public)
}
