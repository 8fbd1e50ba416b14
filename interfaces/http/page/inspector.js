// The panel beside the map: a group's tasks, one task's sources, or the grants of one link.
import { appendPaginated, h, renderBar } from "./dom.js";
import { buildViewUrl, formatCount, formatNumber, formatScore } from "./format.js";

/** The CSS class and the section heading for each verdict of GET /api/sources. */
export const VERDICTS = {
  granted: { className: "granted", heading: "Learns from" },
  forbidden: { className: "forbidden", heading: "Forbidden by policy" },
  unsuitable: { className: "rejected", heading: "Found unsuitable" },
  inapplicable: { className: "rejected", heading: "No rule finds that it applies" },
};
const PAGE_SIZE = 12;

/** Render the totals and the task list of `group`, a node of the tree in groups.js. */
export function renderGroupOverview(group, taskMap, tasksByName) {
  const members = new Set(group.tasks);
  const families = taskMap.families.filter((family) => members.has(family[0]) || members.has(family.at(-1)));
  const grants = taskMap.flows.filter(({ target }) => members.has(target));
  const taskNames = group.tasks.map((task) => taskMap.tasks[task]);

  function renderTaskRow(name) {
    const score = formatScore(tasksByName.get(name)?.score);
    return h("a", { href: buildViewUrl("map", { task: name }) }, h("span.name", name), h("span.number", score));
  }
  return [
    h("h2", group.name),
    h(
      "dl.metrics",
      renderCountMetric(members.size, "task", "tasks"),
      renderCountMetric(families.length, "family", "families"),
      renderCountMetric(grants.length, "grant", "grants"),
    ),
    renderSection("Tasks and their macro-F1", taskNames, renderTaskRow),
  ];
}

/** Render `task`, an item of GET /api/tasks, with its `sources` from GET /api/sources and the tasks that use it. */
export function renderTaskDetails(task, sources, taskMap) {
  const taskIndex = taskMap.tasks.indexOf(task.name);
  const family = taskMap.families.find((members) => members.includes(taskIndex));
  const outgoingFlows = sortBySimilarity(taskMap.flows.filter(({ source }) => source === taskIndex));
  const staleNotices = (task.stale ?? []).map(({ role, sources: changedSources }) =>
    h("p.notice", `The ${role} is stale: the examples of ${changedSources.join(", ")} changed after it was trained.`),
  );
  const tagChips = Object.entries(task.tags).map(([key, value]) => h("span.chip", `${key}=${value}`));
  const viewLinks = ["try", "label"].map((viewName) =>
    h("a", { href: buildViewUrl(viewName, { task: task.name }) }, `${viewName} texts`),
  );

  function renderVerdictSection([verdict, { className, heading }]) {
    const matchingSources = sources.filter((source) => source.verdict === verdict);
    return renderSection(heading, matchingSources, ({ name, similarity, rules }) =>
      renderProofLink({ text: name, target: task.name, source: name, similarity, className, note: rules.join(", ") }),
    );
  }
  function renderOutgoingRow({ target: targetIndex, similarity }) {
    const target = taskMap.tasks[targetIndex];
    return renderProofLink({ text: target, target, source: task.name, similarity, className: "outgoing" });
  }
  return [
    h("h2", task.name),
    h("p.muted", `Served by ${task.status}`, family && ` · in a family of ${formatCount(family.length, "task")}`),
    staleNotices,
    h("p.chips", tagChips),
    h(
      "dl.metrics",
      renderMetric(formatNumber(task.examples), "examples"),
      renderMetric(formatScore(task.score), "macro-F1"),
      renderMetric(formatScore(task.score_alone), "alone"),
    ),
    Object.entries(VERDICTS).map(renderVerdictSection),
    renderSection("Feeds", outgoingFlows, renderOutgoingRow),
    h("p.actions", viewLinks),
  ];
}

/** Render `flows`, the grants that one link between two groups aggregates. */
export function renderGrantList(title, flows, taskMap) {
  function renderGrantRow({ source: sourceIndex, target: targetIndex, similarity }) {
    const source = taskMap.tasks[sourceIndex];
    const target = taskMap.tasks[targetIndex];
    return renderProofLink({ text: `${source} → ${target}`, target, source, similarity, className: "granted" });
  }
  return [h("h2", title), renderSection("Grants", sortBySimilarity(flows), renderGrantRow)];
}

const sortBySimilarity = (flows) => flows.toSorted((a, b) => b.similarity - a.similarity);

const renderMetric = (value, name) => h("div", h("dt", name), h("dd", value));

const renderCountMetric = (count, singular, plural) =>
  renderMetric(formatNumber(count), count === 1 ? singular : plural);

function renderSection(heading, items, renderRow) {
  if (!items.length) return null;
  const list = h("ul.rows");
  const showMoreButton = appendPaginated(list, items, (item) => h("li", renderRow(item)), PAGE_SIZE);
  return [h("h3", heading, h("span.muted", ` ${formatNumber(items.length)}`)), list, showMoreButton];
}

/** Render a row that links to the proof for `source` and `target`. It shows `note` if there is no `similarity`. */
function renderProofLink({ text, target, source, similarity, className, note }) {
  const details =
    similarity == null
      ? h("span.muted", note)
      : [renderBar(similarity, className), h("span.number", similarity.toFixed(2))];
  const href = buildViewUrl("map", { task: target, source });
  return h("a", { href, title: "Show the proof" }, h("span.name", text), details);
}
