import { card, coloured, html, svg, swatch } from "./dom.js";

/** How many seconds a chart looks back. */
export const span = 60;

const [left, right, top, bottom] = [70, 510, 12, 162];

/** @typedef {{age: number, value: number}} Point its value is NaN where there is nothing to show */

/**
 * Rounds up to 1, 2 or 5 times a power of ten.
 * @param {number} n
 */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return ([1, 2, 5].find((step) => step * power >= n) ?? 10) * power;
}

/**
 * Draws lines over time, with the latest values in the legend.
 * @param {string} title
 * @param {Record<string, Point[]>} series by name, oldest point first
 * @param {(value: number) => string} format
 */
export function chart(title, series, format) {
  const highest = ceiling(Math.max(0, ...Object.values(series).flat().map((p) => p.value || 0)) || 1);
  /** @param {number} value */
  const y = (value) => bottom - ((bottom - top) * value) / highest;
  /** @param {Point[]} points */
  const path = (points) => points.map((p, i) => {
    const at = `${right - ((right - left) * p.age) / span} ${y(p.value)}`;
    if (Number.isNaN(p.value)) return "";
    return i === 0 || Number.isNaN(points[i - 1].value) ? `M ${at} h 0` : `L ${at}`;
  }).join(" ");
  const scale = [0, highest / 2, highest].flatMap((value) => [
    svg("line", { class: "rule", x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
  ]);
  const legend = Object.entries(series).map(([name, points], n) => {
    const latest = points.at(-1)?.value ?? NaN;
    return html("span", {}, swatch(n), `${name} `, html("b", {}, Number.isNaN(latest) ? "–" : format(latest)));
  });
  return card(
    html("h2", {}, title),
    svg("svg", { class: "plotted", viewBox: "0 0 520 190", role: "img", "aria-label": title },
      ...scale,
      svg("text", { x: left, y: bottom + 20 }, `${span} s ago`),
      svg("text", { x: right, y: bottom + 20, "text-anchor": "end" }, "now"),
      ...Object.values(series).map((points, n) => coloured(n, svg("path", { class: "plot", d: path(points) })))),
    html("div", { class: "legend" }, ...legend));
}
