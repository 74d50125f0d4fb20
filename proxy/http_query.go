package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"unsafe"

	"sluice/protocol/chhttp"
	"sluice/protocol/clickhouse"
	"sluice/rewrite"
)

const (
	// firstRead is how much of a body is read before the first attempt to find where its SQL ends.
	firstRead = 64 << 10
	// valuesRead is how much VALUES data is read first. If that is all of it, it may hold subqueries.
	valuesRead = 1 << 20
	copySize   = 256 << 10
)

// query runs a request's statement. ClickHouse reads it from the query
// parameter followed by the body, or else from a form.
func (e *exchange) query(ctx context.Context) error {
	r := e.request
	form, err := r.ReadForm(int(e.gateway.config.Limits.UploadSize))
	if err != nil {
		return e.refuse(err)
	}
	if form != nil {
		defer form.Close()
		return e.queryForm(ctx, form)
	}

	in := &input{limit: int(e.gateway.config.Limits.StatementSize)}
	if sql := r.Params.Take("query"); sql != "" {
		in.text = append([]byte(sql), '\n')
	}
	request := newRequest(r.Params)
	plan, err := e.planInput(ctx, request, in)
	if err != nil {
		return e.refuse(err)
	}
	b, err := e.bindRequest(ctx, request.Text, &plan)
	if b == nil {
		return e.finish(err)
	}
	user, password := e.account.Username, e.account.Password
	switch {
	case in.ended:
		return e.forward(ctx, b, func() error { return e.server.Send(r, user, password, b.sql+plan.Rest) }, false)
	case in.body == nil: // the body is all data, and passes as it is, compressed or not
		r.Params.Set("query", b.sql+strings.TrimSuffix(plan.Rest, "\n"))
		in.body, in.text = r.Body, nil
	case plan.Effects.Has(rewrite.HasRows):
		in.text = []byte(plan.Rest)
	}
	return e.forward(ctx, b, func() error {
		return e.server.Stream(r, user, password, func(w io.Writer) error { return in.copyData(w, b.sql, &plan, request.Snapshot) })
	}, true)
}

func newRequest(params chhttp.Params) *rewrite.Request {
	r := &rewrite.Request{}
	for _, p := range params {
		if name, is := strings.CutPrefix(p.Name, "param_"); is {
			r.Parameters = append(r.Parameters, rewrite.Pair{Name: name, Value: p.Value})
		} else {
			r.Settings = append(r.Settings, rewrite.Pair(p))
		}
	}
	return r
}

// bindRequest returns no binding and no error if Sluice has done all that the request asks.
func (e *exchange) bindRequest(ctx context.Context, text string, plan *rewrite.Plan) (b *binding, err error) {
	r := e.request
	e.client.SetStallLimit(0)
	// Another request's USE, or the session's end, may come between the plan and the statement.
	if e.policy.httpID != "" && e.policy.Database != "" && r.Params.Get("database") == "" {
		r.Params.Set("database", e.policy.Database)
	}
	if e.trace, err = e.begin(text, plan); err != nil {
		return nil, err
	}
	if plan.Works() {
		if o, whole, err := e.workFor(ctx, plan); err != nil || whole {
			e.trace.end(o.rows, err)
			return nil, err
		} else if o.answer != "" {
			e.trace = e.trace.answered(o.rows)
		}
	}
	if b, err = e.bind(ctx, plan, e.namedQueryID()); err != nil {
		e.trace.end(0, err)
		return nil, err
	}
	r.Params.Set("query_id", b.id)
	if !plan.Unchanged() && len(b.sql) > clickhouse.LongQuery {
		r.Params.Set("max_query_size", fmt.Sprint(len(b.sql)+1<<10))
	}
	e.conn.queryID.Store(&b.id)
	return b, nil
}

func (e *exchange) queryForm(ctx context.Context, form *chhttp.Form) error {
	if err := checkPartNames(form); err != nil {
		return e.refuse(err)
	}
	r, sql := e.request, ""
	for _, p := range slices.Concat(r.Params, form.Fields) {
		if p.Name == "query" {
			sql += p.Value
		}
	}
	r.Params.Take("query")
	// The backend reads these before the form, but some versions look again after it.
	for _, name := range []string{"query", "user", "password", "session_id", "query_id", "database"} {
		form.Fields.Take(name)
	}
	request := newRequest(slices.Concat(r.Params, form.Fields))
	request.Text = sql
	plan, err := e.admit(ctx, request)
	if err != nil {
		return e.refuse(err)
	}
	b, err := e.bindRequest(ctx, request.Text, &plan)
	if b == nil {
		return e.finish(err)
	}
	form.Fields.Set("query", b.sql+plan.Rest)
	write := form.Encode(r)
	return e.forward(ctx, b, func() error { return e.server.Stream(r, e.account.Username, e.account.Password, write) }, true)
}

// An input is the text of a request that has been read so far.
type input struct {
	text []byte
	// body is the rest, decompressed. It is nil while the body has not been touched.
	body  io.Reader
	ended bool
	limit int
}

// planInput reads no more of the body than it takes to make a plan.
func (e *exchange) planInput(ctx context.Context, request *rewrite.Request, in *input) (plan rewrite.Plan, err error) {
	for size := firstRead; ; size *= 2 {
		// A short body, or one that may be all of the SQL, is read before the first attempt.
		if length := e.request.ContentLength; in.body != nil || in.text == nil || length == 0 || size > firstRead {
			if in.body == nil {
				if in.body, err = e.request.Decode(); err != nil {
					return plan, err
				}
			}
			if err := in.read(size, length); err != nil {
				e.recordRefusal(request.Text, err)
				return plan, err
			}
		}
		request.Text, request.Partial = string(in.text), !in.ended
		plan, err = e.admit(ctx, request)
		switch {
		case err != nil:
			return plan, err
		case plan.Kind == rewrite.ReadMore, plan.Effects.Has(rewrite.HasRows) && size <= valuesRead && len(in.text) <= in.limit:
		case in.body == nil && e.InlineKeys && len(plan.Injections) > 0: // a URL is logged, so keys go in the body
		default:
			return plan, nil
		}
	}
}

// read adds up to size bytes to the text. The hint is how many there probably are, or -1.
func (in *input) read(size int, hint int64) error {
	if len(in.text) > in.limit {
		return errTooLarge
	}
	if in.ended = in.body == http.NoBody; in.ended {
		return nil
	}
	size = min(size, in.limit+1-len(in.text))
	if hint >= 0 {
		in.text = slices.Grow(in.text, int(min(hint, int64(size)))+bytes.MinRead)
	}
	buffer := bytes.NewBuffer(in.text)
	n, err := buffer.ReadFrom(io.LimitReader(in.body, int64(size)))
	in.text, in.ended = buffer.Bytes(), n < int64(size)
	return unreadable(err)
}

func unreadable(err error) error {
	if err == nil || isDeparture(err) || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, chhttp.ErrNotTaken) {
		return err
	}
	return fmt.Errorf("%w: its body cannot be read: %w", chhttp.ErrMalformed, err)
}

// copyData writes the body for the backend. VALUES data is written only as far as it has been checked.
func (in *input) copyData(w io.Writer, sql string, plan *rewrite.Plan, snapshot *rewrite.Snapshot) error {
	if in.text == nil || !plan.Effects.Has(rewrite.HasRows) {
		if in.text != nil {
			in.body = io.MultiReader(strings.NewReader(sql+plan.Rest), in.body)
		}
		_, err := io.CopyBuffer(w, struct{ io.Reader }{in.body}, make([]byte, copySize))
		return unreadable(err)
	}
	_, err := io.WriteString(w, sql)
	for err == nil {
		var settled int
		if settled, err = rewrite.CheckRows(unsafe.String(unsafe.SliceData(in.text), len(in.text)), snapshot, in.ended); err != nil {
			break
		}
		if _, err = w.Write(in.text[:settled]); err != nil || in.ended {
			break
		}
		// Reading as much again as is left keeps a long value from being scanned over and over.
		in.text = append(in.text[:0], in.text[settled:]...)
		err = in.read(max(copySize, len(in.text)), copySize)
	}
	return err
}
