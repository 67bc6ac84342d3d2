// This runs twice in one process, under two names.
const { readdirSync, writeFileSync } = require("node:fs");
const { setTimeout } = require("node:timers/promises");
const { test } = require("@jest/globals");
const { useAnillo } = require("anillodb/jest");

const earlier = readdirSync(".").flatMap((name) => /^node-(\d+)$/.exec(name)?.[1] ?? []);
writeFileSync(`node-${useAnillo().pid}`, "");

/** @param {string} pid */
function isRunning(pid) {
  try {
    return process.kill(Number(pid), 0);
  } catch {
    return false;
  }
}

test("the earlier file's node ends", async () => {
  while (earlier.some(isRunning)) await setTimeout(10);
});
