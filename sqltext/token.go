// Package sqltext reads SQL as the backend's own lexer does, and writes text
// that the backend reads back as meant. It knows no grammar.
package sqltext

import "strings"

// A Kind is a class of token.
type Kind uint8

// The kinds of token. Whitespace and comments yield none.
const (
	End    Kind = iota
	Word        // a keyword or a bare name
	Name        // a quoted name
	String      // a string in any of the dialect's spellings
	Number
	Symbol // one byte of punctuation
	// Unclosed is a quote or comment that runs to the end of the text.
	Unclosed
	// Unsure is the rest of a text whose meaning the Mode does not settle.
	Unsure
)

// A Token is a piece of a statement.
type Token struct {
	Kind Kind
	// Text is the token as written, and Pos its offset in the statement.
	Text string
	Pos  int
}

// End returns the offset just past the token.
func (t Token) End() int { return t.Pos + len(t.Text) }

// Is reports whether the token is the given keyword, in any letter case, or
// the given symbol.
func (t Token) Is(text string) bool {
	return len(t.Text) == len(text) && (t.Kind == Word || t.Kind == Symbol) && strings.EqualFold(t.Text, text)
}

// IsAny reports whether Is holds for one of the texts.
func (t Token) IsAny(texts ...string) bool {
	for _, text := range texts {
		if t.Is(text) {
			return true
		}
	}
	return false
}

// IsName reports whether the token can name something.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Name }

// A Dialect is a family of servers that read SQL alike.
type Dialect uint8

// The dialects.
const (
	ClickHouse Dialect = iota
	MySQL
	MariaDB
)

// A Mode is all that decides how a server splits text into tokens.
type Mode struct {
	Dialect Dialect
	// Version decides which of MySQL's /*!80000 ... */ comments run: 8.4.2 is 80402.
	Version int
	// Session is nil while unknown. Most text means the same under every
	// session's settings; the lexer yields Unsure where it does not.
	Session *Session
}

// A Session holds the settings of a MySQL connection that change how it reads text.
type Session struct {
	ansiQuotes, noBackslashEscapes, bracketNames bool
	charset                                      charset
	// Odd is a mode under which ordinary expressions have another meaning, if one is set.
	Odd string
}

// Key tells the mode from others of the same server.
func (m Mode) Key() byte {
	s := m.Session
	if s == nil {
		return 0xFF
	}
	bits := byte(s.charset)
	for _, set := range [...]bool{s.ansiQuotes, s.noBackslashEscapes, s.bracketNames, s.Odd != ""} {
		if bits <<= 1; set {
			bits++
		}
	}
	return bits
}

// Unicode reports whether the session's text is in UTF-8.
func (s *Session) Unicode() bool { return s.charset == unicode }

// NewSession interprets the values of sql_mode and character_set_client.
func NewSession(sqlMode, characterSet string) *Session {
	s := &Session{charset: charsets[characterSet]}
	for mode := range strings.SplitSeq(sqlMode, ",") {
		s.ansiQuotes = s.ansiQuotes || mode == "ANSI_QUOTES"
		s.noBackslashEscapes = s.noBackslashEscapes || mode == "NO_BACKSLASH_ESCAPES"
		s.bracketNames = s.bracketNames || mode == "MSSQL"
		switch mode {
		case "HIGH_NOT_PRECEDENCE", "ORACLE", "EMPTY_STRING_IS_NULL", "PAD_CHAR_TO_FULL_LENGTH":
			s.Odd = mode
		}
	}
	return s
}
