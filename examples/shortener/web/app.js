// @ts-check
// Users' text reaches the page only as text nodes, never as markup.

/** @typedef {{code: string, target: string}} Link */
/** @typedef {{at: string, referrer: string, user_agent: string}} Click */

const BARS = 30;
const CLICKS_SHOWN = 10;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

// The key that owns this browser's links.
localStorage.ownerKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * @param {string} path
 * @param {object} [body]
 */
async function api(path, body) {
  const headers = { Authorization: `Bearer ${localStorage.ownerKey}` };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

/** @param {() => Promise<void>} action */
function attempt(action) {
  byId("problem").textContent = "";
  action().catch((error) => (byId("problem").textContent = error.message));
}

/** @param {(string | Node)[]} cells */
function row(cells) {
  const tr = document.createElement("tr");
  for (const cell of cells) tr.insertCell().append(cell);
  return tr;
}

/** @param {Click[]} clicks newest first */
function chart(clicks) {
  const times = clicks.map((click) => Date.parse(click.at));
  const end = Math.max(Date.now(), ...times) + 1;
  const start = Math.min(end - 60_000, ...times);
  const counts = Array(BARS).fill(0);
  for (const time of times) counts[Math.floor(((time - start) / (end - start)) * BARS)]++;
  const bars = counts.map((count) => {
    const bar = Object.assign(document.createElement("div"), { title: String(count) });
    bar.style.height = `${(100 * count) / Math.max(1, ...counts)}%`;
    return bar;
  });
  byId("chart").replaceChildren(...bars);
  byId("span").textContent = `The latest ${clicks.length}, from ${new Date(start).toLocaleString()} until now`;
}

/** @param {string} code */
async function showClicks(code) {
  /** @type {{total: number, clicks: Click[]}} */
  const { total, clicks } = await api(`/api/links/${code}`);
  byId("total").textContent = `Clicks on ${code}: ${total}`;
  chart(clicks);
  const rows = clicks.slice(0, CLICKS_SHOWN).map((c) => row([new Date(c.at).toLocaleString(), c.referrer, c.user_agent]));
  byId("clicks").replaceChildren(...rows);
  byId("stats").hidden = false;
  byId("total").scrollIntoView({ block: "nearest" });
}

async function showLinks() {
  /** @type {Link[]} */
  const links = await api("/api/links");
  const rows = links.map(({ code, target }) => {
    const short = Object.assign(document.createElement("a"), { href: `/${code}`, textContent: `/${code}` });
    const button = Object.assign(document.createElement("button"), { textContent: "Clicks" });
    button.onclick = () => attempt(() => showClicks(code));
    return row([short, target, button]);
  });
  byId("links").replaceChildren(...rows);
}

document.forms[0].onsubmit = (event) => {
  event.preventDefault();
  attempt(async () => {
    await api("/api/links", { target: /** @type {HTMLInputElement} */ (byId("target")).value });
    document.forms[0].reset();
    await showLinks();
  });
};
attempt(showLinks);
