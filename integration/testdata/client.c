// Uses the parts of the MySQL protocol that only the C library reaches, and prints what it sees.
// Usage: client PORT USER PASSWORD OTHER_USER
#include <mysql.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static MYSQL *db;

static void run(const char *sql) {
  int status = mysql_query(db, sql);
  while (status == 0) {
    MYSQL_RES *result = mysql_store_result(db);
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) printf("%s -> %s\n", sql, row[0] ? row[0] : "NULL");
    status = mysql_next_result(db);
  }
  if (status > 0) printf("%s -> error %d\n", sql, mysql_errno(db));
}

static MYSQL_STMT *prepare(const char *sql) {
  MYSQL_STMT *stmt = mysql_stmt_init(db);
  int failed = mysql_stmt_prepare(stmt, sql, strlen(sql));
  printf("%s: %d, %lu parameters, %u columns\n", sql, failed, mysql_stmt_param_count(stmt), mysql_stmt_field_count(stmt));
  return stmt;
}

static void execute(MYSQL_STMT *stmt) {
  long long value;
  my_bool null;
  MYSQL_BIND out = {.buffer_type = MYSQL_TYPE_LONGLONG, .buffer = &value, .is_null = &null};
  if (mysql_stmt_execute(stmt)) printf("error %d", mysql_stmt_errno(stmt));
  do {
    if (mysql_stmt_field_count(stmt) == 0) continue;
    mysql_stmt_bind_result(stmt, &out);
    while (mysql_stmt_fetch(stmt) == 0) null ? printf("NULL ") : printf("%lld ", value);
  } while (mysql_stmt_more_results(stmt) && mysql_stmt_next_result(stmt) == 0);
  puts("|");
}

int main(int argc, char **argv) {
  db = mysql_init(NULL);
  if (argc != 5 || !mysql_real_connect(db, "127.0.0.1", argv[2], argv[3], "shop", atoi(argv[1]), NULL, CLIENT_MULTI_RESULTS | CLIENT_PS_MULTI_RESULTS))
    return puts(mysql_error(db));

  // Only the first execution sends the parameter's type.
  long long n;
  my_bool null;
  MYSQL_BIND in = {.buffer_type = MYSQL_TYPE_LONGLONG, .buffer = &n, .is_null = &null};
  MYSQL_STMT *stmt = prepare("SELECT ? + 1");
  mysql_stmt_bind_param(stmt, &in);
  for (int i = 0; i < 4; i++) n = (long long[]){1, 5, 0, 7}[i], null = i == 2, execute(stmt);
  mysql_stmt_close(stmt);

  run("CREATE TEMPORARY TABLE t (n INT)");
  stmt = prepare("INSERT INTO t VALUES (?)");
  mysql_stmt_bind_param(stmt, &in);
  for (n = 1; n <= 5; n++) execute(stmt);

  unsigned long cursor = CURSOR_TYPE_READ_ONLY, two = 2;
  stmt = prepare("SELECT n FROM t ORDER BY n");
  mysql_stmt_attr_set(stmt, STMT_ATTR_CURSOR_TYPE, &cursor);
  mysql_stmt_attr_set(stmt, STMT_ATTR_PREFETCH_ROWS, &two);
  execute(stmt);
  printf("reset %d\n", mysql_stmt_reset(stmt));
  execute(stmt);

  MYSQL_BIND text = {.buffer_type = MYSQL_TYPE_STRING};
  stmt = prepare("SELECT LENGTH(?)");
  mysql_stmt_bind_param(stmt, &text);
  for (int i = 0; i < 3; i++) mysql_stmt_send_long_data(stmt, 0, "four", 4);
  execute(stmt);

  run("DROP PROCEDURE IF EXISTS outward");
  run("CREATE PROCEDURE outward(OUT n BIGINT) BEGIN SELECT 11; SET n = 12; END");
  stmt = prepare("CALL outward(?)");
  mysql_stmt_bind_param(stmt, &in);
  execute(stmt);

  run("SELECT 1; SELECT 2");
  printf("batches on %d\n", mysql_set_server_option(db, MYSQL_OPTION_MULTI_STATEMENTS_ON));
  run("SELECT 3; SELECT 4");
  printf("batches off %d\n", mysql_set_server_option(db, MYSQL_OPTION_MULTI_STATEMENTS_OFF));
  run("SELECT 5; SELECT 6");

  MYSQL_RES *fields = mysql_list_fields(db, "t", NULL);
  printf("%d fields, ping %d, statistics %.6s\n", fields ? (int)mysql_num_fields(fields) : -1, mysql_ping(db), mysql_stat(db));
  printf("database %d %d\n", mysql_select_db(db, "nowhere") != 0, mysql_select_db(db, "shop"));

  run("SET @kept = 1");
  printf("reset %d\n", mysql_reset_connection(db));
  run("SELECT @kept");
  run("SET @kept = 2");
  printf("change %d\n", mysql_change_user(db, argv[4], argv[3], "information_schema"));
  run("SELECT CONCAT_WS(',', @kept, DATABASE())");
  run("SELECT SUBSTRING_INDEX(CURRENT_USER(), '@', 1) AS account");
  printf("change %d", mysql_change_user(db, argv[2], "wrong", "shop") != 0);
  printf(" %d\n", mysql_errno(db));
  return 0;
}
