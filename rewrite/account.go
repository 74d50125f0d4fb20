package rewrite

import (
	"strings"

	"sluice/sqltext"
)

// checkAccount refuses a statement, starting at token i, that would change the
// session's backend account or show its password's hash. Other users share it.
func checkAccount(r *Request, t *tokens, i int) error {
	own := false
	switch {
	case t.at(i).Is("PASSWORD") && (t.at(i-1).Is("SET") || t.at(i-1).Is(",") && r.Mode.Dialect == sqltext.MariaDB) && t.inSet(i):
		own = !t.at(i+1).Is("FOR") || namesAccount(r, t, i+2)
	case t.match(i, "SET", "DEFAULT", "ROLE"):
		target := t.find(i, "FOR", "TO", ";")
		own = t.ends(target) || namesAccount(r, t, target)
	case t.match(i, "SHOW", "CREATE", "USER"):
		own = t.ends(i+3) || namesAccount(r, t, i+3)
	case t.at(i).IsAny("ALTER", "DROP", "RENAME", "REPLACE") && t.at(i+1).Is("USER") && (i == 0 || t.at(i-1).IsAny(starters...)):
		own = namesAccount(r, t, i+2)
	case t.at(i).IsAny("GRANT", "REVOKE") && (i == 0 || t.at(i-1).IsAny(starters...)):
		own = namesAccount(r, t, t.find(i, "TO", "FROM"))
	}
	if own {
		return Refusef(Denied, "other users share this session's backend account, so it cannot be changed or shown through Sluice; "+
			"the password of user %s is set in Sluice's configuration", r.User.Name)
	}
	return nil
}

// starters are the words after which a statement can begin inside another.
var starters = []string{";", ")", ":", "OR", "FOR", "DO", "THEN", "ELSE", "BEGIN", "ATOMIC", "LOOP", "REPEAT", "WITH", "ROW", "SQL", "DETERMINISTIC"}

// inSet reports whether token i is in a SET statement, and not in an UPDATE or INSERT.
func (t *tokens) inSet(i int) bool {
	for n := i - 1; n >= 0 && t.parent(i) < 0; n-- {
		if t.parent(n) < 0 && t.keyword(n, "SET", "SELECT", "UPDATE", "BY", "DECLARE", ";") && !t.at(n-1).IsAny("CHARACTER", "CHAR") {
			return t.at(n).Is("SET") && (n == 0 || t.at(n-1).IsAny(starters...))
		}
	}
	return false
}

// namesAccount reports whether the session's account is named from token i to the end of its statement.
func namesAccount(r *Request, t *tokens, i int) bool {
	for ; i < len(t.list) && !t.at(i).Is(";"); i++ {
		if t.at(i).Is("CURRENT_USER") || t.match(i, "USER", "(") || t.value(i) == r.Account && !t.at(i-1).IsAny("@", "BY") {
			return true
		}
	}
	return false
}

// showGrants answers a request for the session's own grants. They are those of
// the backend account, told as the Sluice user's, and without MariaDB's password hash.
func showGrants(r *Request, t *tokens) ([]sqltext.Edit, error) {
	own := t.ends(2) || t.at(2).Is("FOR") && (namesAccount(r, t, 3) || t.value(3) == r.User.Name)
	if !own || t.has("USING") {
		return nil, nil
	}
	lines, err := r.column(AccountGrants, "")
	if err != nil {
		return nil, err
	}
	d, rows := r.Mode.Dialect, make([][]string, len(lines))
	for n, line := range lines {
		grant := tokenize(line, sqltext.Mode{Dialect: d, Session: sqltext.NewSession("", "utf8mb4")})
		if to := grant.find(0, "TO", "FROM", "FOR"); grant.value(to+1) == r.Account {
			option := ""
			if i := grant.find(to, "WITH"); grant.at(i + 2).Is("OPTION") {
				option = " " + grant.source(span{i, i + 3})
			}
			line = strings.TrimSpace(line[:grant.at(to).End()]) + " " + d.QuoteName(r.User.Name) + "@`%`" + option
		}
		rows[n] = []string{line}
	}
	return []sqltext.Edit{{End: len(t.text), Text: selectRows(d, []string{"Grants for " + r.User.Name + "@%"}, rows)}}, nil
}
