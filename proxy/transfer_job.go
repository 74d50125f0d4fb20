package proxy

import (
	"cmp"
	"context"
	"time"

	"sluice/rewrite"
)

// progressInterval is how often a client hears of a running job.
const progressInterval = 100 * time.Millisecond

// startJob enters the statement in the history, unless it is there already.
func (t *transfer) startJob(ctx context.Context) (err error) {
	if t.job != nil {
		return nil
	}
	running := &t.gateway.transfers.running
	if running.Add(1) > int64(t.gateway.config.Limits.Transfers) {
		err = rewrite.Refusef(rewrite.Busy, "too many transfers are running; see limits.transfers")
	} else {
		t.job, err = t.journal.StartJob(ctx, t.Name, t.user.Name, cmp.Or(t.plan.External.Text, "a read of the session's keys"))
	}
	if err != nil {
		running.Add(-1)
		return err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for last := false; !last; {
			select {
			case <-stop:
				last = true
			case <-time.After(progressInterval):
			}
			t.link.report(uint64(t.job.Rows.Load()), uint64(t.job.Bytes.Load()))
		}
	}()
	t.endJob = func(ctx context.Context, failure error) {
		close(stop)
		<-stopped
		t.job.End(ctx, failure)
		running.Add(-1)
	}
	return nil
}
