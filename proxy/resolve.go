package proxy

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"

	"sluice/external"
	"sluice/protocol/clickhouse"
	"sluice/rewrite"
	"sluice/sqltext"
)

// resolve is the one place where the facts that a plan needs are fetched.
func (s *session) resolve(ctx context.Context, need rewrite.Need) ([][]string, error) {
	s.stepAside()
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	switch need.Fact {
	case rewrite.SessionMode:
		row, err := s.askMySQL(ctx, "@@sql_mode", "@@character_set_client", "DATABASE()")
		if err == nil {
			s.mode.Session, s.database = sqltext.NewSession(row[0], row[1]), [][]string{row[2:]}
		}
		return nil, err
	case rewrite.Variable:
		row, err := s.askMySQL(ctx, "@"+s.mode.Dialect.QuoteName(need.Of))
		return [][]string{row}, err
	case rewrite.AccountGrants:
		return s.ask(ctx, "SHOW GRANTS")
	case rewrite.SessionOwner:
		return [][]string{{s.owners.ownerOf(s.address + "/" + need.Of)}}, nil
	case rewrite.OwnQueries:
		var rows [][]string
		for _, id := range s.owners.killableBy(s.user.Name) {
			rows = append(rows, []string{id})
		}
		return rows, nil
	case rewrite.Formats:
		return s.formats.get(func() ([][]string, error) { return s.Query(ctx, "SELECT name FROM system.formats") })
	case rewrite.CurrentDatabase:
		var err error
		if s.database == nil && s.mode.Dialect != sqltext.ClickHouse {
			_, err = s.resolve(ctx, rewrite.Need{Fact: rewrite.SessionMode})
		} else if s.database == nil {
			if s.database, err = s.ask(ctx, "SELECT currentDatabase()"); err == nil && (len(s.database) != 1 || s.database[0][0] == "") {
				s.database, err = nil, external.ErrNoAnswer
			}
		}
		return s.database, err
	case rewrite.PolicyFact:
		return s.resolvePolicyFact(ctx, need)
	case rewrite.ExternalFact:
		return s.resolveExternal(ctx, need)
	case rewrite.CredentialState:
		return rewrite.StateOf(s.secretOf(ctx, need.Of)), nil
	}
	return nil, fmt.Errorf("no way to find out fact %d", need.Fact)
}

// askMySQL evaluates expressions in a way that the session's limit and character sets cannot alter.
func (s *session) askMySQL(ctx context.Context, expressions ...string) ([]string, error) {
	sql, separator := "SELECT", " "
	for _, expression := range expressions {
		sql, separator = sql+separator+"CAST(HEX(CONVERT("+expression+" USING utf8mb4)) AS BINARY)", ", "
	}
	rows, err := s.ask(ctx, sql+" LIMIT 1")
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || len(rows[0]) != len(expressions) {
		return nil, external.ErrNoAnswer
	}
	for i, value := range rows[0] {
		text, err := hex.DecodeString(value)
		if err != nil {
			return nil, external.ErrNoAnswer
		}
		rows[0][i] = string(text)
	}
	return rows[0], nil
}

// settingEncoding says how the backend reads a setting from a client from before 2020.
func (t *target) settingEncoding(ctx context.Context, name string) (clickhouse.Encoding, error) {
	rows, err := t.encodings.get(func() ([][]string, error) {
		rows, err := t.Query(ctx, "SELECT name, type, value FROM system.settings")
		if _, old := errors.AsType[*clickhouse.Exception](err); old {
			return t.Query(ctx, "SELECT name, '', value FROM system.settings")
		}
		return rows, err
	})
	for _, row := range rows {
		if row[0] == name {
			return clickhouse.EncodingOf(row[0], row[1], row[2]), nil
		}
	}
	return clickhouse.UnknownEncoding, err
}

// cached holds a fact about a backend that changes only when it is upgraded.
type cached struct {
	mu      sync.Mutex
	rows    [][]string
	expires time.Time
}

func (c *cached) get(fetch func() ([][]string, error)) ([][]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().After(c.expires) {
		rows, err := fetch()
		if err != nil {
			return nil, err
		}
		c.rows, c.expires = rows, time.Now().Add(time.Minute)
	}
	return c.rows, nil
}
