package proxy

import (
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/rewrite"
)

// httpRoles holds, by session_id, whom HTTP sessions act as.
type httpRoles struct {
	mu  sync.Mutex
	all map[string]httpRole
}

type httpRole struct {
	user string
	used time.Time
}

const (
	// roleLife is far longer than any session of the backend's, so that a role never lapses under one.
	roleLife = 24 * time.Hour
	maxRoles = 100_000
)

// setRole makes the session act as a user, or with no name as the one who logged in.
func (s *session) setRole(name string) error {
	user := s.login
	if name != "" {
		if user = s.gateway.config.Users[name]; user == nil {
			return rewrite.Refusef(rewrite.Denied, "there is no user %s to act as", name)
		}
	}
	if s.policy.overHTTP {
		if err := s.policies.roles.set(s.policy.httpID, name); err != nil {
			return err
		}
	}
	s.user = user
	s.publish()
	return nil
}

func (h *httpRoles) set(id, user string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.all, id); user == "" {
		return nil
	} else if id == "" {
		return rewrite.Refusef(rewrite.Invalid, "over HTTP, SET ROLE needs a session_id to last beyond its own request")
	}
	if len(h.all) >= maxRoles {
		maps.DeleteFunc(h.all, func(_ string, role httpRole) bool { return time.Since(role.used) > roleLife })
	}
	if len(h.all) >= maxRoles {
		return rewrite.Refusef(rewrite.Busy, "too many HTTP sessions have a role; end each with SET ROLE DEFAULT")
	} else if h.all == nil {
		h.all = map[string]httpRole{}
	}
	h.all[id] = httpRole{user, time.Now()}
	return nil
}

// resumePolicies gives the session of an HTTP request its database, if the request names one, and the role of its session_id.
func (s *session) resumePolicies(id, database string) error {
	s.policy.overHTTP, s.policy.httpID = true, id
	if database != "" {
		s.database = [][]string{{database}}
	}
	if id == "" {
		return nil
	}
	s.policies.roles.mu.Lock()
	defer s.policies.roles.mu.Unlock()
	role, has := s.policies.roles.all[id]
	if !has {
		return nil
	}
	user := s.gateway.config.Users[role.user]
	if user == nil || !slices.Contains(s.login.MayActAs, role.user) {
		return rewrite.Refusef(rewrite.Denied, "user %s may no longer act as %s; use another session_id", s.login.Name, role.user)
	}
	s.user, s.policies.roles.all[id] = user, httpRole{role.user, time.Now()}
	return nil
}
