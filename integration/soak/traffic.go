package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

// statementLimit is far above any wait that a fault explains.
const statementLimit = 3 * time.Minute

// errWrong marks what no fault excuses. Any other error is a statement that failed, and said so.
var errWrong = errors.New("wrong")

// A route is one listener of one gateway.
type route struct {
	name, backend string
	// database holds the tables.
	database string
	books    *books
	open     func(user string) *sql.DB

	mu    sync.Mutex
	pools map[string]*sql.DB
}

// routesOf returns MySQL's route first, and then ClickHouse's.
func (s *soak) routesOf(n int, g *services.Sluice) (routes []*route) {
	for _, listener := range []string{"mysql", "native", "http", "bridge"} {
		r := &route{name: fmt.Sprintf("%s on gateway %d", listener, n), backend: "events", database: "soak", pools: map[string]*sql.DB{}}
		if listener == "mysql" {
			r.backend, r.database = "shop", "shop"
		}
		r.books, r.open = s.books[r.backend], func(user string) *sql.DB {
			if listener == "mysql" || listener == "bridge" {
				db, _ := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", user, services.Password, g.Addresses[listener], r.database)) // it fails only on bad syntax
				return db
			}
			return clickhouse.OpenDB(&clickhouse.Options{Addr: []string{g.Addresses[listener]}, ReadTimeout: statementLimit,
				Protocol: map[string]clickhouse.Protocol{"native": clickhouse.Native, "http": clickhouse.HTTP}[listener],
				Auth:     clickhouse.Auth{Database: r.database, Username: user, Password: services.Password}})
		}
		routes = append(routes, r)
	}
	return routes
}

// use runs do on one connection. On a pool, database/sql would send a failed write again.
func (r *route) use(user string, do func(context.Context, *sql.Conn) error) error {
	r.mu.Lock()
	db := r.pools[user]
	if db == nil {
		db = r.open(user)
		db.SetConnMaxLifetime(2 * time.Second) // so that logins are part of the traffic
		r.pools[user] = db
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), statementLimit)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err == nil {
		err = do(ctx, conn)
		_ = conn.Close()
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w: no answer in %v", errWrong, statementLimit)
	}
	return err
}

func (r *route) exec(user, statement string) error {
	return r.use(user, func(ctx context.Context, conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, statement)
		return err
	})
}

// query returns rows of two numbers.
func (r *route) query(user, statement string, args ...any) (pairs [][2]int64, err error) {
	err = r.use(user, func(ctx context.Context, conn *sql.Conn) error {
		pairs, err = scanPairs(conn.QueryContext(ctx, statement, args...))
		return err
	})
	return pairs, err
}

func scanPairs(rows *sql.Rows, err error) (pairs [][2]int64, _ error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var p [2]int64
		if err := rows.Scan(&p[0], &p[1]); err != nil {
			return nil, err
		}
		pairs = append(pairs, p)
	}
	return pairs, rows.Err()
}

func (r *route) disconnect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, db := range r.pools {
		_ = db.Close()
	}
	clear(r.pools)
}

// insist tries a task until it succeeds, or its time is up.
func (r *route) insist(t task, limit time.Duration) error {
	for end := time.Now().Add(limit); ; time.Sleep(200 * time.Millisecond) {
		if err := t.run(r); err == nil {
			return nil
		} else if errors.Is(err, errWrong) || time.Now().After(end) {
			return fmt.Errorf("%s, by %s: %w", t.name, r.name, err)
		}
	}
}

func (s *soak) tryEverything(limit time.Duration) error {
	for _, r := range s.routes {
		for _, t := range tasks {
			if err := r.insist(t, limit); err != nil {
				return err
			}
		}
		r.disconnect()
	}
	return nil
}

// underTraffic runs do while each route has one client for quick tasks, and one for transfers.
func (s *soak) underTraffic(do func() error) error {
	ctx, stop := context.WithCancel(context.Background())
	clients, ctx := errgroup.WithContext(ctx)
	outcomes := tally{succeeded: map[string]int{}, failed: map[string]int{}, reasons: map[string]int{}}
	for _, r := range s.routes {
		defer r.disconnect()
		for _, slow := range []bool{false, true} {
			own := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return t.slow != slow })
			clients.Go(func() error {
				for ctx.Err() == nil {
					t := own[rand.N(len(own))]
					err := t.run(r)
					if errors.Is(err, errWrong) {
						err = fmt.Errorf("%s, by %s: %w", t.name, r.name, err)
						log.Print(err) // now, among the faults
						return err
					}
					outcomes.add(t, err)
					time.Sleep(rand.N(map[bool]time.Duration{false: 50 * time.Millisecond, true: time.Second}[slow]))
				}
				return nil
			})
		}
	}
	err := do()
	stop()
	err = errors.Join(err, clients.Wait())
	log.Print(&outcomes)
	return err
}
