package integration

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sluice/catalog"
	"sluice/config"
	"sluice/integration/services"
)

func opsCatalogURL(t *testing.T, server *services.MySQL, name string) string {
	t.Helper()
	_, err := server.Root.Exec(fmt.Sprintf("DROP DATABASE IF EXISTS %s; GRANT ALL ON %[1]s.* TO etl", name))
	require.NoError(t, err)
	return fmt.Sprintf("mysql://etl:%s@%s/%s", services.ETLPassword, server.Address, name)
}

// opsPair starts two gateways on a new catalog in MySQL.
func opsPair(t *testing.T, name string, replacements ...string) (a, b *services.Sluice) {
	t.Helper()
	require.NoError(t, stack.Vault.Put(name, map[string]string{"url": opsCatalogURL(t, stack.MySQL, name)}))
	replacements = append(replacements, "backends:", "catalog: vault:secret/"+name+"#url\nbackends:")
	return serve(t, replacements...), serve(t, replacements...)
}

func TestOpsCatalogOnMySQL(t *testing.T) {
	eachMySQL(t, func(t *testing.T, route mysqlRoute) {
		ctx, url := t.Context(), opsCatalogURL(t, route.server, "ops_plain")
		source := func(context.Context) (config.Database, error) { return config.ParseDatabaseURL(url) }
		_, err := catalog.OpenMySQL(ctx, source)
		require.ErrorContains(t, err, "does not exist; restore it")
		require.NoError(t, catalog.CreateMySQL(ctx, source))
		require.ErrorIs(t, catalog.CreateMySQL(ctx, source), os.ErrExist)

		c, err := catalog.OpenMySQL(ctx, source)
		require.NoError(t, err)
		defer c.Close()
		stored := []catalog.Collection{{Name: "a", Location: "é😀\xff" + strings.Repeat("x", 100_000)}, {Name: "A"}, {Name: "a "}, {Name: "á"}}
		for _, k := range stored {
			require.NoError(t, c.PutCollection(ctx, "events", k))
		}

		// This is what a gateway leaves that dies in the middle of the last migration.
		_, err = route.server.Root.Exec("UPDATE ops_plain.format SET version = 1; DROP TABLE ops_plain.collection_claims")
		require.NoError(t, err)
		var starting errgroup.Group
		for range 4 {
			starting.Go(func() error {
				c, err := catalog.OpenMySQL(ctx, source)
				if err != nil {
					return err
				}
				defer c.Close()
				_, err = c.Claims(ctx, "events")
				return err
			})
		}
		require.NoError(t, starting.Wait())
		got, err := c.Collections(ctx, "events")
		require.NoError(t, err)
		require.ElementsMatch(t, stored, got, "names are compared exactly")

		_, err = route.server.Root.Exec("DROP TABLE ops_plain.format")
		require.NoError(t, err)
		require.ErrorContains(t, catalog.CreateMySQL(ctx, source), "its database has other tables")
	})
}

func TestOpsCatalogOverTLS(t *testing.T) {
	cert, key, _ := certificate(t)
	_, err := stack.MySQL.Root.Exec("SET GLOBAL ssl_ca = '" + cert + "', GLOBAL ssl_cert = '" + cert + "', GLOBAL ssl_key = '" + key + "'; ALTER INSTANCE RELOAD TLS")
	require.NoError(t, err)
	url := opsCatalogURL(t, stack.MySQL, "ops_tls")
	create := func(options string) error {
		return catalog.CreateMySQL(t.Context(), func(context.Context) (config.Database, error) { return config.ParseDatabaseURL(url + options) })
	}
	require.ErrorContains(t, create("?tls=true"), "unknown authority")
	require.NoError(t, create("?ca="+cert))
}

func TestOpsGatewaysGuardEachOthersCollections(t *testing.T) {
	t.Parallel()
	require.NoError(t, stack.Vault.Put("ops-lake", services.LakeKey.Fields()))
	a, b := opsPair(t, "ops_collections", "secret/lake", "secret/ops-lake")
	database(t, "ops_shared")
	require.NoError(t, stack.S3.Put("in/shared.csv", "5\n"))
	onA, onB, outsider := as("loader", a.Addresses["http"]), as("loader", b.Addresses["http"]), as("ana", b.Addresses["http"])
	outsider.run(t, "SELECT 1")
	onA.run(t, "CREATE TABLE ops_shared.t (n UInt8) ENGINE = S3('s3://test/in/shared.csv', 'CSV')")
	outsider.refused(t, "SELECT * FROM ops_shared.t", "may not read")
	onA.run(t, "CREATE VIEW ops_shared.v AS SELECT * FROM ops_shared.t")
	outsider.refused(t, "SELECT * FROM ops_shared.v", "may not read")
	collection := regexp.MustCompile(`sluice_stored_\w+`).FindString(onNode(t, 0, "SHOW CREATE TABLE ops_shared.t"))

	require.NoError(t, stack.Vault.Put("ops-lake", services.RootKey.Fields()))
	eventually(t, "each has reloaded the table, which stayed readable and guarded", func() bool {
		require.Equal(t, "5\n5\n", onA.run(t, "SELECT * FROM ops_shared.v")+onB.run(t, "SELECT * FROM ops_shared.t"))
		outsider.refused(t, "SELECT * FROM ops_shared.t", "may not read")
		return strings.Contains(a.Log(), "new keys are in use") && strings.Contains(b.Log(), "new keys are in use")
	})

	a.Stop()
	require.Equal(t, "5\n", onB.run(t, "SELECT * FROM ops_shared.v"))
	onB.run(t, "DROP TABLE ops_shared.t SYNC")
	eventually(t, "the other gateway drops it once it has no user", func() bool { return !hasCollection(t, 0, collection) && !hasCollection(t, 1, collection) })
}

func TestOpsGatewayWithAHungCatalogRefuses(t *testing.T) {
	s, _ := opsPair(t, "ops_hung")
	ana := as("ana", s.Addresses["http"])
	ana.run(t, "SELECT 1")
	stack.MySQL.Signal(syscall.SIGSTOP)
	defer stack.MySQL.Signal(syscall.SIGCONT)
	eventually(t, "its view goes stale", func() bool { return ana.post(t, "", "SELECT 1").status != 200 })
	ana.refused(t, "SELECT 1", "the catalog's", "cannot be read")
	_, err := s.Admin("/readyz?backend=events")
	require.ErrorContains(t, err, "the catalog cannot be read")
	stack.MySQL.Signal(syscall.SIGCONT)
	eventually(t, "it recovers by itself", func() bool { return ana.post(t, "", "SELECT 1").status == 200 })
}
