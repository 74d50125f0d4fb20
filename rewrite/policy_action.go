package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// A PolicyVerb says what a PolicyAction does.
type PolicyVerb uint8

// The verbs.
const (
	CreatePolicy PolicyVerb = iota
	AlterPolicy
	DropPolicy
	ShowPolicies
	SetRole
)

// A PolicyAction changes or lists the policies, or changes the user that a session acts as.
type PolicyAction struct {
	Verb PolicyVerb
	// Policy has no Expression if ALTER keeps the old one.
	Policy policies.Policy
	// Role is the user to act as. With none it is the one who logged in.
	Role string
	// Suffix is ClickHouse's FORMAT or SETTINGS, for the answer.
	Suffix string
}

// Describe implements Action.
func (a *PolicyAction) Describe() string {
	p := a.Policy
	switch a.Verb {
	case ShowPolicies:
		return "show access policies"
	case SetRole:
		return "act as " + cmp.Or(a.Role, "the user who logged in")
	}
	text := fmt.Sprintf("%s the access policy on %s for %s", [...]string{"create", "alter", "drop"}[a.Verb], p.Name, PolicyTarget(p))
	if a.Verb == DropPolicy {
		return text
	}
	text += map[bool]string{true: ", enabled", false: ", disabled"}[p.Enabled] + map[bool]string{true: ", trusted"}[p.Trusted]
	if p.Expression != "" {
		text += ": " + p.Expression
	}
	return text
}

// PolicyTarget says what a policy is for.
func PolicyTarget(p policies.Policy) string {
	if p.Column == "" {
		return "rows"
	}
	return "column " + p.Column
}

// ManagesPolicies reports whether a text starts with a statement on access policies. Those are planned without the policies.
func ManagesPolicies(text string, mode sqltext.Mode) bool {
	lexer := sqltext.NewLexer(text, mode)
	return lexer.Next().IsAny("CREATE", "ALTER", "DROP", "SHOW") && lexer.Accept("ACCESS") && lexer.Peek().IsAny("POLICY", "POLICIES")
}

func planPolicyStatement(r *Request, text string, verb sqltext.Token, lexer sqltext.Lexer) (Plan, bool) {
	var action *PolicyAction
	var err error
	switch {
	case verb.Is("SET") && lexer.Accept("ROLE"):
		if action, err = readSetRole(r, lexer); action == nil && err == nil {
			return Plan{}, false
		}
	case !verb.IsAny("CREATE", "ALTER", "DROP", "SHOW") || !ManagesPolicies(text, r.Mode):
		return Plan{}, false
	case !r.User.IsAdmin():
		err = Refusef(Denied, "only a user with the role admin can manage access policies, and %s is not one", r.User.Name)
	case r.Mode.Dialect != sqltext.ClickHouse && r.Mode.Session == nil:
		err = Need{Fact: SessionMode}
	default:
		action, err = readPolicyStatement(r, newQueryText(tokenize(strings.Clone(text), r.Mode), "", 0))
	}
	p := Plan{Kind: Act, Statement: text, Action: action}
	if err == nil && action.Verb <= DropPolicy {
		p.Policing.Tables = []string{action.Policy.String()}
	}
	return settle(p, err), true
}

// readSetRole returns no action for a role that is the backend's to set.
func readSetRole(r *Request, lexer sqltext.Lexer) (*PolicyAction, error) {
	session, token := r.Policies.Session, lexer.Next()
	for lexer.Accept(";") {
		continue
	}
	if session == nil || lexer.Next().Kind != sqltext.End {
		return nil, nil
	}
	name, login := strings.Clone(r.Mode.Value(token)), session.Login
	switch {
	case slices.Contains(login.MayActAs, name):
		return &PolicyAction{Verb: SetRole, Role: name}, nil
	case (token.IsAny("DEFAULT", "NONE") || name == login.Name) && (len(login.MayActAs) > 0 || login.Name != r.User.Name):
		return &PolicyAction{Verb: SetRole}, nil
	case session.Users[name] != nil, len(login.MayActAs) > 0:
		return nil, Refusef(Denied, "user %s may not act as %s; that takes may_act_as in Sluice's configuration", login.Name, name)
	}
	return nil, nil
}

func readPolicyStatement(r *Request, q *queryText) (*PolicyAction, error) {
	all := q.all()
	if q.at(0).Is("SHOW") {
		if !q.ends(3) && (!q.clickHouse() || !q.at(3).IsAny("FORMAT", "SETTINGS") || q.has("(")) {
			return nil, Refusef(Invalid, "SHOW ACCESS POLICIES takes nothing more")
		}
		return &PolicyAction{Verb: ShowPolicies, Suffix: q.text[q.at(3).Pos:]}, nil
	}
	a := &PolicyAction{Verb: map[string]PolicyVerb{"CREATE": CreatePolicy, "ALTER": AlterPolicy, "DROP": DropPolicy}[strings.ToUpper(q.at(0).Text)]}
	malformed := func(what string) error {
		form := [...]string{"CREATE ACCESS POLICY ON table {FOR ROWS WHERE condition | FOR COLUMN name expression} [GRANT TRUSTED] {ENABLE | DISABLE}",
			"ALTER ACCESS POLICY ON table {FOR ROWS [WHERE condition] | FOR COLUMN name [expression]} [GRANT TRUSTED] {ENABLE | DISABLE}",
			"DROP ACCESS POLICY ON table FOR {ROWS | COLUMN name}"}[a.Verb]
		return Refusef(Invalid, "%s; the form is %s", what, form)
	}
	if q.clickHouse() && q.at(all.to-2).Is("FORMAT") && !q.at(all.to-1).IsAny("ENABLE", "DISABLE") { // which some drivers add
		all.to -= 2
	}
	p := &a.Policy
	parts, i := q.chain(4)
	switch {
	case !q.at(3).Is("ON") || len(parts) == 0 || len(parts) > 2 || slices.Contains(parts, anyName):
		return nil, malformed("the table's name is missing")
	case q.match(i, "FOR", "ROWS"):
		i += 2
	case q.match(i, "FOR", "COLUMN") && q.at(i+2).IsName():
		p.Column, i = q.value(i+2), i+3
	default:
		return nil, malformed("FOR ROWS or FOR COLUMN is missing")
	}
	if a.Verb != DropPolicy {
		if all.to--; all.to < i || !q.at(all.to).IsAny("ENABLE", "DISABLE") {
			return nil, malformed("ENABLE or DISABLE is missing at the end")
		}
		p.Enabled = q.at(all.to).Is("ENABLE")
		if p.Trusted = q.match(all.to-2, "GRANT", "TRUSTED"); p.Trusted {
			all.to -= 2
		}
	}
	expression := span{i, all.to}
	if where := q.at(i).Is("WHERE"); p.Column == "" && where {
		expression.from++
	} else if p.Column == "" && expression.size() > 0 && a.Verb != DropPolicy {
		return nil, malformed("WHERE is missing")
	}
	switch {
	case a.Verb == DropPolicy && all.to > i:
		return nil, malformed(q.at(i).Text + " is out of place")
	case expression.size() <= 0 && (a.Verb == CreatePolicy || expression.from > i):
		return nil, malformed("the expression is missing")
	}
	p.Expression, p.Table = portable(q.tokens, expression), parts[len(parts)-1]
	err := checkExpression(q, expression)
	if len(parts) == 2 {
		p.Database = parts[0]
	} else if err == nil {
		if p.Database, err = r.fact(CurrentDatabase, ""); err == nil && p.Database == "" {
			err = Refusef(Invalid, "no database is selected; write database.%s", p.Table)
		}
	}
	if err == nil && !q.clickHouse() && !r.Mode.Session.Unicode() && !isASCII(q.text) {
		err = Refusef(Unsupported, "a policy with characters outside ASCII must be sent in utf8mb4")
	}
	return a, err
}

// checkExpression refuses what would not mean the same in each statement that the policy goes into.
func checkExpression(q *queryText, s span) error {
	for i := s.from; i < s.to; i++ {
		switch token := q.at(i); {
		case token.Is("?") && !q.clickHouse(), q.isParameter(i):
			return Refusef(Invalid, "a policy cannot have parameters")
		case token.Is("@"):
			return Refusef(Invalid, "a policy cannot use variables, which its readers can set; use USER_ATTRIBUTE('name')")
		case q.match(i, "|", "|") && !q.clickHouse():
			return Refusef(Invalid, "what || means depends on each reader's sql_mode; write OR, or CONCAT()")
		case token.IsAny("ENABLED_ROLE", "USER_ATTRIBUTE") && q.isCall(i) && (q.at(i+2).Kind != sqltext.String || !q.at(i+3).Is(")")):
			return Refusef(Invalid, "%s() takes one string, written out", token.Text)
		}
	}
	return nil
}

// ShowPoliciesSQL returns the answer to SHOW ACCESS POLICIES.
func ShowPoliciesSQL(d sqltext.Dialect, set *policies.Set, suffix string) string {
	var rows [][]string
	for _, p := range set.Policies {
		rows = append(rows, []string{p.String(), map[bool]string{true: "Enabled", false: "Disabled"}[p.Enabled],
			map[bool]string{true: "Row Policy", false: "Column Policy"}[p.Column == ""], p.Expression, p.Column, fmt.Sprint(p.Trusted)})
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[4], b[4])) })
	return selectRows(d, []string{"table_name", "is_policy_enabled", "policy_type", "expression", "column_name", "trust_grants"}, rows) + " " + suffix
}
