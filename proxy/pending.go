package proxy

import (
	"context"

	"sluice/config"
	"sluice/rewrite"
)

func pendingDefines(*rewrite.Plan) bool { return false }

func (s *session) pendingBeginDefining(context.Context, *rewrite.Plan) (func(), error) {
	return func() {}, nil
}

type pendingMark struct{}

func (pendingMark) Takes(byte, []byte) bool { return true }

func pendingMarks(*rewrite.Plan) []pendingMark { return nil }

func (t *target) pendingFiltersAny(context.Context, *config.User) (bool, error) { return false, nil }
