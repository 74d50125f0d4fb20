package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"sluice/external/rows"
)

// A reader reads one range of rows. If the stream breaks it asks again, from the last row that it
// has given: that row's checksum shows that the two streams join, and there is always a footer to verify.
type reader struct {
	*Selection
	ctx     context.Context
	decoder *decoder
	body    io.Closer
	// The range is from start up to end, and at is the next row to give.
	start, at, end int64
	// last is the checksum of the row before at.
	last  uint32
	retry backoff
	err   error

	row     rows.Row
	buffers [][]byte
	cursor  cursor
}

// Read returns count rows from start on.
// It gives a row only once its checksum is verified, and io.EOF only once the stream's is.
func (s *Selection) Read(ctx context.Context, start, count int64) rows.Reader {
	r := &reader{Selection: s, ctx: ctx, decoder: newDecoder(s.types, s.MaxRowSize), start: start, at: start, end: start + count}
	for _, out := range s.outputs {
		r.row, r.buffers = append(r.row, out.constant), append(r.buffers, make([]byte, 0, 128))
	}
	return r
}

func (r *reader) Next() (rows.Row, error) {
	if r.err != nil {
		return nil, r.err
	}
	err := r.advance()
	if err == nil {
		err = r.convert()
	}
	if err == nil {
		r.at++
		return r.row, nil
	}
	err = cmp.Or(r.ctx.Err(), err) // the cause of a cancel may be a client's io.EOF
	if r.err = err; !errors.Is(err, io.EOF) {
		r.err = r.session.explain(fmt.Errorf("row %d: %w", min(r.at+1, r.end), err))
	}
	r.Close()
	return nil, r.err
}

// advance moves to the next record.
func (r *reader) advance() error {
	if len(r.types) == 0 || r.start == r.end { // the session's count says all
		if r.at == r.end {
			return io.EOF
		}
		if r.at%(1<<16) == 0 {
			return context.Cause(r.ctx)
		}
		return nil
	}
	for {
		var err error
		if r.body == nil {
			err = r.open()
		}
		if err == nil {
			err = r.decoder.next()
		}
		switch ended := errors.Is(err, io.EOF); {
		case err == nil && r.at == r.end:
			return errors.New("MaxCompute sent more rows than were asked for")
		case err == nil:
			r.last, r.retry = r.decoder.sum, backoff{}
			return nil
		case ended && r.at < r.end:
			return fmt.Errorf("%w: it had %d of the %d rows that were asked for", errEarlyEnd, r.at-r.start, r.end-r.start)
		case ended:
			return err
		}
		r.Close()
		if err = r.retry.wait(r.ctx, err); err != nil {
			return err
		}
	}
}

func (r *reader) open() error {
	from := max(r.start, r.at-1)
	request := r.session.request(http.MethodGet, url.Values{"data": {""}, "downloadid": {r.session.id},
		"rowrange": {fmt.Sprintf("(%d,%d)", from, r.end-from)}, "columns": {strings.Join(r.names, ",")}})
	request.encoding, request.fetched = rowEncoding, r.Fetched
	body, err := r.session.client.send(r.ctx, request)
	if err != nil {
		return err
	}
	r.body = body
	if r.decoder.reset(body); from == r.at {
		return nil
	}
	err = r.decoder.next()
	if errors.Is(err, io.EOF) || err == nil && r.decoder.sum != r.last {
		return errors.New("the stream broke, and the one that resumes it has other rows")
	}
	return err
}

func (r *reader) convert() error {
	for i := range r.outputs {
		out := &r.outputs[i]
		if out.convert == nil {
			continue
		}
		var err error
		if at := r.decoder.starts[out.source]; at == nowhere {
			r.row[i], err = out.Fit(nil, nil, nil)
		} else {
			r.cursor = r.decoder.cursor(at)
			r.buffers[i], err = out.convert(r.buffers[i][:0], &r.cursor)
			r.row[i] = r.buffers[i]
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", out.Name, err)
		}
	}
	return nil
}

// Close ends the present stream.
func (r *reader) Close() error {
	if r.body != nil {
		_ = r.body.Close() // nothing more is wanted from it
		r.body = nil
	}
	return nil
}
