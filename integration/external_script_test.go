package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// A talk sends a statement in one session. It returns the rows, a line each, with | between values.
type talk func(statement string) (string, error)

// A dataRoute is a client on one of the routes.
type dataRoute struct {
	name       string
	clickhouse bool
	open       func(t *testing.T, g *services.Sluice, user, database string) talk
}

// dataRoutes gains the clients of Debian in the tagged tests.
var dataRoutes = []dataRoute{
	{"MySQL", false, func(t *testing.T, g *services.Sluice, user, _ string) talk {
		return talkSQL(as(user, g.Addresses["mysql"]).mysql(t, ""))
	}},
	{"native", true, func(t *testing.T, g *services.Sluice, user, database string) talk {
		options := as(user, g.Addresses["native"]).nativeOptions(clickhouse.CompressionLZ4)
		options.Auth.Database = database
		pool := clickhouse.OpenDB(options)
		t.Cleanup(func() { _ = pool.Close() })
		pool.SetMaxOpenConns(1)
		return talkSQL(pool)
	}},
	{"HTTP", true, func(_ *testing.T, g *services.Sluice, user, database string) talk {
		params := fmt.Sprintf("database=%s&session_id=s%d&output_format_decimal_trailing_zeros=1", database, serial.Add(1))
		return func(statement string) (string, error) {
			r, err := as(user, g.Addresses["http"]).request(params, strings.NewReader(statement))
			if err == nil && (r.status != http.StatusOK || r.cut) {
				err = fmt.Errorf("%d: %s", r.status, r.body)
			}
			return fromTSV(r.body), err
		}
	}},
}

var fromTSV = strings.NewReplacer("\t", "|", `\N`, "NULL", `\'`, "'", `\\`, `\`).Replace

var serial atomic.Int64

var givesRows = regexp.MustCompile(`^(?i)(SELECT|WITH|SHOW|DESC|COPY|EXISTS|TABLE)`)

type sqlSession interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func talkSQL(session sqlSession) talk {
	return func(statement string) (string, error) {
		if !givesRows.MatchString(statement) {
			_, err := session.ExecContext(context.Background(), statement)
			return "", err
		}
		return lines(session.QueryContext(context.Background(), statement))
	}
}

func lines(rows *sql.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	var out strings.Builder
	for err == nil && rows.Next() {
		values, pointers, cells := make([]any, len(types)), make([]any, len(types)), make([]string, len(types))
		for i := range values {
			pointers[i] = &values[i]
		}
		err = rows.Scan(pointers...)
		for i, value := range values {
			cells[i] = spell(value, types[i])
		}
		out.WriteString(strings.Join(cells, "|") + "\n")
	}
	if err != nil {
		return "", err
	}
	return out.String(), rows.Err()
}

func spell(value any, of *sql.ColumnType) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case []byte:
		return string(value)
	case time.Time:
		if strings.Contains(of.DatabaseTypeName(), "DateTime") {
			return value.Format("2006-01-02 15:04:05.999999")
		}
		return value.Format(time.DateOnly)
	}
	if _, scale, sized := strings.Cut(strings.TrimRight(of.DatabaseTypeName(), ")"), ", "); sized && strings.Contains(of.DatabaseTypeName(), "Decimal") {
		whole, fraction, _ := strings.Cut(fmt.Sprint(value), ".")
		digits, _ := strconv.Atoi(scale)
		return whole + "." + (fraction + strings.Repeat("0", digits))[:digits]
	}
	return fmt.Sprint(value)
}

// A scene is a test's own part of the backends and the store.
type scene struct {
	*testing.T
	dataRoute
	gateway  *services.Sluice
	database string
	// folder is under the loader's write grant, and tag makes names unique in MySQL's one database.
	folder, tag string
	sessions    map[string]talk
}

func newScene(t *testing.T, route dataRoute, g *services.Sluice) *scene {
	s := &scene{T: t, dataRoute: route, gateway: g, tag: fmt.Sprint("x", serial.Add(1)), database: "shop", sessions: map[string]talk{}}
	if s.folder = "exports/" + s.tag + "/"; route.clickhouse {
		s.database = s.tag
		database(t, s.tag)
	}
	return s
}

// eachScene runs a test on every route, on a gateway of its own so that its tables stay out of other tests' lists.
func eachScene(t *testing.T, routes []dataRoute, test func(*scene), replacements ...string) {
	g := serve(t, replacements...)
	for _, route := range routes {
		t.Run(route.name, func(t *testing.T) { test(newScene(t, route, g)) })
	}
}

// fill puts the scene's names into a text: $t_ starts that of a table, and ~/ is its folder.
func (s *scene) fill(text string) string {
	engine := "CHARACTER SET utf8mb4"
	if s.clickhouse {
		engine = "ENGINE = MergeTree ORDER BY tuple()"
	}
	return strings.NewReplacer("$t_", s.tag+"_", "~/", services.Bucket+"/"+s.folder, "$DB", s.database,
		"$ENGINE", engine, "$HOST", strings.TrimPrefix(stack.S3.URL, "http://"), "$ID", services.RootKey.ID, "$SECRET", services.RootKey.Secret).Replace(text)
}

func (s *scene) tryAs(user, statement string) (string, error) {
	if s.sessions[user] == nil {
		s.sessions[user] = s.open(s.T, s.gateway, user, s.database)
	}
	return s.sessions[user](s.fill(statement))
}

// do runs a statement of the loader's that must succeed.
func (s *scene) do(statement string) string {
	s.Helper()
	result, err := s.tryAs("loader", statement)
	require.NoError(s, err, statement)
	return result
}

func (s *scene) fails(statement, words string) {
	s.Helper()
	_, err := s.tryAs("loader", statement)
	require.ErrorContains(s, err, s.fill(words), statement)
}

func (s *scene) put(name, text string) { require.NoError(s, stack.S3.Put(s.folder+name, text)) }

var (
	partName = regexp.MustCompile(`part-\w{28}-\d{5}-\w{8}`)
	jobID    = regexp.MustCompile(`\d{17}\w{11}`)
)

func withoutIDs(text string) string {
	return jobID.ReplaceAllString(partName.ReplaceAllString(text, "*"), "*")
}

// objects lists those in a folder, a line each.
func (s *scene) objects(folder string) string {
	names, err := stack.S3.List(s.folder + folder)
	require.NoError(s, err)
	return withoutIDs(strings.ReplaceAll(strings.Join(append(names, ""), "\n"), s.folder+folder, ""))
}

// play runs a file of testdata/external. A line is a statement, and the indented lines after it are its
// rows, or after ! words of its error. Other lines: "# comment", "as USER", "put NAME quoted-text",
// "list FOLDER", "get NAME". A line that starts with "mysql:" or "clickhouse:" is for that backend only,
// and "not MariaDB:" may come before either.
func (s *scene) play(file string) {
	text, err := os.ReadFile(file)
	require.NoError(s, err)
	user := "loader"
	for _, step := range regexp.MustCompile(`(?m)^[^\t\n#].*\n(\t.*\n)*`).FindAllString(string(text), -1) {
		line, want, _ := strings.Cut(strings.ReplaceAll(step, "\n\t", "\n"), "\n")
		line, exempt := strings.CutPrefix(line, "not MariaDB: ")
		if exempt && s.name == "MariaDB" {
			continue
		}
		verb, argument, _ := strings.Cut(line, " ")
		if verb == "mysql:" || verb == "clickhouse:" {
			if line = argument; s.clickhouse != (verb == "clickhouse:") {
				continue
			}
		}
		var got string
		switch err = nil; verb {
		case "as":
			user = argument
		case "put":
			name, quoted, _ := strings.Cut(argument, " ")
			got, err = strconv.Unquote(quoted)
			s.put(name, got)
			got = ""
		case "list":
			got = s.objects(argument)
		case "get":
			got, err = stack.S3.Get(s.folder + argument)
		default:
			got, err = s.tryAs(user, line)
		}
		if words, fails := strings.CutPrefix(want, "! "); fails {
			require.ErrorContains(s, err, s.fill(strings.TrimSpace(words)), line)
		} else if require.NoError(s, err, line); got != "" || want != "" {
			require.Equal(s, s.fill(want), withoutIDs(got), line)
		}
	}
}

func playAll(t *testing.T, routes []dataRoute, replacements ...string) {
	files, err := filepath.Glob("testdata/external/*.txt")
	require.NoError(t, err)
	g := serve(t, replacements...)
	for _, file := range files {
		for _, route := range routes {
			t.Run(filepath.Base(file)+"/"+route.name, func(t *testing.T) { newScene(t, route, g).play(file) })
		}
	}
}

func TestExternalScripts(t *testing.T) { playAll(t, dataRoutes) }

// cancellable returns a way to run a statement in a new session until a context ends.
func (s *scene) cancellable(statement string) func(context.Context) error {
	var session sqlSession
	switch s.name {
	case "MySQL":
		session = as("loader", s.gateway.Addresses["mysql"]).mysql(s.T, "")
	case "native":
		session = as("loader", s.gateway.Addresses["native"]).native(s.T, clickhouse.CompressionNone)
	default:
		return func(ctx context.Context) error {
			return exec.CommandContext(ctx, "curl", "-s", "-uloader:"+services.Password, s.gateway.Addresses["http"], "--data-binary", statement).Run()
		}
	}
	return func(ctx context.Context) error {
		_, err := session.ExecContext(ctx, statement)
		return err
	}
}
