package external

import (
	"context"
	"strings"
	"sync/atomic"

	"sluice/catalog"
)

// maxRecorded is how much of a statement or an error the history keeps.
const maxRecorded = 2000

// A Job is a transfer that is running. Any goroutine may add to its counts.
type Job struct {
	ID          string
	Rows, Bytes atomic.Int64
	journal     *Journal
	stop        func()
}

// StartJob adds a transfer to the history, and keeps its counts there up to date until End.
func (j *Journal) StartJob(ctx context.Context, backend, user, statement string) (*Job, error) {
	job := &Job{ID: newID(), journal: j}
	err := j.Ledger.BeginJob(ctx, j.Holder, catalog.Job{ID: job.ID, Backend: backend, User: user, Statement: shorten(statement)}, lease)
	if err != nil {
		return nil, err
	}
	_, job.stop = keep(context.WithoutCancel(ctx), func(ctx context.Context) error { return job.record(ctx, catalog.Running, "") })
	return job, nil
}

func shorten(text string) string {
	if len(text) > maxRecorded {
		text = text[:maxRecorded] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

func (job *Job) record(ctx context.Context, state, failure string) error {
	return job.journal.Ledger.UpdateJob(ctx, job.journal.Holder,
		catalog.Job{ID: job.ID, State: state, Rows: job.Rows.Load(), Bytes: job.Bytes.Load(), Failure: shorten(failure)}, lease)
}

// End records the outcome of a job that ran under ctx.
func (job *Job) End(ctx context.Context, failure error) {
	job.stop()
	state, reason := catalog.Finished, ""
	if failure != nil && ctx.Err() != nil {
		state = catalog.Cancelled
	} else if failure != nil {
		state, reason = catalog.Failed, failure.Error()
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	if err := job.record(ctx, state, reason); err != nil {
		job.journal.Log.Warn("cannot record the end of a job", "job", job.ID, "state", state, "error", err)
	}
}
