package proxy

import (
	"context"
	"errors"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/backend"
	"sluice/bridge"
	"sluice/bridge/result"
	"sluice/external"
	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
)

// A bridgeSession is a MySQL client and its native connection to ClickHouse.
type bridgeSession struct {
	*session
	conn   *client
	client *mysql.Conn
	server *backend.NativeConn
	// state is what MySQL would keep, and collation the one that the client logged in with.
	state     *bridge.Session
	collation uint16
	// batches means that a text may hold several statements.
	batches bool
	// abandoned means that the backend's connection was left inside a reply.
	abandoned bool

	prepared     map[uint32]*preparedStatement
	lastPrepared uint32
	// These count what the prepared statements hold: their texts, and their cursors' files.
	preparedBytes int
	cursorBytes   int64
}

// bridgeCapabilities leaves out local files, session tracking, and MariaDB's in the high half.
const bridgeCapabilities = mysql.Relayable & (1<<32 - 1) &^ mysql.Capabilities(gomysql.CLIENT_LOCAL_FILES|gomysql.CLIENT_SESSION_TRACK)

// serveBridge serves a MySQL client from a ClickHouse backend.
func serveBridge(ctx context.Context, c *client) error {
	b := &bridgeSession{conn: c, client: mysql.NewConn(c.Conn), prepared: map[uint32]*preparedStatement{}}
	defer b.disconnect()
	defer b.closePrepared()
	if c.crowded {
		return b.hangUp(errCrowded)
	}
	greeting := mysql.Greeting{Version: bridge.Version, ConnectionID: c.id, Capabilities: bridgeCapabilities,
		Collation: byte(result.Charsets["utf8mb4"].Collation), Status: gomysql.SERVER_STATUS_AUTOCOMMIT}
	login, proof, err := b.client.Accept(greeting, c.listener.tls, c.listener.requireTLS)
	if err == nil {
		err = b.logIn(ctx, login, proof)
	}
	b.batches = b.client.Capabilities.Has(gomysql.CLIENT_MULTI_STATEMENTS)
	for err == nil {
		err = b.command(ctx)
	}
	return b.hangUp(err)
}

func (b *bridgeSession) hangUp(err error) error {
	if x, ok := errors.AsType[*clickhouse.Exception](err); ok {
		err = bridge.ErrorOf(x)
	}
	return (&mysqlSession{client: b.client}).hangUp(err)
}

// logIn serves the first login and COM_CHANGE_USER alike.
func (b *bridgeSession) logIn(ctx context.Context, login *mysql.Login, proof mysql.Proof) error {
	b.client.SetDeadline(time.Time{})
	s, err := b.conn.logIn(ctx, login.User, proof.Matches)
	if err != nil {
		return err
	}
	b.session, b.collation = s, login.Collation
	s.ask = func(ctx context.Context, sql string) ([][]string, error) {
		answer, err := b.server.Query(ctx, sql)
		if err != nil {
			_, refused := errors.AsType[*clickhouse.Exception](err)
			b.abandoned = !refused
			return nil, err
		}
		return answer.Rows, nil
	}
	if err := b.start(ctx, login.Database); err != nil {
		return err
	}
	return b.client.Admit(proof, []byte{gomysql.OK_HEADER, 0, 0, byte(gomysql.SERVER_STATUS_AUTOCOMMIT), 0, 0, 0})
}

// start gives the session a state and a backend connection that are as new.
func (b *bridgeSession) start(ctx context.Context, database string) (err error) {
	b.closePrepared()
	if b.state, err = bridge.NewSession(b.conn.id, b.collation, int(b.gateway.config.Limits.StatementSize)); err != nil {
		return err
	}
	return b.connect(ctx, database)
}

// connect replaces the backend connection with one that has the session's settings.
func (b *bridgeSession) connect(ctx context.Context, database string) error {
	b.disconnect()
	server, err := b.dialNative(ctx, clickhouse.Hello{Name: "Sluice for MySQL", Revision: clickhouse.Newest, Database: database})
	if err != nil {
		return err
	}
	b.server, b.abandoned, b.transfers.leftover = server, false, nil
	if err := server.WriteQuotaKey(""); err != nil {
		return err
	}
	// An old server lacks this setting, and a read-only account may not change it. A JSON column is then refused.
	if _, err := b.ask(ctx, "SET output_format_native_write_json_as_string = 1"); b.abandoned {
		return err
	}
	if restore := b.state.Restore(); restore != "" {
		if _, err := b.ask(ctx, restore); err != nil {
			return err
		}
	}
	return b.follow(ctx)
}

func (b *bridgeSession) disconnect() {
	if b.server != nil {
		b.server.Close()
	}
}

// probe finds out whether the backend's connection has outlived a failure.
func (b *bridgeSession) probe(ctx context.Context) {
	_, _ = b.ask(context.WithoutCancel(ctx), "SELECT ''") // ask records it
}

// follow finds out what a USE or a SET has done.
func (b *bridgeSession) follow(ctx context.Context) error {
	b.forget()
	rows, err := b.ask(ctx, "SELECT currentDatabase(), timezone()")
	if err == nil && len(rows) != 1 {
		err = external.ErrNoAnswer
	}
	if err == nil {
		b.state.Follow(rows[0][0], rows[0][1])
	}
	return err
}
