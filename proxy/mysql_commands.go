package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unsafe"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/mysql"
	"sluice/protocol/wire"
	"sluice/rewrite"
	"sluice/sqltext"
)

// commandState is what a session keeps between commands.
type commandState struct {
	// preparedChange means that a prepared statement may change the session's state.
	preparedChange bool
	request        rewrite.Request
}

// run serves commands until either side ends.
func (m *mysqlSession) run(ctx context.Context, c *client) error {
	for {
		c.idle()
		if err := m.client.Await(m.server.Conn.Conn); errors.Is(err, wire.ErrPeerGone) {
			_, err = m.client.Write(m.server.Buffered()) // its reason, such as wait_timeout
			return err
		} else if err != nil {
			m.server.Quit()
			return err
		}
		c.busy()
		if err := m.command(ctx); err != nil {
			return unlessLogged(err)
		}
	}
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
	switch {
	case command == gomysql.COM_QUERY, command == gomysql.COM_STMT_PREPARE:
		return m.query(ctx, command)
	case command == gomysql.COM_QUIT:
		m.server.Quit()
		return io.EOF
	case command == gomysql.COM_CHANGE_USER:
		return m.changeUser(ctx)
	case command == gomysql.COM_PROCESS_KILL && len(argument) == 4:
		kill := fmt.Sprint("KILL ", binary.LittleEndian.Uint32(argument))
		if err := m.client.SkipPacket(); err != nil {
			return err
		}
		return m.statements(ctx, gomysql.COM_QUERY, kill)
	case command == gomysql.COM_SET_OPTION && len(argument) > 0 && argument[0] <= 1:
		// The backend is asked to turn batches off, whichever the client wants, and its answer serves both.
		m.batches, argument[0] = argument[0] == 0, 1
	case command == gomysql.COM_RESET_CONNECTION:
		m.resetRole()
		m.forget()
	case command == gomysql.COM_INIT_DB, m.preparedChange && command != gomysql.COM_PING:
		m.forget()
	}
	if mysql.Shapes[command] == mysql.Unsupported {
		if err := m.client.SkipPacket(); err != nil {
			return err
		}
		return m.client.WriteError(mysql.NewError(gomysql.ER_UNKNOWN_COM_ERROR, fmt.Sprintf(prefix+"command %d is not supported", command)))
	}
	return m.relay(command)
}

// relay streams a command of any size to the backend, and its reply back.
func (m *mysqlSession) relay(command byte) error {
	if lost, err := m.client.RelayCommand(m.server.Conn); err != nil {
		return err
	} else if lost != nil {
		return m.relayLastWords(lost)
	}
	_, err := m.server.RelayReply(m.client, mysql.Shapes[command], mysql.Ending{})
	return err
}

// relayLastWords passes on the error with which the backend cut a command
// short, such as that it passes max_allowed_packet.
func (m *mysqlSession) relayLastWords(err error) error {
	if last := m.server.LastError(); last != nil {
		return m.hangUp(last)
	}
	return err
}

// query serves COM_QUERY and COM_STMT_PREPARE. A statement that needs no change
// goes from the client's buffer to the backend, and past its first frame is streamed.
func (m *mysqlSession) query(ctx context.Context, command byte) error {
	limit := int(m.gateway.config.Limits.StatementSize)
	frame, length, err := m.client.PeekFrame(limit)
	if err != nil {
		return err
	}
	// The text is only borrowed, and nothing of this plan is kept.
	text := unsafe.String(unsafe.SliceData(frame[1:]), len(frame)-1)
	plan, refusal := m.admitText(ctx, command, text, length == mysql.MaxFrame || length > limit)
	switch {
	case refusal != nil:
		if err := m.client.SkipPacket(); err != nil {
			return err
		}
		return m.refuse(command, refusal)
	case plan.Kind == rewrite.Forward && plan.Rest == "" && plan.Unchanged() && !plan.Works():
		return m.relay(command)
	}
	packet, err := m.client.ReadPacket(limit)
	if errors.Is(err, mysql.ErrTooLarge) {
		if err := m.client.SkipRest(); err != nil {
			return err
		}
		return m.refuse(command, errTooLarge)
	} else if err != nil {
		return err
	}
	return m.statements(ctx, command, string(packet[1:]))
}

func (m *mysqlSession) admitText(ctx context.Context, command byte, text string, partial bool) (rewrite.Plan, error) {
	m.request = rewrite.Request{Text: text, Partial: partial, Batch: m.batches && command == gomysql.COM_QUERY}
	plan, err := m.admit(ctx, &m.request)
	m.request.Text = ""
	m.preparedChange = m.preparedChange || command == gomysql.COM_STMT_PREPARE && plan.Effects.Has(rewrite.ChangesSession)
	return plan, err
}

// statements runs a batch one statement at a time, since each can change how the next is read.
func (m *mysqlSession) statements(ctx context.Context, command byte, text string) error {
	for {
		plan, err := m.admitText(ctx, command, text, false)
		if err != nil {
			return m.refuse(command, err)
		}
		if plan.Works() {
			o, whole, err := m.work(ctx, &plan, nil)
			if err != nil {
				return m.refuse(command, err)
			}
			if whole {
				ok := mysql.OK{Rows: o.rows, Status: gomysql.SERVER_STATUS_AUTOCOMMIT, Info: o.info}
				if text = plan.Rest; text != "" {
					ok.Status |= gomysql.SERVER_MORE_RESULTS_EXISTS
				}
				if err := m.client.WriteOK(ok); err != nil || text == "" {
					return err
				}
				continue
			}
		}
		if err := m.server.WriteCommand(command, plan.SQL(nil)); err != nil {
			return m.relayLastWords(err)
		}
		reply, err := m.server.RelayReply(m.client, mysql.Shapes[command], mysql.Ending{More: plan.Rest != ""})
		if text = plan.Rest; err != nil || reply.Failure != 0 || text == "" {
			return err
		}
	}
}

func (m *mysqlSession) refuse(command byte, reason error) error {
	if command == gomysql.COM_STMT_PREPARE && m.mode.Dialect == sqltext.MariaDB {
		// MariaDB's clients may already have sent "execute the last one prepared".
		// A failed prepare keeps that from meaning an earlier statement.
		if err := m.server.WriteCommand(command, "refused"); err != nil {
			return err
		}
		if err := m.server.SkipPacket(); err != nil {
			return err
		}
	}
	return m.client.WriteError(mysqlError(reason))
}
