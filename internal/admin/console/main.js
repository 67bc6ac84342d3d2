// The console's frame. The URL's fragment is #page or #page/argument.

import { advice } from "./advice.js";
import { messageOf } from "./api.js";
import { backups } from "./backups.js";
import { card, html, note } from "./dom.js";
import { hot } from "./hot.js";
import { query } from "./query.js";
import { ring } from "./ring.js";
import { tables } from "./tables.js";
import { traffic } from "./traffic.js";

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {string} lead
 * @property {number} [refreshSeconds]
 * @property {(argument: string) => Promise<HTMLElement>} render
 */

const pages = new Map(Object.entries({ ring, traffic, tables, hot, advice, backups, query }));
const nav = html("nav");
const main = html("main");
const brand = html("strong", {}, html("img", { src: "console/icon.svg", alt: "", width: 24 }), "Anillo");
document.body.append(html("header", {}, brand, nav, html("span", { class: "quiet" }, location.host)), main);

/** Shows the page that the URL names, and keeps it fresh until another is shown. */
async function show() {
  const [name, argument = ""] = location.hash.slice(1).split("/");
  const page = pages.get(name) ?? ring;
  document.title = `${page.title} · Anillo`;
  nav.replaceChildren(...[...pages].map(([name, p]) => html("a", { href: `#${name}`, "aria-current": p === page && "page" }, p.title)));
  const heading = html("div", {}, html("h1", {}, page.title), note("quiet", page.lead));
  let shown = note("quiet", "Loading…");
  main.replaceChildren(heading, shown);

  for (;;) {
    const next = await page.render(argument).catch((error) => card(note("bad", messageOf(error))));
    if (!heading.isConnected) return;
    if (!next.isEqualNode(shown)) {
      shown.replaceWith(next);
      shown = next;
    }
    const seconds = page.refreshSeconds;
    if (!seconds) return;
    // A hidden tab costs the node nothing, and text that is being copied stays put.
    do await new Promise((wake) => setTimeout(wake, 1000 * seconds));
    while (heading.isConnected && (document.hidden || getSelection()?.type === "Range"));
    if (!heading.isConnected) return;
  }
}

addEventListener("hashchange", show);
show();
