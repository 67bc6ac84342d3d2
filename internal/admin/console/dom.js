// The console's building blocks. Strings only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {"good" | "warn" | "bad" | "quiet"} Tone */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number | false>} attributes those that are false are left out
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, String(value));
  }
  element.append(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | false>} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number | false>} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const palette = ["#2f74d0", "#e08a1e", "#1d9e80", "#a45bd0", "#d6527c", "#7a8f2a", "#22a3c4", "#96674a"];

/**
 * Gives an element the colour of the nth node or series.
 * @template {HTMLElement | SVGElement} E
 * @param {number} n
 * @param {E} element
 */
export function coloured(n, element) {
  element.style.setProperty("--series", palette[n] ?? `hsl(${(n * 137) % 360} 55% 50%)`);
  return element;
}

/** @param {number} n */
export const swatch = (n) => coloured(n, html("i", { class: "swatch" }));

/** @param {Child[]} children */
export const card = (...children) => html("section", { class: "card" }, ...children);

/** @param {Child[]} children */
export const stack = (...children) => html("div", { class: "stack" }, ...children);

/** @type {(tone: Tone, ...children: Child[]) => HTMLElement} */
export const note = (tone, ...children) => html("p", { class: tone }, ...children);

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);

/** @param {string} text */
export const code = (text) => html("code", {}, text);

/** @param {Record<string, Child>} values by caption */
export const figures = (values) =>
  html("dl", { class: "figures" },
    ...Object.entries(values).map(([caption, value]) => html("div", {}, html("dt", {}, caption), html("dd", {}, value))));

/**
 * @param {number} share from 0 to 1
 * @param {string} text
 */
export function bar(share, text) {
  const filled = html("b");
  filled.style.width = `${100 * share}%`;
  return html("span", { class: "bar" }, html("i", {}, filled), text);
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {Record<string, (item: Item, index: number) => Child | Child[]>} columns by heading
 * @param {(item: Item) => boolean} isBad
 */
export function list(items, columns, isBad = () => false) {
  /** @type {(item: Item, index: number) => HTMLElement} */
  const row = (item, index) =>
    html("tr", { class: isBad(item) && "bad" },
      ...Object.entries(columns).map(([heading, cell]) =>
        html("td", { "data-heading": heading }, html("div", {}, ...[cell(item, index)].flat()))));
  return html("div", { class: "scroll" },
    html("table", { class: "list" },
      html("thead", {}, html("tr", {}, ...Object.keys(columns).map((heading) => html("th", {}, heading)))),
      html("tbody", {}, ...items.map(row))));
}
