package rewrite

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"sluice/config"
	"sluice/credentials"
	"sluice/sqltext"
)

// selectRows returns a SELECT that gives these rows of text. Sluice answers its own statements
// so: the backend then does every format and protocol for it. The columns at counts hold whole numbers.
func selectRows(d sqltext.Dialect, columns []string, rows [][]string, counts ...int) string {
	limit := ""
	if len(rows) == 0 {
		rows, limit = [][]string{make([]string, len(columns))}, " LIMIT 0"
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		cells := make([]string, len(row))
		for n, cell := range row {
			if cells[n] = d.Quote(cell); slices.Contains(counts, n) {
				cells[n] = cmp.Or(cell, "0")
			}
			if d != sqltext.ClickHouse {
				cells[n] += " AS " + d.QuoteName(columns[n])
			}
		}
		lines[i] = strings.Join(cells, ", ")
	}
	if d != sqltext.ClickHouse {
		return "SELECT " + strings.Join(lines, " UNION ALL SELECT ") + limit
	}
	structure := make([]string, len(columns))
	for n, name := range columns {
		if slices.Contains(columns[:n], name) { // ClickHouse takes no name twice
			name += "_" + strconv.Itoa(n+1)
		}
		structure[n] = d.QuoteName(name) + map[bool]string{false: " String", true: " UInt64"}[slices.Contains(counts, n)]
	}
	return "SELECT * FROM values(" + d.Quote(strings.Join(structure, ", ")) + ", (" + strings.Join(lines, "), (") + "))" + limit
}

// Result is selectRows for the proxy.
func Result(d sqltext.Dialect, columns []string, rows [][]string, counts ...int) string {
	return selectRows(d, columns, rows, counts...)
}

// showCredentials returns the edit that answers SHOW CREDENTIALS.
func showCredentials(r *Request, t *tokens) (sqltext.Edit, error) {
	var rows [][]string
	for _, c := range r.Grants {
		list := func(access credentials.Access) string {
			return strings.Join(slices.Compact(slices.Sorted(slices.Values(credentials.Granted(c, r.User, access)))), ", ")
		}
		if list(credentials.Read) == "" {
			continue
		}
		state, err := r.column(CredentialState, c.Name)
		if err != nil {
			return sqltext.Edit{}, err
		}
		endpoint := c.Endpoint
		if c.Type == config.Kafka {
			endpoint = strings.Join(c.Brokers, ",")
		}
		rows = append(rows, append([]string{c.Name, c.Type, endpoint, list(credentials.Read), list(credentials.Write)}, state...))
	}
	columns := []string{"name", "type", "endpoint", "read", "write", "version", "expires", "last_refresh", "state"}
	return t.replace(span{0, 2}, selectRows(r.Mode.Dialect, columns, rows)), nil
}

// carried returns the statement in SELECT sluice('...'), with the clause that may
// follow it. clickhouse-client sends only what ClickHouse's grammar accepts.
func carried(t *tokens) (string, bool) {
	if !t.match(0, "SELECT", "sluice", "(") || t.at(3).Kind != sqltext.String || !t.at(4).Is(")") ||
		!t.ends(5) && !t.at(5).IsAny("FORMAT", "SETTINGS") {
		return "", false
	}
	// A hint before or inside the carrier is one for the statement.
	before := t.text[:t.at(0).Pos]
	for i := range 4 {
		before += strings.TrimLeft(t.text[t.at(i).End():t.at(i+1).Pos], " \t\r\n")
	}
	return before + strings.TrimRight(t.value(3), trailing) + "\n" + t.text[t.at(4).End():], true
}

// maxCarriers bounds how deep sluice('...') and PREPARE may nest.
const maxCarriers = 4

// planWithin plans a statement that another one holds as a string.
func planWithin(r *Request, text string) Plan {
	inner := *r
	inner.Text, inner.Partial, inner.Batch = text, false, false
	if inner.depth++; inner.depth > maxCarriers {
		return settle(Plan{}, Refusef(TooLarge, "statements are nested in strings more than %d deep", maxCarriers))
	}
	p := Statement(&inner)
	p.unwrapped = true
	return p
}
