package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/audit"
	"sluice/credentials"
	"sluice/protocol/clickhouse"
	"sluice/protocol/mysql"
	"sluice/rewrite"
	"sluice/sqltext"
)

// maxRepeats is roughly the memory in which a connection remembers its statements.
const maxRepeats = 256 << 10

// repeats holds the audited statements that a connection has run. It belongs to the session's goroutine.
type repeats struct {
	// byID is by the number that the policies have given a shape, which spares reading the text again.
	byID    map[uint64]*audit.Series
	byShape map[string]*audit.Series
	size    int
	// shape is that of the last one read.
	shape []byte
}

func (r *repeats) remember(id uint64, series *audit.Series) {
	if r.size += 2*len(r.shape) + 512; r.byID == nil || r.size > maxRepeats {
		r.byID, r.byShape, r.size = map[uint64]*audit.Series{}, map[string]*audit.Series{}, 0
	}
	if r.byShape[string(r.shape)] = series; id != 0 {
		r.byID[id] = series
	}
}

// folds reports whether runs of a statement may share a line.
func folds(event audit.Event) bool { return event == audit.Read || event == audit.Write }

// seriesOf returns what to record of a statement, or nil if it is not audited.
func (s *session) seriesOf(text string, plan *rewrite.Plan) *audit.Series {
	x := &plan.External
	plain := plan.Action == nil && len(plan.Injections)+len(plan.Reaches)+len(x.Tables)+len(x.Locations)+len(x.Credentials) == 0
	if plain && len(plan.Policing.Tables) == 0 {
		return nil
	}
	r, id := &s.origin.repeats, plan.Policing.Shape
	continues := func(series *audit.Series) bool {
		return plain && series != nil && series.User == s.user.Name && series.Login == s.login.Name &&
			series.PolicyVersion == plan.Policing.Version && slices.Equal(series.Tables, plan.Policing.Tables)
	}
	if series := r.byID[id]; continues(series) {
		return series
	}
	r.shape = rewrite.AppendShape(r.shape[:0], strings.TrimSuffix(text, plan.Rest), s.mode)
	series := r.byShape[string(r.shape)]
	if !continues(series) {
		series = &audit.Series{Entry: s.entry(audit.Read, r.shape)}
		if s.describe(&series.Entry, plan); series.Event == "" {
			return nil
		}
	} else if id == 0 {
		return series
	}
	if plain {
		r.remember(id, series)
	}
	return series
}

// kept returns a sorted copy of names, which may be parts of a borrowed text.
func kept(names []string) []string {
	var copies []string
	for _, name := range names {
		if name != "" {
			copies = append(copies, strings.Clone(name))
		}
	}
	slices.Sort(copies)
	return slices.Compact(copies)
}

func (s *session) entry(event audit.Event, shape []byte) audit.Entry {
	return audit.Entry{Event: event, User: s.user.Name, Login: s.login.Name, Address: s.peer, Session: s.origin.id, Backend: s.Name,
		Statement: rewrite.Recorded(shape, s.mode)}
}

// describe fills in what a plan does. It clears the event if that is nothing to record.
func (s *session) describe(e *audit.Entry, plan *rewrite.Plan) {
	var uses []credentials.Use
	if s.keeper != nil {
		uses = s.keeper.Uses(plan.Reaches)
	}
	for _, in := range plan.Injections {
		uses = append(uses, in.Use)
	}
	locations, names := slices.Clone(plan.External.Locations), slices.Clone(plan.External.Credentials)
	for _, use := range uses {
		locations, names = append(locations, use.Location), append(names, use.Credential)
	}
	e.Tables, e.Locations, e.Credentials = kept(slices.Concat(plan.Policing.Tables, plan.External.Tables)), kept(locations), kept(names)
	e.PolicyVersion = plan.Policing.Version

	switch action := plan.Action.(type) {
	case *rewrite.SessionAction:
		if e.Event = audit.Kill; action.Kill == nil {
			e.Event = ""
		} else {
			e.Reason = action.Describe()
		}
	case *rewrite.PolicyAction:
		switch action.Verb {
		case rewrite.ShowPolicies:
			e.Event = ""
		case rewrite.SetRole:
			e.Event, e.Role = audit.Role, strings.Clone(cmp.Or(action.Role, s.login.Name))
		default:
			e.Event = audit.Policy
		}
	case *rewrite.WriteTable, *rewrite.Load:
		e.Event = audit.Transfer
	default:
		lexer := sqltext.NewLexer(e.Statement, s.mode)
		switch verb := lexer.Next(); {
		case len(e.Credentials)+len(e.Locations) > 0:
			e.Event = audit.Credential
		case len(e.Tables) == 0:
			e.Event = ""
		case verb.IsAny("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "TRUNCATE", "CREATE", "ALTER", "RENAME", "EXCHANGE", "DROP"):
			e.Event = audit.Write
		}
	}
}

// failureOf says how a statement failed, without the message, which may quote rows and literals.
func failureOf(err error) (audit.Outcome, string) {
	if own, is := errors.AsType[*mysql.Error](err); is {
		return audit.Failed, fmt.Sprint("backend error ", own.Code)
	} else if own, is := errors.AsType[*clickhouse.Exception](err); is {
		return audit.Failed, fmt.Sprint("backend error ", own.Code)
	} else if isDeparture(err) {
		return audit.Failed, "disconnected"
	}
	cause := causeOf(err)
	if cause == rewrite.Denied || cause == rewrite.NotOwner {
		return audit.Refused, codes[cause].label
	}
	return audit.Failed, codes[cause].label
}

// recordRefusal notes a statement that is not run.
func (s *session) recordRefusal(text string, err error) {
	if s.origin == nil || isDeparture(err) {
		return
	}
	e := s.entry(audit.Refusal, rewrite.AppendShape(nil, text, s.mode))
	e.Outcome, e.Reason = audit.Refused, fmt.Sprintf("%.2000s", s.withoutLiterals(err, text))
	s.noteRefusal(&e, causeOf(err))
}

func (s *session) noteRefusal(e *audit.Entry, cause rewrite.Cause) {
	s.gateway.log.Info("statement refused", "user", e.User, "client", s.peer, "backend", s.Name, "reason", e.Reason, "statement", e.Statement)
	s.gateway.audit.Write(e)
	s.gateway.metrics.refusals.WithLabelValues(s.Name, codes[cause].label).Inc()
}

// withoutLiterals returns the message of a refusal, less what it quotes of the statement's strings.
func (s *session) withoutLiterals(refusal error, text string) string {
	switch cause := causeOf(refusal); {
	case cause == rewrite.Denied, cause == rewrite.TooLarge: // a denial names its location, and hides what is secret in that
		return refusal.Error()
	case len(text) > rewrite.MaxShape:
		return codes[cause].label
	}
	literals := slices.DeleteFunc(rewrite.Strings(text, s.mode), func(value string) bool { return len(value) < 4 })
	return credentials.NewRedactor(literals).Error(refusal).Error()
}
