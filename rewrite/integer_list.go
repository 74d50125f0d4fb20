package rewrite

import "sluice/sqltext"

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
