package bridge

import (
	"encoding/hex"
	"regexp"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/bridge/result"
	"sluice/sqltext"
)

// These lie far above what ClickHouse itself accepts by default. The rows of an INSERT count one by one.
const (
	maxNodes = 1 << 20
	maxDepth = 500
)

// A reader makes nodes of a client's text.
type reader struct {
	text    string
	lexer   sqltext.Lexer
	charset result.Charset
	// base is where the lexer's text starts, and done where the last token ended.
	base, done int
	// values are the parameters not yet used. With nil, a question mark is an operator.
	values []sqltext.Literal
	marks  int
	count  int
}

func newReader(text string, mode sqltext.Mode, charset result.Charset) *reader {
	return &reader{text: text, lexer: sqltext.NewLexer(text, mode), charset: charset}
}

// next returns the next node, or End.
func (r *reader) next() node {
	n := r.node(0)
	if n.is(")", "]", "}") {
		r.failAt(n.pos, "this bracket closes nothing")
	}
	return n
}

func (r *reader) node(depth int) node {
	if r.count++; r.count > maxNodes || depth > maxDepth {
		fail(gomysql.ER_TOO_HIGH_LEVEL_OF_NESTING_FOR_SELECT, "the statement has more than %d words and symbols, or brackets more than %d deep", maxNodes, maxDepth)
	}
	n := r.token()
	if !n.is("(", "[", "{") {
		return n
	}
	for n.kind = group; ; {
		switch inner := r.node(depth + 1); {
		case inner.is(closers[n.text]):
			n.end = inner.end
			return n
		case inner.kind == sqltext.End, inner.is(")", "]", "}", ";"):
			r.failAt(n.pos, "this bracket is not closed")
		default:
			n.inner = append(n.inner, inner)
		}
	}
}

func (r *reader) failAt(pos int, why string) {
	fail(gomysql.ER_PARSE_ERROR, "You have an error in your SQL syntax near '%.40s': %s", r.text[pos:], why)
}

var heredocTag = regexp.MustCompile(`^\$\w*\$`)

func (r *reader) token() node {
	t := r.lexer.Next()
	n := node{kind: t.Kind, text: t.Text, pos: r.base + t.Pos, end: r.base + t.End()}
	n.gap = r.gap(n.pos)
	switch {
	case t.Kind == sqltext.Unclosed, t.Kind == sqltext.Unsure:
		r.failAt(n.pos, "this quote or comment is not closed")
	case t.Kind == sqltext.String, t.Kind == sqltext.Name:
		if n.text = r.charset.Decode(r.lexer.Value(t)); t.Kind == sqltext.String && t.Text[0] == '"' {
			n.kind = doubleQuoted
		}
	case t.Is("?"):
		if r.marks++; len(r.values) > 0 {
			value := literal(r.values[0])
			if r.values[0].Kind == sqltext.TextLiteral {
				value.text = r.charset.Decode(value.text)
			}
			n.kind, n.text, n.gap, r.values = value.kind, value.text, n.gap+" ", r.values[1:]
		}
	case t.Kind != sqltext.Word:
	case t.Text[0] == '$' && heredocTag.MatchString(t.Text):
		r.heredoc(&n)
	case len(t.Text) == 1 || t.Text[0] == '_':
		r.introduced(&n)
	}
	if n.kind == sqltext.Word && strings.ContainsFunc(n.text, func(c rune) bool { return c > 127 || c == '$' }) {
		n.kind, n.text = sqltext.Name, r.charset.Decode(n.text)
	}
	r.done = n.end
	return n
}

func literal(value sqltext.Literal) node {
	switch value.Kind {
	case sqltext.TextLiteral, sqltext.BytesLiteral:
		return node{kind: sqltext.String, text: value.Text, gap: " "}
	case sqltext.IntegerLiteral:
		return node{kind: sqltext.Number, text: value.Text, gap: " "}
	}
	return sql(sqltext.ClickHouse.Spell(value))
}

// gap returns what stands before a token, if ClickHouse too would find nothing in it.
func (r *reader) gap(pos int) string {
	gap := r.text[r.done:pos]
	if strings.Trim(gap, " \t\r\n") == "" {
		return gap
	}
	lexer := sqltext.NewLexer(gap+"\n0", sqltext.Mode{})
	if t := lexer.Next(); t.Kind == sqltext.Number && t.Pos > len(gap) && !strings.Contains(gap, "/*!") {
		return " " + gap + "\n"
	}
	if strings.Contains(gap, "/*+") {
		r.failAt(r.done, "ClickHouse would not read this hint; move it away from other comments")
	}
	return " "
}

// heredoc reads ClickHouse's $$text$$.
func (r *reader) heredoc(n *node) {
	tag := heredocTag.FindString(n.text)
	body, _, closed := strings.Cut(r.text[n.pos+len(tag):], tag)
	if !closed {
		r.failAt(n.pos, "this quote is not closed")
	}
	n.kind, n.text, n.end = sqltext.String, r.charset.Decode(body), n.pos+len(body)+2*len(tag)
	r.base, r.lexer = n.end, sqltext.NewLexer(r.text[n.end:], r.lexer.Mode)
}

// introduced reads a string that starts with a word: X'00', b'1', N'a', _utf8mb4 'a' or _binary 0x00.
func (r *reader) introduced(n *node) {
	name := strings.ToLower(n.text)
	charset, named := result.Charsets[name[1:]]
	ahead := r.lexer
	t := ahead.Next()
	if named && t.Is("X") {
		name, t = "x", ahead.Next()
	} else if named && t.Kind == sqltext.Word && strings.HasPrefix(t.Text, "0x") {
		name, t = "x", sqltext.Token{Kind: sqltext.String, Text: "'" + t.Text[2:] + "'", Pos: t.Pos}
	}
	if t.Kind != sqltext.String || !named && (r.base+t.Pos != n.end || t.Text[0] != '\'' || !n.is("X", "B", "N")) {
		return
	}
	value := r.lexer.Value(t)
	switch name {
	case "x":
		decoded, err := hex.DecodeString(value)
		if value = string(decoded); err != nil {
			r.failAt(n.pos, "these are not pairs of hexadecimal digits")
		}
	case "b":
		if strings.Trim(value, "01") != "" {
			r.failAt(n.pos, "these are not bits")
		}
		value = sqltext.Mode{}.Value(sqltext.Token{Kind: sqltext.String, Text: "b'" + value + "'"})
	}
	n.kind, n.text, n.end, r.lexer = sqltext.String, charset.Decode(value), r.base+t.End(), ahead
}
