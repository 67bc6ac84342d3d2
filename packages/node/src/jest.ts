import { ChildProcess } from "node:child_process";
import { afterEach, beforeAll, beforeEach } from "@jest/globals";
import { isolation } from "./isolation.js";
import { type NodeProcess, type Options, start } from "./process.js";

/** Starts a node for this file or describe block, and undoes what each test does to it. */
export function useAnillo(options?: Options): NodeProcess {
  const nodes = nodesOfThisFile();
  const node = start(options);
  nodes.push(node);
  const { enter, leave } = isolation(node);
  beforeEach(enter);
  afterEachLast(leave);
  return node;
}

interface CircusState {
  currentDescribeBlock?: { hooks: { fn: unknown }[] };
}

// Jest runs a block's afterEach hooks in the order of their definition, so what a later one writes would stay.
// It has no API to change that. Where its state cannot be found, the hook keeps its place.
function afterEachLast(hook: () => Promise<void>): void {
  afterEach(hook);
  const key = Object.getOwnPropertySymbols(globalThis).find(({ description }) => description === "JEST_STATE_SYMBOL");
  const state: CircusState | undefined = key && Reflect.get(globalThis, key);
  const hooks = state?.currentDescribeBlock?.hooks ?? [];
  beforeAll(() => {
    const place = hooks.findIndex(({ fn }) => fn === hook);
    if (place >= 0) hooks.push(...hooks.splice(place, 1));
  });
}

const latestFile: unique symbol = Symbol.for("anillodb.latestFile");

// A file's nodes end when its worker takes the next file, or exits. An afterAll would run before the
// file's own, which may need the node, and not at all if every test is skipped.
function nodesOfThisFile(): NodeProcess[] {
  // Each file has its own globals and modules, except for Node's.
  const worker = ChildProcess as { [latestFile]?: { globals: object; nodes: NodeProcess[] } };
  if (worker[latestFile]?.globals !== globalThis) {
    for (const node of worker[latestFile]?.nodes ?? []) void node.close();
    worker[latestFile] = { globals: globalThis, nodes: [] };
  }
  return worker[latestFile].nodes;
}
