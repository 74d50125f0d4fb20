// Takes one JavaScript client through the matrix. Arguments: client, port, user, password.
const assert = require('node:assert');

const [client, port, user, password] = process.argv.slice(2);
const orders = (least, other) => `SELECT id, note, price FROM matrix_orders WHERE id >= ${least} AND note <> ${other} ORDER BY id`;
const [least, other] = [2, "it's \\ not"];
const tables = ['matrix_orders', 'matrix_lake'];

async function report(run, chosen) {
  const names = async (sql) => (await run(sql)).map((row) => row[0]);
  console.log((await names('SHOW TABLES')).filter((name) => tables.includes(name)).sort().join());
  for (const table of tables) console.log((await names(`DESCRIBE ${table}`)).join());
  for (const rows of [chosen, await run('SELECT id, word FROM matrix_lake ORDER BY id')]) {
    console.log(rows.map((row) => row.join('|')).join(';'));
  }
}

const clients = {
  async mysql2() {
    const db = await require('mysql2/promise').createConnection({ host: '127.0.0.1', port, user, password, database: 'shop', rowsAsArray: true });
    const [chosen] = await db.execute(orders('?', '?'), [least, other]);
    assert.deepStrictEqual(chosen, (await db.query(orders('?', '?'), [least, other]))[0]);
    await report(async (sql) => (await db.query(sql))[0], chosen);
    await db.end();
  },
  async clickhouse() {
    const db = require('@clickhouse/client').createClient({ url: `http://127.0.0.1:${port}`, username: user, password, database: 'shop' });
    const run = async (query, query_params) => (await db.query({ query, query_params, format: 'JSONCompactEachRow' })).json();
    await report(run, await run(orders('{least:Int32}', '{other:String}'), { least, other }));
    await db.close();
  },
};

clients[client]().catch((error) => {
  console.error(error);
  process.exit(1);
});
