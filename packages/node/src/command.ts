#!/usr/bin/env node
// The anillo command.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { binary } from "./binary.js";

const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
process.on("SIGINT", () => {}); // Ctrl-C reaches the binary too, which would take a second signal as an order to abort.
process.on("SIGTERM", () => child.kill("SIGTERM"));
child.on("exit", (code, signal) => {
  process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
});
