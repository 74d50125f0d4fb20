package rewrite

import (
	"fmt"
	"strconv"

	"sluice/sqltext"
)

// Sluice's session ids lie far above those that a MySQL server usually gives
// its connections, so that KILL can take both. They fit a signed 32-bit integer.
const (
	FirstSessionID = 2_000_000_000
	LastSessionID  = 1<<31 - 1
)

// A SessionAction lists sessions, or ends one.
type SessionAction struct {
	// Kill is nil for SHOW SESSIONS.
	Kill *Kill
	// format is the clause that follows SHOW SESSIONS, if any.
	format string
}

// A Kill ends a session, or just its running statement.
type Kill struct {
	ID        uint64
	QueryOnly bool
}

// Describe implements Action.
func (a *SessionAction) Describe() string {
	switch {
	case a.Kill == nil:
		return "answer: the sessions on this gateway that the user may see"
	case a.Kill.QueryOnly:
		return fmt.Sprintf("kill: the running statement of session %d", a.Kill.ID)
	}
	return fmt.Sprintf("kill: session %d", a.Kill.ID)
}

// maxListing keeps the answer to SHOW SESSIONS below ClickHouse's default limit on a statement.
const maxListing = 200 << 10

// List returns the answer to SHOW SESSIONS. If they do not all fit, a last row says how many are left out.
func (a *SessionAction) List(d sqltext.Dialect, rows [][]string) string {
	columns := []string{"id", "user", "login", "client", "protocol", "backend", "server", "server_id", "connected", "state", "seconds"}
	for i, size := 0, 0; i < len(rows); i++ {
		if size += len(selectRows(sqltext.ClickHouse, nil, rows[i:i+1])); size > maxListing {
			more := make([]string, len(columns))
			more[1] = fmt.Sprintf("(%d more)", len(rows)-i)
			rows = append(rows[:i], more)
			break
		}
	}
	return selectRows(d, columns, rows) + a.format
}

func planSessionStatement(r *Request, text string, verb sqltext.Token, lexer sqltext.Lexer) (Plan, bool) {
	switch {
	case verb.Is("SHOW") && lexer.Accept("SESSIONS"):
		action := &SessionAction{}
		if r.Mode.Dialect == sqltext.ClickHouse && lexer.Accept("FORMAT") && lexer.Peek().Kind == sqltext.Word {
			action.format = " FORMAT " + lexer.Next().Text
		}
		if !atEnd(lexer) {
			return settle(Plan{}, Refusef(Invalid, "SHOW SESSIONS takes nothing more, except a FORMAT on ClickHouse")), true
		}
		return Plan{Kind: Act, Statement: text, Action: action}, true
	case verb.Is("KILL"):
		return planKill(r, text)
	}
	return Plan{}, false
}

// planKill leaves to the backend a KILL that may be for one of its own connections.
func planKill(r *Request, text string) (Plan, bool) {
	kill, ok := ReadKill(text, r.Mode)
	if ok && r.Mode.Dialect != sqltext.ClickHouse {
		if kill.ID < FirstSessionID || kill.ID > LastSessionID {
			return Plan{}, false
		}
		owner, err := r.fact(SessionOwner, strconv.FormatUint(kill.ID, 10))
		if err != nil {
			return settle(Plan{}, err), true
		}
		ok = owner == ""
	}
	return Plan{Kind: Act, Statement: text, Action: &SessionAction{Kill: &kill}}, ok
}

// ReadKill reads KILL [CONNECTION | SESSION | QUERY] number, and reports whether the text is that.
func ReadKill(text string, mode sqltext.Mode) (kill Kill, ok bool) {
	lexer := sqltext.NewLexer(text, mode)
	if !lexer.Accept("KILL") {
		return kill, false
	}
	next := lexer.Next()
	if kill.QueryOnly = next.Is("QUERY"); next.IsAny("QUERY", "CONNECTION", "SESSION") {
		next = lexer.Next()
	}
	var err error
	kill.ID, err = strconv.ParseUint(next.Text, 10, 64)
	return kill, err == nil && (atEnd(lexer) || mode.Dialect == sqltext.ClickHouse && lexer.Peek().Is("FORMAT"))
}

func atEnd(lexer sqltext.Lexer) bool {
	next := lexer.Next()
	for next.Is(";") {
		next = lexer.Next()
	}
	return next.Kind == sqltext.End
}
