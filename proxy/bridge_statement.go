package proxy

import (
	"context"
	"errors"
	"strconv"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/bridge"
	"sluice/bridge/result"
	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
	"sluice/rewrite"
	"sluice/sqltext"
)

// A rowFormat appends a row of the text protocol or of the binary one.
type rowFormat func(set *result.Set, b []byte, row int) []byte

// A receiver takes a result: first with no rows, and then each block.
type receiver func(set *result.Set, rows int) error

// cancellable returns a context that ends on KILL QUERY, or when the client leaves.
func (b *bridgeSession) cancellable(ctx context.Context) (_ context.Context, stop func()) {
	ctx, done := b.interruptible(ctx)
	ctx, unwatch := watch(ctx, b.client.Conn, nil)
	return ctx, func() {
		unwatch()
		done()
	}
}

// execute carries out a statement and replies to it, unless it fails. With a cursor, the rows are kept there.
func (b *bridgeSession) execute(ctx context.Context, st *bridge.Statement, format rowFormat, held *cursor) error {
	ctx, stop := b.cancellable(ctx)
	defer stop()
	changed, err := b.precede(ctx, st)
	if err != nil {
		return err
	}
	w, more := b.client.NewWriter(), uint16(0)
	if st.Rest != "" {
		more = gomysql.SERVER_MORE_RESULTS_EXISTS
	}
	var o outcome
	var shown *result.Set
	if st.SQL != "" {
		o, err = b.send(ctx, st, func(set *result.Set, rows int) error {
			if held != nil {
				shown = set
				return held.add(set, rows)
			}
			if shown == nil {
				shown = set
				w.Header(set.Columns, b.state.OK(0).Status|more)
			}
			for row := range rows {
				if err := w.End(format(set, w.Begin(), row)); err != nil {
					return err
				}
			}
			if rows == 0 { // the header waits, so that an early error can take its place
				return nil
			}
			return w.Flush()
		})
	}
	if err != nil {
		w.Drop()
		return err
	}
	for _, warning := range o.warnings {
		b.state.Warn(warning)
	}
	if shown == nil {
		if changed == 0 {
			changed = o.rows
		}
		b.state.Done(st, int64(changed))
		ok := b.state.OK(changed)
		ok.Status, ok.Info = ok.Status|more, o.info
		return b.client.WriteOK(ok)
	}
	b.state.Done(st, -1)
	ok := b.state.OK(0)
	if ok.Status |= more; held != nil {
		held.open = true
		w.Header(shown.Columns, ok.Status|gomysql.SERVER_STATUS_CURSOR_EXISTS)
	} else {
		w.Trailer(ok)
	}
	return w.Flush()
}

// precede does all that comes before a statement is sent. It returns the rows that it will change, where that is known.
func (b *bridgeSession) precede(ctx context.Context, st *bridge.Statement) (changed uint64, err error) {
	firstRow := func(sql string) (row []sqltext.Literal, err error) {
		_, err = b.send(ctx, bridge.Plain(sql), func(set *result.Set, rows int) error {
			if row == nil && rows > 0 {
				row = set.Literals(0)
			}
			return nil
		})
		return row, err
	}
	if err := b.state.Apply(st, firstRow); err != nil {
		if e, is := errors.AsType[*mysql.Error](err); is && e.Code == gomysql.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION {
			b.recordRefusal(st.SQL, rewrite.Refusef(rewrite.Denied, "%s", e.Message))
		}
		return 0, err
	}
	if st.Exists != "" {
		if row, err := firstRow(st.Exists); err != nil {
			return 0, err
		} else if row == nil {
			return 0, st.Missing
		} else if other := st.ByEngine[row[0].Text]; other != "" {
			st.SQL = other
		}
	}
	if st.Count != "" {
		row, err := firstRow(st.Count)
		if len(row) == 1 {
			return strconv.ParseUint(row[0].Text, 10, 64)
		} else if b.abandoned || ctx.Err() != nil {
			return 0, err
		}
		b.state.Warn(prefix + "the rows that this statement changed could not be counted") // its own error, if any, says more
	}
	return st.Values, nil
}

func (b *bridgeSession) admitSQL(ctx context.Context, st *bridge.Statement) (rewrite.Plan, error) {
	r := &rewrite.Request{Text: st.SQL}
	for _, name := range st.Settings {
		r.Settings = append(r.Settings, rewrite.Pair{Name: name, Value: "1"})
	}
	return b.admit(ctx, r)
}

// send runs a statement, or the other reading of its aliases if the backend finds no sense in the first.
func (b *bridgeSession) send(ctx context.Context, st *bridge.Statement, receive receiver) (outcome, error) {
	began := false
	o, err := b.sendOnce(ctx, st, func(set *result.Set, rows int) error {
		began = true
		return receive(set, rows)
	})
	if other := st.Instead(err); other != nil && !began && !b.abandoned {
		return b.sendOnce(ctx, other, receive)
	}
	return o, err
}

// sendOnce takes a statement down the path that is common to all routes.
func (b *bridgeSession) sendOnce(ctx context.Context, st *bridge.Statement, receive receiver) (o outcome, err error) {
	defer func() {
		if err != nil && ctx.Err() != nil && b.abandoned {
			err = errCancelled
		}
	}()
	plan, err := b.admitSQL(ctx, st)
	if err != nil {
		return o, err
	}
	trace, err := b.begin(st.SQL, &plan)
	if err != nil {
		return o, err
	}
	defer func() { trace.end(o.rows, err) }()
	q := b.server.NewQuery(st.SQL)
	for _, name := range st.Settings {
		q.Settings = append(q.Settings, clickhouse.Integer(name, 1))
	}
	if plan.Works() {
		var whole bool
		if l := newNativeLink(b.server, q); st.Rehearsal {
			o, err = b.transfer(ctx, &plan, l, true)
		} else {
			o, whole, err = b.work(ctx, &plan, l)
		}
		if err != nil {
			b.probe(ctx)
		}
		if err != nil || whole {
			return o, err
		}
		if o.answer != "" {
			trace = trace.answered(o.rows)
		}
	}
	bound, err := b.bind(ctx, &plan, q.ID)
	if err != nil {
		return o, err
	}
	defer bound.release()
	q.ID, q.Text = bound.id, bound.sql
	q.MakeRoom()
	q.Text += plan.Rest
	o.rows, err = b.stream(ctx, q, st, receive)
	x, refused := errors.AsType[*clickhouse.Exception](err)
	if refused && bound.watched {
		message := []byte(x.Message)
		bound.redactor.Redact(message)
		x.Message = string(message)
	}
	if refused && len(q.Settings) > 0 { // a server that refuses a query's settings hangs up too
		b.probe(ctx)
	}
	if err == nil && startsWith(q.Text, "USE", "SET") {
		err = b.follow(ctx)
	}
	return o, err
}

func startsWith(sql string, verbs ...string) bool {
	lexer := sqltext.NewLexer(sql, sqltext.Mode{})
	return lexer.Next().IsAny(verbs...)
}
