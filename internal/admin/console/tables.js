import { call } from "./api.js";
import { badge, bar, card, code, figures, html, list, note } from "./dom.js";
import { bytes, count, percent, plural } from "./format.js";

/**
 * @typedef {{table: string, index?: string, building?: boolean, strategy: string, sstables: number, bytes: number,
 *   memtable_bytes: number, rows: number, tombstones: number, compactions_running: number, compaction_backlog: number,
 *   reads: number, sstables_per_read: number[], damaged?: string[], groups?: {name: string, sstables: number, bytes: number}[],
 *   largest_partitions?: {key: string, bytes: number, rows: number}[]}} Table
 */

/** @param {Table} t */
function describe(t) {
  const filesRead = t.sstables_per_read.reduce((sum, reads, files) => sum + reads * files, 0);
  const groups = t.groups ?? [{ name: "all sizes", sstables: t.sstables, bytes: t.bytes }];
  const largest = t.largest_partitions?.[0];
  return card(
    html("h2", {}, t.table, t.index && ` (index ${t.index})`, " ",
      badge("quiet", t.strategy),
      t.building && badge("warn", "building"),
      t.compactions_running > 0 && badge("good", "compacting"),
      t.compaction_backlog > 0 && badge("warn", `backlog ${percent(t.compaction_backlog)}`)),
    figures({
      "On disk": bytes(t.bytes),
      "In memory": bytes(t.memtable_bytes),
      "Files per read": t.reads ? (filesRead / t.reads).toFixed(1) : "–",
      Tombstones: count(t.tombstones),
    }),
    t.sstables === 0 ? note("quiet", "No SSTables yet.") : list(groups, {
      Group: (group) => group.name,
      SSTables: (group) => count(group.sstables),
      Size: (group) => bar(group.bytes / t.bytes, bytes(group.bytes)),
    }),
    largest && note("quiet", "Largest partition: ", code(largest.key), `, ${bytes(largest.bytes)} in ${plural(largest.rows, "row")}`),
    ...(t.damaged ?? []).map((path) => note("bad", "Damaged: ", code(path), ". Run ", code("anillo scrub"), ".")));
}

/** @type {import("./main.js").Page} */
export const tables = {
  title: "Tables",
  lead: "What this node stores of each table.",
  refreshSeconds: 3,
  async render() {
    /** @type {Table[]} */
    const all = await call("tablestats");
    // The DynamoDB API's own tables are of interest only once they hold something.
    const shown = all.filter((t) => !t.table.startsWith("dynamodb./") || t.bytes > 0);
    if (shown.length === 0) return card(note("quiet", "There are no tables. Create one on the Query page."));
    return html("div", { class: "pairs" }, ...shown.map(describe));
  },
};
