package sqltext

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A LiteralKind is the type of a Literal, and says how its text is spelt.
type LiteralKind uint8

// The kinds of literal.
const (
	NullLiteral     LiteralKind = iota
	IntegerLiteral              // -12
	FloatLiteral                // -1.2e+01
	DecimalLiteral              // -1.20
	TextLiteral                 // in the client's character set
	BytesLiteral                // anything
	DateLiteral                 // 2024-02-29
	DateTimeLiteral             // 2024-02-29 13:00:00, perhaps with a fraction
	TimeLiteral                 // -838:00:00, perhaps with a fraction
)

// A Literal is the value of a statement's parameter. Whoever makes a number checks its text.
type Literal struct {
	Kind LiteralKind
	Text string
}

// Spell returns SQL that stands for the value, with its type.
func (d Dialect) Spell(l Literal) string {
	if l.Kind == TextLiteral && !utf8.ValidString(l.Text) { // some drivers call every string text
		l.Kind = BytesLiteral
	}
	switch l.Kind {
	case NullLiteral:
		return "NULL"
	case IntegerLiteral, FloatLiteral:
		return l.Text
	case TextLiteral:
		return d.Quote(l.Text)
	}
	if d != ClickHouse {
		switch l.Kind {
		case DecimalLiteral:
			return l.Text
		case BytesLiteral:
			return "_binary X'" + hex.EncodeToString([]byte(l.Text)) + "'"
		}
		keyword := map[LiteralKind]string{DateLiteral: "DATE", DateTimeLiteral: "TIMESTAMP", TimeLiteral: "TIME"}[l.Kind]
		return keyword + " " + ClickHouse.Quote(l.Text) // it holds nothing to escape
	}
	_, fraction, _ := strings.Cut(l.Text, ".")
	switch quoted := d.Quote(l.Text); l.Kind {
	case DecimalLiteral: // a bare 1.2 would be a float
		return fmt.Sprintf("CAST(%s, 'Decimal(%d, %d)')", quoted, min(76, max(18, len(l.Text))), len(fraction))
	case DateLiteral:
		return "toDate32(" + quoted + ")"
	case DateTimeLiteral:
		return fmt.Sprintf("toDateTime64(%s, %d)", quoted, len(fraction))
	default:
		return quoted
	}
}

// Marks returns the offsets of the ? marks in a prepared statement.
func Marks(text string, mode Mode) []int {
	var marks []int
	lexer := NewLexer(text, mode)
	for token := lexer.Next(); token.Kind != End; token = lexer.Next() {
		if token.Is("?") {
			marks = append(marks, token.Pos)
		}
	}
	return marks
}

// Fill writes each value over its mark. Spaces keep it apart from its
// neighbors: 1-? with -1 must not open a comment.
func (d Dialect) Fill(text string, marks []int, values []Literal) string {
	edits := make([]Edit, len(marks))
	for i, mark := range marks {
		edits[i] = Edit{mark, mark + 1, " " + d.Spell(values[i]) + " "}
	}
	return Splice(text, edits)
}
