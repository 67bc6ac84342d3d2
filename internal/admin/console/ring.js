import { call } from "./api.js";
import { badge, bar, card, code, coloured, figures, html, list, note, stack, svg, swatch } from "./dom.js";
import { bytes, count, percent, plural } from "./format.js";

/**
 * @typedef {{host_id: string, address: string, cql_address: string, dc: string, rack: string, up: boolean,
 *   state: string, role: string, tokens: number, owns: number, load: number, streamed?: number, trouble?: string,
 *   version: string, max_level: number, hold_level?: number, health?: string, gaps?: number, gap_trouble?: string, relayed?: string[]}} Member
 * @typedef {{epoch: number, feature_level: number, home?: string, nodes: Member[], move?: string}} Cluster
 * @typedef {{self: string, tokens: {token: string, host_id: string}[], keyspaces: string[]}} Ring
 */

const radius = 130;

/**
 * Draws the range that each token ends, clockwise from the least token at the top.
 * @param {Ring} ring
 * @param {Member[]} nodes
 */
function drawing(ring, nodes) {
  const ends = ring.tokens
    .map(({ token, host_id }) => ({ at: Number(token) / 2 ** 64 + 0.5, n: nodes.findIndex((node) => node.host_id === host_id) }))
    .filter(({ n }) => n >= 0)
    .sort((a, b) => a.at - b.at);
  /** @param {number} at */
  const point = (at) => `${radius * Math.sin(2 * Math.PI * at)} ${-radius * Math.cos(2 * Math.PI * at)}`;
  const arcs = ends.map(({ at, n }, i) => {
    const from = i > 0 ? ends[i - 1].at : ends[ends.length - 1].at - 1;
    const to = at - Math.min(0.002, (at - from) / 4); // a gap shows where two ranges of one node meet
    return coloured(n, svg("path",
      { class: nodes[n].up ? "arc" : "arc down", d: `M ${point(from)} A ${radius} ${radius} 0 ${Number(to - from > 0.5)} 1 ${point(to)}` },
      svg("title", {}, `${nameOf(nodes[n])}: ${percent(at - from)} of the ring`)));
  });
  return svg("svg", { viewBox: "-150 -150 300 300", role: "img", "aria-label": "The token ring", "text-anchor": "middle" },
    ...arcs,
    svg("text", { class: "headline" }, plural(nodes.length, "node")),
    svg("text", { y: 24 }, plural(ends.length, "token range")));
}

/** @param {Member} node */
const nameOf = (node) => node.address || node.cql_address;

/** @param {Member} node */
const status = (node) => [
  node.up ? badge("good", "up") : badge("bad", node.health ? "out" : "down"),
  node.state !== "normal" && badge("warn", node.streamed ? `${node.state} ${percent(node.streamed)}` : node.state),
  node.trouble && note("bad", node.trouble),
  node.health && note("bad", node.health),
  node.gaps !== undefined && note("warn", `Copying ${plural(node.gaps, "token range")}, lost to disk damage, from the other replicas.`),
  node.gap_trouble && note("bad", node.gap_trouble),
  node.relayed && note("warn", `Reaches ${node.relayed.join(", ")} only through other nodes.`),
];

/** @param {Member} node */
const version = (node) => (node.version
  ? [code(node.version), node.hold_level ? ` holds level ${node.hold_level}` : ` level ${node.max_level}`]
  : "?");

/** @type {import("./main.js").Page} */
export const ring = {
  title: "Ring",
  lead: "The nodes, where they stand and how much of the data each holds.",
  refreshSeconds: 2,
  async render(keyspace) {
    /** @type {[Ring, Cluster]} */
    const [ring, { nodes, move, epoch, feature_level }] = await Promise.all([call("ring"), call(`cluster?keyspace=${keyspace}`)]);
    const place = (/** @type {Member} */ node) => `${node.dc} ${node.rack} ${nameOf(node)}`;
    nodes.sort((a, b) => place(a).localeCompare(place(b), "en", { numeric: true }));
    const summary = figures({
      "Nodes up": `${nodes.filter((node) => node.up).length} of ${nodes.length}`,
      Datacenters: count(new Set(nodes.map((node) => node.dc)).size),
      Racks: count(new Set(nodes.map((node) => `${node.dc}/${node.rack}`)).size),
      "On disk": bytes(nodes.reduce((sum, node) => sum + node.load, 0)),
      Epoch: String(epoch),
      "Feature level": String(feature_level),
    });
    const choices = html("nav", { "aria-label": "Ownership of" }, ...["", ...ring.keyspaces].map((name) =>
      html("a", { href: `#ring/${name}`, "aria-current": name === keyspace && "true" }, name || "Tokens")));
    const members = list(nodes, {
      Node: (node, n) => [swatch(n), code(nameOf(node)), node.host_id === ring.self && " (this)"],
      Status: status,
      Rack: (node) => `${node.dc} / ${node.rack}`,
      Metadata: (node) => node.role,
      Version: version,
      "On disk": (node) => (node.version ? bytes(node.load) : "?"),
      Owns: (node, n) => coloured(n, bar(node.owns, percent(node.owns))),
    }, (node) => !node.up);
    return html("div", { class: "ring" }, card(drawing(ring, nodes)), stack(card(summary, move && note("warn", move)), card(choices, members)));
  },
};
