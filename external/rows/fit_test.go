package rows

import (
	"math/big"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fitCases returns the type, the text and the outcome of each line of testdata/fit.txt.
func fitCases(t testing.TB) (cases [][]string) {
	text, err := os.ReadFile("testdata/fit.txt")
	require.NoError(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
		cases = append(cases, strings.Split(line, " | "))
	}
	return cases
}

func TestFit(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	for _, c := range fitCases(t) {
		var column Column
		require.NoError(t, column.Type.UnmarshalText([]byte(c[0])))
		got, err := column.Fit([]byte("earlier"), []byte(c[1]), zone)
		if cause, fails := strings.CutPrefix(c[2], "!"); fails {
			assert.ErrorContains(t, err, cause, c)
			continue
		}
		assert.NoError(t, err, c)
		assert.Equal(t, c[2], string(got), c)
		room := make([]byte, 0, 80)
		assert.Zero(t, testing.AllocsPerRun(1, func() { _, _ = column.Fit(room, got, nil) }), c)
	}
	assert.Equal(t, "2031-02-02 20:30:00.5", string(AppendLocal(nil, []byte("2031-02-03 01:30:00.5"), zone)))
	_, err = (&Column{NotNull: true}).Fit(nil, nil, nil)
	assert.ErrorIs(t, err, ErrNull)
}

// What fits keeps its value, and is then canonical.
func FuzzFit(f *testing.F) {
	for _, c := range fitCases(f) {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, declared, text string) {
		var column Column
		if column.Type.UnmarshalText([]byte(declared)) != nil {
			return
		}
		got, err := column.Fit(nil, []byte(text), nil)
		if err != nil {
			return
		}
		again, err := column.Fit(nil, got, nil)
		require.NoError(t, err)
		require.Equal(t, string(got), string(again))
		switch kind := column.Type; kind.Kind {
		case Int, Decimal:
			if want, ok := new(big.Rat).SetString(strings.TrimSpace(text)); ok {
				value, _ := new(big.Rat).SetString(string(got))
				require.Zero(t, want.Cmp(value))
				require.Equal(t, want.FloatString(kind.Scale), string(got))
			}
		case Float:
			want, _ := strconv.ParseFloat(strings.TrimSpace(text), kind.Bits)
			require.Equal(t, string(AppendFloat(nil, want, kind.Bits)), string(got))
		case Date, DateTime, Timestamp:
			require.Equal(t, string(got), string(kind.AppendTime(nil, Time(got))))
		}
	})
}
