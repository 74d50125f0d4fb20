package rewrite

import (
	"sluice/credentials"
	"sluice/external/table"
)

// defineMaxCompute completes d.Table for ENGINE = 'ODPS', MaxCompute(...) or MaxComputeRaw(...), and checks the user's grant.
func (p *phrase) defineMaxCompute(_ *definition) error {
	return Refusef(Unsupported, "MaxCompute tables are not supported")
}

// maxComputeUse returns the credential with which the user may read a MaxCompute table.
func (r *Request) maxComputeUse(_ *table.Table) (credentials.Use, error) {
	return credentials.Use{}, Refusef(Unsupported, "MaxCompute tables are not supported")
}
