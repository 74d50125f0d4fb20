package rewrite

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"sluice/sqltext"
)

// A phrase reads one of the statements about external data, from left to right.
type phrase struct {
	*tokens
	r *Request
	i int
	// format is the FORMAT clause that ended a ClickHouse statement.
	format string
}

// newPhrase leaves out the semicolons and the FORMAT clause at the end of text.
func newPhrase(r *Request, text string) (*phrase, error) {
	p := &phrase{tokens: tokenize(text, r.Mode), r: r}
	n := len(p.list)
	switch {
	case p.full():
		return nil, errTooManyTokens
	case p.at(n-1).Kind == sqltext.Unsure && r.Mode.Dialect != sqltext.ClickHouse:
		return nil, r.unsure()
	}
	for p.at(n - 1).Is(";") {
		n--
	}
	if r.Mode.Dialect == sqltext.ClickHouse && p.keyword(n-2, "FORMAT") && p.at(n-1).Kind == sqltext.Word && (p.endsOperand(n-3) || p.at(n-3).Is("*")) {
		p.format, n = " FORMAT "+p.at(n-1).Text, n-2
	}
	p.list = p.list[:n]
	return p, nil
}

func (p *phrase) next() sqltext.Token { return p.at(p.i) }
func (p *phrase) ended() bool         { return p.i >= len(p.list) }

// accept moves past the keywords or symbols if all of them come next.
func (p *phrase) accept(texts ...string) bool {
	found := p.match(p.i, texts...)
	if found {
		p.i += len(texts)
	}
	return found
}

// acceptAny moves past one of the keywords.
func (p *phrase) acceptAny(words ...string) bool {
	found := p.next().IsAny(words...)
	if found {
		p.i++
	}
	return found
}

// rest returns the text from here on.
func (p *phrase) rest() string {
	if p.ended() {
		return ""
	}
	return p.source(span{p.i, len(p.list)})
}

// expected is the error for what comes next. It quotes no string, since that may be a key.
func (p *phrase) expected(what string) error {
	found := "a string"
	switch token := p.next(); token.Kind {
	case sqltext.End:
		found = "the end of the statement"
	case sqltext.Unclosed, sqltext.Unsure:
		found = `a quote or a comment that does not end; a backslash is written '\\'`
	case sqltext.Word, sqltext.Symbol, sqltext.Number:
		found = token.Text[:min(len(token.Text), 64)]
	case sqltext.Name:
		found = "a quoted name"
	}
	return Refusef(Invalid, "expected %s, and found %s", what, found)
}

// end fails unless the statement ends here.
func (p *phrase) end() error {
	if !p.ended() {
		return p.expected("the end of the statement")
	}
	return nil
}

// nameAt reads a name, or a parameter that stands for one, and returns the token after it.
func (p *phrase) nameAt(i int) (name string, after int, ok bool) {
	if p.r.Mode.Dialect == sqltext.ClickHouse && p.isParameter(i) && p.at(i+3).Is("Identifier") {
		name, ok = (&analysis{Request: p.r, tokens: p.tokens}).parameter(i)
		return name, p.after(i), ok
	}
	return p.value(i), i + 1, p.at(i).IsName()
}

// A tableWords is a table's name as it is written. The database may be empty.
type tableWords struct {
	database, name string
	span
}

func (p *phrase) tableAt(i int) (w tableWords, ok bool) {
	w.from = i
	if w.name, w.to, ok = p.nameAt(i); ok && p.at(w.to).Is(".") {
		w.database = w.name
		w.name, w.to, ok = p.nameAt(w.to + 1)
	}
	return w, ok
}

// table moves past a table's name.
func (p *phrase) table() (tableWords, error) {
	w, ok := p.tableAt(p.i)
	if !ok {
		return w, p.expected("a table's name")
	}
	p.i = w.to
	return w, nil
}

// bracket moves past a list in brackets, and returns its parts.
func (p *phrase) bracket(what string) ([]span, error) {
	if !p.next().Is("(") || p.closer(p.i) >= len(p.list) {
		return nil, p.expected(what + " in brackets")
	}
	parts := p.split(span{p.i + 1, p.closer(p.i)})
	p.i = p.after(p.i)
	return parts, nil
}

// names moves past a list of names in brackets.
func (p *phrase) names() ([]string, error) {
	parts, err := p.bracket("columns")
	names := make([]string, len(parts))
	for i, part := range parts {
		if names[i] = p.value(part.from); !p.at(part.from).IsName() || part.size() > 1 {
			if p.i = part.from; part.size() > 1 {
				p.i++
			}
			return nil, p.expected("only the names of columns")
		}
	}
	return names, err
}

// constant moves past a string, a number, TRUE, FALSE or a parameter, and returns its value.
func (p *phrase) constant() (string, bool) {
	token, second := p.next(), p.at(p.i+1)
	switch {
	case token.Kind == sqltext.String, token.Kind == sqltext.Number, token.IsAny("TRUE", "FALSE"):
		p.i++
		return p.mode.Value(token), true
	case token.Is("?") && p.r.Prepared: // each execution is planned with its own values
		p.i++
		return "", true
	case token.IsAny("-", "+") && second.Kind == sqltext.Number:
		p.i += 2
		return token.Text + second.Text, true
	case token.IsAny("DATE", "TIMESTAMP") && second.Kind == sqltext.String:
		p.i += 2
		return p.mode.Value(second), true
	case token.IsAny("_utf8mb4", "_binary") && second.Is("X") && p.at(p.i+2).Kind == sqltext.String: // as a parameter is spelt
		p.i += 3
		value, err := hex.DecodeString(p.value(p.i - 1))
		return string(value), err == nil
	case p.r.Mode.Dialect == sqltext.ClickHouse && p.isParameter(p.i):
		start := p.i
		p.i = p.after(start)
		return (&analysis{Request: p.r, tokens: p.tokens}).parameter(start)
	}
	return "", false
}

// text moves past a constant, which what describes.
func (p *phrase) text(what string) (string, error) {
	start := p.i
	value, ok := p.constant()
	if !ok {
		p.i = start
		return "", p.expected(what + " as a constant")
	}
	return value, nil
}

var markEscape = regexp.MustCompile(`(?s)''|\\[0-7]{1,3}|\\x[0-9A-Fa-f]{2}|\\.`)

// mark moves past a delimiter or its like. Vertica, Hive and the backends disagree on backslashes, so
// \t, \n, \r, \\, \', \001 and \x01 are escapes, with an E before the string or without, and \N is itself.
func (p *phrase) mark(what string) (string, error) {
	if p.next().Is("E") && p.at(p.i+1).Kind == sqltext.String {
		p.i++
	}
	token := p.next()
	if token.Kind != sqltext.String || token.Text[0] != '\'' {
		return p.text(what)
	}
	p.i++
	return markEscape.ReplaceAllStringFunc(token.Text[1:len(token.Text)-1], func(escape string) string {
		if n := strings.IndexByte(`tnr\'"`, escape[1]); n >= 0 {
			return "\t\n\r\\'\""[n : n+1]
		} else if code, err := strconv.ParseUint("0"+escape[1:], 0, 8); err == nil {
			return string([]byte{byte(code)})
		}
		return escape
	}), nil
}

// number moves past a whole number.
func (p *phrase) number(what string) (int, error) {
	start := p.i
	text, _ := p.constant()
	n, err := strconv.Atoi(text)
	if (err != nil || n < 0) && !p.at(start).Is("?") {
		p.i = start
		return 0, p.expected(what + " as a whole number")
	}
	return n, nil
}
