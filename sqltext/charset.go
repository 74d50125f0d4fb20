package sqltext

// A charset is a group of MySQL character sets that treat bytes above 127 alike.
type charset uint8

const (
	// otherCharset is safe inside quotes. Outside them, which bytes are letters
	// and which are spaces differs from one character set to the next.
	otherCharset charset = iota
	unicode
	latin1
	// In these three, the second byte of a character may look like \ or `.
	gbk
	big5
	sjis
)

var charsets = map[string]charset{
	"utf8": unicode, "utf8mb3": unicode, "utf8mb4": unicode, "latin1": latin1,
	"gbk": gbk, "gb18030": gbk, "big5": big5, "sjis": sjis, "cp932": sjis,
}

const latin1Space = 0xA0

// width returns 2 if text starts with a two-byte character of gbk, big5 or sjis, else 1.
func (c charset) width(text string) int {
	if len(text) < 2 {
		return 1
	}
	lead, trail := text[0], text[1]
	low := 0x40 <= trail && trail <= 0x7E
	switch {
	case c == gbk && 0x81 <= lead && lead <= 0xFE && (low || 0x80 <= trail && trail <= 0xFE),
		c == big5 && 0xA1 <= lead && lead <= 0xF9 && (low || 0xA1 <= trail && trail <= 0xFE),
		c == sjis && (0x81 <= lead && lead <= 0x9F || 0xE0 <= lead && lead <= 0xFC) && (low || 0x80 <= trail && trail <= 0xFC):
		return 2
	}
	return 1
}
