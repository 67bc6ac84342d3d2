import { beforeAll, beforeEach } from "vitest";
import { isolation } from "./isolation.js";
import { type NodeProcess, type Options, start } from "./process.js";

/** Starts a node for this file or describe block, and undoes what each test does to it. */
export function useAnillo(options?: Options): NodeProcess {
  const node = start(options);
  const { enter, leave } = isolation(node);
  beforeEach(({ onTestFinished }) => {
    onTestFinished(leave);
    return enter();
  });
  beforeAll(() => () => node.close()); // Its clean-up follows every afterAll, whatever their order.
  return node;
}
