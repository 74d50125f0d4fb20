package rewrite

import "sluice/sqltext"

// statementEnd returns the offset of the semicolon that ends the first statement
// of a batch, or the length of text. It is not sure if that depends on the session.
//
// The backend never runs batches itself, so a mistake here is a syntax error
// there, and cannot carry a second statement past Sluice.
//
// A stored program has semicolons of its own. No statement outside one starts
// with END, so a program runs to the last such piece before the next program.
func statementEnd(text string, mode sqltext.Mode) (end int, sure bool) {
	lexer := sqltext.NewLexer(text, mode)
	program := startsProgram(lexer) || lexer.Peek().IsAny("IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR", "DECLARE")
	end, _, sure = nextPiece(&lexer)
	for last := end; program && sure && last < len(text) && !startsProgram(lexer); {
		var closes bool
		if last, closes, sure = nextPiece(&lexer); closes {
			end = last
		}
	}
	return end, sure
}

// nextPiece moves past a semicolon and returns its offset, and whether the text before it closes a block.
func nextPiece(lexer *sqltext.Lexer) (end int, closes, sure bool) {
	closes = lexer.Peek().IsAny("END", "UNTIL")
	for {
		switch token := lexer.Next(); {
		case token.Kind == sqltext.Unsure:
			return 0, false, false
		case token.Kind == sqltext.End, token.Is(";") && !lexer.InRunningComment():
			return token.Pos, closes, true
		}
	}
}

// startsProgram reports whether a definition of a program, or one of MariaDB's
// anonymous blocks, comes next. None of these can stand inside another.
func startsProgram(lexer sqltext.Lexer) bool {
	if lexer.Accept("BEGIN", "NOT", "ATOMIC") {
		return true
	}
	verb := lexer.Next()
	if !verb.IsAny("CREATE", "ALTER") {
		return false
	}
	lexer.Accept("OR", "REPLACE")
	if lexer.Accept("DEFINER", "=") {
		lexer.Next()
		if lexer.Accept("(", ")"); lexer.Accept("@") {
			for lexer.Next(); lexer.Peek().Kind == sqltext.Number || lexer.Accept("."); {
				lexer.Next() // the rest of a bare host, such as 10.0.0.1
			}
		}
	}
	lexer.Accept("AGGREGATE")
	kind := lexer.Next()
	if verb.Is("CREATE") {
		return kind.IsAny("PROCEDURE", "FUNCTION", "TRIGGER", "EVENT", "PACKAGE")
	}
	for token := kind; kind.Is("EVENT") && token.Kind != sqltext.End && !token.Is(";"); token = lexer.Next() {
		if token.Is("DO") {
			return true
		}
	}
	return false
}
