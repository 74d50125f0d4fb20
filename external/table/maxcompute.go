package table

// MaxCompute is where a table is read from by Tunnel.
type MaxCompute struct{}

// EngineClause returns ENGINE = MaxCompute(...), for a table that was defined without properties.
func (*MaxCompute) EngineClause() string { return "" }
