package sqltext

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
)

var modes = map[string]Mode{
	"clickhouse": {},
	"unknown":    {Dialect: MySQL, Version: 80402},
	"mysql":      {MySQL, 80402, NewSession("STRICT_TRANS_TABLES", "utf8mb4")},
	"ansi":       {MySQL, 80402, NewSession("ANSI_QUOTES,NO_BACKSLASH_ESCAPES", "latin1")},
	"gbk":        {MySQL, 80402, NewSession("", "gbk")},
	"sjis":       {MySQL, 80402, NewSession("", "sjis")},
	"koi8":       {MySQL, 80402, NewSession("", "koi8r")},
	"mariadb":    {MariaDB, 101119, NewSession("MSSQL", "utf8mb4")},
}

func all(text string, mode Mode) []Token {
	var tokens []Token
	for lexer := NewLexer(text, mode); lexer.Peek().Kind != End; {
		tokens = append(tokens, lexer.Next())
	}
	return tokens
}

func TestTokens(t *testing.T) {
	for _, c := range []struct{ mode, text, want string }{
		{"clickhouse", `a/* /* */ b */"c\"d" 'e''\'' -- f`, `W:a N:c"d S:e''`},
		{"clickhouse", "a # b\nc #d // e\n#! f", "W:a W:c Y:# W:d"},
		{"clickhouse", "$$a'b$$ $x$ $$ $x$ a$b$ 1$c$d$c$", "S:a'b S: $$  W:a$b$ 0:1 S:d"},
		{"clickhouse", "$a b$ ' $a b$", "?:$a b$ ' $a b$"},
		{"clickhouse", "s3\u00a0(‘it's’ “n”)", "W:s3 Y:( S:it's N:n Y:)"},
		{"clickhouse", `x'7333' b'1100001' '\x73\N3\%\n'`, "S:s3 S:a S:s3\\%\n"},
		{"clickhouse", "t.1.a 1.5e-3 0x1p+0,1a +.5a$b$", "W:t Y:. 0:1 Y:. W:a 0:1.5e-3 0:0x1p+0 Y:, W:1a Y:+ 0:.5 W:a$b$"},
		{"clickhouse", `a 'b\'`, `W:a !:'b\'`},
		{"mysql", "a--b -- c\n#d\n/* /* */e", "W:a Y:- Y:- W:b W:e"},
		{"mysql", "/*!a*/ /*!80402 b */ /*!80403 c /* */ d */ /*M! e */ /*+ f */ /*!080000 g*/", "W:a W:b W:g"},
		{"mariadb", "/*M! a */ /*M!110000 b */ /*!80000 c */ /*!50600 d */ [e]]f]", "W:a W:d N:e]f"},
		{"mysql", "1e1KILL 1.FROM 2fa t.1a .5", "0:1e1 W:KILL 0:1. W:FROM W:2fa W:t Y:. W:1a 0:.5"},
		{"mysql", `'a\'b' "c\"" ` + "`d\\``` é", "S:a'b S:c\" N:d\\` W:é"},
		{"ansi", `'a\' "b\"` + " KILL\xa01\xa0", `S:a\ N:b\ W:KILL 0:1`},
		{"gbk", "'\x81\\' \x81`", "S:\x81\\ W:\x81`"},
		{"sjis", "'\xb1\\''", "S:\xb1'"},
		{"koi8", "'\xc1' \xc1", "S:\xc1 ?:\xc1"},
		{"unknown", `'é\\' 'a\n'`, `?:'é\\' 'a\n'`},
		{"unknown", `'a\\' 'é' 'b\'`, `S:a\ S:é ?:'b\'`},
	} {
		var got []string
		for _, token := range all(c.text, modes[c.mode]) {
			got = append(got, fmt.Sprintf("%c:%s", " WNS0Y!?"[token.Kind], modes[c.mode].Value(token)))
		}
		require.Equal(t, c.want, strings.Join(got, " "), "%s: %s", c.mode, c.text)
	}
}

func TestQuotedTextStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.SampledFrom([]byte("'\"`\\\n\x00 xN$-/*\xe2"))).Draw(t, "text"))
		for quoted, mode := range map[string]Mode{ClickHouse.Quote(text): {}, ClickHouse.QuoteName(text) + " ": {}, MySQL.QuoteName(text): modes["mysql"]} {
			tokens := all(quoted, mode)
			require.Len(t, tokens, 1)
			require.Equal(t, text, mode.Value(tokens[0]))
		}
	})
}

// What the lexer yields without knowing the session must be what it yields in every session.
func TestSureTokensHoldInEverySession(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.SampledFrom([]byte("''\"`\\\\ a1;-#/*!\n\x81\xa0\xe9"))).Draw(t, "text"))
		sure := all(text, modes["unknown"])
		for _, name := range []string{"mysql", "ansi", "gbk", "sjis", "koi8"} {
			known := all(text, modes[name])
			for i, token := range sure {
				if token.Kind != Unsure {
					require.Equal(t, token.Text, known[i].Text, name)
				}
			}
		}
	})
}

func TestLexerAllocatesNothing(t *testing.T) {
	for name, mode := range modes {
		require.Zero(t, testing.AllocsPerRun(10, func() {
			for lexer := NewLexer("SELECT /* c */ `a`, 'b''c', 1.5e3 FROM t -- d", mode); lexer.Peek().Kind != End; {
				lexer.Next()
			}
		}), name)
	}
}

func FuzzLexer(f *testing.F) {
	f.Add("SELECT 'a\\'', `b` /*!50000 1.5e3 */ $x$ y $x$ ‘z’ x'1f' -- \x81\\")
	f.Fuzz(func(t *testing.T, text string) {
		for _, mode := range modes {
			end := 0
			for _, token := range all(text, mode) {
				require.GreaterOrEqual(t, token.Pos, end)
				require.NotEmpty(t, token.Text)
				end = token.End()
				require.Equal(t, text[token.Pos:end], token.Text)
				require.LessOrEqual(t, len(mode.Value(token)), len(token.Text))
			}
		}
	})
}
