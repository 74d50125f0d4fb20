package proxy

import (
	"context"

	"sluice/rewrite"
)

// externalKeeping is a target's share of the external tables.
type externalKeeping struct{}

// externalState is a session's.
type externalState struct{}

func (t *target) openExternal() {}

// recoverTransfers finishes or undoes the writes of gateways that have died, until ctx ends.
func (g *Gateway) recoverTransfers(context.Context) {}

func (s *session) viewExternal(context.Context, *rewrite.Request) error { return nil }

func (s *session) resolveExternal(context.Context, rewrite.Need) ([][]string, error) { return nil, nil }

// transferKeeping is what all transfers of the process share.
type transferKeeping struct{}
