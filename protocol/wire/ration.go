package wire

import (
	"errors"
	"time"
)

// freeRation is more than a usual login takes, in any protocol.
const freeRation = 16 << 10

var errNoTicket = errors.New("too many clients that have not logged in are sending long messages")

// A Ration caps the memory that strangers can make Sluice hold. Each may send a
// little. To send more it needs one of a few tickets.
type Ration struct {
	tickets chan struct{}
}

// NewRation returns one with so many tickets.
func NewRation(tickets int) *Ration { return &Ration{make(chan struct{}, tickets)} }

// A share is one connection's use of a Ration.
type share struct {
	ration   *Ration
	patience time.Duration
	read     int
	ticket   bool
}

// Ration puts the connection on a ration afresh, or with nil takes it off. It may wait so long for a ticket.
func (c *Conn) Ration(r *Ration, patience time.Duration) {
	if c.share.ticket {
		<-c.share.ration.tickets
	}
	c.share = share{ration: r, patience: patience}
}

func (s *share) await() error {
	if s.ticket || s.read < freeRation {
		return nil
	}
	select {
	case s.ration.tickets <- struct{}{}:
		s.ticket = true
		return nil
	case <-time.After(s.patience):
		s.patience = 0
		return errNoTicket
	}
}

func (c *Conn) readRationed(b []byte) (int, error) {
	if err := c.share.await(); err != nil {
		return 0, err
	}
	if !c.share.ticket {
		b = b[:min(len(b), freeRation)]
	}
	n, err := c.readPatiently(b)
	c.share.read += n
	return n, err
}
