import { call } from "./api.js";
import { badge, card, code, figures, list, note, stack } from "./dom.js";
import { bytes, count, duration, moment, whole } from "./format.js";

/**
 * @typedef {{id: string, kind: string, time: string, ancestors?: string[], size: number, stored: number,
 *   overwritten?: boolean, broken?: {object: string, missing?: boolean}}} Backup
 * @typedef {{repository: string, backups: Backup[] | null, backup_age_seconds: number | null,
 *   drill_age_seconds: number | null, checked_at?: string, archived_to?: string, failure?: string}} Report
 */

/** @param {number | null} seconds */
const ago = (seconds) => (seconds === null ? "never" : `${duration(Math.max(1, seconds), whole)} ago`);

/** @param {Backup} b */
function chain(b) {
  if (b.broken) {
    return [badge("bad", "broken"), code(b.broken.object), b.broken.missing ? " is missing" : " is damaged"];
  }
  return b.overwritten ? [badge("bad", "overwritten"), " restores from earlier versions"] : badge("good", "whole");
}

/** @param {Report} report */
function whyEmpty(report) {
  if (report.failure) {
    return "No backup can be found.";
  }
  return report.checked_at ? "No backup has been taken yet." : "The repository has not been read yet.";
}

/** @type {import("./main.js").Page} */
export const backups = {
  title: "Backups",
  lead: "A backup can be restored only if its whole chain can. Broken chains are red.",
  refreshSeconds: 5,
  async render() {
    /** @type {Report} */
    const report = await call("backups");
    if (!report.repository) {
      return card(note("quiet", "This node has no backup repository. Start it with ", code("--backup-repo"), " to give it one."));
    }
    const all = [...(report.backups ?? [])].reverse();
    return stack(
      card(
        figures({
          "Last good backup": ago(report.backup_age_seconds),
          "Last restore drill": ago(report.drill_age_seconds),
          Broken: count(all.filter((b) => b.broken).length),
          Stored: bytes(all.reduce((sum, b) => sum + b.stored, 0)),
        }),
        note("quiet", "In ", code(report.repository), report.checked_at && `, checked ${moment(report.checked_at)}`,
          report.archived_to && `, with commit logs up to ${moment(report.archived_to)}`),
        report.failure && note("bad", report.failure)),
      card(all.length === 0 ? note("quiet", whyEmpty(report)) : list(all, {
        Backup: (b) => code(b.id),
        Kind: (b) => b.kind,
        Taken: (b) => moment(b.time),
        "Builds on": (b) => code(b.ancestors?.at(-1) ?? "–"),
        Size: (b) => bytes(b.size),
        Stored: (b) => bytes(b.stored),
        Chain: chain,
      }, (b) => Boolean(b.broken || b.overwritten))));
  },
};
