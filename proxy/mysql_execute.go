package proxy

import (
	"context"
	"errors"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/protocol/mysql"
	"sluice/rewrite"
)

// execute serves COM_STMT_EXECUTE and MariaDB's bulk form. Unless the plan has changed, the command is streamed.
func (m *mysqlSession) execute(ctx context.Context, command byte, p *prepared) error {
	if m.diagnostics = nil; p == nil {
		_, err := m.relayFor(command, nil)
		return err
	}
	packet := mysql.ExecutePacket{Count: p.parameters.Count}
	var err error
	if packet.Payload, _, err = m.client.PeekFrame(packet.Reach()); err != nil {
		return err
	}
	typed := command != gomysql.COM_STMT_EXECUTE || packet.Count == 0
	if types := packet.Types(); types != nil && !typed {
		p.types, typed = append(p.types[:0], types...), true
	}
	refusal := m.freshen(ctx, p, false)
	if refusal == nil && p.plan.Policing.Marks != nil && p.sql != "" {
		var fits bool
		if fits, err = m.argumentsFit(command, p); err != nil {
			return err
		} else if !fits {
			p.wary = true
			refusal = m.freshen(ctx, p, true)
		}
	}
	if refusal == nil && p.sql == "" && command == gomysql.COM_STMT_EXECUTE {
		return m.executeOwn(ctx, p)
	} else if refusal == nil && p.sql == "" {
		refusal = rewrite.Refusef(rewrite.Unsupported, "a statement that Sluice carries out cannot be executed in bulk")
	}
	var trace trace
	if refusal == nil && p.plan.Policing.Defines != nil {
		var done func()
		if done, refusal = m.define(ctx, &p.plan); refusal == nil {
			defer done()
		}
	}
	if refusal == nil {
		trace, refusal = m.begin(p.text, &p.plan)
	}
	if refusal != nil {
		return firstOf(errors.Join(m.client.SkipPacket(), m.dropLongData(p)), func() error { return m.refuse(refusal) })
	}
	if p.plan.Effects.Has(rewrite.ChangesSession) {
		m.epoch++
		m.forget()
	}
	var reply mysql.Summary
	if p.untyped && !typed {
		reply, err = m.executeWithTypes(p)
	} else {
		reply, err = m.relayFor(command, p)
	}
	p.untyped, p.long = false, false
	trace.end(reply.Rows, outcomeOf(reply, err))
	return err
}

// dropLongData keeps the long data of a refused execution from joining that of the next.
func (m *mysqlSession) dropLongData(p *prepared) error {
	if p.parameters.Reset(); !p.long {
		return nil
	}
	p.long = false
	return m.server.ResetStatement(p.serverID)
}

// argumentsFit reports whether each argument is of a type that the plan assumed.
func (m *mysqlSession) argumentsFit(command byte, p *prepared) (bool, error) {
	const longest = 1 << 20
	payload, length, err := m.client.PeekFrame(longest)
	marks := p.plan.Policing.Marks
	return err == nil && command == gomysql.COM_STMT_EXECUTE && length <= longest && !p.long && len(marks) == p.parameters.Count &&
		mysql.ExecutePacket{Payload: payload, Count: len(marks)}.All(p.types, func(i int, fieldType byte, text []byte) bool { return marks[i].Takes(fieldType, text) }), err
}

// readExecution takes the client's command, and gives it the types that the client has left out.
func (m *mysqlSession) readExecution(p *prepared) (payload []byte, err error) {
	packet := mysql.ExecutePacket{Count: p.parameters.Count}
	if packet.Payload, err = m.client.ReadPacket(int(m.gateway.config.Limits.StatementSize)); errors.Is(err, mysql.ErrTooLarge) {
		return nil, m.refuseOversized()
	} else if err != nil {
		return nil, err
	} else if packet.Count > 0 && packet.Types() == nil && p.types != nil {
		return packet.WithTypes(p.types), nil
	}
	return slices.Clone(packet.Payload), nil
}

func (m *mysqlSession) executeWithTypes(p *prepared) (mysql.Summary, error) {
	payload, err := m.readExecution(p)
	if payload == nil {
		return mysql.Summary{Failure: gomysql.ER_NET_PACKET_TOO_LARGE}, err
	}
	mysql.SetStatementID(payload, p.serverID)
	return m.send(payload[0], string(payload[1:]), mysql.Ending{})
}

// executeOwn runs a statement that Sluice works for as text, with its arguments written in.
// What is then left to send is prepared for the occasion, so that its rows are binary.
func (m *mysqlSession) executeOwn(ctx context.Context, p *prepared) error {
	payload, err := m.readExecution(p)
	if payload == nil {
		return err
	}
	m.client.SetStallLimit(0)
	execution, refusal := p.parameters.Decode(payload)
	if refusal == nil && len(p.marks) != len(execution.Values) {
		refusal = mysql.NewError(gomysql.ER_NEED_REPREPARE, prefix+"the statement reads differently under this sql_mode; prepare it again")
	}
	if refusal == nil {
		text := m.mode.Dialect.Fill(p.text, p.marks, execution.Values)
		refusal = m.inDatabase(ctx, p.database, func() error {
			plan, refusal := m.admitText(ctx, rewrite.Request{Text: text})
			if refusal == nil {
				_, err = m.statement(ctx, p.text, &plan, func(sql string, ending mysql.Ending) (mysql.Summary, error) {
					return m.executeOnce(p, sql, execution.Cursor, ending)
				})
			}
			return refusal
		})
	}
	if refusal != nil {
		return m.refuse(refusal)
	}
	return err
}

// executeOnce keeps the statement as p's, for COM_STMT_FETCH.
func (m *mysqlSession) executeOnce(p *prepared, sql string, cursor bool, ending mysql.Ending) (mysql.Summary, error) {
	id, err := m.server.PrepareSilently(sql)
	if refusal, ok := errors.AsType[*mysql.Error](err); ok {
		return mysql.Summary{Failure: refusal.Code}, m.client.WriteError(refusal)
	} else if err == nil {
		err = m.server.CloseStatement(p.serverID)
		p.serverID = id
	}
	if err == nil {
		err = m.server.WriteExecute(id, cursor)
	}
	if err != nil {
		return mysql.Summary{}, err
	}
	return m.server.RelayReply(m.client, mysql.Executed, ending)
}
