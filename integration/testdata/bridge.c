/* Uses prepared statements as only the C library does, and prints what it sees. Arguments: port, user, password. */
#include <mysql.h>
#include <stdio.h>
#include <stdlib.h>

static MYSQL *db;
static long long parameter, result;
static my_bool no_parameter, no_result;

static void check(MYSQL_STMT *s, int failed) {
  if (!failed) return;
  printf("%s%s\n", mysql_stmt_error(s), mysql_error(db));
  exit(1);
}

static MYSQL_STMT *prepare(const char *text) {
  MYSQL_STMT *s = mysql_stmt_init(db);
  MYSQL_BIND in = {.buffer_type = MYSQL_TYPE_LONGLONG, .buffer = &parameter, .is_null = &no_parameter};
  MYSQL_BIND out = {.buffer_type = MYSQL_TYPE_LONGLONG, .buffer = &result, .is_null = &no_result};
  check(s, mysql_stmt_prepare(s, text, -1) || mysql_stmt_bind_param(s, &in) || mysql_stmt_bind_result(s, &out));
  return s;
}

int main(int argc, char **argv) {
  db = mysql_init(NULL);
  if (argc != 4 || !mysql_real_connect(db, "127.0.0.1", argv[2], argv[3], NULL, atoi(argv[1]), NULL, 0)) return 1;

  /* The types are sent with the first execution only. */
  MYSQL_STMT *s = prepare("SELECT ? + 1");
  for (int i = 0; i < 4; i++) {
    parameter = (int[]){1, 5, 0, 7}[i], no_parameter = i == 2;
    check(s, mysql_stmt_execute(s) || mysql_stmt_store_result(s) || mysql_stmt_fetch(s));
    no_result ? printf("NULL ") : printf("%lld ", result);
  }

  /* Other statements run between the fetches of a cursor. */
  s = prepare("SELECT number FROM numbers(?)");
  unsigned long cursor = CURSOR_TYPE_READ_ONLY, batch = 7000;
  mysql_stmt_attr_set(s, STMT_ATTR_CURSOR_TYPE, &cursor);
  mysql_stmt_attr_set(s, STMT_ATTR_PREFETCH_ROWS, &batch);
  for (int i = 0; i < 3; i++) {
    long long rows = 0;
    parameter = (int[]){0, 3, 100000}[i];
    check(s, mysql_stmt_execute(s));
    for (; mysql_stmt_fetch(s) == 0; rows++) check(s, result != rows || (rows % 30000 == 0 && mysql_query(db, "SET @busy = 1 + 1")));
    printf("%lld rows ", rows);
  }
  return 0;
}
