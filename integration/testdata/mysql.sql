DROP TABLE IF EXISTS kinds, `#Tableau_1_probe`

CREATE TABLE kinds (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, big BIGINT UNSIGNED, price DECIMAL(20,4), ratio DOUBLE, note VARCHAR(20),
  raw VARBINARY(8), day DATE, moment DATETIME(6), span TIME(3), doc JSON, size ENUM('s','m'), bits BIT(9), password TEXT)

INSERT INTO kinds VALUES (NULL, 18446744073709551615, 1234567890123456.7891, 1e-7, 'it''s; "é" \\ 名', x'00fffe', '2031-02-03',
  '2031-02-03 01:30:00.123456', '-838:59:59', '{"a": [1, null]}', 'm', b'100000001', 'KILL 1'), (NULL, NULL, NULL, NULL, '', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL)

SELECT * FROM kinds ORDER BY id

SET @rows = ROW_COUNT(), @quoted = 'it\'s'

SELECT @rows AS 行数, LAST_INSERT_ID();

SELECT 1 +  /* kept */ 1, 'a' "b", note AS `x;y` FROM kinds WHERE 0

UPDATE kinds SET ratio = 2, password = 'x' WHERE id = 1

SELECT CAST('12x' AS SIGNED), 1 / 0

SHOW WARNINGS

INSERT IGNORE INTO kinds (id, note) VALUES (1, 'twice'), (9, REPEAT('y', 30))

INSERT INTO kinds (id) VALUES (1)

SELECT nope FROM kinds

SHOW ERRORS

SELEC 1

SELECT id /*!50000 FROM kinds */ /*!99999 WHERE nonsense */ ORDER BY 1

SELECT VERSION() = @@version, DATABASE(), @@character_set_client, @@autocommit

START TRANSACTION

DELETE FROM kinds WHERE id = 9

ROLLBACK

SELECT COUNT(*) FROM kinds

SET @text = 'SELECT note FROM kinds WHERE id = ?', @id = 1

PREPARE dynamic FROM @text

EXECUTE dynamic USING @id

SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'

SELECT "id", 'ends in \' FROM "kinds" ORDER BY 1

SET sql_mode = DEFAULT

CREATE TABLE `#Tableau_1_probe` (`COL` INT)

SHOW FULL COLUMNS FROM `kinds` FROM `shop` LIKE '%'

SHOW KEYS FROM `kinds` FROM `shop`

show full tables from shop where table_type = 'BASE TABLE' and Tables_in_shop like '%kinds'

SHOW COLLATION

SHOW CHARSET

SHOW schemas

SHOW VARIABLES WHERE Variable_name in ('max_allowed_packet', 'system_time_zone', 'time_zone', 'auto_increment_increment')

set autocommit=1, session_track_schema=1, sql_mode = concat(@@sql_mode,',STRICT_TRANS_TABLES')

SET time_zone = '+08:00'

SELECT TIMEDIFF(NOW(), UTC_TIMESTAMP())

SELECT column_name, data_type FROM INFORMATION_SCHEMA.COLUMNS WHERE table_schema = 'shop' AND table_name = 'kinds' ORDER BY column_name

LOCK TABLES kinds READ /*!32311 LOCAL */

UNLOCK TABLES
