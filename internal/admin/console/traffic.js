import { call } from "./api.js";
import { chart, span } from "./chart.js";
import { html } from "./dom.js";
import { count, duration } from "./format.js";

/**
 * @typedef {{kind: string, errors: number, buckets: number[]}} Counts
 * @typedef {{time: string, bounds: number[], apis: Record<string, Counts[]>}} Traffic
 */

/**
 * The node keeps only totals. Rates are the differences between these readings.
 * @type {Traffic[]}
 */
let readings = [];

/** @type {(from: Traffic, to: Traffic) => number} */
const secondsBetween = (from, to) => (Date.parse(to.time) - Date.parse(from.time)) / 1000;

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/**
 * Estimates a quantile as if latencies were spread evenly within each bucket.
 * @param {number} q
 * @param {number[]} buckets
 * @param {number[]} bounds
 */
function quantile(q, buckets, bounds) {
  let rank = q * sum(buckets);
  for (const [i, n] of buckets.entries()) {
    if (n > 0 && rank <= n) {
      const low = bounds[i - 1] ?? 0;
      return low + (((bounds[i] ?? low) - low) * rank) / n;
    }
    rank -= n;
  }
  return NaN;
}

/**
 * @param {string} api
 * @param {string} title
 * @param {Traffic} latest
 */
function charts(api, title, latest) {
  /** @param {(gained: Counts[], seconds: number) => number} measure */
  const series = (measure) => readings.slice(1).map((after, i) => {
    const before = readings[i].apis[api];
    const gained = after.apis[api].map(({ kind, errors, buckets }, k) => (
      { kind, errors: errors - before[k].errors, buckets: buckets.map((n, b) => n - before[k].buckets[b]) }));
    const restarted = gained.some(({ buckets }) => buckets.some((n) => n < 0));
    return { age: secondsBetween(after, latest), value: restarted ? NaN : measure(gained, secondsBetween(readings[i], after)) };
  });
  /** @type {(gained: Counts[], kind: string) => number[]} */
  const bucketsOf = (gained, kind) => gained.find((counts) => counts.kind === kind)?.buckets ?? [];
  /** @param {string} kind */
  const rate = (kind) => series((gained, seconds) => sum(bucketsOf(gained, kind)) / seconds);
  /** @type {(kind: string, q: number) => import("./chart.js").Point[]} */
  const latency = (kind, q) => series((gained) => quantile(q, bucketsOf(gained, kind), latest.bounds));
  const errors = series((gained, seconds) => sum(gained.map((counts) => counts.errors)) / seconds);
  return [
    chart(`${title} requests a second`, { reads: rate("read"), writes: rate("write"), other: rate("other"), errors }, count),
    chart(`${title} latency`, {
      "read p50": latency("read", 0.5), "write p50": latency("write", 0.5),
      "read p99": latency("read", 0.99), "write p99": latency("write", 0.99),
    }, duration),
  ];
}

/** @type {import("./main.js").Page} */
export const traffic = {
  title: "Traffic",
  lead: "The requests that this node coordinates, drawn while you watch.",
  refreshSeconds: 1,
  async render() {
    /** @type {Traffic} */
    const latest = await call("traffic");
    readings = readings.filter((reading) => secondsBetween(reading, latest) > 0 && secondsBetween(reading, latest) <= span);
    readings.push(latest);
    return html("div", { class: "pairs" }, ...charts("cql", "CQL", latest), ...charts("dynamodb", "DynamoDB", latest));
  },
};
