import { beforeEach, type TestContext } from "node:test";
import { isolation } from "./isolation.js";
import { type NodeProcess, type Options, start } from "./process.js";

/** Starts a node for this file or describe block, and undoes what each test does to it. It ends with the file's process. */
export function useAnillo(options?: Options): NodeProcess {
  const node = start(options);
  const { enter, leave } = isolation(node);
  beforeEach((context) => {
    (context as TestContext).after(leave); // afterEach misses a test that skips itself.
    return enter();
  });
  return node;
}
