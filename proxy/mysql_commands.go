package proxy

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/mysql"
	"sluice/protocol/wire"
	"sluice/rewrite"
)

// commandState is what a session keeps between commands.
type commandState struct {
	request rewrite.Request
	// statements are the prepared ones, by the client's ids, and last is the newest unless that failed.
	prepared map[uint32]*prepared
	last     *prepared
	// epoch counts the commands that may have changed what a text means.
	epoch uint64
	// diagnostics, unless nil, stand in for the backend's, which Sluice's own statements have replaced.
	diagnostics [][]string
}

// run serves commands until either side ends.
func (m *mysqlSession) run(ctx context.Context, c *client) error {
	server := m.server.Conn.Conn
	err := c.repeat(func() error {
		c.idle()
		if err := m.client.Await(server); errors.Is(err, wire.ErrPeerGone) {
			_, err = m.client.Write(server.Buffered()) // its reason, such as wait_timeout
			return cmp.Or(err, io.EOF)
		} else if err != nil {
			m.server.Quit()
			return err
		}
		c.busy()
		m.client.SetStallLimit(m.gateway.config.Limits.StallTime)
		defer m.client.SetStallLimit(0)
		return m.command(ctx)
	})
	return unlessLogged(err)
}

func (m *mysqlSession) command(ctx context.Context) error {
	m.client.NewCommand()
	head, _, err := m.client.PeekFrame(5)
	if err != nil {
		return err
	}
	if len(head) == 0 {
		head = []byte{gomysql.COM_SLEEP}
	}
	command, argument := head[0], head[1:]
	instead := func(statement string) error {
		if err := m.client.SkipPacket(); err != nil {
			return err
		}
		return m.statements(ctx, statement)
	}
	switch command {
	case gomysql.COM_QUERY:
		return m.query(ctx)
	case gomysql.COM_STMT_PREPARE:
		return m.prepare(ctx)
	case gomysql.COM_STMT_EXECUTE, mysql.ComStmtBulkExecute:
		return m.execute(ctx, command, m.statementOf(head))
	case gomysql.COM_STMT_SEND_LONG_DATA, gomysql.COM_STMT_FETCH, gomysql.COM_STMT_RESET, gomysql.COM_STMT_CLOSE:
		return m.tend(ctx, command, m.statementOf(head))
	case gomysql.COM_QUIT:
		m.server.Quit()
		return io.EOF
	case gomysql.COM_CHANGE_USER:
		m.client.SetStallLimit(0)
		return m.changeUser(ctx)
	case gomysql.COM_PROCESS_INFO:
		return instead("SHOW PROCESSLIST")
	case gomysql.COM_PROCESS_KILL:
		if len(argument) == 4 {
			return instead(fmt.Sprint("KILL ", binary.LittleEndian.Uint32(argument)))
		}
	case gomysql.COM_SET_OPTION:
		if len(argument) > 0 && argument[0] <= 1 {
			// The backend is asked to turn batches off, whichever the client wants, and its answer serves both.
			m.batches, argument[0] = argument[0] == 0, 1
		}
	case gomysql.COM_RESET_CONNECTION:
		m.commandState = commandState{}
		m.resetRole()
		m.resetKeys()
		m.forget()
	case gomysql.COM_INIT_DB:
		m.pinDatabase(ctx)
		m.epoch++
		m.forget()
	}
	if mysql.Shapes[command] == mysql.Unsupported {
		if err := m.client.SkipPacket(); err != nil {
			return err
		}
		return m.client.WriteError(mysql.NewError(gomysql.ER_UNKNOWN_COM_ERROR, fmt.Sprintf(prefix+"command %d is not supported", command)))
	}
	_, err = m.relay(command)
	return err
}

// relay streams a command of any size to the backend, and its reply back.
func (m *mysqlSession) relay(command byte) (mysql.Summary, error) {
	m.client.SetStallLimit(0)
	if lost, err := m.client.RelayCommand(m.server.Conn); err != nil {
		return mysql.Summary{}, err
	} else if lost != nil {
		return mysql.Summary{}, m.relayLastWords(lost)
	}
	return m.server.RelayReply(m.client, mysql.Shapes[command], mysql.Ending{})
}

// send is relay for a command that Sluice has written.
func (m *mysqlSession) send(command byte, argument string, ending mysql.Ending) (mysql.Summary, error) {
	m.client.SetStallLimit(0)
	if err := m.server.WriteCommand(command, argument); err != nil {
		return mysql.Summary{}, m.relayLastWords(err)
	}
	return m.server.RelayReply(m.client, mysql.Shapes[command], ending)
}

// relayLastWords passes on the error with which the backend cut a command
// short, such as that it passes max_allowed_packet.
func (m *mysqlSession) relayLastWords(err error) error {
	if last := m.server.LastError(); last != nil {
		return m.hangUp(last)
	}
	return err
}

// outcomeOf returns why a reply was no success, or nil.
func outcomeOf(reply mysql.Summary, err error) error {
	if err == nil && reply.Failure != 0 {
		return &mysql.Error{Code: reply.Failure}
	}
	return err
}
