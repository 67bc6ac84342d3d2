import { useAnillo } from "anillodb/vitest";
import { afterAll, afterEach, beforeAll, test } from "vitest";
import isolation from "../isolation.cjs";

const soil = isolation(useAnillo, { test, before: beforeAll, afterEach, after: afterAll });

test("a test that skips itself", async ({ skip }) => {
  await soil();
  skip();
});
test("is undone too", soil);
