// Package bridge turns what a MySQL client says into ClickHouse SQL, and keeps
// the state that such a client expects of its session. It does no I/O.
//
// Text is read by MySQL's rules for quotes, escapes and comments, because those
// are the rules by which drivers write parameters into it. Every string and
// name is then quoted afresh, so ClickHouse finds the same tokens.
package bridge

import (
	"strings"

	"sluice/sqltext"
)

// A node is a token, or a pair of brackets with what they hold.
type node struct {
	kind sqltext.Kind
	// text is the value of a string or a quoted name, and the opening bracket of a pair.
	text string
	// gap is the space and comments before it.
	gap string
	// pos and end are its place in the client's text.
	pos, end int
	inner    []node
}

// The kinds of node that are no token.
const (
	// group is a pair of brackets, or a CASE.
	group = sqltext.Unsure + 1 + iota
	// verbatim is an operand in ClickHouse SQL.
	verbatim
	// doubleQuoted is a string, unless it stands where only a name can.
	doubleQuoted
)

func sql(text string) node { return node{kind: verbatim, text: text, gap: " "} }

func (n node) is(texts ...string) bool {
	return sqltext.Token{Kind: n.kind, Text: n.text}.IsAny(texts...)
}
func (n node) isName() bool   { return n.kind == sqltext.Word || n.kind == sqltext.Name }
func (n node) isString() bool { return n.kind == sqltext.String || n.kind == doubleQuoted }
func (n node) isNull() bool   { return n.is("NULL") || n.kind == verbatim && n.text == "NULL" }
func (n node) isParens() bool { return n.kind == group && n.text == "(" }

// nodes are a run at one depth.
type nodes []node

// at returns a node. Outside the run it is End.
func (l nodes) at(i int) node {
	if i < 0 || i >= len(l) {
		return node{}
	}
	return l[i]
}

// match reports whether the keywords or symbols stand from i on.
func (l nodes) match(i int, texts ...string) bool {
	for n, text := range texts {
		if !l.at(i + n).is(text) {
			return false
		}
	}
	return true
}

// keyword reports whether node i is one of the words, and not part of a longer name.
func (l nodes) keyword(i int, words ...string) bool {
	return l.at(i).is(words...) && !l.at(i-1).is(".", "@") && !l.at(i+1).is(".")
}

// find returns the first of the keywords from i on, or the end of the run.
func (l nodes) find(i int, words ...string) int {
	for i < len(l) && !l.keyword(i, words...) {
		i++
	}
	return min(i, len(l))
}

// split cuts the run at its commas.
func (l nodes) split() (parts []nodes) {
	from := 0
	for i := range len(l) + 1 {
		if i == len(l) || l[i].is(",") {
			parts, from = append(parts, l[from:i:i]), i+1
		}
	}
	return parts
}

// walk visits each node at every depth, with the run that holds it.
func (l nodes) walk(visit func(run nodes, i int)) {
	for i := range l {
		visit(l, i)
		nodes(l[i].inner).walk(visit)
	}
}

var closers = map[string]string{"(": ")", "[": "]", "{": "}"}

// String returns the run as ClickHouse SQL.
func (l nodes) String() string {
	var out strings.Builder
	l.write(&out)
	return strings.TrimSpace(out.String())
}

func (l nodes) write(out *strings.Builder) {
	for _, n := range l {
		text := n.text
		if n.isString() {
			text = quote(text)
		} else if n.kind == sqltext.Name {
			text = quoteName(text)
		}
		if out.WriteString(n.gap); n.gap == "" && fuses(out.String(), text) {
			out.WriteByte(' ')
		}
		if out.WriteString(text); n.kind == group {
			nodes(n.inner).write(out)
			out.WriteString(closers[n.text])
		}
	}
}

// fuses reports whether ClickHouse would read the end of one text and the start of the next as one token, or as a comment.
func fuses(before, after string) bool {
	if before == "" || after == "" {
		return false
	}
	switch a, b := before[len(before)-1], after[0]; a {
	case '-', '\'', '`':
		return b == a
	case '/':
		return b == '/' || b == '*'
	case 'x', 'X', 'b', 'B':
		return b == '\'' || isWordByte(b)
	default:
		return isWordByte(a) && isWordByte(b)
	}
}

func isWordByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func quote(text string) string     { return sqltext.ClickHouse.Quote(text) }
func quoteName(text string) string { return sqltext.ClickHouse.QuoteName(text) }
