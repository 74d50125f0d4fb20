package proxy

import (
	"context"

	"sluice/backend"
	"sluice/external"
	"sluice/external/onclickhouse"
	"sluice/protocol/clickhouse"
	"sluice/rewrite"
)

// workFor does Sluice's own part of a query, while the client watches its progress and may cancel it.
func (n *nativeSession) workFor(ctx context.Context, q *clickhouse.Query, plan *rewrite.Plan) (o outcome, whole bool, err error) {
	if err := n.getInStep(ctx); err != nil {
		return o, false, err
	}
	n.client.SetStallLimit(n.gateway.config.Limits.StallTime)
	if err := n.client.ReadTables(q, int(n.gateway.config.Limits.StatementSize)); err != nil {
		n.client.Close() // it is somewhere inside a packet
		return o, false, err
	}
	ctx, stop := watch(ctx, n.client.Conn, func(next byte) bool { return clickhouse.ClientPacket(next) == clickhouse.ClientCancel })
	defer stop()
	o, whole, err = n.work(ctx, plan, &nativeLink{server: n.server, query: q, client: n.client, idle: n.getInStep, writes: plan.Kind == rewrite.Act})
	if err == nil {
		err = n.client.WriteWarnings(q.ID, o.warnings)
	}
	return o, whole, err
}

// A nativeLink is a connection of the native protocol.
type nativeLink struct {
	server *backend.NativeConn
	// query is the client's.
	query *clickhouse.Query
	// client, if set, is told of progress. writes means that the rows of a job count as written too.
	client   *clickhouse.Conn
	writes   bool
	reported clickhouse.Progress
	// idle, if set, makes the connection Sluice's again once a reply has been relayed.
	idle func(context.Context) error
}

// newNativeLink returns the link of an idle connection. Its statements get the id, the settings and the parameters of q.
func newNativeLink(server *backend.NativeConn, q *clickhouse.Query) link {
	return &nativeLink{server: server, query: q}
}

func (l *nativeLink) engine(_ context.Context, t *transfer) (external.Engine, error) {
	t.oldClient = !l.server.HasWideTimes()
	return t.clickHouseEngine(l, &l.query.ID)
}

// clickHouseEngine claims the statement's query id, so that its user can KILL what Sluice runs under it.
func (t *transfer) clickHouseEngine(l onclickhouse.Link, id *string) (external.Engine, error) {
	b, err := t.claim(*id, t.InlineKeys)
	if err != nil {
		return nil, err
	}
	t.origin.queryID.Store(&b.id)
	*id, t.releases = b.id, append(t.releases, b.release)
	return &onclickhouse.Engine{Link: l, Keys: t.lend, Inline: t.InlineKeys, Cluster: t.Cluster, StagingMemory: int64(t.gateway.config.Limits.StagingMemory)}, nil
}

// Run implements onclickhouse.Link.
func (l *nativeLink) Run(ctx context.Context, sql string, data *clickhouse.Strings, progress func(clickhouse.Progress)) ([][]string, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return l.server.Run(ctx, l.server.Derive(l.query, sql), data, progress)
}

// CountsWrites implements onclickhouse.Link.
func (l *nativeLink) CountsWrites() bool { return l.server.CountsWrites() }

func (*nativeLink) readOnly(ctx context.Context, t *transfer) (bool, error) {
	return t.hasReadonly(ctx)
}

func (t *transfer) hasReadonly(ctx context.Context) (bool, error) {
	setting, err := t.engine.Query(ctx, "SELECT toString(getSetting('readonly'))")
	return len(setting) == 1 && setting[0][0] != "0", err
}

// report sends what is new. A client adds the packets up, so a count that starts again is not sent twice.
func (l *nativeLink) report(rows, bytes uint64) {
	last := &l.reported
	step := clickhouse.Progress{ReadRows: rows - min(rows, last.ReadRows), ReadBytes: bytes - min(bytes, last.ReadBytes)}
	if last.ReadRows, last.ReadBytes = last.ReadRows+step.ReadRows, last.ReadBytes+step.ReadBytes; l.writes {
		step.WrittenRows, step.WrittenBytes = step.ReadRows, step.ReadBytes
	}
	if l.client != nil {
		_ = l.client.WriteProgress(step) // watch notices a client that has gone
	}
}

func (l *nativeLink) later(t *transfer, drop func(context.Context) error) {
	t.transfers.leftover = func(ctx context.Context) error {
		if l.idle != nil {
			if err := l.idle(ctx); err != nil {
				return err
			}
		}
		l.query = &clickhouse.Query{}
		return drop(ctx)
	}
}

func (*nativeLink) keep(sessionKeys) error { return nil }
