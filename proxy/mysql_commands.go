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
		m.client.SetStallLimit(m.gateway.config.Limits.StallTime)
		err := m.command(ctx)
		if m.client.SetStallLimit(0); err != nil {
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

// query serves COM_QUERY. A statement that needs no change goes from the
// client's buffer to the backend, and past its first frame is streamed.
func (m *mysqlSession) query(ctx context.Context) error {
	limit := int(m.gateway.config.Limits.StatementSize)
	frame, length, err := m.client.PeekFrame(limit)
	if err != nil {
		return err
	}
	// The text is only borrowed, and nothing of this plan is kept.
	text, partial := unsafe.String(unsafe.SliceData(frame[1:]), len(frame)-1), length == mysql.MaxFrame || length > limit
	if m.diagnostics != nil && rewrite.AsksDiagnostics(text, m.mode) {
		return m.queryWhole(ctx)
	}
	m.diagnostics = nil
	plan, refusal := m.admitText(ctx, rewrite.Request{Text: text, Partial: partial, Batch: m.batches})
	if refusal == nil && (plan.Kind != rewrite.Forward || plan.Rest != "" || plan.Works() || plan.Policing.Defines != nil || partial && !plan.Unchanged()) {
		return m.queryWhole(ctx)
	}
	var trace trace
	if refusal == nil {
		trace, refusal = m.begin(text, &plan)
	}
	var reply mysql.Summary
	if refusal == nil && plan.Unchanged() {
		reply, err = m.relay(gomysql.COM_QUERY)
	} else if err = m.client.SkipPacket(); refusal != nil {
		return firstOf(err, func() error { return m.refuse(refusal) })
	} else if err == nil { // the packet was all in the buffer, so skipping it has left the text in place
		reply, err = m.send(gomysql.COM_QUERY, plan.SQL(nil), mysql.Ending{})
	}
	trace.end(reply.Rows, outcomeOf(reply, err))
	return err
}

func firstOf(err error, then func() error) error {
	if err != nil {
		return err
	}
	return then()
}

// readText takes the client's command, which holds a statement. If it is too long, the client has been told so.
func (m *mysqlSession) readText() (text string, ok bool, err error) {
	packet, err := m.client.ReadPacket(int(m.gateway.config.Limits.StatementSize))
	if errors.Is(err, mysql.ErrTooLarge) {
		return "", false, m.refuseOversized()
	} else if err != nil {
		return "", false, err
	}
	return string(packet[1:]), true, nil
}

// refuseOversized answers a command whose reading has stopped at limits.statement_size.
func (m *mysqlSession) refuseOversized() error {
	m.recordRefusal("", errTooLarge)
	return firstOf(m.client.SkipRest(), func() error { return m.refuse(errTooLarge) })
}

func (m *mysqlSession) queryWhole(ctx context.Context) error {
	text, ok, err := m.readText()
	if !ok {
		return err
	}
	return m.statements(ctx, text)
}

func (m *mysqlSession) admitText(ctx context.Context, r rewrite.Request) (rewrite.Plan, error) {
	m.request = r
	plan, err := m.admit(ctx, &m.request)
	if m.request.Text = ""; err == nil && plan.Effects.Has(rewrite.ChangesSession) && !r.Prepared {
		if lexer := sqltext.NewLexer(plan.Statement, m.mode); lexer.Accept("USE") {
			m.pinDatabase(ctx)
			m.forget()
		}
		m.epoch++
	}
	return plan, err
}

// statements runs a batch one statement at a time, since each can change how the next is read.
func (m *mysqlSession) statements(ctx context.Context, text string) error {
	for {
		plan, err := m.admitText(ctx, rewrite.Request{Text: text, Batch: m.batches})
		if err != nil {
			return m.refuse(err)
		}
		failed, err := m.statement(ctx, text[:len(text)-len(plan.Rest)], &plan, func(sql string, ending mysql.Ending) (mysql.Summary, error) {
			return m.send(gomysql.COM_QUERY, sql, ending)
		})
		if text = plan.Rest; err != nil || failed || text == "" {
			return err
		}
	}
}

// refuse answers with an error of Sluice's.
func (m *mysqlSession) refuse(reason error) error {
	refusal := mysqlError(reason)
	m.diagnostics = [][]string{{"Error", fmt.Sprint(refusal.Code), refusal.Message}}
	return m.client.WriteError(refusal)
}
