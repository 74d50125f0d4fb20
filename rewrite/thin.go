package rewrite

import "sluice/sqltext"

// tokenizeThinly is tokenize without the later rows of a VALUES list that hold only constants,
// and without the later items of an integerList.
func tokenizeThinly(text string, mode sqltext.Mode) *tokens {
	t, lexer := newTokens(text, mode), sqltext.NewLexer(text, mode)
	rows, list := false, integerList{}
	for !t.full() && t.add(lexer.Next()) {
		token := t.list[len(t.list)-1].Token
		switch end := list.end(&lexer, token); {
		case end > token.End():
			if t.lists == nil {
				t.lists = map[int]string{}
			}
			t.lists[token.Pos] = text[token.Pos:end]
		case t.open >= 0:
		case token.IsAny("VALUES", "VALUE") && t.at(0).IsAny("INSERT", "REPLACE"):
			rows = true
		case token.Is(")") && rows:
			lexer.SkipConstantRows()
		}
	}
	return t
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
