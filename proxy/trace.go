package proxy

import "sluice/rewrite"

// A trace follows a statement for the audit log and the metrics.
type trace struct{}

// begin comes before a plan is carried out, which an error forbids. The text may
// be borrowed: it is valid only during the call, and plan only until end.
func (s *session) begin(_ string, _ *rewrite.Plan) (trace, error) { return trace{}, nil }

// end records the rows that the statement read or wrote, and its failure if any.
func (trace) end(uint64, error) {}
