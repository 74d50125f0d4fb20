package proxy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/config"
	"sluice/credentials"
	"sluice/rewrite"
	"sluice/sqltext"
)

// An identity is what other goroutines may know of a session.
type identity struct {
	target      *target
	login, user *config.User
	account     credentials.Account
	address     string
	// connectionID is MySQL's for the session.
	connectionID uint32
}

func (s *session) identity() identity {
	return identity{s.target, s.login, s.user, s.account, s.address, s.connectionID}
}

// publish lets other goroutines see what has become of the session.
func (s *session) publish() {
	if s.origin == nil {
		return
	}
	if was := s.origin.identity.Load(); was == nil || *was != s.identity() {
		s.origin.identity.Store(new(s.identity()))
	}
}

// mayManage reports whether the session may see and end another.
func (s *session) mayManage(other *identity) bool {
	return s.user.IsAdmin() || s.user.Name == other.user.Name || s.user.Name == other.login.Name
}

func (s *session) actOnSessions(ctx context.Context, action *rewrite.SessionAction) (outcome, error) {
	if kill := action.Kill; kill != nil {
		return outcome{}, s.kill(ctx, kill.ID, kill.QueryOnly)
	}
	var running, idle [][]string
	for _, c := range slices.SortedFunc(slices.Values(s.gateway.clients.all()), func(a, b *client) int { return cmp.Compare(a.id, b.id) }) {
		switch who := c.identity.Load(); {
		case who == nil || !s.mayManage(who):
		case c.isBusy():
			running = append(running, c.describe(who))
		default:
			idle = append(idle, c.describe(who))
		}
	}
	return outcome{answer: action.List(s.mode.Dialect, append(running, idle...))}, nil
}

func (c *client) state() string {
	switch {
	case c.identity.Load() == nil:
		return "login"
	case c.isBusy():
		return "running"
	}
	return "idle"
}

func (c *client) describe(who *identity) []string {
	serverID := ""
	if id := c.queryID.Load(); id != nil {
		serverID = fmt.Sprintf("%.100s", *id)
	} else if who.connectionID != 0 {
		serverID = fmt.Sprint(who.connectionID)
	}
	return []string{fmt.Sprint(c.id), who.user.Name, who.login.Name, c.RemoteAddr(), c.listener.protocol, who.target.Name, who.address, serverID,
		c.connected.UTC().Format(time.RFC3339), c.state(), strconv.FormatFloat(c.age().Seconds(), 'f', 0, 64)}
}

// kill ends a session of this gateway, or just its running statement.
func (s *session) kill(ctx context.Context, id uint64, queryOnly bool) error {
	for _, c := range s.gateway.clients.all() {
		switch who := c.identity.Load(); {
		case uint64(c.id) != id || who == nil:
		case !s.mayManage(who):
			return rewrite.Refusef(rewrite.NotOwner, "You are not owner of thread %d", id)
		case queryOnly && c == s.origin:
			return errCancelled
		case queryOnly:
			defer c.interruptWork()
			return c.stopStatement(ctx)
		default:
			endAll(ctx, []*client{c}, func(*client) error { return errCancelled })
			return nil
		}
	}
	return rewrite.Refusef(rewrite.NoSuchSession, "Unknown thread id: %d; SHOW SESSIONS lists those of this gateway", id)
}

// followKill cancels Sluice's work for a session whose statement the backend is
// being told to kill. That is how the mysql client's Ctrl-C stops a transfer.
func (s *session) followKill(kill rewrite.Kill) {
	for _, c := range s.gateway.clients.all() {
		if who := c.identity.Load(); who != nil && who.address == s.address && uint64(who.connectionID) == kill.ID && s.mayManage(who) {
			c.interruptWork()
		}
	}
}

// interruptible returns a context that KILL QUERY ends, until done is called.
func (s *session) interruptible(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	outermost := s.origin != nil && s.origin.interrupt.CompareAndSwap(nil, &cancel)
	return ctx, func() {
		if cancel(nil); outermost {
			s.origin.interrupt.Store(nil)
		}
	}
}

func (c *client) interruptWork() {
	if cancel := c.interrupt.Load(); cancel != nil {
		(*cancel)(errCancelled)
	}
}

// endAll ends the clients for which there is a reason, and their statements on the backend. It returns how many.
func endAll(ctx context.Context, all []*client, reason func(*client) error) (ended int) {
	var busy []*client
	for _, c := range all {
		if cause := reason(c); cause != nil {
			if ended++; c.isBusy() {
				busy = append(busy, c)
			}
			c.end(cause)
		}
	}
	// A backend may go on with a statement whose connection has closed.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	var stopping errgroup.Group
	stopping.SetLimit(8)
	for _, c := range busy {
		stopping.Go(func() error {
			if err := c.stopStatement(ctx); err != nil {
				c.listener.target.gateway.log.Warn("cannot stop the statement of a session that has been ended", "session", c.id, "error", err)
			}
			return nil
		})
	}
	_ = stopping.Wait()
	return ended
}

// stopStatement has the backend kill what it is running for the client, under the client's own account.
func (c *client) stopStatement(ctx context.Context) error {
	who, id := c.identity.Load(), c.queryID.Load()
	switch {
	case who != nil && who.connectionID != 0:
		return who.target.KillMySQL(ctx, who.address, who.account, who.connectionID)
	case who == nil || id == nil || who.target.owners.ownerOf(*id) != who.user.Name: // a client may choose an id that another has had
		return nil
	}
	sql := killQuery(*id)
	if c.listener.protocol == config.ClickHouseHTTP {
		_, err := who.target.QueryHTTP(ctx, who.address, who.account, nil, sql)
		return err
	}
	_, err := who.target.QueryAs(ctx, []string{who.address}, who.account, "", sql)
	return err
}

func killQuery(id string) string {
	return "KILL QUERY WHERE query_id = " + sqltext.ClickHouse.Quote(id) + " ASYNC FORMAT Null"
}
