package sqltext

import (
	"encoding/binary"
	"strings"
)

// A Lexer yields the tokens of a text, and allocates nothing. A copy of it
// continues from the same place, which is how callers look ahead.
type Lexer struct {
	Mode
	text string
	pos  int
	last Token
	// running means inside a MySQL comment that the server runs as code.
	running bool
	// misses counts searches for a heredoc's end that found none.
	misses int
}

// NewLexer returns a Lexer at the start of text.
func NewLexer(text string, mode Mode) Lexer { return Lexer{Mode: mode, text: text} }

// Next returns the next token, and End from the end of the text on.
func (l *Lexer) Next() Token {
	kind, start := End, len(l.text)
	for l.pos < len(l.text) {
		if isSpace(l.text[l.pos]) {
			l.pos++
			continue
		}
		at := l.pos
		if l.Dialect == ClickHouse {
			kind = l.scanClickHouse()
		} else {
			kind = l.scanMySQL()
		}
		if kind != skipped {
			start = at
			break
		}
	}
	if kind == Unclosed || kind == Unsure {
		l.pos = len(l.text)
	}
	l.last = Token{kind, l.text[start:l.pos], start}
	return l.last
}

// Peek returns the next token without consuming it.
func (l *Lexer) Peek() Token {
	ahead := *l
	return ahead.Next()
}

// Accept consumes the given keywords or symbols if all of them come next.
func (l *Lexer) Accept(texts ...string) bool {
	ahead := *l
	for _, text := range texts {
		if !ahead.Next().Is(text) {
			return false
		}
	}
	*l = ahead
	return true
}

// skipped is what a scan returns for a comment or an unusual space.
const skipped = End

// at returns the byte n places ahead, or 0 past the end.
func (l *Lexer) at(n int) byte {
	if l.pos+n < len(l.text) {
		return l.text[l.pos+n]
	}
	return 0
}

func (l *Lexer) skipWhile(class func(byte) bool) {
	for l.pos < len(l.text) && class(l.text[l.pos]) {
		l.pos++
	}
}

// skipPlain moves on, eight bytes at a time, over ASCII that is neither the quote nor a backslash.
func (l *Lexer) skipPlain(quote byte) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	rest := l.text[l.pos:]
	for ; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64([]byte(rest[:8]))
		// Taking one from a byte sets its high bit if the byte was zero.
		if (word|((word^ones*uint64(quote))-ones)|((word^ones*'\\')-ones))&highs != 0 {
			break
		}
	}
	l.pos = len(l.text) - len(rest)
}

// skipPast moves beyond the next closer, and returns kind, or Unclosed if there is none.
func (l *Lexer) skipPast(closer string, kind Kind) Kind {
	n := strings.Index(l.text[l.pos:], closer)
	if n < 0 {
		return Unclosed
	}
	l.pos += n + len(closer)
	return kind
}

func (l *Lexer) skipLine() Kind {
	if l.skipPast("\n", skipped) == Unclosed {
		l.pos = len(l.text)
	}
	return skipped
}

// skipComment moves past a /* comment, inside which others may open to the given depth.
func (l *Lexer) skipComment(maxDepth int) Kind {
	l.pos += 2
	for depth := 1; l.pos < len(l.text); {
		switch {
		case l.at(0) == '*' && l.at(1) == '/':
			l.pos += 2
			if depth--; depth == 0 {
				return skipped
			}
		case l.at(0) == '/' && l.at(1) == '*' && depth < maxDepth:
			l.pos += 2
			depth++
		default:
			l.pos++
		}
	}
	return Unclosed
}

// skipFraction moves past what may follow a number's first digits: .5, e-3 or both.
func (l *Lexer) skipFraction(digit func(byte) bool) {
	if l.at(0) == '.' {
		l.pos++
		l.skipWhile(digit)
	}
	if l.at(0)|0x20 != 'e' {
		return
	}
	if n := 1; isDigit(l.at(n)) || (l.at(n) == '+' || l.at(n) == '-') && isDigit(l.at(n+1)) {
		l.pos += 2
		l.skipWhile(digit)
	}
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isAlnum(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' }
func isWord(c byte) bool  { return isAlnum(c) || c == '$' }
