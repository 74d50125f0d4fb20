package rewrite

// An Action is a statement that Sluice carries out itself.
type Action interface {
	// Describe says what it would do, without any secret.
	Describe() string
}

// planOwn plans the statement of p if it is one of Sluice's own, which the backend would not understand.
func planOwn(r *Request, p Plan) (Plan, bool) {
	for _, plan := range [...]func(*Request, string) (Plan, bool){planPolicyStatement, planSessionStatement, planExternalStatement} {
		if own, is := plan(r, p.Statement); is {
			own.Rest = p.Rest
			return own, true
		}
	}
	return p, false
}
