package sqltext

// Long statements are mostly lists of constants. These pass over them without making a token of each.

// SkipIntegers follows an item of a list. It consumes the items after it for as long as each
// is a plain integer of up to 18 digits, and returns where the last of them ends.
func (l *Lexer) SkipIntegers() int {
	const longest = 18
	text, end := l.text, l.pos
	for end < len(text) && text[end] == ',' {
		start := end + 1
		for start < len(text) && isSpace(text[start]) {
			start++
		}
		next := start
		for next < len(text) && isDigit(text[next]) {
			next++
		}
		if next == start || next-start > longest || next == len(text) || text[next] != ',' && text[next] != ')' {
			break
		}
		end = next
	}
	l.pos = end
	return end
}

// SkipConstantRows follows a row of VALUES. It consumes the rows after it for as long as each holds only constants.
// It returns where the comma before the last of them ends, or 0 if there are none, and where the lexer then is.
func (l *Lexer) SkipConstantRows() (lastComma, end int) {
	for ahead := *l; ahead.skipSymbol(','); {
		comma := ahead.pos
		if !ahead.skipSymbol('(') || !ahead.skipConstants() {
			break
		}
		*l, lastComma = ahead, comma
	}
	return lastComma, l.pos
}

func (l *Lexer) skipSymbol(symbol byte) bool {
	if l.at(0) == symbol {
		l.pos++
		return true
	}
	token := l.Next()
	return token.Kind == Symbol && token.Text[0] == symbol
}

// skipConstants consumes the rest of a row, and reports false if that holds anything else.
func (l *Lexer) skipConstants() bool {
	for {
		switch c := l.at(0); {
		case c == ',', c == ' ':
			l.pos++
		case isDigit(c) && l.skipPlainNumber():
		case c == '\'':
			if l.scanString() != String {
				return false
			}
		default:
			switch token := l.Next(); {
			case token.Kind == Symbol && token.Text[0] == ')':
				return true
			case token.Kind != Number && token.Kind != String && !token.IsAny("NULL", ",", "-", "TRUE", "FALSE", "_binary"):
				return false
			}
		}
	}
}

func (l *Lexer) scanString() Kind {
	if l.Dialect == ClickHouse {
		return l.scanEscaped('\'', String)
	}
	return l.scanQuoted('\'', String)
}

// skipPlainNumber consumes digits, with a point among them or not, if they end an item.
func (l *Lexer) skipPlainNumber() bool {
	text, end := l.text, l.pos
	for point := false; end < len(text) && (isDigit(text[end]) || text[end] == '.' && !point); end++ {
		point = point || text[end] == '.'
	}
	if end == len(text) || text[end] != ',' && text[end] != ')' {
		return false
	}
	l.pos = end
	return true
}
