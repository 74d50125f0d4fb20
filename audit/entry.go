// Package audit writes the audit log: a line of JSON for each event.
package audit

import "time"

// An Event is a kind of thing that happened.
type Event string

// The events. A statement that is several of them is the first in this order, from Policy on.
const (
	Start      Event = "start"
	Reload     Event = "reload"
	Stop       Event = "stop"
	Login      Event = "login"
	Refusal    Event = "refusal"
	Kill       Event = "kill"
	Policy     Event = "policy"
	Role       Event = "role"
	Transfer   Event = "transfer"
	Credential Event = "credential"
	Write      Event = "write"
	Read       Event = "read"
)

// An Outcome is how an event ended.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
	// Running is for a statement that takes long. Another line follows, if the gateway lives to write it.
	Running Outcome = "running"
)

// An Entry is a line of the log.
type Entry struct {
	// Time is when the event began. Log.Write fills in Gateway, and Time if it is zero.
	Time    time.Time `json:"time"`
	Gateway string    `json:"gateway"`
	Event   Event     `json:"event"`
	// User is who a statement ran as, and Login who had logged in.
	User    string `json:"user,omitempty"`
	Login   string `json:"login,omitempty"`
	Address string `json:"address,omitempty"`
	Session uint32 `json:"session,omitempty"`
	Backend string `json:"backend,omitempty"`
	// Method is how a login proved itself.
	Method string `json:"method,omitempty"`
	// Role is the user that a role switch asks for.
	Role          string   `json:"role,omitempty"`
	Tables        []string `json:"tables,omitempty"`
	Locations     []string `json:"locations,omitempty"`
	Credentials   []string `json:"credentials,omitempty"`
	PolicyVersion int64    `json:"policy_version,omitempty"`
	// Count is how many runs of a statement, or attempts to log in, the line stands for. Rows and Milliseconds are their totals.
	Count        int     `json:"count,omitempty"`
	Rows         *uint64 `json:"rows,omitempty"`
	Milliseconds float64 `json:"duration_ms,omitempty"`
	Outcome      Outcome `json:"outcome"`
	Reason       string  `json:"reason,omitempty"`
	Statement    string  `json:"statement,omitempty"`
}

// UnknownRows stands for the rows of a reply that does not tell.
const UnknownRows = ^uint64(0)

// Ran returns e as the line of one run of its statement, which ends now.
func (e Entry) Ran(rows uint64, took time.Duration, outcome Outcome) *Entry {
	e.Time, e.Count, e.Milliseconds, e.Outcome = time.Now().Add(-took), 1, milliseconds(took), outcome
	if rows != UnknownRows {
		e.Rows = &rows
	}
	return &e
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
