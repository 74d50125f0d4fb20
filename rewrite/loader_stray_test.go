package rewrite

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
)

func TestMayNameKey(t *testing.T) {
	plainly := regexp.MustCompile(`(?i)aws_?(au|se)`)
	piece := rapid.SampledFrom([]string{"aws", "AWS", "a", "w", "W", "s", "_", "au", "Se", " "})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		require.Equal(t, plainly.MatchString(text), mayNameKey(text))
	})
}
