package proxy

import (
	"context"
	"errors"
	"io"

	"sluice/credentials"
	"sluice/external"
	"sluice/external/pushdown"
	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
	"sluice/rewrite"
)

// An outcome is the reply to a statement that Sluice has carried out itself.
type outcome struct {
	// rows is how many were written.
	rows     uint64
	info     string
	warnings []string
	// answer, if set, is a SELECT of constants that gives the statement's result.
	answer string
}

// A link is a route's way to its client's session on the backend, while Sluice works for one statement.
type link interface {
	// engine returns what moves the rows. It holds what it needs in t.
	engine(ctx context.Context, t *transfer) (external.Engine, error)
	// readOnly reports whether the backend would let the session change nothing.
	readOnly(ctx context.Context, t *transfer) (bool, error)
	// report tells the client how far a job has come.
	report(rows, bytes uint64)
	// later has drop called once the statement's reply has ended, and before the session's next statement.
	later(t *transfer, drop func(context.Context) error)
	// keep makes keys last beyond the statement, where the session by itself would not.
	keep(keys sessionKeys) error
}

// work does Sluice's own part of a plan for which Works holds, until ctx ends.
// Unless the outcome is the whole reply, it leaves in plan a statement to bind and send.
func (s *session) work(ctx context.Context, plan *rewrite.Plan, l link) (o outcome, whole bool, err error) {
	ctx, done := s.interruptible(ctx)
	defer done()
	switch action := plan.Action.(type) {
	case *rewrite.PolicyAction:
		o, err = s.actOnPolicies(ctx, action)
	case *rewrite.SessionAction:
		o, err = s.actOnSessions(ctx, action)
	default:
		o, err = s.transfer(ctx, plan, l, false)
	}
	if whole = plan.Kind == rewrite.Act && o.answer == ""; err == nil && o.answer != "" {
		plan.Answer(o.answer + plan.External.Format)
	}
	return o, whole, err
}

// transfer carries out a plan that is about external data. A rehearsal stages tables without rows.
func (s *session) transfer(ctx context.Context, plan *rewrite.Plan, l link, rehearsal bool) (o outcome, err error) {
	s.stepAside()
	t := &transfer{session: s, link: l, plan: plan, journal: s.gateway.journal(), rehearsal: rehearsal}
	if t.engine, err = l.engine(ctx, t); err != nil {
		t.release()
		return o, err
	}
	if plan.Kind == rewrite.Act {
		o, err = t.act(ctx)
	} else {
		err = t.fillReads(ctx, plan)
	}
	if err = t.explain(ctx, err); t.job != nil {
		t.endJob(ctx, err)
	}
	if err == nil && plan.Kind != rewrite.Act {
		if s.transfers.held = t; t.engine.Staged() {
			l.later(t, t.engine.Close)
		}
		return o, nil
	}
	defer t.release()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
	defer cancel()
	if t.engine.Close(ctx) != nil {
		l.later(t, t.engine.Close)
	}
	return o, err
}

// explain turns a transfer's error into one for its client, without any part of a key.
func (t *transfer) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	redact := func(text string) string {
		bytes := []byte(text)
		credentials.NewRedactor(t.sensitive).Redact(bytes)
		return string(bytes)
	}
	if refusal, ok := errors.AsType[*rewrite.Refusal](err); ok {
		return rewrite.Refusef(refusal.Cause, "%s", redact(refusal.Message))
	} else if own, ok := errors.AsType[*mysql.Error](err); ok {
		return own
	} else if x, ok := errors.AsType[*clickhouse.Exception](err); ok {
		if message, ours := pushdown.Explain(x.Message); ours {
			return rewrite.Refusef(rewrite.BadData, "%s", redact(message))
		}
		return &clickhouse.Exception{Code: x.Code, Message: redact(x.Message)}
	}
	// As a refusal it cannot be mistaken for the client's own connection ending.
	cause := rewrite.Unavailable
	if _, bad := errors.AsType[external.DataError](err); bad {
		cause = rewrite.BadData
	} else if errors.Is(err, context.Cause(ctx)) {
		cause = rewrite.Cancelled
	} else if errors.Is(err, io.ErrUnexpectedEOF) && t.job != nil {
		err = errors.New("a connection to the backend or the store was lost: " + err.Error())
	}
	return rewrite.Refusef(cause, "%s", redact(err.Error()))
}
