import { call, messageOf } from "./api.js";
import { card, html, list, note, stack } from "./dom.js";
import { duration, plural } from "./format.js";

/**
 * @typedef {Record<string, unknown>} Attribute DynamoDB's JSON for a value: its type, and its content
 * @typedef {{columns?: string[], rows?: (string | null)[][]}} Grid
 * @typedef {Grid & {items?: Record<string, Attribute>[], more: boolean, warnings?: string[], error?: string,
 *   nanoseconds: number, path?: {activity: string, nanoseconds: number}[]}} Result
 */

/** @type {Record<string, {example: string, levels: Record<string, string>}>} */
const languages = {
  cql: {
    example: "SELECT keyspace_name, table_name FROM system_schema.tables",
    levels: Object.fromEntries(["QUORUM", "ONE", "ALL", "LOCAL_QUORUM", "LOCAL_ONE", "SERIAL"].map((level) => [level, level])),
  },
  partiql: { example: `SELECT * FROM "Table" WHERE id = 'key'`, levels: { QUORUM: "strong", ONE: "eventual" } },
};

/** @param {Record<string, string>} captions by value */
const options = (captions) => Object.entries(captions).map(([value, caption]) => html("option", { value }, caption));

const text = html("textarea", { rows: 5, spellcheck: "false", autocapitalize: "off", required: "", "aria-label": "Statement" });
const language = html("select", { id: "language" }, ...options({ cql: "CQL", partiql: "PartiQL" }));
const level = html("select");
const trace = html("input", { type: "checkbox", checked: "" });
const button = html("button", { title: "Ctrl+Enter" }, "Run");
const output = html("div", { "aria-live": "polite" });
const form = html("form", {}, text, html("div", { class: "options" },
  html("label", {}, "Language ", language), html("label", {}, "Consistency ", level), html("label", {}, trace, " Show the path"), button));

function followLanguage() {
  text.placeholder = languages[language.value].example;
  level.replaceChildren(...options(languages[language.value].levels));
}

/**
 * Writes a value as PartiQL does.
 * @param {Attribute} attribute
 * @returns {string}
 */
function literal(attribute) {
  const [[type, content]] = Object.entries(attribute);
  const parts = Object.entries(content ?? {});
  switch (type) {
    case "S": return `'${String(content).replaceAll("'", "''")}'`;
    case "B": return `\`${content}\``;
    case "NULL": return "NULL";
    case "L": return `[${parts.map(([, part]) => literal(part)).join(", ")}]`;
    case "M": return `{${parts.map(([name, part]) => `${literal({ S: name })}: ${literal(part)}`).join(", ")}}`;
    case "SS": case "NS": case "BS": return `<<${parts.map(([, part]) => literal({ [type[0]]: part })).join(", ")}>>`;
    default: return String(content);
  }
}

/**
 * @param {Record<string, Attribute>[]} items
 * @returns {Grid}
 */
function gridOf(items) {
  const columns = [...new Set(items.flatMap(Object.keys))];
  return { columns, rows: items.map((item) => columns.map((name) => (Object.hasOwn(item, name) ? literal(item[name]) : ""))) };
}

/** @param {Result} result */
function describe(result) {
  const { columns, rows = [] } = result.items ? gridOf(result.items) : result;
  const outcome = columns ? plural(rows.length, result.items ? "item" : "row") : "Done";
  return stack(
    card(
      result.error ? note("bad", result.error) : note("quiet", `${outcome} in ${duration(result.nanoseconds / 1e9)}.`),
      result.more && note("warn", "Only the first page is shown."),
      ...(result.warnings ?? []).map((warning) => note("warn", warning)),
      columns && html("div", { class: "scroll rows" }, html("table", {},
        html("tr", {}, ...columns.map((name) => html("th", {}, name))),
        ...rows.map((row) => html("tr", {}, ...row.map((value) => html("td", { class: value === null && "quiet" }, value ?? "null"))))))),
    result.path && card(html("h2", {}, "Path"), list(result.path, { After: (step) => duration(step.nanoseconds / 1e9), Step: (step) => step.activity })));
}

/** @param {SubmitEvent} event */
async function run(event) {
  event.preventDefault();
  if (button.disabled) return;
  button.disabled = true;
  const request = { language: language.value, text: text.value, consistency: level.value, trace: trace.checked };
  output.replaceChildren(await call("query", request).then(describe).catch((error) => card(note("bad", messageOf(error)))));
  button.disabled = false;
}

followLanguage();
language.addEventListener("change", followLanguage);
form.addEventListener("submit", run);
text.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

// One element, so that a visit to another page loses neither the statement nor its result.
const page = stack(card(form), output);

/** @type {import("./main.js").Page} */
export const query = {
  title: "Query",
  lead: "Run CQL or PartiQL, and see the request's path: its token, its replicas, and the files that this node read.",
  render: async () => page,
};
