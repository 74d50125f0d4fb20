package rewrite

import (
	"slices"

	"sluice/sqltext"
)

// maxTokens bounds the memory that looking closely at a statement takes.
const maxTokens = 2 << 20

// An analysis may look at each token this many times, and a million times more.
// That is far above real use, and keeps a statement built to be slow to linear time.
const (
	looksPerToken = 1000
	spareLooks    = 1 << 20
)

var (
	errTooManyTokens = Refusef(TooLarge, "the statement has more than %d words and symbols; send long lists as data", maxTokens)
	// errTooComplex is raised by panic, so that no check can go on with a wrong answer.
	errTooComplex = Refusef(TooLarge, "the statement is too deeply nested, or too repetitive, for Sluice to check; split it")
)

// tooComplex takes what recover returned, and raises any other panic again.
func tooComplex(cause any) bool {
	if cause != nil && cause != errTooComplex {
		panic(cause)
	}
	return cause != nil
}

// tokens is a statement that is being looked at closely.
type tokens struct {
	text string
	mode sqltext.Mode
	list []token
	// open is the innermost bracket that is not yet closed, or -1.
	open int
	// stray records a closing bracket that had nothing to close.
	stray bool
	looks int
	// lists holds, by the offset of its first item, all the items of an integerList that has been thinned.
	lists map[int]string
	// functions are the names of the backend's SQL functions.
	functions map[string]bool
}

type token struct {
	sqltext.Token
	// parent is the bracket that holds the token, or -1. For an opening bracket,
	// partner is the one that closes it, or 0.
	parent, partner int32
}

// A span is the tokens from an index up to another.
type span struct{ from, to int }

func (s span) size() int { return s.to - s.from }

func newTokens(text string, mode sqltext.Mode) *tokens {
	return &tokens{text: text, mode: mode, list: make([]token, 0, min(32, 1+len(text)/2)), open: -1}
}

// tokenize returns up to maxTokens of text.
func tokenize(text string, mode sqltext.Mode) *tokens {
	t, lexer := newTokens(text, mode), sqltext.NewLexer(text, mode)
	t.addAll(&lexer)
	return t
}

func (t *tokens) addAll(lexer *sqltext.Lexer) {
	for more := true; more && !t.full(); {
		more = t.add(lexer.Next())
	}
}

func (t *tokens) full() bool { return len(t.list) >= maxTokens }

// add appends a token, and returns false for End.
func (t *tokens) add(next sqltext.Token) bool {
	if next.Kind == sqltext.End {
		return false
	}
	if next.IsAny(")", "]", "}") {
		if t.open < 0 {
			t.stray = true
		} else {
			t.list[t.open].partner = int32(len(t.list))
			t.open = t.parent(t.open)
		}
	}
	t.list = append(t.list, token{Token: next, parent: int32(t.open)})
	if next.IsAny("(", "[", "{") {
		t.open = len(t.list) - 1
	}
	return true
}

// at returns a token. Outside the statement it is End.
func (t *tokens) at(i int) sqltext.Token {
	if t.looks++; t.looks > spareLooks+looksPerToken*len(t.list) {
		panic(errTooComplex)
	}
	if i < 0 || i >= len(t.list) {
		return sqltext.Token{Pos: len(t.text)}
	}
	return t.list[i].Token
}

func (t *tokens) value(i int) string { return t.mode.Value(t.at(i)) }
func (t *tokens) parent(i int) int   { return int(t.list[i].parent) }

// closer returns the bracket that closes the one at i, or the end of the statement.
func (t *tokens) closer(i int) int {
	if i < len(t.list) && t.list[i].partner > 0 {
		return int(t.list[i].partner)
	}
	return len(t.list)
}

// after returns the next token at the same depth.
func (t *tokens) after(i int) int {
	if t.at(i).IsAny("(", "[", "{") {
		return t.closer(i) + 1
	}
	return i + 1
}

// match reports whether the given keywords or symbols stand from i on.
func (t *tokens) match(i int, texts ...string) bool {
	for n, text := range texts {
		if !t.at(i + n).Is(text) {
			return false
		}
	}
	return true
}

// keyword reports whether token i is one of the words, and not part of a longer name.
func (t *tokens) keyword(i int, words ...string) bool {
	return t.at(i).IsAny(words...) && !t.at(i-1).IsAny(".", "@") && !t.at(i+1).Is(".")
}

// find returns the first of the keywords from i on at that depth, or the end of the statement.
func (t *tokens) find(i int, words ...string) int {
	for i < len(t.list) && !t.keyword(i, words...) {
		i = t.after(i)
	}
	return min(i, len(t.list))
}

// has reports whether one of the keywords or symbols stands anywhere.
func (t *tokens) has(words ...string) bool {
	return slices.ContainsFunc(t.list, func(each token) bool { return each.IsAny(words...) })
}

// holds reports whether the keywords stand together anywhere. The first of them may be a name somewhere else.
func (t *tokens) holds(texts ...string) bool {
	for i := range t.list {
		if t.match(i, texts...) {
			return true
		}
	}
	return false
}

// ends reports whether nothing but semicolons stands from i on.
func (t *tokens) ends(i int) bool {
	for t.at(i).Is(";") {
		i++
	}
	return i >= len(t.list)
}

// isCall reports whether token i is a name with a bracket after it.
func (t *tokens) isCall(i int) bool {
	return t.at(i).IsName() && t.at(i+1).Is("(") && !t.at(i-1).Is(".")
}

// arguments returns those of the call whose name is at i.
func (t *tokens) arguments(i int) []span {
	if !t.at(i + 1).Is("(") {
		return nil
	}
	return t.split(span{i + 2, t.closer(i + 1)})
}

// split cuts a span at its commas, and leaves out empty parts.
func (t *tokens) split(s span) []span {
	var parts []span
	for i, from := s.from, s.from; from < s.to; i = t.after(i) {
		if i >= s.to || t.at(i).Is(",") {
			if i > from {
				parts = append(parts, span{from, min(i, s.to)})
			}
			from = i + 1
		}
	}
	return parts
}

// replace returns the edit that puts text in the place of a span.
func (t *tokens) replace(s span, text string) sqltext.Edit {
	return sqltext.Edit{Pos: t.at(s.from).Pos, End: t.at(s.to - 1).End(), Text: text}
}

func (t *tokens) source(s span) string { return t.text[t.at(s.from).Pos:t.at(s.to-1).End()] }

func insertion(pos int, text string) sqltext.Edit {
	return sqltext.Edit{Pos: pos, End: pos, Text: text}
}
