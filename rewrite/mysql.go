package rewrite

import (
	"slices"
	"strings"

	"sluice/sqltext"
)

// trailing is what the server drops from the end of a text.
const trailing = "; \t\r\n"

// notable are the words without which no statement needs a closer look, however it is read.
var notable = []string{"KILL", "PREPARE", "EXECUTE", "PASSWORD", "USER", "ROLE", "GRANT", "REVOKE", "CREDENTIALS", "SLUICE"}

func planMySQL(r *Request) Plan {
	lexer := sqltext.NewLexer(r.Text, r.Mode)
	// These verbs can hold nothing that Sluice acts on, and leave the session as it is.
	plain := lexer.Next().IsAny("SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "COMMIT", "ROLLBACK") && !lexer.Accept("sluice", "(")

	p := Plan{Statement: r.Text}
	if i := strings.IndexByte(r.Text, ';'); r.Batch && i >= 0 && i < len(strings.TrimRight(r.Text, trailing)) {
		end, sure := statementEnd(r.Text, r.Mode)
		switch {
		case !sure:
			return settle(p, r.unsure())
		case r.Partial && end < len(r.Text):
			return Plan{Kind: ReadMore}
		case strings.Trim(r.Text[end:], trailing) != "":
			p.Statement, p.Rest = r.Text[:end], r.Text[end+1:]
		}
	}
	if r.Partial && !plain {
		return Plan{Kind: ReadMore}
	}
	switch {
	case planOwn(r, &p), police(r, &p):
		return p
	case plain:
		return withExternal(r, p)
	}
	return examineMySQL(r, p)
}

func (r *Request) unsure() error {
	if r.Mode.Session == nil {
		return Need{Fact: SessionMode}
	}
	return Refusef(Unsupported, "in this character set, Sluice can read characters outside ASCII only inside quotes; quote the name, or use utf8mb4")
}

func examineMySQL(r *Request, p Plan) Plan {
	lexer := sqltext.NewLexer(p.Statement, r.Mode)
	if !leavesSession(lexer) {
		p.Effects = ChangesSession
	}
	if upper := strings.ToUpper(p.Statement); !slices.ContainsFunc(notable, func(word string) bool { return strings.Contains(upper, word) }) {
		return withExternal(r, p)
	}
	t := tokenize(p.Statement, r.Mode)
	if text, ok := carried(t); ok {
		inner := planWithin(r, text)
		inner.Rest = p.Rest
		return inner
	}
	var err error
	switch {
	case t.full():
		err = errTooManyTokens
	case t.at(len(t.list)-1).Kind == sqltext.Unsure:
		err = r.unsure()
	case t.match(0, "SHOW", "CREDENTIALS") && t.ends(2):
		p.Edits = make([]sqltext.Edit, 1)
		p.Edits[0], err = showCredentials(r, t)
	case t.match(0, "SHOW", "GRANTS"):
		p.Edits, err = showGrants(r, t)
	default:
		if err = checkMySQL(r, t, &p); err == nil {
			return withExternal(r, p)
		}
	}
	return settle(p, err)
}

// leavesSession reports whether a statement is one of those that drivers send all the time, and that change nothing that Sluice follows.
func leavesSession(lexer sqltext.Lexer) bool {
	switch verb := lexer.Next(); {
	case verb.Is("BEGIN"):
		lexer.Accept("WORK")
		return atEnd(lexer) // else it opens a block, which under MariaDB's sql_mode ORACLE takes no NOT ATOMIC
	case !verb.Is("SET"):
		return verb.IsAny("SHOW", "START", "SAVEPOINT", "RELEASE")
	case lexer.Accept("autocommit", "="):
		lexer.Next()
		return lexer.Next().Kind == sqltext.End
	}
	lexer.Accept("SESSION")
	return lexer.Accept("TRANSACTION")
}

// checkMySQL looks at every depth, because a stored program holds statements too.
func checkMySQL(r *Request, t *tokens, p *Plan) (err error) {
	for i := 0; i < len(t.list) && err == nil; i++ {
		switch {
		case t.keyword(i, "KILL"):
			err = checkKill(r, t, i)
		case t.keyword(i, "PREPARE") && t.at(i+2).Is("FROM"):
			err = checkDynamic(r, t, i, i+3, p)
		case t.match(i, "EXECUTE", "IMMEDIATE") && r.Mode.Dialect == sqltext.MariaDB:
			err = checkDynamic(r, t, i, i+2, p)
		case t.keyword(i, "EXECUTE") && (i == 0 || t.at(i-1).IsAny(starters...)):
			err = checkExecute(r, t, i, p)
		case i == 1 && t.at(i).Is("PREPARE") && t.at(0).IsAny("DEALLOCATE", "DROP"):
			p.Policing.notes = &sessionNotes{name: strings.ToLower(strings.Clone(t.value(2)))}
		default:
			err = checkAccount(r, t, i)
		}
	}
	return err
}

// checkKill lets a user end their own sessions. The backend cannot tell them
// from those of others who share the account.
func checkKill(r *Request, t *tokens, kill int) error {
	if r.User.IsAdmin() {
		return nil
	}
	i := kill + 1
	for t.at(i).IsAny("HARD", "SOFT", "CONNECTION", "QUERY") {
		i++
	}
	switch {
	case kill == 0 && t.match(i, "CONNECTION_ID", "(", ")") && t.ends(i+3):
		return nil
	case kill > 0 || t.at(i).Kind != sqltext.Number || !t.ends(i+1):
		return Refusef(Denied, "user %s may use KILL only by itself, with the id of one of their sessions as a number", r.User.Name)
	}
	id := t.at(i).Text
	switch owner, err := r.fact(SessionOwner, id); {
	case err != nil:
		return err
	case owner == "":
		return Refusef(NoSuchSession, "Unknown thread id: %s", id)
	case owner != r.User.Name:
		return Refusef(NotOwner, "You are not owner of thread %s", id)
	}
	return nil
}
