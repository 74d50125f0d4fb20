package rewrite

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// In the files, a line that starts with = sets options. Any other is a
// statement, and the indented lines after it are its plan.
func casesIn(t testing.TB, dir string, visit func(options, text string) string) {
	files, err := filepath.Glob(filepath.Join(dir, "*.txt"))
	require.NoError(t, err)
	for _, file := range files {
		want, err := os.ReadFile(file)
		require.NoError(t, err)
		var got strings.Builder
		options := ""
		for line := range strings.Lines(string(want)) {
			if line[0] == '\t' {
				continue
			}
			if got.WriteString(line); line[0] == '=' {
				options = strings.TrimSpace(line[1:])
			} else if line != "\n" {
				got.WriteString("\t" + strings.ReplaceAll(visit(options, strings.TrimSpace(line)), "\n", "\n\t") + "\n")
			}
		}
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(got.String()), 0o644))
		} else {
			require.Equal(t, string(want), got.String(), file)
		}
	}
}
