package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"sluice/sqltext"
)

// A statement that was meant to give Sluice keys, and is mistyped, must not go on to the backend.
// That would log it, and ClickHouse shows its last errors to everyone who shares the account.

var (
	errStraySetting = Refusef(Invalid, "the statement was not sent to the backend, because it holds a key that is meant for Sluice; "+
		"write ALTER SESSION SET AWSAuth='id:secret' or SELECT AWS_SET_CONFIG('name', value) by itself")
	errStrayProperty = Refusef(Invalid, "the statement was not sent to the backend, because it has the property accesskey; "+
		"an external table is made by plain CREATE TABLE or CREATE EXTERNAL TABLE, and takes no keys")

	keySetting  = regexp.MustCompile(`(?i)^aws_?(auth|secret|session_?token)$`)
	keyFunction = regexp.MustCompile(`(?i)^aws_?set_?config`)
)

// checkStrayKeys looks at a statement that is not one of Sluice's.
func checkStrayKeys(r *Request, verb sqltext.Token, text string) error {
	head := text[:min(len(text), verb.Pos+headReach)]
	switch {
	case verb.IsAny("INSERT", "REPLACE"):
	case mayNameKey(head) && tokenize(head, r.Mode).strayKey() >= 0:
		return errStraySetting
	case verb.IsAny("CREATE", "ALTER") && strings.Contains(strings.ToLower(text), "accesskey") && tokenize(text, r.Mode).hasKeyProperty():
		return errStrayProperty
	}
	return nil
}

// mayNameKey rules out an ordinary statement without allocating. It looks for aws by its rarest letter.
func mayNameKey(text string) bool {
	for _, w := range [...]byte{'w', 'W'} {
		for i := strings.IndexByte(text, w); i >= 0; {
			if i > 0 && i+2 < len(text) && text[i-1]|0x20 == 'a' && text[i+1]|0x20 == 's' {
				rest := strings.TrimPrefix(text[i+2:], "_")
				if len(rest) > 1 && (strings.EqualFold(rest[:2], "au") || strings.EqualFold(rest[:2], "se")) {
					return true
				}
			}
			next := strings.IndexByte(text[i+1:], w)
			if i += next + 1; next < 0 {
				break
			}
		}
	}
	return false
}

// strayKey returns the name of a parameter or a function that is given a session's key, or -1. A column or a variable may have such a name.
func (t *tokens) strayKey() int {
	verb := t.at(0)
	sets := verb.Is("SET") && !t.at(1).Is("STATEMENT") || t.at(2).Is("SET") && !verb.IsAny("UPDATE", "INSERT", "REPLACE") ||
		verb.Is("ALTER") && t.at(1).IsAny("SET", "DATABASE", "USER") || t.holds("ALTER", "SESSION")
	for i, token := range t.list {
		switch next := t.at(i + 1); {
		case !token.IsName(), t.at(i-1).Is("@") && !t.at(i-2).Is("@"), t.at(i - 1).Is("FOR"):
		case next.Is("(") && (t.at(i+2).Kind == sqltext.String || t.at(i+2).Is("?")) && keyFunction.MatchString(t.value(i)),
			sets && t.parent(i) < 0 && (next.IsAny("=", ":", "TO") || next.Kind == sqltext.String) && keySetting.MatchString(t.value(i)):
			return i
		}
	}
	return -1
}

func (t *tokens) hasKeyProperty() bool {
	i := t.find(0, "TABLE_PROPERTIES", "TBLPROPERTIES")
	return !t.has("WHERE") && slices.ContainsFunc(t.list[i:], func(each token) bool {
		return each.Kind != sqltext.Word && strings.Contains(strings.ToLower(each.Text), "accesskey")
	})
}
