// The entry point: shows the view that the URL fragment names, and polls the server for new commits.
import { getJson } from "./api.js";
import { h, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { createLabelView } from "./label.js";
import { createMapView } from "./map.js";
import { createQueryView } from "./query.js";
import { createRulesView } from "./rules.js";
import { createTermsView } from "./terms.js";
import { createTryView } from "./try.js";

// Each factory takes `appState` and returns { element, update }. `update` is called with the fragment's parameters
// after each navigation and each new commit.
const VIEW_FACTORIES = {
  map: createMapView,
  terms: createTermsView,
  try: createTryView,
  label: createLabelView,
  query: createQueryView,
  rules: createRulesView,
};
const POLL_INTERVAL_MS = 3000;

const views = new Map(); // a view is created once, so that it keeps its input
const appState = { commit: null, tasks: new Map(), isReadOnly: false, refresh: refreshAppState };
const statusLine = document.querySelector("#status");

function showCurrentView() {
  const [, requestedName, queryString] = location.hash.match(/^#?(\w*)\??(.*)/);
  const viewName = Object.hasOwn(VIEW_FACTORIES, requestedName) ? requestedName : "map";
  if (!views.has(viewName)) {
    views.set(viewName, VIEW_FACTORIES[viewName](appState));
    document.querySelector("main").append(views.get(viewName).element);
  }
  for (const [name, view] of views) view.element.hidden = name !== viewName;
  for (const link of document.querySelectorAll("header a")) {
    link.setAttribute("aria-current", link.hash === `#${viewName}` ? "page" : "false");
  }
  views.get(viewName).update(Object.fromEntries(new URLSearchParams(queryString)));
}

/** If there is a new commit, reload the task list and update the current view. */
async function refreshAppState() {
  try {
    const health = await getJson("health");
    if (health.commit !== appState.commit) {
      const tasks = await getJson("api/tasks");
      appState.tasks = new Map(tasks.map((task) => [task.name, task]));
      appState.commit = health.commit;
      appState.isReadOnly = health.read_only;
      const taskOptions = tasks.map((task) => h("option", { value: task.name }));
      setChildren(document.querySelector("#tasks"), taskOptions);
      showCurrentView();
    }
    statusLine.textContent = `${formatCount(appState.tasks.size, "task")} · commit ${appState.commit}`;
    if (appState.isReadOnly) statusLine.append(" · read-only");
  } catch (error) {
    setChildren(statusLine, h("span.danger", { role: "alert" }, error.message));
  }
}

async function pollServer() {
  if (!document.hidden || appState.commit === null) await refreshAppState();
  setTimeout(pollServer, POLL_INTERVAL_MS);
}

addEventListener("hashchange", () => {
  if (appState.commit !== null) showCurrentView();
});
pollServer();
