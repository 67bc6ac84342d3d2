// Starts and stops `anillo test-node`, which ends by itself when this process does.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { accessSync, closeSync, constants, openSync, readFileSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { AnilloError, AnilloNode } from "./node.js";

const platform = `${process.platform === "win32" ? "windows" : process.platform}-${process.arch.replace("x64", "amd64")}`;

/** The path of the anillo binary for this machine. */
export const binary: string = join(__dirname, "..", "bin", platform, process.platform === "win32" ? "anillo.exe" : "anillo");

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
export class NodeProcess extends AnilloNode {
  constructor(
    handover: string,
    /** Stops the node. Its data is lost. */
    readonly close: () => Promise<void>,
  ) {
    super(handover);
  }
}

/**
 * Starts a node in memory, on free ports, and returns when it is ready.
 * It blocks, so that a test file can make its clients at the top.
 */
export function start(options: Options = {}): NodeProcess {
  const { startTimeoutMs = 60_000, ...rest } = options;
  const command = ["test-node", ...toFlags(rest)];
  requireBinary();
  // Node cannot block on a child's pipe, so the hand-over goes through a file.
  const file = join(tmpdir(), `anillodb-${randomUUID()}`);
  const output = openSync(file, "wx", 0o600);
  try {
    const { close, ended } = launch(command, output);
    try {
      return new NodeProcess(awaitLine(file, startTimeoutMs, ended), close);
    } catch (error) {
      void close();
      throw error;
    }
  } finally {
    closeSync(output);
    unlinkSync(file);
  }
}

/** Throws unless this machine can run one of the package's binaries. */
export function requireBinary(): void {
  try {
    accessSync(binary, constants.X_OK);
  } catch (cause) {
    throw new AnilloError(`this anillodb package has no binary that runs on ${platform}: ${(cause as Error).message}`);
  }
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
  const child = spawn(binary, command, { stdio: ["pipe", output, "inherit"], windowsHide: true });
  const exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
  child.unref();
  (child.stdin as Socket | null)?.unref();
  return {
    ended: () => child.pid === undefined || isZombie(child.pid),
    close: async () => {
      child.ref();
      child.kill("SIGKILL");
      await exited;
    },
  };
}

// While we block, no event tells of a crash. Where there is no /proc, only the time limit does.
function isZombie(pid: number): boolean {
  try {
    return /^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, "utf8"));
  } catch {
    return false;
  }
}

// Time is counted in pauses, since a test runner may have faked the clocks.
function awaitLine(file: string, timeoutMs: number, ended: () => boolean): string {
  const neverNotified = new Int32Array(new SharedArrayBuffer(4));
  for (let waitedMs = 0; waitedMs < timeoutMs; waitedMs++) {
    const isLastLook = ended();
    const written = readFileSync(file, "utf8");
    if (written.startsWith("{") && written.endsWith("\n")) return written.trim();
    if (isLastLook) throw new AnilloError("anillo ended before it was ready");
    Atomics.wait(neverNotified, 0, 0, 1);
  }
  throw new AnilloError(`anillo was not ready in ${timeoutMs} ms: see its log, or raise startTimeoutMs`);
}
