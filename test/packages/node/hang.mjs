// A test that waits to be killed.
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { useAnillo } from "anillodb/node-test";

const anillo = useAnillo();

test("hang", async () => {
  writeFileSync("hanging", `${anillo.pid}\n`);
  await setTimeout(120_000);
});
