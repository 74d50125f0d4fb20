package proxy

import (
	"context"

	"sluice/protocol/clickhouse"
	"sluice/rewrite"
)

// workFor does Sluice's own part of a query, while the client watches its progress and may cancel it.
func (n *nativeSession) workFor(ctx context.Context, q *clickhouse.Query, plan *rewrite.Plan) (o outcome, whole bool, err error) {
	if err := n.getInStep(ctx); err != nil {
		return o, false, err
	}
	if err := n.client.ReadTables(q, int(n.gateway.config.Limits.StatementSize)); err != nil {
		n.client.Close() // it is somewhere inside a packet
		return o, false, err
	}
	ctx, stop := watch(ctx, n.client.Conn, func(next byte) bool { return clickhouse.ClientPacket(next) == clickhouse.ClientCancel })
	defer stop()
	return n.work(ctx, plan, newNativeLink(n.server, q))
}
