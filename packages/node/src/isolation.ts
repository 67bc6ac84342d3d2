// What the adapters of the test runners share.
import type { AnilloNode } from "./node.js";

const savedState = "before-test";

/** Undoes what each test does to a node. Tests that overlap, as subtests do, count as one. */
export function isolation(node: AnilloNode) {
  let running = 0;
  let settled = Promise.resolve();
  const enqueue = (control: () => Promise<void>) => {
    settled = settled.then(control, control);
  };
  return {
    enter(): Promise<void> {
      running++;
      if (running === 1) enqueue(() => node.save(savedState));
      return settled;
    },
    async leave(): Promise<void> {
      if (running === 0) return; // The test never entered: another hook failed first.
      running--;
      if (running === 0) enqueue(() => node.restore(savedState));
      await settled;
    },
  };
}
