// The rules view: an editor in which a change can be applied only after its dry run has been shown.
import { getJson, sendJson } from "./api.js";
import { clearContent, h, renderAsync, renderField, renderForm, renderTable, setChildren } from "./dom.js";
import { buildViewUrl, formatCount, formatList } from "./format.js";

const RULE_TEMPLATE = `# Say here why the rule holds.
CONSTRUCT { ?source lore:forbiddenFor ?target }
WHERE { ?source tag:sector "media" . ?target tag:sector "hardware" }
`;
const NEW_RULE = { name: "", text: RULE_TEMPLATE, cases: "" };
const MAX_CONCLUSION_COUNT = 100_000; // the server stops counting here
const VERB_BY_EFFECT = { gained: "gains", lost: "loses", blocked: "blocks", unblocked: "unblocks", stated: "restates" };
const PAGE_SIZE = 20;

export function createRulesView(appState) {
  const menu = h("ul.menu");
  const resultPanel = h("div.stack", { "aria-live": "polite" });
  const toggleContainer = h("span");
  const clearResult = () => clearContent(resultPanel); // an edit invalidates the dry run
  const nameInput = h("input", {
    required: true,
    autocomplete: "off",
    placeholder: "no-media-for-hardware",
    oninput: clearResult,
  });
  const textInput = h("textarea.code", { rows: 12, spellcheck: "false", required: true, oninput: clearResult });
  const casesInput = h("textarea.code", { rows: 8, spellcheck: "false", oninput: clearResult });
  const forceCheckbox = h("input", { type: "checkbox", onchange: clearResult });
  let menuCommit = null;
  let openRuleName = null; // "" for a new rule

  /** Show the dry run of a request to api/rules/RULE_NAME, with a button that applies it. */
  function previewChange(ruleName, { buttonText, method, pathSuffix = "", body }) {
    const path = `api/rules/${encodeURIComponent(ruleName)}${pathSuffix}`;
    const isForced = forceCheckbox.checked && method !== "DELETE";

    async function applyChange() {
      const result = await sendJson(method, isForced ? `${path}?force=true` : path, body);
      forceCheckbox.checked = false;
      await appState.refresh();
      await openRule(ruleName).catch(() => openRule("")); // a removed rule cannot be opened
      return [h("h2", "Done"), renderChangeResult(result)];
    }
    function handleConfirm(event) {
      event.currentTarget.disabled = true;
      renderAsync(resultPanel, applyChange);
    }
    async function checkRuleExists() {
      const rule = await getJson(path).catch(() => null);
      return rule?.name === ruleName;
    }

    renderAsync(resultPanel, async () => {
      const dryRunResult = await sendJson(method, `${path}?dry_run=true${isForced ? "&force=true" : ""}`, body);
      const confirmButton = h("button.primary", { disabled: appState.isReadOnly, onclick: handleConfirm }, buttonText);
      const note = appState.isReadOnly ? "This server is read-only." : "Nothing has been stored yet.";
      const replacesOtherRule = ruleName !== openRuleName && (await checkRuleExists());
      return [
        h("h2", "What would change"),
        replacesOtherRule && h("p.notice", `There is a rule ${ruleName} already, and this one would replace it.`),
        renderChangeResult(dryRunResult),
        h("div.inline", confirmButton, h("span.muted", note)),
      ];
    });
  }

  function previewSave() {
    if (!editorForm.reportValidity()) return;
    const body = { text: textInput.value, cases: casesInput.value };
    previewChange(nameInput.value.trim(), { buttonText: "Save", method: "PUT", body });
  }

  function renderToggleButton(ruleName, rule) {
    const change = rule.enabled
      ? { buttonText: rule.built_in ? "Switch off" : "Remove", method: "DELETE" }
      : { buttonText: "Switch on", method: "POST", pathSuffix: "/restore" };
    return h("button", { type: "button", onclick: () => previewChange(ruleName, change) }, `${change.buttonText}…`);
  }

  async function openRule(ruleName) {
    openRuleName = ruleName;
    forceCheckbox.checked = false;
    const rule = ruleName ? await getJson(`api/rules/${encodeURIComponent(ruleName)}`) : NEW_RULE;
    if (openRuleName !== ruleName) return; // another rule was opened during the request
    nameInput.value = rule.name;
    textInput.value = rule.text;
    casesInput.value = rule.cases;
    setChildren(toggleContainer, ruleName ? renderToggleButton(ruleName, rule) : null);
    history.replaceState(null, "", buildViewUrl("rules", { rule: ruleName }));
    highlightOpenRule();
  }

  function highlightOpenRule() {
    for (const link of menu.querySelectorAll("a")) {
      link.setAttribute("aria-current", link.dataset.rule === openRuleName);
    }
  }

  async function loadMenu() {
    await renderAsync(menu, async () => renderMenuItems(await getJson("api/rules")));
    highlightOpenRule();
  }

  function update({ rule: ruleName = openRuleName ?? "" }) {
    if (menuCommit !== appState.commit) loadMenu();
    menuCommit = appState.commit;
    if (ruleName !== openRuleName) renderAsync(resultPanel, () => openRule(ruleName));
  }

  const editorForm = renderForm(
    "form.stack",
    previewSave,
    renderField("Name", nameInput),
    renderField("Rule", textInput),
    h("details", h("summary", "Test cases"), renderField("Cases, in TOML", casesInput)),
    h("label.inline", forceCheckbox, "Allow a task that does not exist yet, or removing a prohibition (--force)"),
    h("div.inline", h("button.primary", "Show what would change"), toggleContainer),
  );
  const sidebar = h("nav.card.inspector", { "aria-label": "Rules" }, h("h3", "Rules"), menu);
  return { element: h("section.split.menu-first", sidebar, h("div.card.stack", editorForm, resultPanel)), update };
}

function renderMenuItems(rules) {
  const userRules = rules.filter((rule) => rule.origin === "yours");
  const otherRules = rules.filter((rule) => rule.origin !== "yours");
  const ruleItems = [...userRules, ...otherRules].map(({ name, origin, fired: conclusionCount, warning }) => {
    const qualifier = conclusionCount < MAX_CONCLUSION_COUNT ? "" : "at least ";
    return renderMenuItem(name, [
      name,
      h("small", `${origin} · ${qualifier}${formatCount(conclusionCount, "conclusion")}`),
      warning ? h("small", { title: warning }, "in place of the built-in one") : null,
    ]);
  });
  return [renderMenuItem("", "+ New rule"), ruleItems];
}

function renderMenuItem(ruleName, content) {
  return h("li", h("a", { href: buildViewUrl("rules", { rule: ruleName }), "data-rule": ruleName }, content));
}

function renderChangeResult({ summary, warnings, shifts: decisionDiffs, retrained, dry_run: isDryRun }) {
  const decisionNote = decisionDiffs.length
    ? `The decision changes for ${formatCount(decisionDiffs.length, "task")}.`
    : "No decision changes.";
  const retrainingNote = retrained.length
    ? ` ${formatCount(retrained.length, "student")} ${isDryRun ? "to retrain" : "retrained"}.`
    : "";
  const renderCells = (diff) => [diff.task, renderDecisionDiff(diff)];
  return [
    h("p", isDryRun ? "" : `${summary} `, decisionNote, retrainingNote),
    warnings.map((warning) => h("p.notice", `Warning: ${warning}`)),
    decisionDiffs.length > 0 && renderTable(["task", "change"], decisionDiffs, renderCells, PAGE_SIZE),
  ];
}

function renderDecisionDiff(diff) {
  const effectLines = Object.entries(VERB_BY_EFFECT)
    .filter(([effect]) => diff[effect].length)
    .map(([effect, verb]) => h("div", h(`strong.${effect}`, verb), " ", formatList(diff[effect])));
  const withdrawalLines = Object.entries(diff.withdrawn).map(([role, reason]) =>
    h("div.muted", `${role} withdrawn: ${reason}`),
  );
  return [effectLines, withdrawalLines];
}
