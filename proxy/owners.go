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
}

// claim takes an id for a user until release, unless it is another's.
func (o *owners) claim(id, user string, secret bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	held := o.ids[id]
	if held.count > 0 && held.user != user {
		return false
	}
	if o.ids == nil {
		o.ids = map[string]ownership{}
	}
	o.ids[id] = ownership{user, held.count + 1, held.secret || secret}
	return true
}

// assign gives an id that the backend has just issued to a user, whoever had it before.
func (o *owners) assign(id, user string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ids == nil {
		o.ids = map[string]ownership{}
	}
	o.ids[id] = ownership{user: user, count: o.ids[id].count + 1}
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
