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
	// requests counts those that are running in it.
	requests int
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
		if s := h.all[id]; s != nil && s.shut == nil && s.requests == 0 { // else it is in use, and its time starts again after that
			delete(h.all, id)
		}
	})}
	h.all[id] = s
	return s
}

// use keeps a session, if there is one, until timeout after done is called. The backend counts from a request's end too.
func (h *httpSessions) use(id string, timeout time.Duration) (done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.all[id]
	if s == nil {
		return func() {}
	}
	s.requests++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		s.requests--
		s.expiry.Reset(timeout)
	}
}

func (h *httpSessions) keep(id string, keys sessionKeys, timeout time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.touch(id, timeout).keys = keys
}

// await waits until a session is not shut. The caller holds h.mu.
func (h *httpSessions) await(ctx context.Context, id string) error {
	for s := h.all[id]; s != nil; s = h.all[id] {
		shut := s.shut
		if s.failure != nil {
			return rewrite.Refusef(rewrite.Unavailable, "a temporary table of Sluice's could not be dropped from this session, so use another session_id: %s", s.failure)
		} else if shut == nil {
			break
		}
		h.mu.Unlock()
		select {
		case <-shut:
		case <-ctx.Done():
		}
		if h.mu.Lock(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// shut makes a session's other requests wait until reopen, and fail if that is given an error.
func (h *httpSessions) shut(ctx context.Context, id string, timeout time.Duration) (reopen func(error), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.await(ctx, id); err != nil {
		return nil, err
	}
	s := h.touch(id, timeout)
	s.shut = make(chan struct{})
	return func(failure error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		close(s.shut)
		s.shut, s.failure = nil, failure
		s.expiry.Reset(timeout)
	}, nil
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
	if err := h.await(ctx, id); err != nil || h.all[id] == nil {
		return err
	}
	kept := h.touch(id, sessionTimeout(timeout))
	if s.transfers.keys = kept.keys; closes {
		kept.keys = sessionKeys{}
	}
	return nil
}
