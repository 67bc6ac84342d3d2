const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { maximumFractionDigits: 1, notation: "compact" });

/** @param {number} n */
export const count = (n) => compact.format(n);

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @type {(n: number, noun: string) => string} */
export const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/**
 * Writes n in the largest unit that it reaches.
 * @param {number} n
 * @param {Record<string, number>} units sizes by name, from small to large
 */
function inUnits(n, units, digits = threeDigits) {
  const all = Object.entries(units);
  const [name, size] = all.filter(([, size]) => size <= n).at(-1) ?? all[0];
  return `${digits.format(n / size)}\u00a0${name}`;
}

/** @param {number} n */
export const bytes = (n) => inUnits(n, { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 });

/** @param {number} seconds */
export const duration = (seconds, digits = threeDigits) =>
  inUnits(seconds, { µs: 1e-6, ms: 1e-3, s: 1, min: 60, h: 3600, d: 86400 }, digits);

/** @param {string} time in RFC 3339 */
export const moment = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
