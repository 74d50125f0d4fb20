package proxy

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sluice/backend"
	"sluice/credentials"
	"sluice/policies"
	"sluice/policies/survey"
	"sluice/rewrite"
	"sluice/sqltext"
)

// A sight is what one backend account can reach on one server, and how that leads to protected tables.
type sight struct {
	keeper *survey.Keeper
	mu     sync.Mutex
	last   *rewrite.PolicyMap
	// taken is when a session last looked for it.
	taken atomic.Int64
}

type sights struct {
	mu  sync.Mutex
	all map[[2]string]*sight
}

func (s *session) sight() *sight {
	const unused = 10 * time.Minute // accounts from Vault come and go
	if s.policy.sight != nil {
		return s.policy.sight
	}
	key, reader := [2]string{s.account.Username}, survey.Reader(survey.ClickHouse{})
	if s.mode.Dialect != sqltext.ClickHouse {
		key[1], reader = s.address, survey.MySQL{Dialect: s.mode.Dialect}
	}
	all := s.policies.sights
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.all[key] == nil {
		maps.DeleteFunc(all.all, func(_ [2]string, each *sight) bool { return time.Since(time.Unix(each.taken.Load(), 0)) > unused })
		if all.all == nil {
			all.all = map[[2]string]*sight{}
		}
		all.all[key] = &sight{keeper: survey.NewKeeper(reader, s.policies.changes)}
	}
	s.policy.sight = all.all[key]
	s.policy.sight.taken.Store(time.Now().Unix())
	return s.policy.sight
}

func (s *session) schema(ctx context.Context) (*policies.Schema, error) {
	keeper := s.sight().keeper
	schema, due := keeper.Fresh()
	if schema == nil {
		s.stepAside()
		return keeper.Read(ctx, s.surveyDialer(true))
	} else if due {
		keeper.Refresh(ctx, s.surveyDialer(true))
	}
	return schema, nil
}

func (s *session) policyMap(set *policies.Set, schema *policies.Schema) *rewrite.PolicyMap {
	v := s.sight()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.last == nil || v.last.Set != set || v.last.Schema != schema {
		v.last = rewrite.NewPolicyMap(set, schema, s.mode, s.gateway.config.Limits.Nesting)
	}
	return v.last
}

// surveyDialer connects apart from the session, whose settings could hide things. It logs in as the
// session's account, which sees all that it can use, and with own as Sluice first, which may see into more.
func (s *session) surveyDialer(own bool) survey.Dialer {
	t, account, addresses, mysql := s.target, s.account, s.Addresses, s.mode.Dialect != sqltext.ClickHouse
	if mysql {
		addresses = []string{s.address}
	}
	return func(ctx context.Context) (conns []survey.Conn, closeAll func(), err error) {
		accounts := []credentials.Account{account}
		if own {
			sluice, err := t.gateway.store.Account(ctx, t.Account)
			if err != nil {
				return nil, nil, err
			} else if sluice.Username != account.Username {
				accounts = []credentials.Account{sluice, account}
			}
		}
		var closers []func()
		closeAll = func() {
			for _, each := range closers {
				each()
			}
		}
		for _, account := range accounts {
			before, health := len(conns), t.Health()
			for i, address := range addresses {
				if up, known := health[address]; known && !up && (len(conns) > before || i < len(addresses)-1) {
					continue
				}
				query, end, failure := t.dialForSurvey(ctx, address, account, mysql)
				if err = failure; err == nil {
					conns, closers = append(conns, survey.Conn{Address: address, Query: query}), append(closers, end)
				} else if !errors.Is(err, backend.ErrUnreachable) {
					before = len(conns)
					break
				}
			}
			if len(conns) == before {
				closeAll()
				return nil, nil, err
			}
		}
		return conns, closeAll, nil
	}
}

func (t *target) dialForSurvey(ctx context.Context, address string, account credentials.Account, mysql bool) (query func(context.Context, string) ([][]string, error), end func(), err error) {
	if !mysql {
		server, err := t.DialPlainly(ctx, []string{address}, account)
		return func(ctx context.Context, sql string) ([][]string, error) {
			result, err := server.Query(ctx, sql)
			if err != nil {
				return nil, err
			}
			return result.Rows, nil
		}, func() { server.Close() }, err
	}
	server, err := t.DialMySQL(ctx, []string{address})
	if err != nil {
		return nil, nil, err
	}
	query = func(ctx context.Context, sql string) ([][]string, error) {
		deadline, _ := ctx.Deadline()
		server.SetDeadline(deadline)
		defer context.AfterFunc(ctx, func() {
			if errors.Is(ctx.Err(), context.Canceled) { // a deadline has the better error
				server.Close()
			}
		})()
		return server.Query(sql, int(t.gateway.config.Limits.RowSize))
	}
	if err = server.LogInPlainly(account); err == nil {
		_, err = query(ctx, "SET NAMES utf8mb4, sql_mode = '', sql_select_limit = 18446744073709551615")
	}
	if err != nil {
		server.Close()
	}
	return query, server.Quit, err
}

// resolvePolicyFact answers a Need of that kind. What it finds of definitions goes into the schema.
func (s *session) resolvePolicyFact(ctx context.Context, need rewrite.Need) (rows [][]string, err error) {
	switch question, about, _ := strings.Cut(need.Of, "\x00"); question {
	case rewrite.AskValue:
		rows = make([][]string, 1)
		rows[0], err = s.askMySQL(ctx, about)
	case rewrite.AskToPrepare:
		database, sql, _ := strings.Cut(about, "\x00")
		err = s.inDatabase(ctx, database, func() error {
			_, err := s.ask(ctx, sql)
			return err
		})
	case rewrite.AskColumns:
		database, table, _ := strings.Cut(about, "\x00")
		err = s.sight().keeper.ReadColumns(ctx, s.surveyDialer(true), s.policy.rules.Schema, policies.Name{Database: database, Table: table})
	default:
		_, err = s.sight().keeper.Read(ctx, s.surveyDialer(true))
	}
	return rows, err
}
