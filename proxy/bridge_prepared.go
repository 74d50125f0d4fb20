package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/bridge"
	"sluice/bridge/result"
	"sluice/protocol/mysql"
	"sluice/rewrite"
	"sluice/sqltext"
)

// A preparedStatement is only text. Each execution is translated and planned afresh, with its values.
type preparedStatement struct {
	mysql.Parameters
	text   string
	cursor cursor
	// tooLarge means that long data was dropped, which the next execution must report.
	tooLarge bool
}

// A session may keep as many statements as MySQL allows a server by default.
const (
	maxPrepared      = 16382
	maxPreparedBytes = 256 << 20
)

func (b *bridgeSession) prepare(ctx context.Context, text string) error {
	var st *bridge.Statement
	var columns []mysql.Column
	for _, standIn := range bridge.StandIns {
		var err error
		st, err = b.state.Prepare(text, standIn)
		translated := err == nil
		if translated {
			columns, err = b.describe(ctx, st)
		}
		if err == nil {
			break
		} else if st.Marks == 0 || b.abandoned || errors.Is(err, errCancelled) || !bridge.MayDependOnValues(err) {
			if !translated {
				return b.refuse(text, err)
			}
			return err
		}
	}
	switch {
	case st.Rest != "":
		return b.refuse(text, errBatch)
	case st.Marks > math.MaxUint16:
		return mysql.NewError(gomysql.ER_PS_MANY_PARAM, "Prepared statement contains too many placeholders")
	case len(b.prepared) >= maxPrepared || b.preparedBytes+len(text) > maxPreparedBytes:
		return bridge.Errorf(gomysql.ER_MAX_PREPARED_STMT_COUNT_REACHED, "a session may keep %d prepared statements, of %d MB in all; close some", maxPrepared, maxPreparedBytes>>20)
	}
	b.lastPrepared++
	b.prepared[b.lastPrepared] = &preparedStatement{Parameters: mysql.Parameters{Count: st.Marks}, text: text}
	b.preparedBytes += len(text)
	w := b.client.NewWriter()
	w.Prepared(b.lastPrepared, st.Marks, columns, b.state.OK(0).Status)
	return w.Flush()
}

// describe returns the columns that a query would give. Of any other statement, only running it tells.
func (b *bridgeSession) describe(ctx context.Context, st *bridge.Statement) (columns []mysql.Column, err error) {
	if !st.Query {
		return nil, nil
	}
	ctx, stop := b.cancellable(ctx)
	defer stop()
	if plan, err := b.admitSQL(ctx, st); err != nil || plan.Kind == rewrite.Act {
		return nil, err
	}
	_, err = b.send(ctx, st.WithoutRows(), func(set *result.Set, _ int) error {
		columns = set.Columns
		return nil
	})
	for i, c := range columns {
		if c.Type == gomysql.MYSQL_TYPE_NULL && st.Marks > 0 { // NULL stood for a parameter, whose type is not known yet
			columns[i].Type, columns[i].Collation, columns[i].Length, columns[i].Flags = gomysql.MYSQL_TYPE_VAR_STRING, b.state.Charset().Collation, math.MaxUint16, 0
		}
	}
	return columns, err
}

// listFields serves COM_FIELD_LIST, from which the mysql client completes names.
func (b *bridgeSession) listFields(ctx context.Context, argument string) error {
	table, _, _ := strings.Cut(argument, "\x00")
	st, err := b.state.Translate("SELECT * FROM "+sqltext.MySQL.QuoteName(table), nil)
	if err != nil {
		return err
	}
	columns, err := b.describe(ctx, st)
	if err != nil {
		return err
	}
	for i := range columns {
		columns[i].Table = table
	}
	w := b.client.NewWriter()
	w.Fields(columns, b.state.OK(0).Status)
	return w.Flush()
}

// usePrepared serves COM_STMT_EXECUTE, COM_STMT_FETCH and COM_STMT_RESET.
func (b *bridgeSession) usePrepared(ctx context.Context, payload []byte) error {
	id := mysql.StatementID(payload)
	p := b.prepared[id]
	if p == nil {
		return bridge.Errorf(gomysql.ER_UNKNOWN_STMT_HANDLER, "there is no prepared statement %d", id)
	}
	if payload[0] == gomysql.COM_STMT_FETCH {
		if len(payload) < 9 || !p.cursor.open {
			return bridge.Errorf(gomysql.ER_STMT_HAS_NO_OPEN_CURSOR, "statement %d has no open cursor", id)
		}
		return p.cursor.fetch(b.client.NewWriter(), binary.LittleEndian.Uint32(payload[5:]), b.state.OK(0))
	}
	p.cursor.close()
	tooLarge := p.tooLarge
	if p.tooLarge = false; payload[0] == gomysql.COM_STMT_RESET {
		p.Reset()
		return b.client.WriteOK(b.state.OK(0))
	}
	e, err := p.Decode(payload)
	if tooLarge {
		return errTooLarge
	} else if err != nil {
		return err
	}
	st, err := b.state.Translate(p.text, e.Values)
	if err != nil {
		return b.refuse(p.text, err)
	} else if st.Marks != p.Count || st.Rest != "" {
		return mysql.NewError(gomysql.ER_NEED_REPREPARE, "Prepared statement needs to be re-prepared") // sql_mode has changed
	}
	if !e.Cursor {
		return b.execute(ctx, st, (*result.Set).AppendBinary, nil)
	}
	p.cursor.held = &b.cursorBytes
	if err = b.execute(ctx, st, nil, &p.cursor); err != nil {
		p.cursor.close()
	}
	return err
}

func (b *bridgeSession) closeStatement(id uint32) {
	if p := b.prepared[id]; p != nil {
		p.cursor.close()
		b.preparedBytes -= len(p.text)
		delete(b.prepared, id)
	}
}

func (b *bridgeSession) closePrepared() {
	for id := range b.prepared {
		b.closeStatement(id)
	}
}
