package catalog

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMigrationKeepsWhatIsStored(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "a catalog?.db")
	require.NoError(t, Create(ctx, path))
	require.ErrorIs(t, Create(ctx, path), os.ErrExist)
	c, err := Open(ctx, path)
	require.NoError(t, err)
	stored := []Collection{{Name: "n", Credential: "lake", Form: "objects", Location: "https://host/bucket/é", Detached: "t"}}
	require.NoError(t, c.PutCollection(ctx, "events", stored[0]))

	next := append(slices.Clone(migrations), []string{`ALTER TABLE collections ADD COLUMN note TEXT`})
	require.ErrorContains(t, c.migrate(ctx, append(slices.Clone(next), []string{`NONSENSE`})), "migrating from format 2")
	require.NoError(t, c.migrate(ctx, next), "the failed attempt left nothing behind")
	got, err := c.Collections(ctx, "events")
	require.NoError(t, err)
	require.Equal(t, stored, got)
	require.NoError(t, c.Close())

	_, err = Open(ctx, path)
	require.ErrorContains(t, err, "it has format 3, and this Sluice reads up to 2")
}

func TestOpenTakesNoOtherFileForACatalog(t *testing.T) {
	for _, content := range []string{"", "catalog: sluice.db\n"} {
		path := filepath.Join(t.TempDir(), "other")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Open(t.Context(), path)
		require.ErrorContains(t, err, "not a Sluice catalog")
	}
}
