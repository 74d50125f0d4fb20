package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/backend"
	"sluice/config"
	"sluice/protocol/mysql"
	"sluice/sqltext"
)

// A mysqlSession is a client and its connection to the backend. Both legs have
// the same capabilities, so replies pass as they are.
type mysqlSession struct {
	*session
	client *mysql.Conn
	server *backend.MySQLConn
	// id is the connection's, as target.owners knows it.
	id string
	// batches is the client's wish. The backend is never allowed them.
	batches bool
	commandState
}

func serveMySQL(ctx context.Context, c *client) error {
	t := c.listener.target
	if t.Type != config.MySQL {
		return serveBridge(ctx, c)
	}
	m := &mysqlSession{client: mysql.NewConn(c.Conn)}
	defer func() {
		if m.id != "" {
			t.owners.release(m.id)
		}
		if m.server != nil {
			m.server.Close()
		}
	}()
	if err := m.welcome(ctx, c); err != nil {
		return err
	}
	m.batches = m.client.Capabilities.Has(gomysql.CLIENT_MULTI_STATEMENTS)
	return m.run(ctx, c)
}

// welcome connects to the backend first, so that the client's greeting has
// the backend's own version and connection id. It has hung up if it fails.
func (m *mysqlSession) welcome(ctx context.Context, c *client) error {
	t := c.listener.target
	if c.crowded {
		return cmp.Or(m.hangUp(errCrowded), io.EOF)
	}
	greeting, server, leave, err := t.greetingFor(ctx, c)
	if err != nil {
		return cmp.Or(m.hangUp(err), io.EOF)
	}
	defer leave()
	m.server = server
	c.SetDeadline(time.Now().Add(t.gateway.config.Limits.LoginTime))
	login, proof, err := m.client.Accept(greeting, c.listener.tls, c.listener.requireTLS)
	var s *session
	if m.client.SetDeadline(time.Time{}); err == nil {
		s, err = c.logIn(ctx, login.User, proof.Matches)
	}
	if err == nil && m.server == nil {
		m.server, err = s.dialLike(ctx, &greeting)
	}
	if err == nil {
		c.server.Store(m.server.Conn.Conn)
		err = m.enter(s, login, proof)
	}
	if err == nil {
		return nil
	}
	if m.server != nil && m.server.Capabilities == 0 {
		defer m.server.Abandon(ctx)
	}
	return cmp.Or(m.hangUp(err), io.EOF)
}

// hangUp tells the client why its connection ends. It returns what is left to log.
func (m *mysqlSession) hangUp(err error) error {
	m.client.SetWriteDeadline(time.Now().Add(time.Second))
	if !isDeparture(err) && m.client.WriteError(mysqlError(err)) == nil {
		m.client.Hangup()
	}
	return unlessLogged(err)
}

// enter logs in to the backend, for the first login and COM_CHANGE_USER alike.
func (m *mysqlSession) enter(s *session, login *mysql.Login, proof mysql.Proof) error {
	wanted := m.client.Capabilities
	if wanted.Has(gomysql.CLIENT_MULTI_STATEMENTS) {
		wanted ^= mysql.Capabilities(gomysql.CLIENT_MULTI_STATEMENTS)
		wanted |= mysql.Capabilities(gomysql.CLIENT_MULTI_RESULTS)
	}
	ok, err := m.server.LogInAs(s.account, *login, wanted)
	if refusal, is := errors.AsType[*mysql.Error](err); is && refusal.Code == gomysql.ER_ACCESS_DENIED_ERROR {
		return s.accountRefused(refusal.Message)
	} else if !is && err != nil {
		return s.accountRefused(err.Error())
	} else if err != nil {
		return err
	}

	s.attachMySQL(m.server)
	s.publish()
	if m.id != "" {
		s.owners.release(m.id)
	}
	m.session, m.commandState = s, commandState{}
	m.id = s.address + "/" + strconv.FormatUint(uint64(m.server.Greeting.ConnectionID), 10)
	// A backend that has restarted issues ids again, so whoever had this one has no more need of it.
	s.owners.claim(m.id, ownership{user: s.user.Name, isBusy: func() bool { return false }})
	return m.client.Admit(proof, ok)
}

func (s *session) attachMySQL(server *backend.MySQLConn) {
	s.mysql, s.address, s.mode = server, server.Address, sqltext.Mode{Dialect: sqltext.MySQL, Version: server.Greeting.VersionNumber()}
	if s.connectionID = server.Greeting.ConnectionID; server.Greeting.IsMariaDB() {
		s.mode.Dialect = sqltext.MariaDB
	}
	s.ask = func(_ context.Context, sql string) ([][]string, error) {
		rows, err := server.Query(sql, 2*int(s.gateway.config.Limits.StatementSize))
		if _, refused := errors.AsType[*mysql.Error](err); err != nil && !refused {
			server.Close() // it is somewhere inside a reply
		}
		return rows, err
	}
}

func (m *mysqlSession) changeUser(ctx context.Context) error {
	m.client.SetDeadline(time.Now().Add(m.gateway.config.Limits.LoginTime))
	login, err := m.client.ReadChangeUser()
	if err != nil {
		return m.hangUp(err)
	}
	proof, err := m.client.Challenge(login)
	var s *session
	if m.client.SetDeadline(time.Time{}); err == nil {
		s, err = m.origin.logIn(ctx, login.User, proof.Matches)
	}
	if err == nil {
		err = m.enter(s, login, proof)
	}
	if err != nil { // as on MySQL 8, a failed change ends the connection
		_ = m.hangUp(err)
		m.server.Quit()
	}
	return err
}
