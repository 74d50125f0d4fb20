package sqltext

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// Value returns what a word, quoted name or string stands for.
func (m Mode) Value(t Token) string {
	text := t.Text
	switch {
	case t.Kind != Name && t.Kind != String:
		return text
	case m.Dialect != ClickHouse:
		return m.unquoteMySQL(text[1:len(text)-1], text[len(text)-1], t.Kind)
	case text[0] == '$':
		tag := strings.IndexByte(text[1:], '$') + 2
		return text[tag : len(text)-tag]
	case text[0] >= 0x80:
		return text[len("‘") : len(text)-len("’")]
	case text[0]|0x20 == 'x':
		return decodeDigits(text[2:len(text)-1], 2, 16)
	case text[0]|0x20 == 'b':
		return decodeDigits(text[2:len(text)-1], 8, 2)
	}
	return unescapeClickHouse(text[1:len(text)-1], text[0])
}

// decodeDigits turns each group of digits into a byte. A short group comes first.
func decodeDigits(digits string, group, base int) string {
	var out []byte
	for digits != "" {
		n := (len(digits)-1)%group + 1
		b, _ := strconv.ParseUint(digits[:n], base, 8) // the server rejects a bad digit
		out, digits = append(out, byte(b)), digits[n:]
	}
	return string(out)
}

// ParameterValue returns what the text of a ClickHouse query parameter stands for.
func ParameterValue(text string) string { return unescapeClickHouse(text, '\\') }

func unescapeClickHouse(text string, quote byte) string {
	if !strings.Contains(text, `\`) && strings.IndexByte(text, quote) < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c != '\\' && c != quote || i+1 == len(text) {
			out = append(out, c)
			continue
		}
		i++
		switch c, n := text[i], strings.IndexByte("abefnrtv0", text[i]); {
		case n >= 0:
			out = append(out, "\a\b\x1b\f\n\r\t\v\x00"[n])
		case c == 'x' && i+2 < len(text):
			out = append(out, decodeDigits(text[i+1:i+3], 2, 16)...)
			i += 2
		case c == 'N':
		case c < ' ' || strings.IndexByte("\\'\"`=/", c) >= 0:
			out = append(out, c)
		default: // \% and the like keep the backslash
			out = append(out, '\\', c)
		}
	}
	return string(out)
}

func (m Mode) unquoteMySQL(text string, quote byte, kind Kind) string {
	session := m.Session
	if session == nil {
		session = &Session{}
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case i+1 == len(text):
		case session.charset.width(text[i:]) == 2:
			out = append(out, c)
			i++
			c = text[i]
		case c == quote:
			i++
		case c == '\\' && kind == String && !session.noBackslashEscapes:
			i++
			c = text[i]
			if n := strings.IndexByte("0bnrtZ", c); n >= 0 {
				c = "\x00\b\n\r\t\x1a"[n]
			} else if c == '%' || c == '_' {
				out = append(out, '\\')
			}
		}
		out = append(out, c)
	}
	return string(out)
}

var clickHouseEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "`", "\\`", "\n", `\n`, "\x00", `\0`)

// Quote returns text as a string literal. MySQL's is in hexadecimal, the one
// spelling that means the same under every sql_mode and character set.
func (d Dialect) Quote(text string) string {
	if d == ClickHouse {
		return "'" + clickHouseEscaper.Replace(text) + "'"
	}
	return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'"
}

// QuoteName returns text as a quoted name.
func (d Dialect) QuoteName(text string) string {
	if d == ClickHouse {
		return "`" + clickHouseEscaper.Replace(text) + "`"
	}
	return "`" + strings.ReplaceAll(text, "`", "``") + "`"
}

// QuotePlainly returns text between single quotes, for the places where MySQL
// takes no other spelling. The session must be known, and text be in UTF-8.
func (m Mode) QuotePlainly(text string) string {
	if !m.Session.noBackslashEscapes {
		text = strings.ReplaceAll(text, `\`, `\\`)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
