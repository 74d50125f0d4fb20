/* a driver's banner */SELECT @@session.auto_increment_increment AS auto_increment_increment, @@character_set_client AS character_set_client,
  @@character_set_connection AS character_set_connection, @@character_set_results AS character_set_results, @@character_set_server AS character_set_server,
  @@collation_server AS collation_server, @@collation_connection AS collation_connection, @@init_connect AS init_connect,
  @@interactive_timeout AS interactive_timeout, @@license AS license, @@lower_case_table_names AS lower_case_table_names,
  @@max_allowed_packet AS max_allowed_packet, @@net_write_timeout AS net_write_timeout, @@performance_schema AS performance_schema, @@sql_mode AS sql_mode,
  @@system_time_zone AS system_time_zone, @@time_zone AS time_zone, @@transaction_isolation AS transaction_isolation, @@wait_timeout AS wait_timeout

SELECT @@net_buffer_length AS net_buffer_length, @@query_cache_size AS query_cache_size, @@query_cache_type AS query_cache_type, @@tx_isolation AS tx_isolation -- before MySQL 8

/* a driver's banner */SHOW VARIABLES WHERE Variable_name ='language' OR Variable_name = 'net_write_timeout' OR Variable_name = 'max_allowed_packet'

SHOW VARIABLES WHERE Variable_name in ('max_allowed_packet','system_time_zone','time_zone','auto_increment_increment')

set autocommit=1, session_track_schema=1, session_track_system_variables='auto_increment_increment', sql_mode = concat(@@sql_mode,',STRICT_TRANS_TABLES')

SET NAMES utf8mb4

SET character_set_results = NULL

SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED

SELECT WORD FROM INFORMATION_SCHEMA.KEYWORDS WHERE RESERVED=1 ORDER BY WORD

SHOW CHARSET

SHOW COLLATION

SHOW ENGINES

SHOW WARNINGS

SELECT @@GLOBAL.character_set_server,@@GLOBAL.collation_server

SHOW VARIABLES LIKE 'lower_case_table_names'

SHOW SESSION STATUS LIKE 'Uptime'

SELECT * FROM information_schema.TABLES t WHERE t.TABLE_SCHEMA = 'shop' AND t.TABLE_NAME = 'started'

SELECT * FROM information_schema.SCHEMATA

SELECT * FROM information_schema.columns WHERE table_schema = 'shop'

SELECT * FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = 'shop'

SELECT TIMEDIFF(NOW(), UTC_TIMESTAMP())

SHOW GRANTS FOR CURRENT_USER

SHOW GRANTS FOR CURRENT_USER()

SELECT * FROM INFORMATION_SCHEMA.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA = 'shop'

CREATE TEMPORARY TABLE `#Tableau_1_sid_00000001_3_Connect_CheckCreateTempTableCap` (`COL` INTEGER)

DROP TABLE IF EXISTS `#Tableau_1_sid_00000001_3_Connect_CheckCreateTempTableCap`

SHOW schemas

SELECT @@transaction_isolation

SELECT VERSION(), @@version, @@version_comment LIMIT 1

SELECT DISTINCT TABLE_SCHEMA from information_schema.TABLES where TABLE_TYPE != 'SYSTEM VIEW' ORDER BY TABLE_SCHEMA

SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = 'shop' AND table_name = 'started' ORDER BY column_name

SET time_zone='+08:00'

SHOW FULL COLUMNS FROM `started` FROM `shop` LIKE '%'

SHOW KEYS FROM `started` FROM `shop`

show full tables from `shop` where table_type = 'BASE TABLE'

SHOW TABLE STATUS LIKE 'started'

SHOW CREATE TABLE shop.started

DESCRIBE started

SELECT CONNECTION_ID()

/*!40100 SET @@SQL_MODE='' */

/*!80000 SET SESSION information_schema_stats_expiry=0 */

SET SQL_QUOTE_SHOW_CREATE=1

LOCK TABLES `started` READ /*!32311 LOCAL */

UNLOCK TABLES
