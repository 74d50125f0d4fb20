package sqltext

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// restAfterRows skips the rows that follow a first one. It checks that those held only
// constants, and that the tokens after them are the same as without the skip.
func restAfterRows(t require.TestingT, rows string, mode Mode) string {
	text := ")" + rows
	lexer := NewLexer(text, mode)
	lexer.Next()
	_, end := lexer.SkipConstantRows()
	depth := 0
	for _, token := range all(text, mode)[1:] {
		switch {
		case token.End() > end:
			require.Equal(t, token, lexer.Next())
		case token.Is("("):
			depth++
			require.Equal(t, 1, depth)
		case token.Is(")"):
			depth--
		case token.Kind != Number && token.Kind != String:
			require.True(t, token.IsAny(",", "-", "NULL", "TRUE", "FALSE", "_binary"), token.Text)
		}
	}
	require.Zero(t, depth)
	return text[end:]
}

func TestSkipConstantRows(t *testing.T) {
	for rows, rest := range map[string]string{
		",(1,2.50,'a)''',NULL),\n (-1e3, /* ) */ _binary 'b', true);": ";",
		",(1),(2,(SELECT 3)),(4)":                                     ",(2,(SELECT 3)),(4)",
		",(1),(2fa)":                                                  ",(2fa)",
		",(1),(2,'a":                                                  ",(2,'a",
		",(1),(2":                                                     ",(2",
		",(1 -- )\n,f(2))":                                            ",(1 -- )\n,f(2))",
		",(1) AS new":                                                 " AS new",
	} {
		require.Equal(t, rest, restAfterRows(t, rows, modes["mysql"]), rows)
	}
}

func TestSkippedRowsHoldOnlyConstants(t *testing.T) {
	pieces := []string{"1", "2.5", "'a'", ",", ",", "),(", "),(", " ", "NULL", ".", "-", "e", "x", "'", `\`, `"`, "(", ")", "/*", "/*!", "*/", "#", "\n", "\x81", "\xA0"}
	rapid.Check(t, func(t *rapid.T) {
		for _, row := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8), 50, 50).Draw(t, "rows") {
			for _, mode := range modes {
				restAfterRows(t, ",("+strings.Join(row, "")+"),(1)", mode)
			}
		}
	})
}

func FuzzConstantRows(f *testing.F) {
	f.Add(",(1,2.5,'a\\'',NULL), (-.5e1,\"b\" /*!,1*/),(f(1))")
	f.Fuzz(func(t *testing.T, rows string) {
		for _, mode := range modes {
			restAfterRows(t, rows, mode)
		}
	})
}
