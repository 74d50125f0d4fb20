package catalog

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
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

// The file was written by the release that had format 1.
func TestFormat1OpensWhole(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	var opening errgroup.Group
	for range 4 {
		opening.Go(func() error {
			c, err := Open(ctx, filepath.Join(dir, "format1.db"))
			if err != nil {
				return err
			}
			return c.Close()
		})
	}
	require.NoError(t, opening.Wait(), "gateways that start at once take turns")

	c, err := Open(ctx, filepath.Join(dir, "format1.db"))
	require.NoError(t, err)
	defer c.Close()
	collections, err := c.Collections(ctx, "events")
	require.NoError(t, err)
	require.ElementsMatch(t, []Collection{
		{Name: "sluice_stored_1", Credential: "lake", Form: "objects", Location: "https://host/bucket/é.csv", Detached: "a\nb"},
		{Name: "sluice_stored_2", Credential: "orders", Form: "topics", Location: "t1,t2", Group: "etl-1", OffsetReset: "latest"},
	}, collections)
	reloads, err := c.Reloads(ctx, "events")
	require.NoError(t, err)
	require.Equal(t, []Reload{{Node: "127.0.0.1:9000", Table: "`db`.`t`"}}, reloads)
	require.NoError(t, c.DeleteCollection(ctx, "events", "sluice_stored_1"))
	synchronous, err := one[int](ctx, c.db, `PRAGMA synchronous`)
	require.NoError(t, err)
	require.Equal(t, 3, synchronous, "EXTRA")
}

func newCatalog(t *testing.T) *Catalog {
	path := filepath.Join(t.TempDir(), "catalog.db")
	require.NoError(t, Create(t.Context(), path))
	c, err := Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestMirrorGivesNothingStale(t *testing.T) {
	ctx, c := t.Context(), newCatalog(t)
	var broken atomic.Bool
	m := NewMirror(c, Collections, func(_ context.Context, revision int64) (int64, error) {
		if broken.Load() {
			panic("unreadable")
		}
		return revision, nil
	})
	for want := range int64(3) {
		got, err := m.Get(ctx)
		require.NoError(t, err)
		require.Equal(t, want, got, "its own changes show at once")
		require.NoError(t, c.DeleteClaim(ctx, "none"))
	}
	broken.Store(true)
	_, err := m.Get(ctx)
	require.ErrorContains(t, err, "the catalog's collections cannot be read")

	broken.Store(false)
	_, err = c.db.ExecContext(ctx, `UPDATE revisions SET revision = 9`)
	require.NoError(t, err)
	require.Eventually(t, func() bool { got, _ := m.Get(ctx); return got == 9 }, time.Minute, 10*time.Millisecond)
	_, err = c.db.ExecContext(ctx, `UPDATE revisions SET revision = 10`)
	require.NoError(t, err)
	time.Sleep(maxAge)
	got, err := m.Get(ctx)
	require.NoError(t, err)
	require.EqualValues(t, 10, got, "another gateway's change shows after maxAge")
}

func TestClaimsExcludeRivalsUntilTheyLapse(t *testing.T) {
	ctx, c := t.Context(), newCatalog(t)
	require.NoError(t, c.PutClaim(ctx, "events", Claim{ID: "1", Purpose: "a"}, time.Hour))
	require.ErrorIs(t, c.PutClaim(ctx, "events", Claim{ID: "2", Purpose: "b"}, time.Hour, "a"), ErrClaimed)
	require.NoError(t, c.PutClaim(ctx, "other", Claim{ID: "3", Purpose: "b"}, time.Hour, "a"))
	require.NoError(t, c.PutClaim(ctx, "events", Claim{ID: "1", Purpose: "a"}, 0))
	require.NoError(t, c.PutClaim(ctx, "events", Claim{ID: "2", Purpose: "b"}, time.Hour, "a"))
	require.NoError(t, c.DeleteLapsedClaims(ctx))
	left, err := c.Claims(ctx, "events")
	require.NoError(t, err)
	require.Equal(t, []Claim{{ID: "2", Purpose: "b"}}, left)
}
