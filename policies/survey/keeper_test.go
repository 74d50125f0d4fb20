package survey

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOneFailureEndsAReadingAndIsItsError(t *testing.T) {
	waits := Conn{Address: "a", Query: func(ctx context.Context, _ string) ([][]string, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}
	fails := Conn{Address: "b", Query: func(context.Context, string) ([][]string, error) { return nil, errors.New("no rights") }}
	for _, reader := range []Reader{ClickHouse{}, MySQL{}} {
		keeper, closed := NewKeeper(reader, &Changes{}), false
		_, err := keeper.Read(t.Context(), func(context.Context) ([]Conn, func(), error) {
			return []Conn{waits, fails}, func() { closed = true }, nil
		})
		require.ErrorContains(t, err, "no rights")
		require.True(t, closed)
		schema, _ := keeper.Fresh()
		require.Nil(t, schema)
	}
}
