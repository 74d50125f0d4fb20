package proxy

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/mysql"
	"sluice/rewrite"
	"sluice/sqltext"
)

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
