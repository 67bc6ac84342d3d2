import { call } from "./api.js";
import { badge, bar, code, html, list, note } from "./dom.js";
import { bytes, count, percent } from "./format.js";

/**
 * @typedef {{api: string, table: string, key: string, share: number, reads: number, writes: number, bytes: number,
 *   read_units: number, write_units: number, hot: boolean, suffixes: number}} Key
 */

/** @type {import("./main.js").Page} */
export const hot = {
  title: "Hot keys",
  lead: "The cluster's busiest partitions of the last minute. A key is hot past 1,000 write or 3,000 read units a second, in its busiest 5 seconds.",
  refreshSeconds: 2,
  async render() {
    /** @type {{keys: Key[], unreachable: string[]}} */
    const { keys, unreachable } = await call("hot?limit=20");
    const largest = Math.max(...keys.map((k) => k.share));
    return html("section", { class: "card keys" },
      unreachable.length > 0 && note("warn", `Not counted, since they did not answer: ${unreachable.join(", ")}`),
      keys.length === 0 ? note("quiet", "No partition has been read or written lately.") : list(keys, {
        Key: (k) => [code(k.key), " ", k.hot && badge("bad", `hot: spread over ${k.suffixes} suffixes`)],
        Table: (k) => [k.table, " ", badge("quiet", k.api)],
        Share: (k) => bar(k.share / largest, percent(k.share)),
        "Reads/s": (k) => count(k.reads),
        "Writes/s": (k) => count(k.writes),
        "Bytes/s": (k) => bytes(Math.round(k.bytes)),
        "Read units": (k) => count(k.read_units),
        "Write units": (k) => count(k.write_units),
      }, (k) => k.hot));
  },
};
