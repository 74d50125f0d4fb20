package wire

import (
	"fmt"
	"iter"
	"runtime/debug"
	"time"
)

// noLoopRest is how many steps a session takes before it asks again for a loop that it could not have.
const noLoopRest = 1000

// A rider is a session on a loop. Its steps run as a coroutine, which is suspended at each read.
// The session's own goroutine sleeps until the loop drops it, and then has the step finished in the ordinary way.
//
// Its fields, and its sockets', belong to the coroutine while that runs, and otherwise to whoever is to resume it.
// Sockets change hands only while it is suspended, and the kernel has no request of its.
type rider struct {
	sockets [2]*rawSocket
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
	// awaited is the socket that it waits to read. With none, it wants to be dropped.
	awaited *rawSocket
	// pending counts its requests in the ring, and received means that the read has an outcome.
	pending  int
	received bool
	// active means that it has had a turn since the last sweep, and evicted that it gets no more.
	active, evicted bool
	// overrun is how far its recent turns have exceeded fairTurn.
	overrun time.Duration
	dropped chan struct{}
}

// ride runs steps on a loop while more holds and the loop will have them. It says how many must pass before the next ride.
func ride(c, peer *Conn, step func() error, more func() bool) (rest int, err error) {
	near, _ := c.tcp.(*rawSocket)
	far, _ := peer.tcp.(*rawSocket)
	if near == nil || far == nil {
		return 0, nil
	}
	l := loopFor(near.seat)
	if l == nil {
		return noLoopRest, nil
	}
	r := &rider{sockets: [2]*rawSocket{near, far}, dropped: make(chan struct{})}
	alight := func() {
		for i, conn := range []*Conn{c, peer} {
			if s := r.sockets[i]; s.rider != nil {
				s.returnToRuntime()
				conn.expireAwait()
			}
		}
	}
	if !near.takeFromRuntime(r) || !far.takeFromRuntime(r) {
		alight()
		return 0, nil
	}
	c.armed, peer.armed = true, true // the loop's sweep stands in for Await's deadline

	var crash string
	r.resume, _ = iter.Pull(func(suspend func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil { // it is the session's, not the loop's
				crash = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			r.awaited = nil
		}()
		for r.suspend = suspend; err == nil && near.rider != nil && more(); {
			err = step()
		}
	})
	if r.resume(); r.awaited != nil && l.add(r) {
		riders.Add(1)
		<-r.dropped
		riders.Add(-1)
	}
	alight()
	if r.resume(); crash != "" {
		panic(crash)
	}
	return int(r.overrun / fairTurn), err
}

// await suspends the coroutine until the loop has read from s, or has dropped it. It reports whether the read has an outcome.
func (r *rider) await(s *rawSocket) bool {
	r.awaited, r.received = s, false
	r.suspend(struct{}{})
	return r.received
}
