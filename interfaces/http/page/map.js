// The map view: tasks or groups of tasks on a ring, the grants between them, and an inspector.
//
// Its URL parameters are `task` and `source` (names), `group` (child indices from the root, joined by dots) and
// `link` (two node indices, joined by a hyphen).
import { getJson } from "./api.js";
import { h, renderAsync, renderField, renderForm, renderTaskInput, setChildren } from "./dom.js";
import { buildViewUrl, formatCount } from "./format.js";
import { aggregateLinks, buildGroupTree, findPathByIndices, findPathToTask, MIN_LINK_WEIGHT } from "./groups.js";
import { renderGrantList, renderGroupOverview, renderTaskDetails, VERDICTS } from "./inspector.js";
import { loadProof } from "./proof.js";
import { renderRing } from "./ring.js";

// With more than MAX_UNFILTERED_LINKS links, only the strongest MAX_LINKS_PER_TARGET into each node are drawn.
const MAX_UNFILTERED_LINKS = 60;
const MAX_LINKS_PER_TARGET = 2;
const LEGEND_TEXT_BY_CLASS = {
  granted: "learns from",
  outgoing: "feeds",
  rejected: "refused",
  forbidden: "forbidden",
  family: "a family",
};

export function createMapView(appState) {
  const breadcrumbs = h("nav.breadcrumbs", { "aria-label": "Groups" });
  const diagram = h("div");
  const proofPanel = h("div");
  const detailsPanel = h("div");
  const searchInput = renderTaskInput({ type: "search", oninput: handleSearchInput });
  const searchForm = renderForm("form.inline", openSearchedTask, renderField("Find a task", searchInput));
  const toolbar = h("div.toolbar", breadcrumbs, searchForm);
  const inspectorAttributes = { "aria-live": "polite", "aria-label": "Details" };
  const inspector = h("aside.card.inspector", inspectorAttributes, proofPanel, detailsPanel);
  let cache = {};
  let shownDetailsKey = null;

  function openSearchedTask() {
    location.hash = buildViewUrl("map", { task: searchInput.value });
  }

  /** Open a task at once if it was chosen from the suggestions: such an event has no `data`. */
  function handleSearchInput(event) {
    if (!event.data && appState.tasks.has(searchInput.value)) openSearchedTask();
  }

  /** Return the promise from `load`, which is cached under `key` until the next commit or until it rejects. */
  function loadCached(key, load) {
    if (cache.commit !== appState.commit) cache = { commit: appState.commit, promises: new Map() };
    const { promises } = cache;
    if (!promises.has(key)) {
      const promise = load().catch((error) => {
        promises.delete(key);
        throw error;
      });
      promises.set(key, promise);
    }
    return promises.get(key);
  }

  /** Load what the view shows. `path` leads from the root to the open group, and `nodes` are that group's children. */
  async function loadViewData({ task, group = "" }) {
    const taskMap = await loadCached("map", loadTaskMap);
    const sources = task ? await loadCached(`sources ${task}`, () => getJson("api/sources", { task })) : [];
    const path = task
      ? findPathToTask(taskMap.root, taskMap.tasks.indexOf(task))
      : findPathByIndices(taskMap.root, group.split("."));
    return { taskMap, sources, path, nodes: path.at(-1).children };
  }

  async function updateProof({ task, source }) {
    await renderAsync(proofPanel, () => source && loadProof({ task, source }));
    inspector.scrollTo(0, 0);
  }

  async function update(parameters) {
    const viewDataPromise = loadViewData(parameters);
    const hadFocus = diagram.contains(document.activeElement);
    updateProof(parameters);

    // The details are not rendered again if only the proof changes, so that their list keeps the focus.
    const detailsKey = JSON.stringify([appState.commit, parameters.task, parameters.group, parameters.link]);
    if (detailsKey !== shownDetailsKey) {
      renderAsync(detailsPanel, async () => renderDetails(await viewDataPromise, parameters, appState.tasks));
    }
    shownDetailsKey = detailsKey;

    await renderAsync(diagram, async () => {
      const viewData = await viewDataPromise;
      setChildren(breadcrumbs, renderBreadcrumbs(viewData.path));
      return renderDiagram(viewData, parameters, appState.tasks);
    });
    if (hadFocus) diagram.querySelector('.node[tabindex="0"]')?.focus();
  }

  return { element: h("section.split", h("div.card", toolbar, diagram), inspector), update };
}

async function loadTaskMap() {
  const taskMap = await getJson("api/map");
  return { ...taskMap, root: buildGroupTree(taskMap) };
}

const getLinkId = ({ from, to }) => `${from}-${to}`;

function buildGroupUrl(path, linkId) {
  const childIndices = path.slice(1).map((child, depth) => path[depth].children.indexOf(child));
  return buildViewUrl("map", { group: childIndices.join("."), link: linkId });
}

function renderBreadcrumbs(path) {
  return path.map((group, depth) => h("a", { href: buildGroupUrl(path.slice(0, depth + 1)) }, group.name));
}

function renderDetails({ taskMap, sources, path, nodes }, parameters, tasksByName) {
  if (tasksByName.has(parameters.task)) return renderTaskDetails(tasksByName.get(parameters.task), sources, taskMap);
  const link = aggregateLinks(nodes, taskMap.flows).find((candidate) => getLinkId(candidate) === parameters.link);
  if (link) return renderGrantList(`${nodes[link.from].name} → ${nodes[link.to].name}`, link.flows, taskMap);
  return renderGroupOverview(path.at(-1), taskMap, tasksByName);
}

function renderDiagram({ taskMap, sources, path, nodes }, parameters, tasksByName) {
  if (!nodes.length) return h("p.empty", "There are no tasks yet. Run ontolore learn, and they will appear here.");
  const selectedIndex = nodes.findIndex((node) => !node.children && node.name === parameters.task);
  const allLinks = aggregateLinks(nodes, taskMap.flows).sort((a, b) => b.weight - a.weight);
  const strongestLinks = selectStrongestLinks(allLinks, nodes.length);

  // The selected node's links are all drawn, and last, so that they are on top.
  const visibleLinks = [
    ...strongestLinks.filter((link) => !isIncident(link, selectedIndex)),
    ...allLinks.filter((link) => isIncident(link, selectedIndex)),
    ...buildRejectedLinks(sources, nodes, selectedIndex),
  ];
  const ringLinks = visibleLinks.map((link) => buildRingLink(link, path, selectedIndex, parameters));
  const ringNodes = nodes.map((node, index) => ({
    ...buildRingNode(node, path, tasksByName),
    isSelected: index === selectedIndex,
  }));
  const legend = selectedIndex >= 0 ? renderLegend() : formatHint(strongestLinks.length < allLinks.length);
  return [renderRing(ringNodes, ringLinks), h("p.legend.muted", legend)];
}

const isIncident = (link, nodeIndex) => link.from === nodeIndex || link.to === nodeIndex;

/** `sortedLinks` must be in descending order of weight. */
function selectStrongestLinks(sortedLinks, nodeCount) {
  if (sortedLinks.length <= MAX_UNFILTERED_LINKS) return sortedLinks;
  const incomingCounts = new Array(nodeCount).fill(0);
  return sortedLinks.filter((link) => {
    incomingCounts[link.to] += 1;
    return incomingCounts[link.to] <= MAX_LINKS_PER_TARGET;
  });
}

/** Return a link to the selected node from each visible source that is not granted. */
function buildRejectedLinks(sources, nodes, selectedIndex) {
  if (selectedIndex < 0) return [];
  return sources.flatMap(({ name, verdict }) => {
    const from = nodes.findIndex((node) => node.name === name);
    return from >= 0 && verdict !== "granted" ? [{ from, to: selectedIndex, weight: MIN_LINK_WEIGHT, verdict }] : [];
  });
}

function getLinkClassName(link, selectedIndex) {
  if (link.verdict) return VERDICTS[link.verdict].className;
  if (link.to === selectedIndex) return "granted";
  if (link.from === selectedIndex) return "outgoing";
  return "neutral";
}

function buildRingLink(link, path, selectedIndex, parameters) {
  const nodes = path.at(-1).children;
  const source = nodes[link.from];
  const target = nodes[link.to];
  const ringLink = {
    ...link,
    className: getLinkClassName(link, selectedIndex),
    isDimmed: selectedIndex >= 0 && !isIncident(link, selectedIndex),
  };
  if (source.children) {
    return {
      ...ringLink,
      title: `${source.name} → ${target.name}: ${formatCount(link.flows.length, "grant")}`,
      isSelected: parameters.link === getLinkId(link),
      href: buildGroupUrl(path, getLinkId(link)),
    };
  }
  return {
    ...ringLink,
    title: `${source.name} → ${target.name}: ${link.verdict ?? "granted"}`,
    isSelected: link.to === selectedIndex && source.name === parameters.source,
    href: buildViewUrl("map", { task: target.name, source: source.name }),
  };
}

function buildRingNode(node, path, tasksByName) {
  if (node.children) {
    const count = node.tasks.length;
    const title = `${node.name}: ${formatCount(count, "task")}`;
    return { ...node, title, size: count, count, href: buildGroupUrl([...path, node]) };
  }
  const size = tasksByName.get(node.name)?.examples ?? 0;
  return { ...node, title: node.name, size, href: buildViewUrl("map", { task: node.name }) };
}

function renderLegend() {
  return Object.entries(LEGEND_TEXT_BY_CLASS).map(([className, text]) => h(`span.legend-item.${className}`, text));
}

function formatHint(isFiltered) {
  const filterNote = isFiltered ? `; the ${MAX_LINKS_PER_TARGET} strongest into each are drawn` : "";
  return `Arrows run from source to target${filterNote}. Click one for its proof.`;
}
