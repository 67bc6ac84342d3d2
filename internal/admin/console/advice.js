import { call } from "./api.js";
import { badge, card, html, note, stack } from "./dom.js";

/** @typedef {{rule: string, subject: string, problem: string, evidence: string, fix: string, waived?: string}} Finding */

/** @param {Finding} f */
const describe = (f) => card(
  html("h2", {}, f.subject, " ", badge(f.waived ? "quiet" : "warn", f.rule)),
  html("p", {}, f.problem),
  note("quiet", f.evidence),
  f.waived ? note("good", `Waived: ${f.waived}`) : f.fix && html("pre", {}, f.fix));

/** @type {import("./main.js").Page} */
export const advice = {
  title: "Advice",
  lead: "Where the data model or its queries will hurt, with the evidence and the fix.",
  refreshSeconds: 15,
  async render() {
    /** @type {{findings: Finding[], notes: string[]}} */
    const { findings, notes } = await call("advice");
    return stack(
      findings.length === 0 && card(note("good", "Nothing to warn of.")),
      ...findings.map(describe),
      ...notes.map((text) => note("quiet", text)));
  },
};
