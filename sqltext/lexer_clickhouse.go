package sqltext

import (
	"math"
	"regexp"
	"strings"
)

// maxMisses keeps a text full of dollar signs from costing quadratic time.
const maxMisses = 32

func (l *Lexer) scanClickHouse() Kind {
	switch c, next := l.at(0), l.at(1); {
	case c == '\'':
		return l.scanEscaped(c, String)
	case c == '"', c == '`':
		return l.scanEscaped(c, Name)
	case next == '\'' && (c|0x20 == 'x' || c|0x20 == 'b'):
		l.pos += 2
		return l.skipPast("'", String)
	case isDigit(c):
		return l.scanClickHouseNumber()
	case c == '.' && isDigit(next) && !l.afterOperand():
		l.skipFraction(isGroupedDigit)
		return Number
	case c == '$':
		return l.scanHeredoc()
	case isWord(c):
		l.skipWhile(isWord)
		return Word
	case c == '-' && next == '-', c == '/' && next == '/', c == '#' && (next == ' ' || next == '!'):
		return l.skipLine()
	case c == '/' && next == '*':
		return l.skipComment(math.MaxInt)
	case c >= 0x80:
		return l.scanUnicode()
	}
	l.pos++
	return Symbol
}

// scanEscaped moves past a quoted run in which a backslash or a second quote escapes.
func (l *Lexer) scanEscaped(quote byte, kind Kind) Kind {
	for l.pos++; ; l.pos++ {
		start := l.pos
		if l.skipPast(string(quote), kind) == Unclosed {
			return Unclosed
		}
		inside := l.text[start : l.pos-1]
		if backslashes := len(inside) - len(strings.TrimRight(inside, `\`)); backslashes%2 == 1 {
			l.pos--
		} else if l.at(0) != quote {
			return kind
		}
	}
}

func isGroupedDigit(c byte) bool { return isDigit(c) || c == '_' }

// afterOperand reports whether a dot here selects a member, as in t.1.
func (l *Lexer) afterOperand() bool {
	return l.last.IsName() || l.last.Kind == Number || l.last.IsAny(")", "]")
}

// hexNumber is such as 0x1F, and 0x1.8p+3 too.
var hexNumber = regexp.MustCompile(`^0[xX][[:xdigit:]][[:xdigit:]_]*(\.[[:xdigit:]_]*)?([pP][-+]?[0-9_]*)?`)

func (l *Lexer) scanClickHouseNumber() Kind {
	if l.at(1)|0x20 == 'x' && !l.last.Is(".") {
		l.pos += len(hexNumber.FindString(l.text[l.pos:]))
	}
	l.skipWhile(isGroupedDigit)
	if !l.last.Is(".") {
		l.skipFraction(isGroupedDigit)
	}
	if !isAlnum(l.at(0)) {
		return Number
	}
	l.skipWhile(isAlnum) // a name may start with digits, but then holds no $
	return Word
}

// scanHeredoc reads $tag$text$tag$, or else a name that starts with $.
func (l *Lexer) scanHeredoc() Kind {
	start := l.pos
	if n := strings.IndexByte(l.text[start+1:], '$'); n >= 0 {
		tag := l.text[start : start+n+2]
		l.pos += len(tag)
		if l.skipPast(tag, String) == String {
			// Old servers take any tag, and new ones only letters and digits.
			if strings.IndexFunc(tag[1:n+1], func(r rune) bool { return r > 127 || !isAlnum(byte(r)) }) >= 0 {
				return Unsure
			}
			return String
		}
		if l.misses++; l.misses > maxMisses {
			return Unsure
		}
	}
	l.pos = start
	l.skipWhile(isWord)
	return Word
}

// scanUnicode reads typographic quotes and the minus sign. To the server any
// other character outside ASCII is a space or an error.
func (l *Lexer) scanUnicode() Kind {
	switch rest := l.text[l.pos:]; {
	case strings.HasPrefix(rest, "‘"):
		return l.skipPast("’", String)
	case strings.HasPrefix(rest, "“"):
		return l.skipPast("”", Name)
	case strings.HasPrefix(rest, "−"):
		l.pos += len("−")
		return Symbol
	}
	l.pos++
	return skipped
}
