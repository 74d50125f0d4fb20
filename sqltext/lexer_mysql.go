package sqltext

func (l *Lexer) scanMySQL() Kind {
	switch c, next := l.at(0), l.at(1); {
	case isDigit(c) && !l.afterQualifier(), c == '.' && isDigit(next) && (!l.last.IsName() || l.last.End() < l.pos):
		return l.scanMySQLNumber()
	case isWord(c) || c >= 0x80:
		return l.scanMySQLWord()
	case c == '\'':
		return l.scanQuoted(c, String)
	case c == '`', c == '"' && l.Session != nil && l.Session.ansiQuotes:
		return l.scanQuoted(c, Name)
	case c == '"':
		return l.scanQuoted(c, String)
	case c == '[' && l.Dialect == MariaDB && l.Session == nil:
		return Unsure
	case c == '[' && l.Dialect == MariaDB && l.Session.bracketNames:
		return l.scanQuoted(']', Name)
	case c == '#':
		return l.skipLine()
	case c == '-' && next == '-' && l.at(2) >= 0x80 && (l.Session == nil || l.Session.charset != unicode):
		return Unsure // a comment only if that byte is a space or a control in this character set
	case c == '-' && next == '-' && (l.at(2) <= ' ' || l.at(2) == 0x7F):
		return l.skipLine()
	case c == '/' && next == '*':
		return l.scanMySQLComment()
	case c == '*' && next == '/' && l.running:
		l.pos += 2
		l.running = false
		return skipped
	}
	l.pos++
	return Symbol
}

// afterQualifier reports whether the dot of db.t comes just before; what follows is then a name.
func (l *Lexer) afterQualifier() bool { return l.last.Is(".") && l.last.End() == l.pos }

func (l *Lexer) scanMySQLNumber() Kind {
	l.skipWhile(isDigit)
	digits := l.pos
	l.skipFraction(isDigit)
	if l.pos == digits && (isWord(l.at(0)) || l.at(0) >= 0x80) {
		if l.scanMySQLWord() == Unsure {
			return Unsure
		}
		if l.pos > digits && l.text[digits] != latin1Space {
			return Word // such as 2fa, and 0x1F too
		}
		l.pos = digits
	}
	return Number
}

func (l *Lexer) scanMySQLWord() Kind {
	start := l.pos
	for {
		l.skipWhile(isWord)
		switch {
		case l.at(0) < 0x80:
			return Word
		case l.Session == nil || l.Session.charset == otherCharset:
			return Unsure
		case l.Session.charset == latin1 && l.at(0) == latin1Space:
			if l.pos > start {
				return Word
			}
			l.pos++
			return skipped
		}
		l.pos += l.Session.charset.width(l.text[l.pos:])
	}
}

// scanQuoted moves past a quoted run, in which a second quote escapes the first.
func (l *Lexer) scanQuoted(quote byte, kind Kind) Kind {
	known := l.Session != nil
	escapes := kind == String && (!known || !l.Session.noBackslashEscapes)
	l.pos++
	for l.skipPlain(quote); l.pos < len(l.text); l.pos++ {
		switch c := l.text[l.pos]; {
		case c == quote:
			if l.pos++; l.at(0) != quote {
				return kind
			}
		case c == '\\' && escapes:
			if l.pos++; !known && (l.at(0) == quote || l.at(0) >= 0x80) {
				return Unsure
			}
		case c < 0x80:
		case known:
			l.pos += l.Session.charset.width(l.text[l.pos:]) - 1
		case l.at(1) == '\\' || l.at(1) == quote && quote == '`':
			return Unsure
		}
	}
	return Unclosed
}

// scanMySQLComment skips a comment, or just the opening of one that the server runs.
func (l *Lexer) scanMySQLComment() Kind {
	n := len("/*!")
	mariaOnly := l.Dialect == MariaDB && l.at(2) == 'M' && l.at(3) == '!'
	if mariaOnly {
		n++
	} else if l.at(2) != '!' {
		return l.skipComment(1)
	}
	version, digits := 0, 0
	for ; digits < 6 && isDigit(l.at(n+digits)); digits++ {
		version = version*10 + int(l.at(n+digits)-'0')
	}
	switch {
	case digits < 5:
		version, digits = 0, 0
	case digits == 6 && l.Dialect == MySQL && (l.Version < 80034 || !isSpace(l.at(n+6))):
		version, digits = version/10, 5
	}
	// MariaDB leaves alone what is meant for MySQL 5.7 and later.
	if version > l.Version || l.Dialect == MariaDB && !mariaOnly && 50700 <= version && version <= 99999 {
		return l.skipComment(2)
	}
	l.pos += n + digits
	l.running = true
	return skipped
}

// InRunningComment reports whether the last token stood in a /*! ... */ comment.
func (l *Lexer) InRunningComment() bool { return l.running }
