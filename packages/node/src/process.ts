// Starts and stops `anillo test-node`, which ends by itself when this process does.
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, openSync, readFileSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isMainThread } from "node:worker_threads";
import { binary } from "./binary.js";
import { AnilloError, AnilloNode } from "./node.js";

const pauseMs = 1;
const crashCheckMs = 50;

/** A path, or a file: URL. */
type Path = string | { href: string };

export interface Options {
  /** Files or folders of CQL, DynamoDB definitions and seed data. */
  init?: Path | readonly Path[];
  /** The parameters of templates. */
  initParams?: Readonly<Record<string, string>>;
  /** The keyspace in which CQL scripts start. */
  initKeyspace?: string;
  /** Gives each access key DynamoDB tables of its own. */
  namespaces?: boolean;
  /** More of the flags that `anillo test-node --help` lists. */
  flags?: readonly string[];
  /** How long to wait for the node and its init; a minute by default. */
  startTimeoutMs?: number;
}

/** A node that this process started. It does not keep the process alive. */
export interface NodeProcess extends AnilloNode {
  /** Stops the node. Its data is lost. */
  close(): Promise<void>;
}

/**
 * Starts a node in memory, on free ports, and returns when it is ready.
 * It blocks, so that a test file can make its clients at the top.
 */
export function start(options: Options = {}): NodeProcess {
  const { startTimeoutMs = 60_000, ...rest } = options;
  const command = ["test-node", ...exitWithRunner(), ...toFlags(rest)];
  // Node cannot block on a child's pipe, so the hand-over goes through a file.
  const file = join(tmpdir(), `anillodb-${randomUUID()}`);
  const output = openSync(file, "wx", 0o600);
  try {
    const { child, close } = launch(command, output);
    try {
      const handover = awaitLine(child, file, startTimeoutMs);
      return Object.assign(new AnilloNode(handover), { close });
    } catch (error) {
      void close();
      throw error;
    }
  } finally {
    closeSync(output);
    unlinkSync(file);
  }
}

// The worker processes of Jest, Vitest 3 and node --test go on when their runner is killed.
function exitWithRunner(): string[] {
  const { JEST_WORKER_ID, VITEST_WORKER_ID, NODE_TEST_CONTEXT } = process.env;
  // The first two are also set in a runner's own process and its threads.
  const isForked = isMainThread && process.connected;
  const isWorker = NODE_TEST_CONTEXT || (isForked && (JEST_WORKER_ID || VITEST_WORKER_ID));
  return isWorker ? [`--exit-with=${process.ppid}`] : [];
}

function toFlags(options: Omit<Options, "startTimeoutMs">): string[] {
  const { init = [], initParams = {}, initKeyspace, namespaces, flags = [], ...unknown } = options;
  for (const name of Object.keys(unknown)) throw new AnilloError(`there is no option ${name}`);
  return [
    ...[init].flat().map((path) => `--init=${typeof path === "string" ? path : fileURLToPath(path.href)}`),
    ...Object.entries(initParams).map(([name, value]) => `--init-param=${name}=${value}`),
    ...(initKeyspace ? [`--init-keyspace=${initKeyspace}`] : []),
    ...(namespaces ? ["--dynamo-namespaces"] : []),
    ...flags,
  ];
}

function launch(command: string[], output: number) {
  // The log goes to our own standard error, so there is no pipe for it to fill.
  const child = spawn(binary(), command, { stdio: ["pipe", output, "inherit"], windowsHide: true });
  const exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
  child.unref();
  const input = child.stdin as Socket | null;
  input?.unref();
  input?.on("error", () => {}); // hasEnded provokes these.
  const close = async () => {
    child.ref();
    child.kill("SIGKILL");
    await exited;
  };
  return { child, close };
}

// While we block, no event tells of a crash.
function hasEnded({ pid, stdin }: ChildProcess): boolean {
  if (!pid || !stdin) return true;
  try {
    process.kill(pid, 0); // This tells on Windows. Elsewhere it finds the zombie, but a write fails at once.
  } catch {
    return true;
  }
  stdin.write("\n");
  return !stdin.writable;
}

// Time is counted in pauses, since a test runner may have faked the clocks.
function awaitLine(child: ChildProcess, file: string, timeoutMs: number): string {
  const neverNotified = new Int32Array(new SharedArrayBuffer(4));
  for (let waitedMs = pauseMs; waitedMs <= timeoutMs; waitedMs += pauseMs) {
    Atomics.wait(neverNotified, 0, 0, pauseMs);
    // This comes before the read, or a node that fails could write its error and end between the two.
    const ended = waitedMs % crashCheckMs === 0 && hasEnded(child);
    const written = readFileSync(file, "utf8");
    if (written.startsWith("{") && written.endsWith("\n")) return written.trim();
    if (ended) throw new AnilloError("anillo ended before it was ready");
  }
  throw new AnilloError(`anillo was not ready in ${timeoutMs} ms: see its log, or raise startTimeoutMs`);
}
