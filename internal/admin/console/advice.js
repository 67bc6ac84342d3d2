import { call } from "./api.js";
import { badge, card, html, note, stack } from "./dom.js";

/** @typedef {{rule: string, subject: string, problem: string, evidence: string, fix: string, afterwards?: string, waiver?: string, waived?: string}} Finding */

/** @type {(f: Finding, above?: Finding) => HTMLElement} */
function remedy(f, above) {
  if (f.waived) return note("good", `Waived: ${f.waived}`);
  const repeated = above?.subject === f.subject && above.fix === f.fix && !above.waived;
  return repeated ? note("good", "The fix above mends this too.") : html("pre", {}, f.fix);
}

/** @type {(f: Finding, index: number, all: Finding[]) => HTMLElement} */
const describe = (f, index, all) => card(
  html("h2", {}, f.subject, " ", badge(f.waived ? "quiet" : "warn", f.rule)),
  html("p", {}, f.problem),
  note("quiet", f.evidence),
  remedy(f, all[index - 1]),
  !f.waived && !!f.afterwards && html("p", {}, `Then: ${f.afterwards}`),
  !f.waived && !!f.waiver && note("quiet", `Or waive it: ${f.waiver}`));

/** @type {import("./main.js").Page} */
export const advice = {
  title: "Advice",
  lead: "Where the data model or its queries will hurt, with the evidence and the fix.",
  refreshSeconds: 15,
  async render() {
    /** @type {{findings: Finding[], notes: string[]}} */
    const { findings, notes } = await call("advice");
    return stack(
      findings.every((f) => f.waived) && card(note("good", "Nothing to fix.")),
      ...findings.map(describe),
      ...notes.map((text) => note("quiet", text)));
  },
};
