package rewrite

import "sluice/sqltext"

// An Action is a statement that Sluice carries out itself.
type Action interface {
	// Describe says what it would do, without any secret.
	Describe() string
}

// planOwn replaces p if its statement is one of Sluice's own, which the backend would not understand.
// Each planner gets the statement's first token, and a lexer that is past it.
func planOwn(r *Request, p *Plan) bool {
	lexer := sqltext.NewLexer(p.Statement, r.Mode)
	verb := lexer.Next()
	for _, plan := range [...]func(*Request, string, sqltext.Token, sqltext.Lexer) (Plan, bool){planPolicyStatement, planSessionStatement, planExternalStatement} {
		if own, is := plan(r, p.Statement, verb, lexer); is {
			own.Rest = p.Rest
			*p = own
			return true
		}
	}
	return false
}
