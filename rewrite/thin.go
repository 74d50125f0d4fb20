package rewrite

import "sluice/sqltext"

// tokenizeThinly is tokenize without what a rowList and an integerList skip.
func tokenizeThinly(text string, mode sqltext.Mode) *tokens {
	t, lexer := newTokens(text, mode), sqltext.NewLexer(text, mode)
	rows, list := rowList{}, integerList{}
	for !t.full() && t.add(lexer.Next()) {
		token := t.list[len(t.list)-1].Token
		rows.end(&lexer, token)
		if end := list.end(&lexer, token); end > token.End() {
			if t.lists == nil {
				t.lists = map[int]string{}
			}
			t.lists[token.Pos] = text[token.Pos:end]
		}
	}
	return t
}

// A rowList finds the rows of INSERT ... VALUES among tokens. No plan depends on those after the first that hold only constants.
type rowList struct {
	stage rowStage
	depth int
	// qualified means that a dot has just gone by, after which even a reserved word is a name.
	qualified bool
}

type rowStage uint8

const (
	atVerb rowStage = iota
	beforeRows
	amongRows
	pastRows
)

// end must be shown each token, and returns where it ends. For the end of a row,
// it has the lexer skip the rows of constants that follow, and returns where they end.
func (l *rowList) end(lexer *sqltext.Lexer, token sqltext.Token) int {
	if l.stage == pastRows {
		return token.End()
	}
	qualified := l.qualified
	switch l.qualified = token.Is("."); {
	case l.stage == atVerb:
		if l.stage = pastRows; token.IsAny("INSERT", "REPLACE") {
			l.stage = beforeRows
		}
	case token.Is("("):
		l.depth++
	case token.Is(")"):
		if l.depth--; l.depth == 0 && l.stage == amongRows {
			_, end := lexer.SkipConstantRows()
			return end
		}
	case l.depth > 0, token.Is(","), qualified:
	case token.IsAny(".", "PARTITION"): // any VALUE so far was a name
		l.stage = beforeRows
	case token.IsAny("VALUES", "VALUE"):
		l.stage = amongRows
	case l.stage == amongRows, token.IsAny("SELECT", "WITH", "FROM", "SET"):
		l.stage = pastRows
	}
	return token.End()
}

// An integerList finds IN (1, 2, 3) among tokens, so that its first item can stand for all of them.
// Lists of keys are long, and of any length, and no plan depends on their later items.
type integerList struct {
	// seen is how many tokens of IN ( have just gone by.
	seen int
}

// end must be shown each token, and returns where it ends. For the first item of a list,
// it has the lexer skip the integers that follow, and returns where they end.
func (l *integerList) end(lexer *sqltext.Lexer, token sqltext.Token) int {
	seen := l.seen
	switch l.seen = 0; {
	case token.Is("IN"):
		l.seen = 1
	case seen == 1 && token.Is("("):
		l.seen = 2
	case seen == 2 && (classOf(token) == smallInteger || classOf(token) == wholeNumber):
		return lexer.SkipIntegers()
	}
	return token.End()
}
