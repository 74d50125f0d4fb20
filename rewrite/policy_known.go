package rewrite

import (
	"regexp"
	"strings"

	"sluice/policies"
	"sluice/sqltext"
)

// This file lists what is known to show nothing of a hidden row. A filtered user is refused the rest.

func setOfWords(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// openSystemTables gives, for each of the server's own databases, the tables that hold only definitions, settings and sizes.
var openSystemTables = map[bool]map[string]map[string]bool{
	false: {
		"information_schema": setOfWords(`administrable_role_authorizations all_plugins applicable_roles character_sets check_constraints
			collation_character_set_applicability collations column_privileges columns columns_extensions enabled_roles engines events files
			geometry_columns global_status global_variables key_column_usage keywords parameters partitions plugins referential_constraints
			resource_groups role_column_grants role_routine_grants role_table_grants routines schema_privileges schemata schemata_extensions
			session_status session_variables spatial_ref_sys sql_functions st_geometry_columns st_spatial_reference_systems st_units_of_measure
			statistics system_variables table_constraints table_constraints_extensions table_privileges tables tables_extensions tablespaces
			triggers user_attributes user_privileges user_variables view_routine_usage view_table_usage views`),
		"performance_schema": setOfWords(`global_status global_variables session_status session_variables variables_info`),
		"mysql": setOfWords(`columns_priv db default_roles event func help_category help_keyword help_relation help_topic plugin proc procs_priv
			role_edges roles_mapping tables_priv time_zone time_zone_leap_second time_zone_name time_zone_transition time_zone_transition_type user`),
		"sys": setOfWords(`version`),
	},
	true: {
		"information_schema": setOfWords(`character_sets collations columns engines key_column_usage referential_constraints schemata statistics tables views`),
		"system": setOfWords(`aggregate_function_combinators asynchronous_metrics build_options clusters codecs collations columns completions contributors
			current_roles data_skipping_indices data_type_families database_engines databases disks enabled_roles events formats functions grants
			keywords licenses macros merge_tree_settings metrics numbers numbers_mt one primes privileges projections quotas role_grants roles
			row_policies server_settings settings settings_changes settings_profiles storage_policies table_engines table_functions tables
			time_zones users warnings zeros zeros_mt`),
	},
}

// sessionTables list what is running, which an admin may see.
var sessionTables = setOfWords("processlist processes threads query_log")

func isSystemDatabase(d sqltext.Dialect, database string) bool {
	return openSystemTables[d == sqltext.ClickHouse][strings.ToLower(database)] != nil
}

// isClosed reports whether a table is one of the server's own that may show values or statements.
func isClosed(d sqltext.Dialect, name policies.Name) bool {
	open := openSystemTables[d == sqltext.ClickHouse][strings.ToLower(name.Database)]
	return open != nil && !open[strings.ToLower(name.Table)]
}

// ownRows matches the engines whose tables read no other table of the server. They are in lower case.
var ownRows = regexp.MustCompile(`^(innodb|myisam|aria|memory|heap|csv|archive|blackhole|rocksdb|ndb(cluster)?|columnstore|sequence|` +
	`\w*mergetree|\w*log|set|join|null|file|embeddedrocksdb|keepermap|generaterandom|kafka|rabbitmq|nats|maxcompute(raw)?|odps|` +
	`s3(queue)?|oss|gcs|cosn|hdfs|azure\w+|iceberg\w*|deltalake\w*|hudi|paimon\w*|atomic|ordinary)$`).MatchString

var (
	// madeUpRows are the table functions that read nothing.
	madeUpRows = setOfWords("numbers numbers_mt zeros zeros_mt primes generaterandom generateseries generate_series null input view values sqlstandardvalues")
	// readsLake and readsFiles match those that read objects. Files may be in the format Values, whose data can hold subqueries.
	readsLake  = regexp.MustCompile(`^(iceberg|deltalake|hudi|paimon)`).MatchString
	readsFiles = regexp.MustCompile(`^((s3|oss|gcs|cosn|hdfs|azureblobstorage|file)(cluster)?|format)$`).MatchString
)

// showsSessions returns what, at token i, would show other sessions' statements or the server's logs and files.
func (q *queryText) showsSessions(i int, admin bool) string {
	switch next := q.at(i + 1); {
	case q.word(i, "SHOW") && (next.Is("PROCESSLIST") || next.Is("FULL") && q.at(i+2).Is("PROCESSLIST")) && !admin:
		return "SHOW PROCESSLIST"
	case q.word(i, "SHOW") && next.IsAny("BINLOG", "RELAYLOG") && q.at(i+2).Is("EVENTS"):
		return "the binary log"
	case q.word(i, "SHOW") && next.IsAny("ENGINE", "EXPLAIN", "ANALYZE", "MERGES") && !admin:
		return "SHOW " + next.Text
	case q.clickHouse():
	case q.match(i, "FOR", "CONNECTION") && !admin:
		return "EXPLAIN FOR CONNECTION"
	case i == 0 && q.at(i).Is("BINLOG"):
		return "the binary log"
	case strings.EqualFold(q.value(i), "LOAD_FILE") && next.Is("("):
		return "LOAD_FILE()"
	}
	return ""
}

// closedWords are those by which the text of a MySQL program may do the like, or run SQL that no one has seen.
var closedWords = setOfWords(`prepare execute processlist binlog relaylog load_file performance_schema column_statistics column_stats
	general_log slow_log optimizer_trace innodb_trx innodb_locks`)

var aggregateNames = []string{"COUNT", "SUM", "AVG", "MIN", "MAX"}
