"""Uses clickhouse-driver, and prints what it sees. Arguments: port, user, password."""
import sys

from clickhouse_driver import Client, errors

port, user, password = sys.argv[1:]
db = Client("127.0.0.1", port=int(port), user=user, password=password, settings={"max_threads": 3})
db.execute("CREATE TEMPORARY TABLE t (n UInt32, s LowCardinality(Nullable(String)), m Map(String, Array(Int8)))")
print(db.execute("INSERT INTO t VALUES", [(n, None if n % 2 else "x", {"k": [1]}) for n in range(50000)]))
print(db.execute("SELECT s, sum(n), any(m), getSetting('max_threads') FROM t GROUP BY s WITH TOTALS ORDER BY s", with_column_types=True))
print(db.execute("SELECT sum(n) FROM wanted", external_tables=[{"name": "wanted", "structure": [("n", "Decimal(9,2)")], "data": [{"n": 2}, {"n": 3}]}]))

progress = db.execute_with_progress("SELECT sum(sleepEachRow(0.01)) FROM system.numbers SETTINGS max_block_size = 1")
next(progress)
try:
    print("cancelled", db.cancel())
    db.execute("SELECT nope")
except errors.ServerException as e:
    print("error", e.code)
print(db.execute("SELECT 'still here'"))
