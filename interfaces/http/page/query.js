// The query view: a SPARQL editor with the cookbook's queries.
import { getJson, sendRequest } from "./api.js";
import { h, renderAsync, renderField, renderForm, renderTable } from "./dom.js";
import { buildViewUrl, formatCount } from "./format.js";

const ACCEPTED_MEDIA_TYPES = "application/sparql-results+json, text/turtle";
const TURTLE_FORMAT = { mediaType: "text/turtle", extension: "ttl" };
const CSV_FORMAT = { mediaType: "text/csv", extension: "csv" };
const VIEW_BY_PREFIX = { task: "map", term: "terms" };
const MAX_SHOWN_TURTLE_LENGTH = 200_000;
const PAGE_SIZE = 100;
const OBJECT_URL_LIFETIME_MS = 60_000;

export function createQueryView() {
  const editor = h("textarea.code", { rows: 10, spellcheck: "false", required: true });
  const menu = h("ul.menu");
  const resultPanel = h("div.stack", { "aria-live": "polite" });
  const cookbookPromise = getJson("api/cookbook");

  function runQuery() {
    const sparql = editor.value;
    renderAsync(resultPanel, async () => {
      const { prefixes } = await cookbookPromise;
      return loadResult(sparql, prefixes);
    });
  }

  function selectExample(selectedButton, sparql) {
    for (const button of menu.querySelectorAll("button")) {
      button.setAttribute("aria-current", button === selectedButton);
    }
    editor.value = sparql;
    runQuery();
  }

  function renderMenuItem({ title, sparql }) {
    return h("li", h("button", { onclick: (event) => selectExample(event.currentTarget, sparql) }, title));
  }

  async function loadMenu() {
    await renderAsync(menu, async () => (await cookbookPromise).queries.map(renderMenuItem));
    if (!editor.value) menu.querySelector("button")?.click();
  }

  loadMenu();
  const shortcutHint = h("span.muted", h("kbd", "Ctrl"), " ", h("kbd", "Enter"));
  const actions = h("div.inline", h("button.primary", "Run"), shortcutHint);
  const element = h(
    "section.split.menu-first",
    h("nav.card.inspector", { "aria-label": "Cookbook" }, h("h3", "Cookbook"), menu),
    h("div.card.stack", renderForm("form.stack", runQuery, renderField("SPARQL", editor), actions), resultPanel),
  );
  return { element, update() {} };
}

function sendQuery(sparql, accept) {
  const headers = { "Content-Type": "application/sparql-query", Accept: accept };
  return sendRequest("sparql", { method: "POST", headers, body: sparql });
}

async function loadResult(sparql, prefixes) {
  const response = await sendQuery(sparql, ACCEPTED_MEDIA_TYPES);
  const warning = response.headers.get("Ontolore-Warning");
  const notice = warning && h("p.notice", `Warning: ${decodeURIComponent(warning)}`);
  if (response.headers.get("Content-Type").startsWith(TURTLE_FORMAT.mediaType)) {
    const turtle = await response.text();
    const title = turtle.length > MAX_SHOWN_TURTLE_LENGTH ? "The start of a graph" : "A graph";
    const preview = h("pre.code", turtle.slice(0, MAX_SHOWN_TURTLE_LENGTH));
    return [notice, renderResultHeader(title, sparql, TURTLE_FORMAT), preview];
  }

  const { head, results, boolean } = await response.json();
  if (!results) return [notice, h("h2", String(boolean))]; // an ASK query
  const rows = results.bindings;
  const renderCells = (row) =>
    head.vars.map((name) => (Object.hasOwn(row, name) ? renderRdfTerm(row[name], prefixes) : null));
  return [
    notice,
    renderResultHeader(formatCount(rows.length, "row"), sparql, CSV_FORMAT),
    renderTable(head.vars, rows, renderCells, PAGE_SIZE),
  ];
}

/** Render `title` with a button that runs `sparql` again and downloads its result. */
function renderResultHeader(title, sparql, { mediaType, extension }) {
  const errorPanel = h("div");
  async function downloadResult() {
    const response = await sendQuery(sparql, mediaType);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `answer.${extension}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
  }
  const button = h("button", { onclick: () => renderAsync(errorPanel, downloadResult) }, `Download .${extension}`);
  return [h("div.toolbar", h("h3", title), button), errorPanel];
}

/** Render one binding of SPARQL Results JSON. */
function renderRdfTerm({ type, value, datatype }, prefixes) {
  if (type === "bnode") return `_:${value}`;
  if (type === "uri") return renderIri(value, prefixes);
  if (datatype?.endsWith("#double") && Number.isFinite(Number(value))) {
    const roundedValue = Number(Number(value).toFixed(4));
    return h("span", { title: value }, String(roundedValue));
  }
  return value;
}

/** Render `iri` as a prefixed name if possible. A task or a term links to its view. */
function renderIri(iri, prefixes) {
  const [prefix, namespace] = Object.entries(prefixes).find(([, candidate]) => iri.startsWith(candidate)) ?? [];
  if (!prefix) return `<${iri}>`;
  const localName = iri.slice(namespace.length);
  const prefixedName = `${prefix}:${localName}`;
  const viewName = VIEW_BY_PREFIX[prefix];
  if (!viewName) return prefixedName;
  // Unlike decodeURIComponent, this does not throw on a malformed escape.
  const decodedName = new URLSearchParams(`name=${localName}`).get("name");
  return h("a", { href: buildViewUrl(viewName, { [prefix]: decodedName }) }, prefixedName);
}
