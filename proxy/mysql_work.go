package proxy

import (
	"context"
	"fmt"
	"math"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/external"
	"sluice/external/onmysql"
	"sluice/protocol/mysql"
	"sluice/rewrite"
	"sluice/sqltext"
)

const (
	inReadOnlyTransaction = 0x2000
	// lastingStatus are the flags that describe a session, and not one reply.
	lastingStatus = gomysql.SERVER_STATUS_IN_TRANS | gomysql.SERVER_STATUS_AUTOCOMMIT | gomysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED | inReadOnlyTransaction
)

// statement carries out any plan, and answers the client. send gives the backend a statement, and relays its reply.
func (m *mysqlSession) statement(ctx context.Context, text string, plan *rewrite.Plan, send func(sql string, ending mysql.Ending) (mysql.Summary, error)) (failed bool, err error) {
	ending := mysql.Ending{More: plan.Rest != ""}
	if m.diagnostics != nil && rewrite.AsksDiagnostics(plan.Statement, m.mode) {
		reply, err := send(rewrite.Diagnostics(plan.Statement, m.mode, m.diagnostics), ending)
		return reply.Failure != 0, err
	}
	m.diagnostics = nil
	trace, err := m.begin(text, plan)
	if err != nil {
		return true, m.refuse(err)
	}
	o, whole, refusal := m.workFor(ctx, plan)
	if ending.Warnings = uint16(min(len(o.warnings), math.MaxUint16)); refusal == nil && !whole {
		var done func()
		if done, refusal = m.define(ctx, plan); refusal == nil {
			defer done()
		}
	}
	var reply mysql.Summary
	switch {
	case refusal != nil:
		err = m.refuse(refusal)
	case whole:
		err = m.writeOK(o, ending)
	default:
		reply, err = send(plan.SQL(nil), ending)
	}
	if whole || o.answer != "" {
		reply.Rows = o.rows
	}
	if refusal == nil {
		refusal = outcomeOf(reply, err)
	}
	trace.end(reply.Rows, refusal)
	m.tidy(ctx, reply)
	return refusal != nil, err
}

// workFor does Sluice's own part of a statement, if it has one, for as long as the client stays.
func (m *mysqlSession) workFor(ctx context.Context, plan *rewrite.Plan) (o outcome, whole bool, err error) {
	if !plan.Works() {
		return o, false, nil
	}
	ctx, stop := watch(ctx, m.client.Conn, nil)
	defer stop()
	acts := plan.Kind == rewrite.Act
	if o, whole, err = m.work(ctx, plan, mysqlLink{m}); acts {
		m.diagnostics = [][]string{}
		for _, warning := range o.warnings {
			m.diagnostics = append(m.diagnostics, []string{"Warning", fmt.Sprint(gomysql.ER_UNKNOWN_ERROR), prefix + warning})
		}
	}
	return o, whole, err
}

func (m *mysqlSession) writeOK(o outcome, ending mysql.Ending) error {
	status, err := m.server.Status()
	if err != nil { // what Sluice has done stands, and the next command finds the backend gone
		status = gomysql.SERVER_STATUS_AUTOCOMMIT
	}
	if status &= lastingStatus; ending.More {
		status |= gomysql.SERVER_MORE_RESULTS_EXISTS
	}
	return m.client.WriteOK(mysql.OK{Rows: o.rows, Status: status, Warnings: ending.Warnings, Info: o.info})
}

// tidy lets go of what a statement has held, and drops its temporary tables. It saves the warnings that dropping would clear.
func (m *mysqlSession) tidy(ctx context.Context, reply mysql.Summary) {
	if held := m.transfers.held; held != nil {
		m.transfers.held = nil
		held.release()
	}
	if drop := m.transfers.leftover; drop != nil {
		if m.transfers.leftover = nil; reply.Warnings > 0 || reply.Failure != 0 {
			m.diagnostics, _ = m.ask(ctx, "SHOW WARNINGS")
		}
		_ = drop(ctx) // it closes the connection if it fails
	}
}

// A mysqlLink is a session's one connection.
type mysqlLink struct{ *mysqlSession }

func (l mysqlLink) engine(context.Context, *transfer) (external.Engine, error) {
	kill := func(ctx context.Context) error { return l.KillMySQL(ctx, l.address, l.account, l.connectionID) }
	return &onmysql.Engine{Conn: l.server.Conn, Kill: kill, RowSize: int(l.gateway.config.Limits.RowSize)}, nil
}

// readOnly asks for the session's setting between transactions, when the flags do not tell it.
func (l mysqlLink) readOnly(ctx context.Context, _ *transfer) (bool, error) {
	status, err := l.server.Status()
	if err != nil || status&gomysql.SERVER_STATUS_IN_TRANS != 0 {
		return status&inReadOnlyTransaction != 0, err
	}
	variable := "@@transaction_read_only"
	if l.mode.Dialect == sqltext.MariaDB { // it has that name only from 11.1 on
		variable = "@@tx_read_only"
	}
	setting, err := l.askMySQL(ctx, variable+" + 0")
	return err == nil && setting[0] != "0", err
}

func (mysqlLink) report(uint64, uint64) {}

func (mysqlLink) later(t *transfer, drop func(context.Context) error) { t.transfers.leftover = drop }

func (mysqlLink) keep(sessionKeys) error { return nil }
