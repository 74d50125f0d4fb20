package differential

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Runner runs a statement, and returns its labels, types and sorted rows as lines of text.
type Runner func(sql string) (string, error)

// A Querier is a connection to MySQL, or a pool of them.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// OverMySQL returns the Runner of a connection that is in the database.
func OverMySQL(db Querier, database string, args ...any) Runner {
	return func(text string) (string, error) {
		rows, err := db.QueryContext(context.Background(), strings.ReplaceAll(text, Database, database), args...)
		if err != nil {
			return "", err
		}
		defer rows.Close()
		types, err := rows.ColumnTypes()
		if err != nil {
			return "", err
		}
		lines, cells := []string{"", ""}, make([]any, len(types))
		for i, t := range types {
			lines[0], lines[1], cells[i] = lines[0]+t.Name()+"\t", lines[1]+t.DatabaseTypeName()+"\t", new(sql.NullString)
		}
		for rows.Next() {
			if err := rows.Scan(cells...); err != nil {
				return "", err
			}
			var line []string
			for _, cell := range cells {
				line = append(line, map[bool]string{true: cell.(*sql.NullString).String, false: `\N`}[cell.(*sql.NullString).Valid])
			}
			lines = append(lines, strings.Join(line, "\t"))
		}
		return tidy(lines, database), rows.Err()
	}
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}}

// OverHTTP returns a Runner for ClickHouse. params has the login.
func OverHTTP(address, database, params string) Runner {
	return func(text string) (string, error) {
		response, err := client.Post("http://"+address+"/?default_format=TSVWithNamesAndTypes&wait_end_of_query=1&max_threads=1&database="+url.QueryEscape(database)+"&"+params,
			"text/plain", strings.NewReader(strings.ReplaceAll(text, Database, database)))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s", body)
		}
		return tidy(strings.Split(strings.TrimSuffix(string(body), "\n"), "\n"), database), err
	}
}

// subqueryLabel is ClickHouse's for a subquery without an alias. It counts those that Sluice adds too.
var subqueryLabel = regexp.MustCompile(`_subquery_?\d+`)

func tidy(lines []string, database string) string {
	if len(lines) > 2 {
		slices.Sort(lines[2:])
	}
	return subqueryLabel.ReplaceAllString(strings.ReplaceAll(strings.Join(lines, "\n"), database, Database), "_subquery")
}

// A Report counts the outcomes of a comparison.
type Report struct {
	// Same gave the same result, and WithRows is how many of those had rows. The backend rejected Invalid on the copy.
	Same, WithRows, Invalid int
	Refused, Different      []string
	// ServerFaults differed, but the server gave Sluice's answer on the copy too, by another plan.
	ServerFaults []string
}

func (r *Report) String() string {
	return fmt.Sprintf("%d the same (%d with rows), %d invalid on the copy, %d refused, %d on which the server contradicts itself, %d different",
		r.Same, r.WithRows, r.Invalid, len(r.Refused), len(r.ServerFaults), len(r.Different))
}

const workers = 3

// A Comparison has the ways to run a query.
type Comparison struct {
	Filtered, OnCopy Runner
	// Replanned run on the copy too, each with an optimizer switch turned off.
	Replanned []Runner
	// Log is told of each query that is not the same, as it is found.
	Log func(...any)
}

func (run Runner) answer(text string) (string, error) {
	result, err := run(text)
	if strings.Contains(text, "min(") || strings.Contains(text, "max(") { // whose width on MySQL depends on the plan
		result = strings.ReplaceAll(result, "BIGINT", "INT")
	}
	return result, err
}

// Run runs count queries both ways.
func (c Comparison) Run(count int, query func(n int) string) *Report {
	var report Report
	note := func(list *[]string, format string, args ...any) {
		*list = append(*list, fmt.Sprintf(format, args...))
		c.Log((*list)[len(*list)-1])
	}
	var mu sync.Mutex
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for n := worker; n < count; n += workers {
				text := query(n)
				want, invalid := c.OnCopy.answer(text)
				got, err := c.Filtered.answer(text)
				givesIt := func(run Runner) bool {
					other, err := run.answer(text)
					return err == nil && other == got
				}
				mu.Lock()
				switch {
				case invalid != nil && !strings.Contains(got, "SECRET"):
					report.Invalid++
				case err != nil && strings.Contains(err.Error(), "Sluice: "):
					note(&report.Refused, "%d: %s\n%v", n, text, err)
				case err != nil:
					note(&report.Different, "%d: %s\n%v", n, text, err)
				case got != want && slices.ContainsFunc(c.Replanned, givesIt):
					note(&report.ServerFaults, "%d, on which the server contradicts itself: %s", n, text)
				case got != want:
					note(&report.Different, "%d: %s\n-- on the copy:\n%s\n-- through Sluice:\n%s", n, text, want, got)
				default:
					if report.Same++; strings.Count(got, "\n") > 1 {
						report.WithRows++
					}
				}
				hopeless := report.Invalid > report.Same+100 // the backend has gone
				if mu.Unlock(); hopeless {
					return
				}
			}
		})
	}
	running.Wait()
	return &report
}
