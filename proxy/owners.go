package proxy

import (
	"slices"
	"sync"
)

// owners records whose each id is. To a backend, all who share an account look alike.
type owners struct {
	mu  sync.Mutex
	ids map[string]ownership
}

type ownership struct {
	user  string
	count int
	// secret means that the statement has inline keys, which KILL would print.
	secret bool
	// isBusy, if set, tells whether the holder still needs the id.
	isBusy func() bool
}

// claim takes an id until release, unless another user needs it.
func (o *owners) claim(id string, claimant ownership) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	held := o.ids[id]
	if held.count > 0 && held.user != claimant.user && (held.isBusy == nil || held.isBusy()) {
		return false
	}
	if o.ids == nil {
		o.ids = map[string]ownership{}
	}
	claimant.count, claimant.secret = held.count+1, claimant.secret || held.secret
	o.ids[id] = claimant
	return true
}

func (o *owners) release(id string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	held := o.ids[id]
	if held.count--; held.count > 0 {
		o.ids[id] = held
	} else {
		delete(o.ids, id)
	}
}

func (o *owners) ownerOf(id string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ids[id].user
}

func (o *owners) killableBy(user string) []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	var ids []string
	for id, held := range o.ids {
		if held.user == user && !held.secret {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
