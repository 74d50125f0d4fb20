package rewrite

// A PolicyView is what a request's session knows of the access policies.
type PolicyView struct{}

// Policing says how the policies bore on a statement.
type Policing struct {
	// Tables are the protected tables that it reaches, as database.table.
	Tables  []string
	Version int64
}

// A PolicyAction changes a policy, or the user that a session acts as.
type PolicyAction struct{}

// Describe implements Action.
func (*PolicyAction) Describe() string { return "" }

func planPolicyStatement(*Request, string) (Plan, bool) { return Plan{}, false }

// police holds the statement of p to the policies. It reports true if the plan
// that it returns is final: a refusal, a question, or that of a rewritten text.
func police(_ *Request, p Plan) (Plan, bool) { return p, false }

// filters reports whether a policy hides rows or values of a table from the user.
func (r *Request) filters(_, _ string) (bool, error) { return false, nil }
