package proxy

import (
	"context"

	"sluice/protocol/mysql"
	"sluice/rewrite"
)

// serveBridge serves a MySQL client from a ClickHouse backend.
func serveBridge(_ context.Context, c *client) error {
	m := &mysqlSession{client: mysql.NewConn(c.Conn)}
	return m.hangUp(rewrite.Refusef(rewrite.Unsupported, "backend %s is ClickHouse, which this version does not serve over the MySQL protocol", c.listener.target.Name))
}
