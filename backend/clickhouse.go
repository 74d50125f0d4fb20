package backend

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"sluice/credentials"
	"sluice/protocol/clickhouse"
	"sluice/protocol/wire"
)

const (
	maxIdle      = 4
	queryTimeout = 30 * time.Second
)

// A NativeConn is a connection to ClickHouse that has been let in.
type NativeConn struct {
	*clickhouse.Conn
	Welcome *clickhouse.Welcome
	Address string
}

// DialNative logs in at the first of the addresses that answers, with a
// client's hello but under account. WriteQuotaKey must follow.
func (b *Backend) DialNative(ctx context.Context, addresses []string, hello clickhouse.Hello, account credentials.Account) (*NativeConn, error) {
	hello.User, hello.Password = account.Username, account.Password
	c := &NativeConn{}
	err := b.dial(ctx, addresses, func(conn *wire.Conn, address string) (err error) {
		if err = b.startTLS(conn, address); err == nil {
			c.Conn, c.Address = clickhouse.NewConn(conn), address
			c.Welcome, err = c.Greet(hello)
		}
		return err
	}, is[*clickhouse.Exception])
	if err != nil {
		return nil, err
	}
	return c, nil
}

// DialPlainly logs in for Sluice's own purposes.
func (b *Backend) DialPlainly(ctx context.Context, addresses []string, account credentials.Account) (*NativeConn, error) {
	return b.dialPlainly(ctx, addresses, account, "")
}

func (b *Backend) dialPlainly(ctx context.Context, addresses []string, account credentials.Account, database string) (*NativeConn, error) {
	c, err := b.DialNative(ctx, addresses, clickhouse.Hello{Name: "Sluice", Revision: clickhouse.Newest, Database: database}, account)
	if err != nil {
		return nil, err
	}
	if err := c.WriteQuotaKey(""); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Query runs a statement whose columns are strings. A refusal is a *clickhouse.Exception.
func (c *NativeConn) Query(ctx context.Context, sql string, settings ...clickhouse.Setting) (*clickhouse.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	defer bound(ctx, c.Conn.Conn)()
	q := c.NewQuery(sql)
	q.Settings = settings
	return c.Ask(q)
}

// QueryAs runs one statement under account, on a connection of its own.
func (b *Backend) QueryAs(ctx context.Context, addresses []string, account credentials.Account, database, sql string) ([][]string, error) {
	c, err := b.dialPlainly(ctx, addresses, account, database)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	result, err := c.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	return result.Rows, nil
}

// A Node is one ClickHouse server, as Sluice's own account sees it.
type Node struct {
	Address string
	backend atomic.Pointer[Backend]
	idle    chan *NativeConn
	// silent holds the error of a node that let a connection time out. Until it
	// answers again, callers get that at once and one goroutine keeps trying.
	silent  atomic.Pointer[error]
	probing atomic.Bool
}

// Query runs a statement of Sluice's own, which must be safe to run twice.
func (n *Node) Query(ctx context.Context, sql string, settings ...clickhouse.Setting) ([][]string, error) {
	// A node that has hung is told from one that is busy by whether it still lets anyone in.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(time.Second, func() {
		if n.probe(ctx); n.silent.Load() != nil {
			cancel()
		}
	}).Stop()
	for {
		c, reused, err := n.connection(ctx)
		if err != nil {
			return nil, err
		}
		result, err := c.Query(ctx, sql, settings...)
		if err == nil || is[*clickhouse.Exception](err) {
			n.release(c)
		} else if c.Close(); reused && ctx.Err() == nil {
			continue // the server may have closed it while it idled
		} else {
			err = n.backend.Load().unreachable(n.Address + ": " + err.Error())
		}
		if err != nil {
			return nil, err
		}
		return result.Rows, nil
	}
}

func (n *Node) connection(ctx context.Context) (c *NativeConn, reused bool, err error) {
	if silent := n.silent.Load(); silent != nil {
		if n.probing.CompareAndSwap(false, true) {
			go func() {
				defer n.probing.Store(false)
				n.probe(ctx)
			}()
		}
		return nil, false, *silent
	}
	select {
	case c := <-n.idle:
		return c, true, nil
	default:
		c, err = n.dial(ctx)
		return c, false, err
	}
}

// probe finds out whether the node is silent.
func (n *Node) probe(ctx context.Context) {
	if c, err := n.dial(context.WithoutCancel(ctx)); err == nil {
		n.release(c)
	}
}

func (n *Node) dial(ctx context.Context) (c *NativeConn, err error) {
	b := n.backend.Load()
	account, err := b.store.Account(ctx, b.Account)
	start := time.Now()
	if err == nil {
		c, err = b.DialPlainly(ctx, []string{n.Address}, account)
	}
	unreachable := errors.Is(err, ErrUnreachable)
	if n.silent.Store(nil); unreachable && time.Since(start) >= connectTimeout {
		n.silent.Store(new(err))
	}
	if err != nil && !unreachable { // not wrapped, or it would pass for the statement's own exception
		return nil, errors.New("the account of Sluice on backend " + b.Name + ": " + err.Error())
	}
	return c, err
}

func (n *Node) release(c *NativeConn) {
	select {
	case n.idle <- c:
	default:
		c.Close()
	}
}

func (n *Node) closeIdle() {
	for {
		select {
		case c := <-n.idle:
			c.Close()
		default:
			return
		}
	}
}

// Query runs a statement of Sluice's own on the first node that can be reached.
func (b *Backend) Query(ctx context.Context, sql string, settings ...clickhouse.Setting) (rows [][]string, err error) {
	for _, node := range b.Nodes {
		if rows, err = node.Query(ctx, sql, settings...); !errors.Is(err, ErrUnreachable) {
			break
		}
	}
	return rows, err
}
