import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { AnilloError, AnilloNode, start } from "anillodb";
import { useAnillo } from "anillodb/node-test";
import { Client } from "cassandra-driver";

const anillo = useAnillo({ init: ["schema.cql", new URL("../template.yaml", import.meta.url)], namespaces: true });
const cql = new Client(anillo.cassandra);
after(() => cql.shutdown());
writeFileSync(`node-${anillo.pid}`, "");

const users = async () => (await cql.execute("SELECT * FROM shop.users")).rowLength;
const client = (/** @type {AnilloNode} */ node) => new DynamoDB({ ...node.dynamodb, maxAttempts: 1 });
const put = (/** @type {AnilloNode} */ node) => client(node).putItem({ TableName: "orders-dev", Item: { id: { S: "1" } } });
const orders = async (/** @type {AnilloNode} */ node) => (await client(node).scan({ TableName: "orders-dev" })).Count;

test("save, restore and reset", async () => {
  await anillo.save();
  await put(anillo);
  await anillo.save("one");
  await anillo.reset();
  assert.deepEqual([await users(), await orders(anillo)], [0, 0]);
  await anillo.restore("one");
  assert.deepEqual([await users(), await orders(anillo)], [1, 1]);
  await anillo.restore();
  assert.deepEqual([await users(), await orders(anillo)], [1, 0]);
});

test("the clock", async () => {
  await cql.execute("INSERT INTO shop.users (id, name) VALUES (2, 'Bob') USING TTL 3600");
  assert.ok((await anillo.advance("48h")).getTime() > Date.now() + 47 * 3600_000);
  assert.equal(await users(), 1);
  assert.ok((await anillo.resetClock()).getTime() <= Date.now());
});

test("failures", async () => {
  await anillo.fail("timeout-applied", { table: "orders-dev", only: "write" });
  await assert.rejects(put(anillo), { name: "InternalServerError" });
  assert.equal(await orders(anillo), 1);
  await anillo.fail("latency", { delay: 50 });
  const started = performance.now();
  await users();
  assert.ok(performance.now() - started >= 50);
  await anillo.fail("throttle", { count: 3 });
  await assert.rejects(put(anillo), { name: "ProvisionedThroughputExceededException" });
  assert.equal(await anillo.failuresLeft(), 2);
  await anillo.cancelFailures();
  assert.equal(await anillo.failuresLeft(), 0);
});

test("scopes", async () => {
  const mine = anillo.scope({ namespace: "mine" });
  const theirs = new AnilloNode(anillo.handover).scope({ namespace: "theirs" });
  await Promise.all([put(mine), put(theirs)]);
  await mine.reset();
  assert.deepEqual([await users(), await orders(mine), await orders(theirs)], [1, 0, 1]);
  await theirs.scope({ keyspace: "shop" }).reset();
  assert.deepEqual([await users(), await orders(theirs)], [0, 0]);
});

test("errors are the server's", async () => {
  // @ts-expect-error: the types know the failures
  await assert.rejects(anillo.fail("gremlins"), /gremlins/);
  assert.throws(() => start({ init: "missing.cql" }), /missing\.cql/);
  // @ts-expect-error: and the options
  assert.throws(() => start({ keyspace: "shop" }), /no option keyspace/);
  assert.throws(() => start({ flags: ["--help"] }), /ended before it was ready/);
});

test("controls log in, and a closed node is gone", async () => {
  writeFileSync("password", "sesame");
  const node = start({ init: "notes.cql", initKeyspace: "diary", flags: ["--auth", "--superuser-password-file=password"] });
  await node.scope({ keyspace: "diary" }).reset();
  await node.close();
  assert.throws(() => process.kill(node.pid, 0), { code: "ESRCH" });
  await assert.rejects(node.reset(), AnilloError);
});
