package proxy

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/audit"
	"sluice/bridge"
	"sluice/bridge/result"
	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
	"sluice/rewrite"
	"sluice/sqltext"
)

// command serves one command. Its error ends the session.
func (b *bridgeSession) command(ctx context.Context) error {
	b.conn.idle()
	if err := b.client.Await(b.server.Conn.Conn); err != nil {
		return err
	}
	b.conn.busy()
	b.client.NewCommand()
	payload, err := b.readCommand()
	command, id := payload[0], mysql.StatementID(payload)
	switch p := b.prepared[id]; {
	case errors.Is(err, errTooLarge) && command == gomysql.COM_STMT_SEND_LONG_DATA:
		if p != nil {
			p.tooLarge = true
		}
		return nil
	case errors.Is(err, errTooLarge):
		return b.answer(ctx, err)
	case err != nil:
		return err
	}
	b.state.User = b.user.Name
	switch command {
	case gomysql.COM_CHANGE_USER:
		return b.changeUser(ctx)
	case gomysql.COM_QUIT:
		return io.EOF
	case gomysql.COM_RESET_CONNECTION:
		b.resetRole()
		b.resetKeys()
		if err := b.start(ctx, b.state.Database); err != nil {
			return err
		}
		return b.client.WriteOK(b.state.OK(0))
	case gomysql.COM_STMT_CLOSE:
		b.closeStatement(id)
		return nil
	case gomysql.COM_STMT_SEND_LONG_DATA:
		if p := b.prepared[id]; p != nil {
			p.AddLongData(payload, int(b.gateway.config.Limits.StatementSize))
		}
		return nil
	case gomysql.COM_STMT_EXECUTE, gomysql.COM_STMT_FETCH, gomysql.COM_STMT_RESET:
		return b.answer(ctx, b.usePrepared(ctx, payload))
	default:
		return b.answer(ctx, b.serve(ctx, command, string(payload[1:])))
	}
}

// readCommand returns a command, which is never empty. Of one that is too large it
// returns the start, and COM_CHANGE_USER it leaves unread.
func (b *bridgeSession) readCommand() ([]byte, error) {
	limits := b.gateway.config.Limits
	b.client.SetStallLimit(limits.StallTime)
	defer b.client.SetStallLimit(0)
	var head [5]byte
	peeked, length, err := b.client.PeekFrame(len(head))
	if copy(head[:], peeked); err != nil || head[0] == gomysql.COM_CHANGE_USER {
		return head[:], err
	}
	payload, err := b.client.ReadPacket(int(limits.StatementSize))
	if errors.Is(err, mysql.ErrTooLarge) {
		return head[:], cmp.Or[error](b.client.SkipRest(), errTooLarge)
	} else if err != nil || length == 0 {
		return head[:], err
	}
	return payload, nil
}

// serve replies to a command, or returns the error to reply with.
func (b *bridgeSession) serve(ctx context.Context, command byte, argument string) error {
	switch {
	case command == gomysql.COM_QUERY:
		return b.query(ctx, argument)
	case command == gomysql.COM_STMT_PREPARE:
		return b.prepare(ctx, argument)
	case command == gomysql.COM_INIT_DB:
		return b.query(ctx, "USE "+sqltext.MySQL.QuoteName(argument))
	case command == gomysql.COM_PROCESS_INFO:
		return b.query(ctx, "SHOW PROCESSLIST")
	case command == gomysql.COM_PROCESS_KILL && len(argument) == 4:
		return b.query(ctx, fmt.Sprint("KILL ", binary.LittleEndian.Uint32([]byte(argument))))
	case command == gomysql.COM_FIELD_LIST:
		return b.listFields(ctx, argument)
	case command == gomysql.COM_PING:
		return b.client.WriteOK(b.state.OK(0))
	case command == gomysql.COM_STATISTICS:
		return b.client.WritePacket(fmt.Appendf(nil, "Uptime: %.0f", uptime().Seconds()))
	case command == gomysql.COM_SET_OPTION && len(argument) == 2 && argument[0] <= 1:
		b.batches = argument[0] == 0
		w := b.client.NewWriter()
		w.Trailer(b.state.OK(0))
		return w.Flush()
	}
	return bridge.Errorf(gomysql.ER_UNKNOWN_COM_ERROR, "command %d is not supported", command)
}

// answer tells the client of a command's failure, and makes the session fit to go on.
func (b *bridgeSession) answer(ctx context.Context, failure error) error {
	if failure == nil {
		return nil
	}
	x, refused := errors.AsType[*clickhouse.Exception](failure)
	if refused {
		failure = bridge.ErrorOf(x)
	}
	e := mysqlError(failure)
	if b.abandoned {
		// In these cases only a reply was given up, so the client's connection need not end.
		if !refused && !errors.Is(failure, clickhouse.ErrUnsupported) && e.Code != gomysql.ER_QUERY_INTERRUPTED {
			return fmt.Errorf("the connection to backend %s was lost: %s", b.Name, e.Message)
		}
		if err := b.connect(ctx, b.state.Database); err != nil {
			return err
		}
		e = mysql.NewError(e.Code, e.Message+"; the session has a new connection to the backend, without its temporary tables")
	}
	b.state.Failed(e)
	return b.client.WriteError(e)
}

func (b *bridgeSession) changeUser(ctx context.Context) error {
	b.client.SetDeadline(time.Now().Add(b.gateway.config.Limits.LoginTime))
	login, err := b.client.ReadChangeUser()
	if err != nil {
		return err
	}
	proof, err := b.client.Challenge(login)
	if err != nil {
		return err
	}
	return b.logIn(ctx, login, proof)
}

// query serves a text, one statement at a time, since each can change how the next is read.
func (b *bridgeSession) query(ctx context.Context, text string) error {
	for {
		st, err := b.state.Translate(text, nil)
		if err != nil {
			return b.refuse(text, err)
		}
		if st.Rest != "" && !b.batches {
			return b.refuse(text, errBatch)
		}
		if err := b.execute(ctx, st, (*result.Set).AppendText, nil); err != nil || st.Rest == "" {
			return err
		}
		text, b.state.User = st.Rest, b.user.Name
	}
}

// refuse records a statement that ends before it has a plan, and returns err. The line has only
// the first word and the error's code: in text that was not translated, literals cannot be told for sure.
func (b *bridgeSession) refuse(text string, err error) error {
	if text == "select $$" { // the mysql client sends this at each login, and learns from the error that $$ quotes
		return err
	}
	e := b.entry(audit.Refusal, nil)
	lexer := sqltext.NewLexer(text, sqltext.Mode{Dialect: sqltext.MySQL})
	if verb := lexer.Next(); verb.Kind == sqltext.Word && !strings.Contains(verb.Text, "$") {
		e.Statement = fmt.Sprintf("%.20s", verb.Text)
	}
	e.Outcome, e.Reason = audit.Refused, fmt.Sprint("error ", mysqlError(err).Code)
	b.noteRefusal(&e, rewrite.Unsupported)
	return err
}

var errBatch = bridge.Errorf(gomysql.ER_PARSE_ERROR, "the text holds several statements, which this connection has not asked for and a prepared statement cannot have")
