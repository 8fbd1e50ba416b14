// The terms view: one term's polarity in each task.
import { getJson } from "./api.js";
import { appendPaginated, h, renderAsync, renderBar, renderField, renderForm, setChildren } from "./dom.js";
import { buildViewUrl, formatCount, formatList } from "./format.js";
import { loadProof } from "./proof.js";

const DESCRIPTION_BY_SENTIMENT = { positive: "praise", negative: "a complaint" };
const ROWS_PER_PAGE = 12;
const COLUMNS_PER_PAGE = 6;
const MAX_SUMMARY_ITEMS = 3; // for both the labels and each label's tasks

export function createTermsView(appState) {
  const termInput = h("input", { type: "search", required: true, placeholder: "a word, or two in a row" });
  const chartPanel = h("div");
  const proofPanel = h("div", { "aria-live": "polite" });
  const contestedTermsPanel = h("p.chips");
  const searchForm = renderForm("form.inline", openTerm, renderField("Term", termInput), h("button.primary", "Show"));
  const element = h(
    "section.split",
    h("div.card.stack", searchForm, chartPanel),
    h("aside.card.inspector", proofPanel, h("h3", "Terms that change sides"), contestedTermsPanel),
  );
  let loadedCommit = null;
  let contestedTermsPromise = null;
  let chartedTerm = null; // undefined for the default term, and null if the chart is out of date

  function openTerm() {
    location.hash = buildViewUrl("terms", { term: termInput.value });
  }

  async function loadContestedTerms() {
    const terms = await contestedTermsPromise;
    if (!terms.length) return "None yet.";
    return terms.map((term) => h("a.chip", { href: buildViewUrl("terms", { term }) }, term));
  }

  async function loadChart(requestedTerm) {
    const term = requestedTerm ?? (await contestedTermsPromise)[0];
    if (term === undefined) return h("p.empty", "Enter a term to see what it signals in each task.");
    if (document.activeElement !== termInput) termInput.value = term;
    return renderPolarities(await getJson("api/polarities", { term }));
  }

  function update({ term, task }) {
    if (loadedCommit !== appState.commit) {
      loadedCommit = appState.commit;
      contestedTermsPromise = getJson("api/contested-terms");
      chartedTerm = null;
      renderAsync(contestedTermsPanel, loadContestedTerms);
    }
    renderAsync(proofPanel, () => task && loadProof({ task, term }));
    if (chartedTerm === term) return;
    chartedTerm = term;
    renderAsync(chartPanel, () => loadChart(term));
  }

  return { element, update };
}

function renderPolarities({ term, polarities }) {
  const title = h("h2", `“${term}”`);
  if (!polarities.length) return [title, h("p.empty", "It signals no label clearly in any task.")];
  const groups = groupPolarities(polarities);
  const columnsPanel = h("div");

  function showColumns(taskFilter) {
    const matchesFilter = ({ task }) => task.toLowerCase().includes(taskFilter);
    const matchingGroups = groups
      .map((group) => ({ ...group, polarities: group.polarities.filter(matchesFilter) }))
      .filter((group) => group.polarities.length);
    const grid = h("div.polarity-columns");
    const renderColumn = (group) => renderPolarityColumn(term, group);
    const showMoreButton = appendPaginated(grid, matchingGroups, renderColumn, COLUMNS_PER_PAGE);
    setChildren(columnsPanel, grid, showMoreButton);
  }
  showColumns("");

  const filterInput = h("input", { type: "search", oninput: () => showColumns(filterInput.value.toLowerCase()) });
  const clauses = groups.slice(0, MAX_SUMMARY_ITEMS).map(formatSummaryClause);
  const hint = "A bar is the term's strength, from 0 to 1. Choose a task to see whether the term transfers to it.";
  return [
    title,
    h("p.summary", `It ${clauses.join("; it ")}.`),
    polarities.length > ROWS_PER_PAGE && h("div.inline", renderField("Only tasks named", filterInput)),
    columnsPanel,
    h("p.muted", hint),
  ];
}

/** Return groups { name, polarities } by concept, or by label where there is no concept. The largest is first. */
function groupPolarities(polarities) {
  const groupsByName = new Map();
  for (const polarity of polarities) {
    const name = polarity.concept ?? polarity.label;
    if (!groupsByName.has(name)) groupsByName.set(name, { name, polarities: [] });
    groupsByName.get(name).polarities.push(polarity);
  }
  return [...groupsByName.values()].sort((a, b) => b.polarities.length - a.polarities.length);
}

/** Return "positive", "negative" or "". */
function getSentiment(group) {
  const { concept } = group.polarities[0];
  return Object.hasOwn(DESCRIPTION_BY_SENTIMENT, concept) ? concept : "";
}

function formatSummaryClause(group) {
  const sentiment = getSentiment(group);
  const predicate = sentiment ? `is ${DESCRIPTION_BY_SENTIMENT[sentiment]}` : `signals “${group.name}”`;
  const tasks = group.polarities.map((polarity) => polarity.task);
  return `${predicate} for ${formatList(tasks, MAX_SUMMARY_ITEMS)}`;
}

function renderPolarityColumn(term, group) {
  function renderRow({ task, label, strength, support }) {
    const title = `${label}, strength ${strength.toFixed(2)}`;
    const link = h(
      "a",
      { href: buildViewUrl("terms", { term, task }), title },
      h("span.name", task),
      renderBar(strength, getSentiment(group)),
      h("span.number.wide", formatCount(support, "text")),
    );
    return h("li", link);
  }
  const heading = h("h3", group.name, h("span.muted", ` in ${formatCount(group.polarities.length, "task")}`));
  const list = h("ul.rows");
  const showMoreButton = appendPaginated(list, group.polarities, renderRow, ROWS_PER_PAGE);
  return h("div", heading, list, showMoreButton);
}
