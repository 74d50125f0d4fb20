DROP TABLE IF EXISTS same

CREATE TABLE same (id UInt64, tag LowCardinality(String), price Decimal(20, 4), at DateTime('Asia/Shanghai'), notes Array(Nullable(String)), format String, s3 UInt8)
ENGINE = MergeTree ORDER BY id

INSERT INTO same SELECT number, toString(number % 3), number / 8, 1927848600 + number, [NULL, 'é\t\\'], 's3(', 1 FROM numbers(1000)

SELECT * FROM same ORDER BY id LIMIT 3

SELECT tag, count(), sum(price) FROM same GROUP BY tag WITH TOTALS ORDER BY tag SETTINGS extremes = 1

SELECT count() FROM (SELECT number % 1000000 AS k FROM numbers(2000000) GROUP BY k)

SELECT a.id, b.s3 FROM same AS a JOIN same AS b ON a.id = b.id + 1 ORDER BY 1 LIMIT 2

SELECT 1 +  /* s3('x') */ 1, 's3(''x'')', format CSV FROM same WHERE 0 -- s3('y')

SELECT nope FROM same

SELECT * FROM nowhere

SELEC 1

DESCRIBE same

SHOW CREATE TABLE same
