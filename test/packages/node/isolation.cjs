// Tests that every runner must pass.
const assert = require("node:assert/strict");
const { writeFileSync } = require("node:fs");
const { DynamoDB } = require("@aws-sdk/client-dynamodb");
const { Client } = require("cassandra-driver");

/** @typedef {(body: () => Promise<unknown>) => void} Hook */

/**
 * @param {(options: import("anillodb").Options) => import("anillodb").NodeProcess} useAnillo
 * @param {{test: (name: string, body: () => Promise<void>) => unknown, before: Hook, afterEach: Hook, after: Hook}} runner
 * @returns {() => Promise<void>} a test's body, which expects a clean node and soils it
 */
module.exports = (useAnillo, { test, before, afterEach, after }) => {
  // Hooks may use the node, wherever they stand.
  afterEach(() => put("an earlier hook's"));
  after(() => anillo.reset());
  const anillo = useAnillo({ init: ["schema.cql", "template.yaml"], initParams: { Stage: "test" } });
  const dynamodb = new DynamoDB(anillo.dynamodb);
  const cql = new Client(anillo.cassandra);
  writeFileSync(`node-${anillo.pid}`, "");

  const put = (/** @type {string} */ id) => dynamodb.putItem({ TableName: "orders-test", Item: { id: { S: id } } });
  const soil = async () => {
    assert.equal((await dynamodb.scan({ TableName: "orders-test" })).Count, 1);
    assert.equal((await cql.execute("SELECT * FROM shop.users")).rowLength, 1);
    await put("a test's");
    await cql.execute("INSERT INTO shop.users (id, name) VALUES (2, 'Bob')");
  };
  before(() => put("the file's"));
  afterEach(() => put("a later hook's"));
  after(async () => {
    await cql.shutdown();
    await dynamodb.deleteTable({ TableName: "orders-test" });
  });
  test("starts from init and the file's set-up", soil);
  test("and so does the next", soil);
  return soil;
};
