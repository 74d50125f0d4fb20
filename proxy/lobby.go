package proxy

import (
	"context"
	"errors"
	"sync/atomic"

	"sluice/backend"
	"sluice/protocol/mysql"
)

// lobbySize is how many connections to a MySQL backend may be held for clients that have not logged in yet.
const lobbySize = 32

// A lobby keeps clients that stall, or guess passwords, from using up a server's connections.
type lobby struct{ waiting atomic.Int64 }

// greetingFor returns the greeting for a new client, who counts as waiting until leave is called.
//
// While there is room, that is the greeting of the connection that the client
// will use. Else there is no connection yet, and the greeting is a copy of an
// earlier one, with Sluice's id for the session, which KILL takes as well.
func (t *target) greetingFor(ctx context.Context, c *client) (_ mysql.Greeting, _ *backend.MySQLConn, leave func(), err error) {
	leave = func() { t.lobby.waiting.Add(-1) }
	if t.lobby.waiting.Add(1) > lobbySize {
		if last := t.LastGreeting(); last != nil {
			greeting := *last
			greeting.ConnectionID = c.id
			leave()
			return greeting, nil, func() {}, nil
		}
	}
	server, err := t.DialMySQL(ctx, t.Addresses)
	if err != nil {
		leave()
		return mysql.Greeting{}, nil, nil, err
	}
	return *server.Greeting, server, leave, nil
}

// dialLike connects for a client that has been given a copy of a greeting.
func (t *target) dialLike(ctx context.Context, greeting *mysql.Greeting) (*backend.MySQLConn, error) {
	server, err := t.DialMySQL(ctx, t.Addresses)
	if err == nil && server.Greeting.Capabilities != greeting.Capabilities {
		server.Abandon(ctx)
		return nil, errors.New("backend " + t.Name + " changed to another kind of server during the login; connect again")
	}
	return server, err
}
