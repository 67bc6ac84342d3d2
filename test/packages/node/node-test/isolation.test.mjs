import { after, afterEach, before, test } from "node:test";
import { useAnillo } from "anillodb/node-test";
import isolation from "../isolation.cjs";

const soil = isolation(useAnillo, { test, before, afterEach, after });

test("a test with a subtest, which then skips itself", async (t) => {
  await t.test("the subtest", soil);
  t.skip();
});
test("is undone too", soil);
