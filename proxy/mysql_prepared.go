package proxy

import (
	"context"
	"errors"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/mysql"
	"sluice/rewrite"
	"sluice/sqltext"
)

// A prepared is a client's prepared statement. Its plan is made again when what it
// depends on has changed, and the backend then prepares the new text under another id.
type prepared struct {
	text string
	plan rewrite.Plan
	// id is the client's name for it, and serverID the backend's.
	id, serverID uint32
	// sql is what the backend has, as of epoch. It is empty if that is a stand-in, for a plan that Sluice works for at each execution.
	sql   string
	epoch uint64
	stamp stamp
	// database is the one that it was prepared in. It is pinned once the session has moved on.
	database string
	pinned   bool
	// wary means that an argument has not been of the type that the first plan assumed.
	wary bool

	parameters mysql.Parameters
	marks      []int
	// types are those of the last execution. untyped means that the backend's statement has not been told them.
	types   []byte
	untyped bool
	// long means that the backend holds long data for the next execution.
	long bool
}

// A stamp changes whenever a statement may need another plan.
type stamp struct {
	generation, policies uint64
	tables               *externalTables
}

func (m *mysqlSession) currentStamp(ctx context.Context) (s stamp, err error) {
	if s.generation, err = m.refresh(ctx); err == nil {
		s.policies, err = m.policyStamp(ctx)
	}
	if err == nil {
		s.tables, err = m.external.tables.Get(ctx)
	}
	return s, err
}

func (m *mysqlSession) prepare(ctx context.Context) error {
	m.last, m.diagnostics = nil, nil
	text, ok, err := m.readText()
	if !ok {
		return err
	}
	p := &prepared{text: text}
	sql, err := m.planPrepared(ctx, p)
	if err == nil && p.plan.Works() {
		sql, err = m.standIn(ctx, p)
	}
	if err != nil {
		return m.refuse(err)
	}
	reply, err := m.send(gomysql.COM_STMT_PREPARE, sql, mysql.Ending{})
	if m.tidy(ctx, reply); err != nil || reply.Failure != 0 {
		return err
	}
	if p.id, p.serverID, p.parameters.Count = reply.Statement, reply.Statement, reply.Parameters; m.prepared == nil {
		m.prepared = map[uint32]*prepared{}
	}
	m.prepared[p.id], m.last = p, p
	return nil
}

// planPrepared gives a statement its plan, and returns the text to prepare. After an error it stays as stale as it was.
func (m *mysqlSession) planPrepared(ctx context.Context, p *prepared) (sql string, err error) {
	current, err := m.currentStamp(ctx)
	if err != nil {
		return "", err
	}
	mode := m.mode
	plan, err := m.admitText(ctx, rewrite.Request{Text: p.text, Prepared: true, Wary: p.wary})
	if err != nil {
		return "", err
	}
	if p.plan, p.stamp, p.epoch, p.sql = plan, current, m.epoch, ""; plan.Works() {
		if m.request.Mode.Session != nil {
			mode = m.request.Mode
		}
		p.marks = sqltext.Marks(p.text, mode)
	} else {
		p.sql = plan.SQL(nil)
	}
	return p.sql, nil
}

// standIn returns a statement with the parameters of one that Sluice works for, and with its columns if it is a query.
func (m *mysqlSession) standIn(ctx context.Context, p *prepared) (string, error) {
	if p.plan.Kind == rewrite.Act {
		return "DO 0" + strings.Repeat(", ?", len(p.marks)), nil
	}
	plan := p.plan
	_, err := m.transfer(ctx, &plan, mysqlLink{m}, true)
	return plan.SQL(nil), err
}

// pinDatabase notes the current database in the prepared statements, before it changes.
func (m *mysqlSession) pinDatabase(ctx context.Context) {
	for _, p := range m.prepared {
		if p.pinned {
			continue
		}
		// Without it a statement is planned again in the new database, where it is just as safe.
		if current, err := m.resolve(ctx, rewrite.Need{Fact: rewrite.CurrentDatabase}); err == nil {
			p.database, p.pinned = current[0][0], true
		}
	}
}

// inDatabase runs do in the database that a MySQL statement was prepared in, if there is one and a way back.
func (s *session) inDatabase(ctx context.Context, database string, do func() error) error {
	if database == "" {
		return do()
	}
	current, err := s.resolve(ctx, rewrite.Need{Fact: rewrite.CurrentDatabase})
	if err != nil {
		return err
	} else if current[0][0] == database || current[0][0] == "" {
		return do()
	}
	if err := s.mysql.Use(database); err != nil {
		return err
	}
	s.forget()
	defer s.forget()
	err = do()
	if s.mysql.Use(current[0][0]) != nil {
		s.mysql.Close() // its client would go on in a database that it did not choose
	}
	return err
}

var errReprepare = mysql.NewError(gomysql.ER_NEED_REPREPARE, prefix+"a policy or a table changed after this statement's long data was sent; run it again")

// freshen plans a statement again if it is stale, or if forced.
func (m *mysqlSession) freshen(ctx context.Context, p *prepared, force bool) error {
	if current, err := m.currentStamp(ctx); err != nil || current == p.stamp && !force {
		return err
	}
	return m.inDatabase(ctx, p.database, func() error {
		next := *p
		sql, err := m.planPrepared(ctx, &next)
		if err != nil {
			return err
		}
		// The same text may mean another table than it did when the backend prepared it.
		if sql != p.sql || next.epoch != p.epoch && sql != "" {
			if sql != "" {
				if next.serverID, err = m.server.PrepareSilently(sql); err != nil {
					return err
				}
				err = m.server.CloseStatement(p.serverID)
			}
			if next.untyped, next.long = true, false; p.long {
				err = errors.Join(errReprepare, err)
			}
		}
		*p = next
		return err
	})
}

// statementOf returns the statement that a command names, or nil.
func (m *mysqlSession) statementOf(head []byte) *prepared {
	id := mysql.StatementID(head)
	if id == mysql.LastStatement && m.mode.Dialect == sqltext.MariaDB {
		return m.last
	}
	return m.prepared[id]
}

// relayFor relays a command under the backend's id for its statement. The backend has none with the id 0.
func (m *mysqlSession) relayFor(command byte, p *prepared) (mysql.Summary, error) {
	head, _, err := m.client.PeekFrame(5)
	if err != nil {
		return mysql.Summary{}, err
	}
	id := uint32(0)
	if p != nil {
		id = p.serverID
	}
	mysql.SetStatementID(head, id)
	return m.relay(command)
}

// tend serves the commands for a statement other than its execution.
func (m *mysqlSession) tend(ctx context.Context, command byte, p *prepared) error {
	switch {
	case p == nil:
	case command == gomysql.COM_STMT_CLOSE:
		if delete(m.prepared, p.id); m.last == p {
			m.last = nil
		}
	case command == gomysql.COM_STMT_RESET:
		p.long = false
		p.parameters.Reset()
	case command == gomysql.COM_STMT_SEND_LONG_DATA:
		if !p.long { // this command has no reply, so a failure is met again at the execution
			assumes := p.plan.Policing.Marks != nil
			p.wary = p.wary || assumes
			_ = m.freshen(ctx, p, assumes)
		}
		if p.long = p.sql != ""; !p.long {
			limit := int(m.gateway.config.Limits.StatementSize)
			packet, err := m.client.ReadPacket(limit + mysql.MaxFrame)
			if err == nil {
				p.parameters.AddLongData(packet, limit)
			}
			return err
		}
	}
	_, err := m.relayFor(command, p)
	return err
}
