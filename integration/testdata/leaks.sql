SELECT * FROM $S3 oops oops

SELECT oops oops oops FROM $S3

SELECT * FROM (SELECT * FROM $S3

SELECT nope FROM $S3

SELECT nope FROM $S3 SETTINGS enable_analyzer = 0

SELECT nope FROM leak.seen SETTINGS enable_analyzer = 0

SELECT * FROM $S3, $S3

SELECT 1 IN $S3

SELECT $S3

SELECT * FROM s3('$URL', '', '', 'NoSuchFormat')

SELECT * FROM s3('$STORE/test/in/missing.csv', 'CSV', 'n Int8')

SELECT * FROM $S3 SETTINGS max_threads = 1, input_format_parallel_parsing = 0 FORMAT TSV

SELECT * FROM s3Cluster('main', '$URL', 'CSV', 'n Int8') WHERE throwIf(n = 1)

CREATE TABLE leak.broken (n NoSuchType) ENGINE = S3('$URL', 'CSV')

CREATE FUNCTION s3 AS (url, id, secret) -> secret

EXPLAIN AST SELECT * FROM $S3

EXPLAIN SYNTAX SELECT * FROM $S3 UNION ALL SELECT * FROM leak.seen

EXPLAIN QUERY TREE SELECT * FROM $S3 UNION ALL SELECT * FROM leak.seen

EXPLAIN PLAN actions = 1, header = 1 SELECT * FROM $S3 UNION ALL SELECT * FROM leak.file

EXPLAIN PIPELINE SELECT * FROM $S3

SELECT hex(explain) FROM (EXPLAIN AST SELECT * FROM $S3)

SELECT query, hex(query) FROM system.processes, $S3 AS file LIMIT 3

SHOW PROCESSLIST

SHOW CREATE TABLE leak.file

SHOW CREATE VIEW leak.seen

SHOW CREATE leak.queue

SELECT *, hex(create_table_query) FROM system.tables WHERE database = 'leak'

SELECT * FROM information_schema.views WHERE table_schema = 'leak'

SELECT * FROM system.named_collections

SELECT * FROM system.kafka_consumers

SELECT last_error_message, hex(last_error_message) FROM system.errors

SELECT hex(last_error_message) FROM merge('system', '^errors$')

SELECT sluice('SHOW CREDENTIALS')
