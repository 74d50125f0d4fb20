package result

import (
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// A Charset is a character set that a client can use. ClickHouse's is UTF-8.
type Charset struct {
	// Collation is the one that columns of text report.
	Collation uint16
	// width is the most bytes of a character.
	width  uint32
	latin1 bool
}

// Charsets are those that the route supports. In none can a character hold the byte of a quote or a backslash.
var Charsets = map[string]Charset{
	"utf8mb4": {46, 4, false}, "utf8mb3": {83, 3, false}, "utf8": {83, 3, false},
	"ascii": {46, 4, false}, "binary": {46, 4, false}, "latin1": {47, 1, true},
}

// Decode returns a client's text in UTF-8.
func (c Charset) Decode(text string) string {
	if c.latin1 {
		text, _ = charmap.Windows1252.NewDecoder().String(text) // every byte has a meaning
	}
	return text
}

// Encode converts UTF-8 in place. As on MySQL, a character that the set lacks becomes a question mark.
func (c Charset) Encode(text []byte) []byte {
	if !c.latin1 {
		return text
	}
	out := text[:0]
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		b, ok := charmap.Windows1252.EncodeRune(r)
		if !ok {
			b = '?'
		}
		out, text = append(out, b), text[size:]
	}
	return out
}
