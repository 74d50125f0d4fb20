package proxy

import (
	"context"
	"sync/atomic"
	"time"

	"sluice/audit"
	"sluice/rewrite"
)

// longStatement is when an audited statement gets a line before its end, which the gateway may not live to see.
const longStatement = 5 * time.Second

var epoch = time.Now()

// uptime reads one clock, where time.Now reads two.
func uptime() time.Duration { return time.Since(epoch) }

// tracing is a client's share in following its statements.
type tracing struct {
	// began is the uptime at the start of its last statement.
	began atomic.Int64
	// unannounced is an audited statement that is running, and has no line yet.
	unannounced atomic.Pointer[audit.Series]
	repeats     repeats
}

// age is the time since the start of the last statement.
func (t *tracing) age() time.Duration { return uptime() - time.Duration(t.began.Load()) }

// A trace follows a statement for the audit log and the metrics. Any goroutine may end it.
type trace struct {
	client *client
	began  time.Duration
	// series is nil unless the statement is audited.
	series *audit.Series
	// acting is set for one of Sluice's own statements, which ends on its session's goroutine.
	acting *session
}

// begin comes before a plan is carried out, which an error forbids. It keeps neither text nor plan.
func (s *session) begin(text string, plan *rewrite.Plan) (trace, error) {
	t := trace{client: s.origin, began: uptime()}
	t.client.began.Store(int64(t.began))
	if plan.Kind == rewrite.Act {
		t.acting = s
	} else if s.connectionID != 0 && plan.Effects.Has(rewrite.ChangesSession) {
		if kill, is := rewrite.ReadKill(plan.Statement, s.mode); is {
			defer s.followKill(kill)
		}
	}
	if s.gateway.config.Audit == "" {
		return t, nil
	}
	if t.series = s.seriesOf(text, plan); t.series == nil {
		return t, nil
	}
	if err := s.gateway.audit.Err(); err != nil {
		s.recordRefusal(text, err)
		return trace{}, err
	}
	t.client.unannounced.Store(t.series)
	return t, nil
}

// end records the rows that the statement read or wrote, or audit.UnknownRows, and its failure if any.
func (t trace) end(rows uint64, err error) {
	if t.client == nil {
		return
	}
	if t.acting != nil {
		t.acting.publish() // it may have switched roles
	}
	l := t.client.listener
	if l.meter == nil && t.series == nil {
		return
	}
	took := uptime() - t.began
	if l.meter != nil {
		l.meter.observe(rows, took, err)
	}
	if t.series == nil {
		return
	}
	t.client.unannounced.Store(nil)
	if log := l.target.gateway.audit; err == nil && folds(t.series.Event) {
		log.Fold(t.series, rows, took)
	} else {
		entry := t.series.Ran(rows, took, audit.OK)
		if err != nil {
			entry.Outcome, entry.Reason = failureOf(err)
		}
		log.Write(entry)
	}
}

// answered ends the trace of work that is done but for its answer, and returns one that records nothing.
func (t trace) answered(rows uint64) (none trace) { //nolint:unparam // it reads well as t = t.answered(rows)
	t.end(rows, nil)
	return none
}

// announceLongStatements runs until ctx ends.
func (p *process) announceLongStatements(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		for _, c := range p.clients.all() {
			if series := c.unannounced.Load(); series != nil && c.age() > longStatement && c.unannounced.CompareAndSwap(series, nil) {
				entry := series.Ran(audit.UnknownRows, c.age(), audit.Running)
				entry.Count = 0 // the line at its end counts it
				p.audit.Write(entry)
			}
		}
	}
}
