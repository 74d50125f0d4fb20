package rewrite

import (
	"cmp"
	"fmt"
	"strings"

	"sluice/sqltext"
)

// Describe prints a plan for people: its kind, then what it sends and the keys that it uses.
func (p *Plan) Describe(r *Request) string {
	if p.Kind == Refuse {
		return "refuse: " + p.Refusal.Message
	}
	if p.Kind == Act {
		return p.Action.Describe()
	}
	var fills, notes []string
	for _, in := range p.Injections {
		fill := "<" + cmp.Or(in.Use.Credential, "kafka")
		for _, option := range in.Options {
			fill += ", " + option.Name + " = " + sqltext.ClickHouse.Quote(option.Value)
		}
		fills = append(fills, fill+">")
		note := "offset reset: " + in.Use.OffsetReset
		if in.Use.Credential != "" {
			note = fmt.Sprintf("keys: %s, to %s %s", in.Use.Credential, in.Access, in.Use.Location)
		}
		if in.Stored {
			note += ", stored"
		}
		notes = append(notes, note)
	}
	for _, collection := range p.Reaches {
		use := r.Snapshot.uses[collection]
		notes = append(notes, fmt.Sprintf("reaches: %s, at %s", use.Credential, use.Location))
	}
	if p.Rest != "" && r.Mode.Dialect == sqltext.ClickHouse {
		notes = append(notes, fmt.Sprintf("data: %d bytes, relayed as they are", len(p.Rest)))
	}
	notes = append(notes, p.External.Notes()...)
	if len(p.Policing.Tables) > 0 {
		notes = append(notes, "protected: "+strings.Join(p.Policing.Tables, ", "))
	}
	kind := "rewrite: "
	if len(p.Edits)+len(p.Injections) == 0 && !p.unwrapped && !p.Works() {
		kind = "forward: "
	}
	return strings.Join(append([]string{kind + strings.TrimSpace(Mask(p.SQL(fills), r.Mode.Dialect))}, notes...), "\n")
}
