package wire

import "sync/atomic"

// calmSteps is how many steps a session takes without idling before it is worth moving to a loop.
// Their rate does not count: the more sessions share a busy backend, the slower each is.
const calmSteps = 16

var riders atomic.Int64

// OnLoops returns how many sessions are on a loop.
func OnLoops() int64 { return riders.Load() }

// Repeat calls step until it fails. A step starts with Await, exchanges messages on c and on
// the connection that peer returns, and leaves no deadline set on either.
//
// On Linux, unless peer returns nil, a session that takes many quick steps is moved to a loop,
// which runs those of many sessions on one thread. There a small write is sent at the next read.
// A step need not know, but for two rules. It calls StepAside, or sets a deadline, before it
// lets another goroutine use either connection in any way but Close. And it should do so
// before slow work, which would hold up the others until the loop notices.
func (c *Conn) Repeat(peer func() *Conn, step func() error) error {
	for rest := 0; ; rest-- {
		err := step()
		if p := peer(); err == nil && p != nil {
			if c.calm, p.calm = c.calm+1, p.calm+1; rest <= 0 && min(c.calm, p.calm) >= calmSteps {
				rest, err = ride(c, p, step, func() bool { return peer() == p })
				c.calm = 0
			}
		}
		if err != nil {
			return err
		}
	}
}

// StepAside puts the rest of the current step on a goroutine of its own, if it is on a loop.
func (c *Conn) StepAside() {
	c.calm = 0
	if socket, ok := c.tcp.(interface{ stepAside() }); ok {
		socket.stepAside()
	}
}

// Behind reports whether a write that has returned on a loop is still waiting for the peer to read.
// Close would lose it. Any goroutine may ask.
func (c *Conn) Behind() bool {
	socket, ok := c.tcp.(interface{ isBehind() bool })
	return ok && socket.isBehind()
}
