package rewrite

import (
	"strings"

	"sluice/sqltext"
)

// MaxShape is how much of a statement is recorded.
const MaxShape = 8 << 10

// AppendShape appends a statement without its comments and data, and with ? for
// each literal. It is quick, and tells statements apart; Recorded makes it fit to record.
func AppendShape(shape []byte, text string, mode sqltext.Mode) []byte {
	return appendShape(shape, text, mode, nil)
}

// appendShape shows visit each token that it leaves out.
func appendShape(shape []byte, text string, mode sqltext.Mode, visit func(sqltext.Token)) []byte {
	lexer := sqltext.NewLexer(text, mode)
	// Once a statement has been carried in sluice('...') a few times, the string is just a string.
	inserts, carriers, last := false, 0, sqltext.Token{}
	for start, rows, list, end := len(shape), (rowList{}), (integerList{}), 0; ; {
		token := lexer.Next()
		if len(shape) > start && token.Pos > end && token.Kind != sqltext.End {
			shape = append(shape, ' ')
		}
		// Statements that share a kept plan share a record, which must be true of them all.
		if end = list.end(&lexer, token); visit == nil {
			end = max(end, rows.end(&lexer, token))
		}
		switch {
		case token.Kind == sqltext.End:
			return shape
		case end > token.End() && token.Kind == sqltext.Number:
			shape = append(shape, "?, ..."...)
		case len(shape)-start+len(token.Text) > MaxShape && token.IsName(), len(shape)-start > MaxShape:
			return append(shape, "..."...)
		case end > token.End():
			shape = append(shape, "), ..."...)
		case token.Is("sluice") && last.Is("SELECT") && len(shape)-start == len("SELECT ") && carriers < maxCarriers:
			if ahead := lexer; ahead.Accept("(") && ahead.Peek().Kind == sqltext.String {
				lexer, shape, token = sqltext.NewLexer(mode.Value(ahead.Next()), mode), shape[:start], sqltext.Token{}
				carriers++
			}
			shape = append(shape, token.Text...)
		case token.Kind == sqltext.Word && !isBitString(token.Text), token.Kind == sqltext.Name, token.Kind == sqltext.Symbol:
			if shape = append(shape, token.Text...); inserts && last.Is("FORMAT") && token.IsName() {
				return shape // data follows
			}
			inserts = inserts || mode.Dialect == sqltext.ClickHouse && token.Is("INSERT")
		default:
			if shape = append(shape, '?'); visit != nil {
				visit(token)
			}
		}
		last = token
	}
}

// isBitString picks out the literals that MySQL's lexer takes for words.
func isBitString(word string) bool {
	return len(word) > 2 && word[0] == '0' && (word[1] == 'x' || word[1] == 'b')
}

// Recorded returns a shape without the secrets that can be written as names, as ClickHouse's s3() allows.
func Recorded(shape []byte, mode sqltext.Mode) string {
	return strings.ReplaceAll(Mask(string(shape), mode.Dialect), "'"+hidden+"'", "?")
}

// Strings returns the values of the strings that AppendShape leaves out, and of any text that it cannot read.
func Strings(text string, mode sqltext.Mode) []string {
	var values []string
	appendShape(nil, text, mode, func(token sqltext.Token) {
		switch token.Kind {
		case sqltext.String:
			values = append(values, mode.Value(token))
		case sqltext.Unclosed, sqltext.Unsure:
			values = append(values, token.Text)
		}
	})
	return values
}
