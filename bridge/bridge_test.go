package bridge

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
	"sluice/sqltext"
)

var update = flag.Bool("update", false, "write the translations in testdata again")

func newTestSession() *Session {
	s, _ := NewSession(7, 45, 1<<24)
	s.User = "ana"
	s.Follow("shop", "UTC")
	return s
}

// run prints what a text becomes. A backend that always answers 1 stands in for ClickHouse.
func run(s *Session, text string) string {
	var out strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%s: %s\n", label, strings.ReplaceAll(value, "\n", `↵`))
		}
	}
	for text != "" {
		st, err := s.Translate(text, nil)
		if err == nil {
			err = s.Apply(st, func(sql string) ([]sqltext.Literal, error) {
				line("first", sql)
				return []sqltext.Literal{{Kind: sqltext.IntegerLiteral, Text: "1"}}, nil
			})
		}
		if err != nil {
			line("error", err.Error())
			break
		}
		sql := st.SQL
		for _, name := range []string{"TABLES", "COLUMNS"} {
			if strings.Contains(sql, "system.") {
				sql = strings.ReplaceAll(sql, (&translator{Session: s, budget: 1 << 20}).fact(name), "<"+name+">")
			}
		}
		line("exists", st.Exists)
		line("count", st.Count)
		line("send", sql)
		line("otherwise", st.Otherwise)
		line("settings", strings.Join(st.Settings, ", "))
		if st.Values > 0 {
			line("rows", fmt.Sprint(st.Values))
		}
		if len(st.labels.leading)+len(st.labels.trailing) > 0 && strings.Contains(text, "-- labels") {
			line("labels", fmt.Sprint(st.labels))
		}
		if st.Limit != noLimit {
			line("limit", fmt.Sprint(st.Limit))
		}
		s.Done(st, 0)
		text = st.Rest
	}
	if out.Len() == 0 {
		return "ok"
	}
	return strings.TrimSpace(out.String())
}

// In testdata, empty lines separate the cases: a client's text, a line of dashes, and what becomes of it in a new session.
func eachCase(t testing.TB, visit func(text, want string) (got string)) {
	files, _ := filepath.Glob("testdata/*.txt")
	require.NotEmpty(t, files)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		cases := strings.Split(strings.TrimSpace(string(content)), "\n\n")
		for i, each := range cases {
			text, want, _ := strings.Cut(each, "\n----\n")
			cases[i] = text + "\n----\n" + visit(text, want)
		}
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(strings.Join(cases, "\n\n")+"\n"), 0o644))
		}
	}
}

func TestTranslations(t *testing.T) {
	eachCase(t, func(text, want string) string {
		got := run(newTestSession(), text)
		if !*update {
			require.Equal(t, want, got, text)
		}
		return got
	})
}

// Each rule's own pattern is a call that it can translate, so a template names no hole or fact that is not there.
func TestEveryFunctionRuleFills(t *testing.T) {
	for _, list := range functions() {
		for _, r := range list {
			call := regexp.MustCompile(`\b([a-z]|rest|unit)\b`).ReplaceAllStringFunc(r.pattern.String(), func(hole string) string {
				return map[bool]string{true: "DAY", false: "'%Y'"}[hole == "unit"]
			})
			got := run(newTestSession(), "SELECT "+call)
			require.NotContains(t, got, "(())", call)
			require.NotContains(t, got, "SLUICE_", call)
			require.Equal(t, strings.HasPrefix(r.template, "REFUSE"), strings.HasPrefix(got, "error"), "%s: %s", call, got)
		}
	}
}

func TestNestedDivisionsGrowInProportion(t *testing.T) {
	const depth = 100
	for _, text := range []string{strings.Repeat("a / (", depth) + "b" + strings.Repeat(")", depth), strings.Repeat("(", depth) + "a" + strings.Repeat(" / b)", depth),
		strings.Repeat("IF(c, a / b, ", depth) + "a" + strings.Repeat(")", depth)} {
		st, err := newTestSession().Translate("SELECT "+text, nil)
		require.NoError(t, err)
		require.Less(t, len(st.SQL), 400*depth)
	}
}

func stringsOf(text string, mode sqltext.Mode) (values []string, closed bool) {
	lexer := sqltext.NewLexer(text, mode)
	for token := lexer.Next(); token.Kind != sqltext.End; token = lexer.Next() {
		switch token.Kind {
		case sqltext.Unclosed, sqltext.Unsure:
			return nil, false
		case sqltext.String, sqltext.Name:
			values = append(values, mode.Value(token))
		}
	}
	return values, true
}

// Whatever stands around them, ClickHouse finds the quoted text that MySQL would, and no other.
func TestQuotedTextSurvives(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"'", `"`, "`", `\`, "-", "--", "-- ", "/", "*", "/*", "*/", "/*!", "#", "\n", " ", "1", "a", "Z", "'a'", `'\''`, "';'", "'*/'", "."})
	rapid.Check(t, func(r *rapid.T) {
		s := newTestSession()
		for range 100 {
			text := "CHECK " + strings.Join(rapid.SliceOfN(pieces, 1, 10).Draw(r, "pieces"), "")
			st, err := s.Translate(text, nil)
			if err != nil || st.Rest != "" {
				continue
			}
			want, _ := stringsOf(text, s.mode)
			got, closed := stringsOf(st.SQL, sqltext.Mode{})
			if strings.Contains(text, "';'") && len(got) < len(want) {
				want = want[:len(got)] // a semicolon outside quotes ends the statement
			}
			require.True(r, closed, "%q became %q", text, st.SQL)
			require.Equal(r, fmt.Sprintf("%q", want), fmt.Sprintf("%q", got), "%q became %q", text, st.SQL)
		}
	})
}

// Statements made of the samples' words in another order reach the corners of each form.
func TestJumbledStatementsAreAnswered(t *testing.T) {
	var samples [][]string
	eachCase(t, func(text, want string) string {
		samples = append(samples, regexp.MustCompile(`\w+|'[^']*'|\([^()]*\)|[^\s()]`).FindAllString(text, -1))
		return want
	})
	words := rapid.SampledFrom(slices.Concat(samples...))
	rapid.Check(t, func(r *rapid.T) {
		for range 100 {
			sample := slices.Clone(rapid.SampledFrom(samples).Draw(r, "sample"))
			from := rapid.IntRange(0, len(sample)).Draw(r, "from")
			to := rapid.IntRange(from, len(sample)).Draw(r, "to")
			text := strings.Join(slices.Replace(sample, from, to, rapid.SliceOfN(words, 0, 3).Draw(r, "words")...), " ")
			require.NotPanics(r, func() { run(newTestSession(), text) }, text)
		}
	})
}

func FuzzTranslate(f *testing.F) {
	eachCase(f, func(text, want string) string {
		f.Add(text)
		return want
	})
	f.Fuzz(func(_ *testing.T, text string) {
		run(newTestSession(), text)
		if st, err := newTestSession().Prepare(text, sqltext.Literal{}); err == nil {
			st.Labels(2)
		}
	})
}
