package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	codes "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-sql-driver/mysql"

	"sluice/config"
	"sluice/sqltext"
)

// A Source says where a MySQL catalog is. It is asked for each new connection, so a password can be rotated.
type Source func(context.Context) (config.Database, error)

// CreateMySQL makes an empty catalog, and its database if that is missing. It fails with os.ErrExist if there is one.
func CreateMySQL(ctx context.Context, source Source) error {
	c, err := connectMySQL(source)
	if err != nil {
		return err
	}
	defer c.Close()
	if hasCode(c.db.PingContext(ctx), codes.ER_BAD_DB_ERROR) {
		if err := createDatabase(ctx, source); err != nil {
			return fmt.Errorf("catalog on MySQL: %w", err)
		}
	}
	err = c.alone(ctx, func(conn *sql.Conn) error {
		tables, err := list(ctx, conn, func(name *string) []any { return []any{name} }, `SHOW TABLES`)
		switch {
		case err != nil:
			return err
		case slices.Contains(tables, "format"):
			return os.ErrExist
		case len(tables) > 0:
			return fmt.Errorf("its database has other tables, such as %s; give the catalog one of its own", tables[0])
		}
		// The default stands in for an INSERT, which a failure could part from the CREATE.
		if _, err := conn.ExecContext(ctx, `CREATE TABLE format (id INTEGER NOT NULL PRIMARY KEY, version INTEGER NOT NULL DEFAULT 0) ENGINE = InnoDB SELECT 1 AS id`); err != nil {
			return err
		}
		return migrateMySQL(ctx, conn, migrations)
	})
	if err != nil {
		return fmt.Errorf("catalog on MySQL: %w", err)
	}
	return nil
}

func createDatabase(ctx context.Context, source Source) error {
	d, err := source(ctx)
	if err != nil {
		return err
	}
	name := d.Name
	d.Name = ""
	server, err := connectMySQL(func(context.Context) (config.Database, error) { return d, nil })
	if err != nil {
		return err
	}
	defer server.Close()
	_, err = server.db.ExecContext(ctx, `CREATE DATABASE IF NOT EXISTS `+sqltext.MySQL.QuoteName(name))
	return err
}

// OpenMySQL is Open for a catalog that several gateways may share.
func OpenMySQL(ctx context.Context, source Source) (*Catalog, error) {
	c, err := connectMySQL(source)
	if err != nil {
		return nil, err
	}
	switch err = c.alone(ctx, func(conn *sql.Conn) error { return migrateMySQL(ctx, conn, migrations) }); {
	case hasCode(err, codes.ER_BAD_DB_ERROR, codes.ER_NO_SUCH_TABLE):
		return nil, errors.Join(fmt.Errorf("catalog on MySQL %w", errMissing), c.Close())
	case err != nil:
		return nil, errors.Join(fmt.Errorf("catalog on MySQL: %w", err), c.Close())
	}
	return c, nil
}

func connectMySQL(source Source) (*Catalog, error) {
	settings := mysql.NewConfig()
	settings.Net, settings.Logger, settings.InterpolateParams = "tcp", &mysql.NopLogger{}, true
	settings.Timeout, settings.ReadTimeout, settings.WriteTimeout = quickTimeout, timeout, timeout
	settings.ClientFoundRows = true // as SQLite counts them
	settings.RejectReadOnly = true  // after a failover, connect again
	// With wait_timeout the server takes the turn away from a gateway that froze while it had it.
	settings.Params = map[string]string{"sql_mode": "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'", "time_zone": "'+00:00'",
		"autocommit": "1", "wait_timeout": "8", "innodb_lock_wait_timeout": "10", "lock_wait_timeout": "10"}
	err := settings.Apply(mysql.BeforeConnect(func(ctx context.Context, c *mysql.Config) error {
		d, err := source(ctx)
		if err == nil {
			c.Addr, c.DBName, c.User, c.Passwd = d.Address, d.Name, d.User, d.Password
			c.TLS, err = d.TLS.Load()
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(4)
	db.SetConnMaxIdleTime(5 * time.Second) // below wait_timeout
	db.SetConnMaxLifetime(time.Minute)
	return &Catalog{db: db, shared: true}, nil
}

// alone runs do while no other gateway does. A transaction cannot see to that, because DDL ends it.
func (c *Catalog) alone(ctx context.Context, do func(*sql.Conn) error) error {
	const name = `CONCAT('sluice ', LEFT(DATABASE(), 57))`
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := c.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for held := false; !held; {
		if held, err = one[bool](ctx, conn, `SELECT GET_LOCK(`+name+`, 1)`); err != nil {
			return err
		}
	}
	failure := do(conn)
	_, err = conn.ExecContext(ctx, `DO RELEASE_LOCK(`+name+`)`)
	return errors.Join(failure, err)
}

// migrateMySQL applies the missing steps. DDL cannot be rolled back, so it passes over what an earlier attempt did.
func migrateMySQL(ctx context.Context, conn *sql.Conn, steps [][]string) error {
	version, err := formatOf(ctx, conn, steps)
	for ; err == nil && version < len(steps); version++ {
		for _, statement := range steps[version] {
			_, err := conn.ExecContext(ctx, forMySQL(statement))
			if err != nil && !hasCode(err, codes.ER_TABLE_EXISTS_ERROR, codes.ER_DUP_FIELDNAME, codes.ER_DUP_KEYNAME, codes.ER_DUP_ENTRY) {
				return fmt.Errorf("migrating from format %d: %w", version, err)
			}
		}
		_, err = conn.ExecContext(ctx, `UPDATE format SET version = ?`, version+1)
	}
	return err
}

var textType = regexp.MustCompile(`\bTEXT\b`)

// forMySQL makes tables behave as SQLite's do: text is bytes, compared exactly,
// and TEXT has room for anything. VARCHAR(n) is then n bytes, and a key may have 3072.
func forMySQL(statement string) string {
	statement = textType.ReplaceAllString(strings.TrimSpace(statement), "LONGTEXT")
	if !strings.HasPrefix(statement, "CREATE TABLE") {
		return statement
	}
	if !strings.Contains(statement, "PRIMARY KEY") { // group replication takes no table without one
		statement = strings.TrimSuffix(statement, ")") + ", row_id BIGINT NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY)"
	}
	return statement + " ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET binary"
}

func hasCode(err error, wanted ...uint16) bool {
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(wanted, refusal.Number)
}
