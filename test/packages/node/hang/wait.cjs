const { writeFileSync } = require("node:fs");
const { setTimeout } = require("node:timers/promises");

/** Returns a test's body, which waits to be killed. */
module.exports = (/** @type {import("anillodb").AnilloNode} */ node) => async () => {
  writeFileSync("hanging", `${node.pid}\n`);
  await setTimeout(120_000);
};
