package credentials

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "sluice/internal/seeded"
)

const canary = `CANARY/a+b'c\d9xQ7`

func TestRedactsEverySpellingAndPiece(t *testing.T) {
	for _, spelling := range []string{canary, `CANARY/a+b\'c\\d9xQ7`, url.QueryEscape(canary), canary[:pieceSize], canary[7:], "pw"} {
		text := []byte("near '" + spelling + "...")
		NewRedactor([]string{canary, "pw"}).Redact(text)
		require.Equal(t, "near '"+strings.Repeat("*", len(spelling))+"...", string(text))
	}
}

func TestWriterRedactsFromTheMarkerHoweverTheStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{canary, "DB:", " ", "row\n"})).Draw(t, "data"), " ")
		var got strings.Builder
		w := NewRedactor([]string{canary}).Writer(&got, "DB::")
		for rest := data + "DB:: " + canary + " and " + canary[:9]; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 12)).Draw(t, "write")
			_, err := w.Write([]byte(rest[:n]))
			require.NoError(t, err)
			rest = rest[n:]
		}
		require.NoError(t, w.Close())
		require.Equal(t, data+"DB:: "+strings.Repeat("*", len(canary))+" and *********", got.String())
	})
}
