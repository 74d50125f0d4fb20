package proxy

import (
	"context"
	"sync"
	"time"

	"sluice/rewrite"
)

// httpSessions holds what transfers must remember of HTTP sessions between their requests, by backend and session id.
type httpSessions struct {
	mu  sync.Mutex
	all map[string]*httpSession
}

type httpSession struct {
	keys sessionKeys
	// expiry forgets the session, as the backend does once it has been idle.
	expiry *time.Timer
	// shut, if set, is closed when a statement's temporary tables are gone. failure says why they are not.
	shut    chan struct{}
	failure error
}

// touch returns a session, which lasts for timeout from now. The caller holds h.mu.
func (h *httpSessions) touch(id string, timeout time.Duration) *httpSession {
	s := h.all[id]
	if s != nil {
		s.expiry.Reset(timeout)
		return s
	} else if h.all == nil {
		h.all = map[string]*httpSession{}
	}
	s = &httpSession{expiry: time.AfterFunc(timeout, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.all, id)
	})}
	h.all[id] = s
	return s
}

func (h *httpSessions) keep(id string, keys sessionKeys, timeout time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.touch(id, timeout).keys = keys
}

// shut makes a session's requests wait until reopen, and fail if that is given an error.
func (h *httpSessions) shut(id string, timeout time.Duration) (reopen func(error)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, shut := h.touch(id, timeout), make(chan struct{})
	s.shut = shut
	s.expiry.Stop()
	return func(failure error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.touch(id, timeout)
		s.shut, s.failure = nil, failure
		close(shut)
	}
}

// joinHTTPSession gives the session of a request what earlier requests with its session_id have left.
func (s *session) joinHTTPSession(ctx context.Context, params []rewrite.Pair) error {
	var id, timeout string
	closes := false
	for _, p := range params {
		switch p.Name {
		case "session_id":
			id = p.Value
		case "session_timeout":
			timeout = p.Value
		case "close_session":
			closes = p.Value == "1"
		}
	}
	if id == "" || s.native {
		return nil
	}
	h, id := &s.gateway.transfers.http, s.Name+"/"+id
	h.mu.Lock()
	defer h.mu.Unlock()
	kept := h.all[id]
	for kept != nil && kept.shut != nil {
		shut := kept.shut
		h.mu.Unlock()
		select {
		case <-shut:
		case <-ctx.Done():
		}
		if h.mu.Lock(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	switch {
	case kept == nil:
		return nil
	case kept.failure != nil:
		return rewrite.Refusef(rewrite.Unavailable, "a temporary table of Sluice's could not be dropped from this session, so use another session_id: %s", kept.failure)
	case closes:
		defer func() { kept.keys = sessionKeys{} }()
	}
	s.transfers.keys = h.touch(id, sessionTimeout(timeout)).keys
	return nil
}
