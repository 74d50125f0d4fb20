//go:build debian

package integration

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func TestBridgeMariaDBLibrary(t *testing.T) {
	program := filepath.Join(t.TempDir(), "client")
	text, err := output("", "cc", "-o", program, "testdata/bridge.c", "-I/usr/include/mariadb", "-lmariadb")
	require.NoError(t, err, text)
	text, err = output("", program, services.Port(gateway.Addresses["bridge"]), "ana", services.Password)
	require.NoError(t, err, text)
	require.Equal(t, "2 6 NULL 8 0 rows 3 rows 100000 rows ", text)
}
