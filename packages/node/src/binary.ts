import { accessSync, constants } from "node:fs";
import { join } from "node:path";
import { AnilloError } from "./node.js";

/** Returns the path of the package's binary for this machine, or throws if it cannot be run. */
export function binary(): string {
  // The folders have Go's names for systems and architectures.
  const system = process.platform.replace("win32", "windows");
  const platform = `${system}-${process.arch.replace("x64", "amd64")}`;
  const path = join(__dirname, "..", "bin", platform, system === "windows" ? "anillo.exe" : "anillo");
  try {
    accessSync(path, constants.X_OK);
  } catch (cause) {
    throw new AnilloError(`this anillodb package has no binary that runs on ${platform}: ${(cause as Error).message}`);
  }
  return path;
}
