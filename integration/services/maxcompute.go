package services

import (
	"fmt"
	"strings"

	"sluice/integration/maxcompute"
)

// WarehouseKey is the key in Vault that opens the stand-in for MaxCompute.
var WarehouseKey = maxcompute.Key{ID: "LTAI5tRw8Hn3Kc6y", Secret: `ODPSNARY/i+j'k\l7Bv2mQd9`}

// StartMaxCompute starts the stand-in, and puts its key at secret/warehouse. It also returns an
// entry for the credentials of a configuration, which grants loaders the project test_project.
func (s *Stack) StartMaxCompute() (server *maxcompute.Server, credential string, err error) {
	if err := s.Vault.Put("warehouse", WarehouseKey.Fields()); err != nil {
		return nil, "", err
	}
	server = maxcompute.Start(WarehouseKey)
	return server, fmt.Sprintf(`  warehouse:
    type: maxcompute
    endpoint: %s
    service_endpoint: %s
    secret: vault:secret/warehouse
    grants: [{to: [loaders], read: ["test_project.*"]}]
`, server.Tunnel, server.Service), nil
}

// WithCredential returns a configuration with one more entry in its credentials.
func WithCredential(config, credential string) string {
	return strings.Replace(config, "\ncredentials:\n", "\ncredentials:\n"+credential, 1)
}
