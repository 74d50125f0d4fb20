package credentials

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/config"
)

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	for _, text := range []string{"open sesame", "open sesame\n", "\ufeffopen sesame\r\n"} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		value, err := readLocal(config.Secret{Source: config.File, Path: path})
		require.NoError(t, err)
		require.Equal(t, "open sesame", value)
	}
}

func TestAnUnsetVariableIsLoggedAtOnce(t *testing.T) {
	t.Setenv("SLUICE_TEST_SET", "x")
	c := &config.Config{Users: map[string]*config.User{
		"ana": {Password: &config.Secret{Source: config.Env, Path: "SLUICE_TEST_SET"}},
		"bob": {Password: &config.Secret{Source: config.Env, Path: "SLUICE_TEST_UNSET"}},
	}}
	var log strings.Builder
	NewStore(t.Context(), c, slog.New(slog.NewTextHandler(&log, nil))).Prefetch()
	require.Contains(t, log.String(), "env:SLUICE_TEST_UNSET is not set")
	require.NotContains(t, log.String(), "SLUICE_TEST_SET")
}
