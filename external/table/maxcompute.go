package table

import "fmt"

// MaxCompute is where a table is read from by Tunnel.
type MaxCompute struct {
	// Endpoint picks a credential by its host. Routed means that the service is asked where the Tunnel is.
	Endpoint string `json:"endpoint"`
	Routed   bool   `json:"routed,omitempty"`
	Project  string `json:"project"`
	Table    string `json:"table"`

	// Only ENGINE = MaxCompute(...) has the rest. Zero is the default of each.
	Partition string `json:"partition,omitempty"`
	Threads   int64  `json:"threads,omitempty"`
	Quota     string `json:"quota,omitempty"`
	Start     int64  `json:"start,omitempty"`
	Count     int64  `json:"count,omitempty"`
}

// EngineClause returns ENGINE = MaxCompute(...), for a table that was defined without properties.
func (m *MaxCompute) EngineClause() string {
	text := "ENGINE = MaxCompute"
	if m.Routed {
		text += "Raw"
	}
	text += fmt.Sprintf("(%s, %s, %s, %s", quote(m.Endpoint), quote(m.Project), quote(m.Table), quote(m.Partition))
	if m.Quota != "" || m.Start > 0 || m.Count > 0 {
		text += fmt.Sprintf(", %d, %s, %d, %d", m.Threads, quote(m.Quota), m.Start, m.Count)
	} else if m.Threads > 0 {
		text += fmt.Sprintf(", %d", m.Threads)
	}
	return text + ")"
}
