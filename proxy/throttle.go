package proxy

import (
	"context"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxDelay is the longest that a login is held back. One that would wait longer is refused.
	maxDelay = 3 * time.Second
	// maxSuspects bounds the memory that a throttle takes.
	maxSuspects = 100_000
)

// A pace allows a burst of failures, and then one in each interval.
type pace struct {
	burst    int
	interval time.Duration
}

var (
	userPace    = pace{5, time.Second}
	addressPace = pace{100, 100 * time.Millisecond}
	// linePace is that of the log's lines about an address's attempts that were never judged.
	linePace = pace{20, time.Second}
)

// A throttle slows down the guessing of passwords: one user's from one address,
// and all users' from one address. The second spares users who have logged in
// from there, because many may share a balancer's address.
//
// A right password waits as long as a wrong one would, or the wait would give the answer away.
type throttle struct {
	mu       sync.Mutex
	suspects map[suspect]record
	// unjudged paces the lines about each address.
	unjudged map[suspect]record
}

// A suspect with no user is a whole address.
type suspect struct {
	network netip.Prefix
	user    string
	whole   bool
}

type record struct {
	// forgiven is when the failures so far will count no more.
	forgiven time.Time
	admitted bool
	// unwritten counts the attempts that have had no line.
	unwritten int
}

func (r record) delay(p pace, now time.Time) time.Duration {
	if r.forgiven.Before(now) {
		return 0
	}
	return max(0, r.forgiven.Sub(now)-time.Duration(p.burst-1)*p.interval)
}

func (r record) failed(p pace, now time.Time) record {
	if r.forgiven.Before(now) {
		r.forgiven = now
	}
	r.forgiven = r.forgiven.Add(p.interval)
	return r
}

// await counts an attempt, and returns when its client may learn the result.
func (t *throttle) await(ctx context.Context, peer, user string, right bool) error {
	delay := t.count(peer, user, right, time.Now())
	if delay > maxDelay {
		return errThrottled
	} else if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func networkOf(peer string) netip.Prefix {
	from, _ := netip.ParseAddrPort(peer)
	ip := from.Addr().Unmap()
	network, _ := ip.Prefix(min(ip.BitLen(), 64)) // one IPv6 host may have a whole /64
	return network
}

func (t *throttle) count(peer, user string, right bool, now time.Time) time.Duration {
	network := networkOf(peer)
	one, all := suspect{network: network, user: string([]byte(user))}, suspect{network: network, whole: true}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.suspects == nil {
		t.suspects = map[suspect]record{}
	}
	own, shared := t.suspects[one], t.suspects[all]
	delay := own.delay(userPace, now)
	if !own.admitted {
		delay = max(delay, shared.delay(addressPace, now))
	}
	switch {
	case delay > maxDelay: // its password is never judged
	case right:
		own.admitted = true
		t.suspects[one] = own
	default:
		t.suspects[one], t.suspects[all] = own.failed(userPace, now), shared.failed(addressPace, now)
	}
	trim(t.suspects)
	return delay
}

// tally counts an attempt that was never judged. It returns how many a line would now stand for, or 0 if it is too soon for one.
func (t *throttle) tally(peer string, now time.Time) (attempts int) {
	all := suspect{network: networkOf(peer), whole: true}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unjudged == nil {
		t.unjudged = map[suspect]record{}
	}
	r := t.unjudged[all]
	if r.unwritten++; r.delay(linePace, now) == 0 {
		attempts, r.unwritten = r.unwritten, 0
		r = r.failed(linePace, now)
	}
	t.unjudged[all] = r
	trim(t.unjudged)
	return attempts
}

func trim(records map[suspect]record) {
	for key := range records { // in random order
		if len(records) <= maxSuspects {
			break
		}
		delete(records, key)
	}
}
