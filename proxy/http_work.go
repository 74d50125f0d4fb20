package proxy

import (
	"context"
	"math"

	"sluice/protocol/chhttp"
	"sluice/rewrite"
)

// workFor does Sluice's own part of a request, for as long as the client stays.
func (e *exchange) workFor(ctx context.Context, plan *rewrite.Plan) (o outcome, whole bool, err error) {
	ctx, stop := watch(ctx, e.client.Conn, nil)
	defer stop()
	e.done, whole, err = e.work(ctx, plan, nil)
	return e.done, whole, err
}

// finish answers a request that is not sent on: Sluice has refused it, or done all of it.
func (e *exchange) finish(refusal error) error {
	if refusal != nil {
		return e.refuse(refusal)
	}
	r := e.request
	last := !r.Discard(math.MaxInt64) || r.Close || !r.ProtoAtLeast(1, 1)
	done := chhttp.Done{QueryID: r.Params.Get("query_id"), WrittenRows: e.done.rows, Info: e.done.info, Warnings: e.done.warnings}
	if err := r.WriteDone(done, last); err != nil || !last {
		return err
	}
	return errLast
}
