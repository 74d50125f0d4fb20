package rewrite

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sluice/config"
	"sluice/policies"
	"sluice/sqltext"
)

// PolicyRules are the policies as they bear on one user, with the plans that have been made under them.
type PolicyRules struct {
	*PolicyMap
	user *config.User
	// stamp is unlike that of any other PolicyRules.
	stamp uint64
	// tables has those on which the user is filtered.
	tables map[policies.Name]*tableRule
	// filtered means that there is one, and looksUp that a policy of one reads another table.
	filtered, looksUp bool

	mu     sync.RWMutex
	shapes map[string]*shapePlan
	// size is about how many bytes shapes holds.
	size int
}

// A tableRule is what a user may see of a table. The expressions have the user's name, roles and attributes in them.
type tableRule struct {
	rows, masks []policies.Policy
	// trusted means that the user may write to it all the same.
	trusted, looksUp bool
}

func (t *tableRule) all() []policies.Policy { return slices.Concat(t.rows, t.masks) }

// stamps numbers rules and kept plans.
var stamps atomic.Uint64

func newPolicyRules(m *PolicyMap, user *config.User) *PolicyRules {
	u := &PolicyRules{PolicyMap: m, user: user, stamp: stamps.Add(1), tables: map[policies.Name]*tableRule{}}
	for name, list := range m.protected {
		rule := &tableRule{trusted: true}
		for _, p := range list {
			if !Filters(p, m.mode, user) {
				continue
			}
			if p.Expression = personalize(p.Expression, m.mode, user); p.Column == "" {
				rule.rows = append(rule.rows, p)
			} else {
				rule.masks = append(rule.masks, p)
			}
			q, _, _ := readPolicy(p, m.mode, m.nesting)
			rule.trusted, rule.looksUp = rule.trusted && p.Trusted, rule.looksUp || len(q.subqueries)+len(q.sources) > 0
		}
		if len(rule.all()) > 0 {
			u.tables[name], u.filtered, u.looksUp = rule, true, u.looksUp || rule.looksUp
		}
	}
	return u
}

// Filters reports whether a policy may hide anything from a user: whether it takes a row to tell that it does not.
func Filters(p policies.Policy, mode sqltext.Mode, user *config.User) bool {
	mode = storedMode(mode)
	q := newQueryText(tokenize(personalize(p.Expression, mode, user), mode), "", 0)
	if p.Column == "" {
		return q.fold(q.all()) != isTrue
	}
	return !q.isColumn(q.all(), p)
}

// Filtered reports whether the user is on any table. The rules may be nil.
func (u *PolicyRules) Filtered() bool { return u != nil && u.filtered }

// hides reports whether a cause keeps something from the user.
func (u *PolicyRules) hides(c *reachCause) bool {
	return c.unseen != "" && u.filtered || u.tables[c.table] != nil
}

// readPolicy reads a policy's expression. top is the block of the names that are outside any subquery.
func readPolicy(p policies.Policy, mode sqltext.Mode, nesting int) (q *queryText, top *queryBlock, construct string) {
	q = newQueryText(tokenize(p.Expression, mode), p.Subject.Database, nesting)
	top = &queryBlock{text: q}
	return q, top, q.attempt(func() { q.readExpression(q.all(), top) })
}

// readView reads a view's query.
func readView(r policies.Relation, mode sqltext.Mode, nesting int) (q *queryText, query *queryExpr, construct string) {
	t := tokenize(r.Text, mode)
	if mode.Dialect == sqltext.ClickHouse {
		t = tokenize(r.Text[t.at(t.query()+1).Pos:t.at(viewEnd(t)-1).End()], mode)
	} else {
		t = tokenize(portable(t, span{0, len(t.list)}), mode)
	}
	q = newQueryText(t, r.Database, nesting)
	construct = q.attempt(func() { query = q.readQuery(q.all(), queryBlock{nested: true}) })
	return q, query, construct
}

func viewEnd(t *tokens) int {
	if end := len(t.list) - 2; t.at(end).Is("COMMENT") && t.at(end+1).Kind == sqltext.String && end > t.query()+1 {
		return end
	}
	return len(t.list)
}

// portable returns tokens as text that means the same in every session, and has no comments.
func portable(t *tokens, s span) string {
	var out strings.Builder
	d := t.mode.Dialect
	for i := s.from; i < s.to; i++ {
		token, before := t.at(i), t.at(i-1)
		if i > s.from && before.End() < token.Pos {
			out.WriteByte(' ')
		}
		switch {
		case d == sqltext.ClickHouse:
		case token.Kind == sqltext.Name:
			token.Text = d.QuoteName(t.value(i))
		case token.Kind == sqltext.String:
			token.Text = portableString(d, t.value(i))
			if (before.Kind == sqltext.Word && before.Text[0] == '_' || before.Is("SEPARATOR")) && token.Text[0] == '_' { // it has its own introducer, or takes none
				token.Text = token.Text[strings.IndexByte(token.Text, ' '):]
			} else if token.Text[0] == '_' {
				token.Text = " " + token.Text
			}
		}
		out.WriteString(token.Text)
	}
	return strings.TrimSpace(out.String())
}

func portableString(d sqltext.Dialect, text string) string {
	if d == sqltext.ClickHouse || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '\\' }) {
		return d.Quote(text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

// personalize puts values in the place of CURRENT_USER(), ENABLED_ROLE('r') and USER_ATTRIBUTE('k').
func personalize(expression string, mode sqltext.Mode, user *config.User) string {
	q := newQueryText(tokenize(expression, mode), "", 0)
	for i := range q.list {
		end, value := q.after(i+1), "NULL"
		argument, given := "", false
		if q.isCall(i) {
			argument, given = q.constantString(q.inside(i + 1))
		}
		switch {
		case q.keyword(i, "CURRENT_USER") && !q.isCall(i):
			end = i + 1
			fallthrough
		case q.isCall(i) && q.at(i).IsAny("CURRENT_USER", "currentUser"):
			value = portableString(mode.Dialect, user.Name)
		case given && q.at(i).Is("ENABLED_ROLE"):
			value = map[bool]string{true: "TRUE", false: "FALSE"}[slices.Contains(user.Roles, argument)]
		case given && q.at(i).Is("USER_ATTRIBUTE"):
			if text, set := user.Attributes[argument]; set {
				value = portableString(mode.Dialect, text)
			}
		default:
			continue
		}
		if i > 0 && q.touches(i-1) && !q.at(i-1).Is("(") {
			value = " " + value
		}
		if end < len(q.list) && q.touches(end-1) && q.at(end).Kind != sqltext.Symbol {
			value += " "
		}
		q.edits = append(q.edits, q.replace(span{i, end}, value))
	}
	return sqltext.Splice(expression, q.edits)
}
