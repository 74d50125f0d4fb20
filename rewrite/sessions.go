package rewrite

// A SessionAction lists or ends sessions.
type SessionAction struct{}

// Describe implements Action.
func (*SessionAction) Describe() string { return "" }

func planSessionStatement(*Request, string) (Plan, bool) { return Plan{}, false }
