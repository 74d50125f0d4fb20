package proxy

import (
	"context"
	"fmt"

	"sluice/backend"
	"sluice/protocol/clickhouse"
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

// A link is the way to run statements in a client's session on the backend.
type link interface{}

// newNativeLink returns the link of an idle connection. Its statements get the settings and parameters of q.
func newNativeLink(_ *backend.NativeConn, _ *clickhouse.Query) link { return nil }

// work does Sluice's own part of a plan for which Works holds, until ctx ends.
// Unless the outcome is the whole reply, it leaves in plan a statement to bind and send.
func (s *session) work(ctx context.Context, plan *rewrite.Plan, _ link) (o outcome, whole bool, err error) {
	switch action := plan.Action.(type) {
	case *rewrite.PolicyAction:
		o, err = s.actOnPolicies(ctx, action)
	case *rewrite.SessionAction:
		o, err = s.actOnSessions(ctx, action)
	default:
		err = fmt.Errorf("no way to carry out %T", action)
	}
	if err == nil && o.answer != "" {
		plan.Answer(o.answer)
	}
	return o, o.answer == "", err
}
