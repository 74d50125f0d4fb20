package result

import (
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
)

func TestRoundOffAgreesWithBigRat(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := rapid.StringMatching(`-?(0|[19][09]{0,3})\.[0459]{1,6}`).Draw(r, "text")
		scale := len(text) - strings.Index(text, ".") - 1
		digits := rapid.IntRange(1, scale).Draw(r, "digits")
		value, _ := new(big.Rat).SetString(text)
		want := value.FloatString(scale - digits)
		if strings.Trim(want, "-0.") == "" {
			want = strings.TrimPrefix(want, "-")
		}
		require.Equal(r, "9-"+want, string(roundOff([]byte("9-"+text), 2, digits)))
	})
}
