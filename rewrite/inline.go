package rewrite

import (
	"slices"
	"strings"

	"sluice/credentials"
	"sluice/sqltext"
)

// With inline_keys a key is part of a statement's text, and of the definition
// that the backend stores. This file refuses the ways in which such text comes back.

func (s *Snapshot) withholdSystemTables() {
	for name := range strings.FieldsSeq(`processes errors error_log query_log query_thread_log query_views_log text_log crash_log
		distributed_ddl_queue mutations backups backup_log zookeeper query_cache opentelemetry_span_log asynchronous_inserts asynchronous_insert_log`) {
		s.guard("system", name).withheld = allWithheld
	}
	for _, g := range []*guard{s.guard("system", "tables"),
		s.guard("information_schema", "views"), s.guard("INFORMATION_SCHEMA", "VIEWS"),
		s.guard("information_schema", "VIEWS"), s.guard("INFORMATION_SCHEMA", "views")} {
		g.withheld = definitionsWithheld
	}
}

var definitionColumns = []string{"create_table_query", "engine_full", "as_select", "view_definition"}

func (a *analysis) checkWithheld(g *guard) error {
	if !a.InlineKeys {
		return nil
	}
	switch {
	case g.withheld == allWithheld:
		return Refusef(Denied, "%s is withheld: this backend has inline_keys, and the text of statements can hold keys", g)
	case g.withheld == definitionsWithheld && a.readsDefinitions():
		return Refusef(Denied, "the definitions in %s are withheld: this backend has inline_keys; name the columns that you want, other than %s",
			g, strings.Join(definitionColumns, ", "))
	case len(g.collections) > 0 && (a.at(0).Is("SHOW") && a.at(1).IsAny("CREATE", "TABLE", "VIEW") || a.echoes() || a.at(0).Is("BACKUP")):
		return Refusef(Denied, "the definition of %s is withheld: this backend has inline_keys, so it holds keys; DESCRIBE shows its columns", g)
	}
	return nil
}

func (a *analysis) readsDefinitions() bool {
	for i, token := range a.list {
		if token.Is("*") && a.at(i+1).Kind != sqltext.Number && !a.match(i-2, "count", "(", "*", ")") || token.Is("COLUMNS") && a.isCall(i) || a.isParameter(i) && a.at(i+3).Is("Identifier") ||
			slices.ContainsFunc(definitionColumns, func(column string) bool { return strings.Contains(strings.ToLower(a.value(i)), column) }) {
			return true
		}
	}
	return false
}

// echoes reports whether the statement prints queries, or sends them to a host of the user's choosing.
func (a *analysis) echoes() bool {
	for i, token := range a.list {
		if token.Is("EXPLAIN") && (i == 0 || a.at(i-1).Is("(")) ||
			a.isCall(i) && slices.Contains([]string{"viewexplain", "remote", "remotesecure"}, strings.ToLower(a.value(i))) {
			return true
		}
	}
	return false
}

func (a *analysis) checkEcho() error {
	switch {
	case !a.InlineKeys:
	case len(a.plan.Injections) > 0 && a.echoes():
		return Refusef(Denied, "this backend has inline_keys, so a statement that gets keys cannot have EXPLAIN or remote(), which would pass them on")
	case len(a.plan.Injections)+len(a.plan.Reaches) > 0 && a.at(0).Is("CREATE") && a.find(0, "TEMPORARY") < a.query():
		return Refusef(Denied, "this backend has inline_keys, and Sluice could not withhold the definition of a temporary table or view; make an ordinary one")
	case a.Snapshot != nil && a.at(0).Is("SHOW") && a.has("WHERE") && a.readsDefinitions():
		return Refusef(Denied, "the definitions of tables are withheld: this backend has inline_keys")
	case a.Snapshot != nil && a.at(0).Is("SHOW") && a.has("PROCESSLIST"):
		return Refusef(Denied, "the process list is withheld: this backend has inline_keys, and the text of statements can hold keys")
	}
	return nil
}

// InlineText returns what fills an injection on a backend with inline_keys.
func InlineText(use credentials.Use, keys []credentials.Setting) string {
	var parts []string
	if use.Form == credentials.Objects || use.Form == credentials.OwnObjects {
		parts = append(parts, sqltext.ClickHouse.Quote(use.Location))
	}
	named := use.Form == credentials.Topics || use.Form == credentials.NamedTables
	for _, key := range keys {
		if text := sqltext.ClickHouse.Quote(key.Value); named {
			parts = append(parts, key.Name+" = "+text)
		} else if key.Value != "" {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, ", ")
}
