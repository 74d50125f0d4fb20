package backend

import (
	"context"
	"errors"
	"fmt"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/credentials"
	"sluice/protocol/mysql"
	"sluice/protocol/wire"
)

const utf8mb4GeneralCI = 45

// A MySQLConn is a connection on which the server has sent its greeting.
type MySQLConn struct {
	*mysql.Conn
	Greeting *mysql.Greeting
	Address  string
	backend  *Backend
}

// DialMySQL connects to the first of the addresses that greets it.
func (b *Backend) DialMySQL(ctx context.Context, addresses []string) (*MySQLConn, error) {
	c := &MySQLConn{backend: b}
	err := b.dial(ctx, addresses, func(conn *wire.Conn, address string) (err error) {
		c.Conn, c.Address = mysql.NewConn(conn), address
		if c.Greeting, err = c.ReadGreeting(); err == nil && b.health[address] != nil {
			b.health[address].greeting.Store(c.Greeting)
		}
		return err
	}, func(err error) bool { return len(addresses) == 1 && is[*mysql.Error](err) })
	if err != nil {
		return nil, err
	}
	return c, nil
}

// LogInAs logs in with what a client said of itself, but under account. It returns the server's OK packet.
func (c *MySQLConn) LogInAs(account credentials.Account, login mysql.Login, wanted mysql.Capabilities) ([]byte, error) {
	c.SetDeadline(time.Now().Add(connectTimeout))
	defer c.SetDeadline(time.Time{})
	if login.User = account.Username; c.Capabilities != 0 {
		return c.ChangeUser(c.Greeting, login, account.Password)
	}
	return c.LogIn(c.Greeting, login, account.Password, wanted, c.backend.tlsFor(c.Address))
}

// LogInPlainly logs in for Sluice's own purposes.
func (c *MySQLConn) LogInPlainly(account credentials.Account) error {
	_, err := c.LogInAs(account, mysql.Login{Collation: utf8mb4GeneralCI, MaxPacket: mysql.MaxFrame}, 0)
	return err
}

// Abandon closes a connection whose client never logged in. It first logs in
// as Sluice, because MySQL blocks a host that breaks off too many handshakes.
func (c *MySQLConn) Abandon(ctx context.Context) {
	_ = c.LogInPlainly(c.backend.accountOrNone(ctx)) // a refused login does not count either
	c.Quit()
}

// KillMySQL stops the statement of a connection that an account has at an address, if it is still there.
func (b *Backend) KillMySQL(ctx context.Context, address string, account credentials.Account, id uint32) error {
	c, err := b.DialMySQL(ctx, []string{address})
	if err != nil {
		return err
	}
	defer c.Quit()
	if err := c.LogInPlainly(account); err != nil {
		return err
	}
	c.SetDeadline(time.Now().Add(connectTimeout))
	_, err = c.Query(fmt.Sprint("KILL QUERY ", id), 1<<10)
	if refusal, ok := errors.AsType[*mysql.Error](err); ok && refusal.Code == gomysql.ER_NO_SUCH_THREAD {
		return nil
	}
	return err
}
