// Usage: node session.js PORT [USER PASSWORD CERTIFICATE]
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import cassandra from "cassandra-driver";

const [port, username, password, certificate] = process.argv.slice(2);
const client = new cassandra.Client({
  contactPoints: [`127.0.0.1:${port}`],
  localDataCenter: "datacenter1",
  keyspace: "app",
  ...(certificate && {
    credentials: { username, password },
    sslOptions: { ca: readFileSync(certificate), host: "127.0.0.1", rejectUnauthorized: true },
  }),
});
const run = (text, ...values) => client.execute(text, values, { prepare: true, fetchSize: 2 });

try {
  const query = "INSERT INTO readings (sensor, time, value) VALUES ('s', ?, ?)";
  const inserts = Array.from({ length: 10 }, (_, i) => ({ query, params: [new Date(1000 * i), i] }));
  await client.batch(inserts, { prepare: true });
  const values = [];
  for await (const row of await run("SELECT value FROM readings WHERE sensor = ? AND time >= ?", "s", new Date(5000))) {
    values.push(row.value);
  }
  assert.deepEqual(values, [9, 8, 7, 6, 5]);

  const claim = (i) => run("INSERT INTO links (code, owner) VALUES ('prize', ?) IF NOT EXISTS", `${i}`);
  const claims = await Promise.all(Array.from({ length: 50 }, (_, i) => claim(i)));
  assert.equal(claims.filter((result) => result.wasApplied()).length, 1);

  await client.execute("UPDATE clicks SET total = total + :n WHERE code = :code", { code: "c", n: 3 }, { prepare: true });
  assert.equal((await run("SELECT total FROM clicks")).first().total.toNumber(), 3);

  await client.execute("CREATE TYPE point (x int, y int)");
  await client.execute("ALTER TABLE links ADD places map<text, frozen<point>>");
  await run("UPDATE links SET places = ? WHERE code = 'prize'", { home: { x: 1, y: 2 } });
  assert.deepEqual((await run("SELECT places FROM links")).first().places, { home: { x: 1, y: 2 } });

  const events = await client.metadata.getTable("app", "events");
  assert.deepEqual(events.clusteringOrder, ["DESC", "ASC"]);
  await assert.rejects(client.execute("SELECT * FROM missing"), { code: cassandra.types.responseErrorCodes.invalid });
} finally {
  await client.shutdown();
}
