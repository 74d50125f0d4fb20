package proxy

import (
	"context"

	"sluice/rewrite"
)

func (s *session) actOnSessions(context.Context, *rewrite.SessionAction) (outcome, error) {
	return outcome{}, nil
}
