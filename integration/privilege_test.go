package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// The set-up in the manual is enough for the whole job, and keeps users from what Sluice cannot see.
func TestLeastPrivilege(t *testing.T) {
	nodes, err := stack.StartClickHouse(t.TempDir(), 1)
	require.NoError(t, err)
	node := nodes[0]
	defer func() { node.Stop() }()
	_, err = node.Query("CREATE DATABASE product")
	require.NoError(t, err)
	node.Stop()
	accounts := strings.NewReplacer("SLUICE_PASSWORD", services.OwnPassword, "ETL_PASSWORD", services.ETLPassword,
		"<users>", "<profiles><default/></profiles><users><default><password/></default>").Replace(manual(t, "xml"))
	require.NoError(t, os.WriteFile(filepath.Join(node.Dir, "users.xml"), []byte(accounts), 0o600))
	require.NoError(t, node.Start())

	require.NoError(t, stack.S3.Put("in/least.csv", "1\n"))
	token := vaultWrite(t, "auth/token/create", fields{"policies": []string{policyFrom(t)}}).Auth.ClientToken
	backend := []string{stack.ClickHouse[0].Native + ", " + stack.ClickHouse[1].Native, node.Native, stack.ClickHouse[0].HTTP, node.HTTP}
	s := serve(t, append(backend, services.VaultToken, token)...)
	text, err := s.Command("check").CombinedOutput()
	require.NoError(t, err, string(text))

	loader := as("loader", s.Addresses["http"])
	loader.run(t, "CREATE TABLE product.file (n Int8) ENGINE = S3('s3://test/in/least.csv')")
	loader.run(t, kafkaTable("product.queue", stack.Kafka.Address, "lineorder2", "etl-least", ""))
	loader.run(t, "INSERT INTO FUNCTION s3('s3://test/exports/least.csv') SELECT * FROM product.file")
	require.NoError(t, stack.Vault.Put("lake", services.RootKey.Fields()))
	defer func() { require.NoError(t, stack.Vault.Put("lake", services.LakeKey.Fields())) }()
	eventually(t, "the table is reloaded", func() bool { return strings.Contains(s.Log(), "new keys are in use") })
	require.Equal(t, "1\n", loader.run(t, "SELECT * FROM product.file"))
	for _, statement := range []string{"SELECT * FROM url('http://" + node.HTTP + "/?query=SELECT+1', LineAsString)", "CREATE NAMED COLLECTION mine AS a = 1"} {
		require.Contains(t, loader.post(t, "", statement).body, "Not enough privileges")
	}

	// An account that lacks the rights is told which.
	weak := serve(t, append(backend, "username: sluice, password: "+services.OwnPassword, "username: etl, password: "+services.ETLPassword)...)
	require.Contains(t, readOne(t, weak), "needs NAMED COLLECTION ADMIN")
}
