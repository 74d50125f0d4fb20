package external

import (
	"context"
	"errors"

	"sluice/config"
	"sluice/credentials"
	"sluice/external/table"
)

// OpenMaxCompute lists the partitions of a table that is read by Tunnel.
func OpenMaxCompute(_ context.Context, _ *table.Table, _ *config.Credential, _ func(context.Context) (credentials.Secret, error)) (*Source, error) {
	return nil, errors.ErrUnsupported
}
