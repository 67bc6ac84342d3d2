// The little that the adapters need of their runners, so that building the package installs neither.

declare module "@jest/globals" {
  export function beforeAll(hook: () => void): void;
  export function beforeEach(hook: () => Promise<void>): void;
  export function afterEach(hook: () => Promise<void>): void;
}

declare module "vitest" {
  export function beforeEach(hook: (context: { onTestFinished(hook: () => Promise<void>): void }) => Promise<void>): void;
  export function beforeAll(hook: () => () => Promise<void>): void;
}
