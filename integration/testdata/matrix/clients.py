"""Takes one Python client through the matrix. Arguments: client, port, user, password."""
import sys

client, port, user, password = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]
LOGIN = dict(host="127.0.0.1", port=port, password=password, database="shop")
ORDERS = "SELECT id, note, price FROM matrix_orders WHERE id >= {} AND note <> {} ORDER BY id"
LAKE = "SELECT id, word FROM matrix_lake ORDER BY id"
VALUES = (2, "it's \\ not")
TABLES = ("matrix_orders", "matrix_lake")


def report(tables, columns, *results):
    print(",".join(sorted(name for name in tables if name in TABLES)))
    for table in TABLES:
        print(",".join(columns(table)))
    for rows in results:
        print(";".join("|".join(str(value) for value in row) for row in rows))


def first(rows):
    return [row[0] for row in rows]


def connector(pure):
    import mysql.connector

    db = mysql.connector.connect(user=user, use_pure=pure, **LOGIN)

    def run(sql, values=(), prepared=False):
        with db.cursor(prepared=prepared) as cursor:
            cursor.execute(sql, values)
            return cursor.fetchall()

    orders = run(ORDERS.format("%s", "%s"), VALUES)
    assert orders == run(ORDERS.format("%s", "%s"), VALUES, prepared=True)
    db.rollback()
    db.reset_session()
    db.cmd_change_user(user, password, "shop")
    report(first(run("SHOW TABLES")), lambda table: first(run(f"SHOW COLUMNS FROM {table}")), orders, run(LAKE))


def sqlalchemy():
    import sqlalchemy as sa

    engine = sa.create_engine(sa.URL.create("mysql+mysqlconnector", username=user, **LOGIN))
    inspector, schema = sa.inspect(engine), sa.MetaData()
    assert "shop" in inspector.get_schema_names() and not inspector.has_table("matrix_nothing")
    orders, lake = (sa.Table(name, schema, autoload_with=engine) for name in TABLES)
    assert (orders.c.price.type.scale, orders.c.price.nullable, orders.c.id.nullable) == (2, True, False)
    chosen = sa.select(orders.c.id, orders.c.note, orders.c.price).where(orders.c.id >= VALUES[0], orders.c.note != VALUES[1])
    with engine.connect() as db:
        results = [db.execute(query.order_by("id")).all() for query in (chosen, sa.select(lake))]
    report(inspector.get_table_names(), lambda table: schema.tables[table].columns.keys(), *results)


def odbc():
    import glob
    import pyodbc

    driver = glob.glob("/usr/lib/*/odbc/libmaodbc.so")[0]
    db = pyodbc.connect(f"DRIVER={driver};SERVER=127.0.0.1;PORT={port};UID={user};PWD={password};DATABASE=shop;CHARSET=utf8mb4")
    db.setencoding("utf-8")
    price = db.cursor().columns("matrix_orders", "shop", column="price").fetchone()
    assert (price.data_type, price.column_size, price.buffer_length, price.decimal_digits) == (pyodbc.SQL_DECIMAL, 9, 11, 2), price
    assert [index.column_name for index in db.cursor().statistics("matrix_orders", "shop")] == ["id"]
    report(
        [row.table_name for row in db.cursor().tables(catalog="shop", table="%")],
        lambda table: [row.column_name for row in db.cursor().columns(catalog="shop", table=table)],
        db.execute(ORDERS.format("?", "?"), VALUES).fetchall(),
        db.execute(LAKE).fetchall(),
    )


def clickhouse(run, marks):
    orders = run(ORDERS.format(*marks), dict(zip(("least", "other"), VALUES)))
    report(first(run("SHOW TABLES")), lambda table: first(run(f"DESCRIBE {table}")), orders, run(LAKE))


def clickhouse_driver():
    from clickhouse_driver import Client

    clickhouse(Client(user=user, **LOGIN).execute, ("%(least)s", "%(other)s"))


def clickhouse_connect():
    from clickhouse_connect import get_client

    db = get_client(username=user, **LOGIN)
    clickhouse(lambda sql, values=None: db.query(sql, values).result_rows, ("{least:Int32}", "{other:String}"))


{
    "connector": lambda: connector(False),
    "pure connector": lambda: connector(True),
    "sqlalchemy": sqlalchemy,
    "odbc": odbc,
    "clickhouse-driver": clickhouse_driver,
    "clickhouse-connect": clickhouse_connect,
}[client]()
