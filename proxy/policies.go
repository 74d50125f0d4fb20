package proxy

import (
	"context"

	"sluice/rewrite"
)

// policyKeeping is a target's share of the access policies.
type policyKeeping struct{}

// policyState is a session's.
type policyState struct{}

func (t *target) openPolicies() {}

// viewPolicies fills in the policies' part of a request.
func (s *session) viewPolicies(context.Context, *rewrite.Request) error { return nil }

// policyStamp changes whenever a statement that the session has planned may need another plan.
func (s *session) policyStamp(context.Context) (uint64, error) { return 0, nil }

// forgetPolicyFacts is called when a statement may have changed the session's state.
func (s *session) forgetPolicyFacts() {}

// resetRole is called when a connection is reset.
func (s *session) resetRole() {}

func (s *session) actOnPolicies(context.Context, *rewrite.PolicyAction) (outcome, error) {
	return outcome{}, nil
}
