package table

// MaxCompute is where a table is read from by Tunnel.
type MaxCompute struct{}
