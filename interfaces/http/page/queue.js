// One round of labelling, with keyboard shortcuts.
import { h, renderAsync, renderBar, renderField, renderForm, setChildren } from "./dom.js";
import { formatPercent } from "./format.js";

const LABEL_KEYS = "123456789";

/**
 * Create the queue for one round.
 * @param {string} task The task's name.
 * @param {object[]} suggestions The texts to label, from POST /api/suggest.
 * @param {string[]} labels All labels of the task.
 * @param {Function} onFinish Called with { labelsByText, skippedTexts, newLabels, shouldContinue } to save the round.
 *   If it rejects with `rejectedLabels`, the user is asked to replace or confirm one, and it is called again.
 * @returns {{element: HTMLElement, hasUnsavedLabels: Function}}
 */
export function createLabellingQueue(task, suggestions, labels, onFinish) {
  const labelsByText = new Map();
  const confirmedLabels = new Set();
  const textPanel = h("div.stack", { "aria-live": "polite" });
  const errorPanel = h("div");
  const labelInput = h("input", { list: "labels", autocomplete: "off", required: true });
  let currentIndex = 0;
  let isSaving = false;

  const getCurrentSuggestion = () => suggestions[currentIndex];

  /** Set the current text's label, or clear it if `label` is null or undefined. Then advance to the next text. */
  function assignLabel(label) {
    if (isSaving) return;
    const { text } = getCurrentSuggestion();
    if (label == null) labelsByText.delete(text);
    else labelsByText.set(text, label);
    if (currentIndex === suggestions.length - 1) finishRound({ shouldContinue: true });
    moveBy(1);
  }

  function moveBy(offset) {
    currentIndex = Math.min(Math.max(currentIndex + offset, 0), suggestions.length - 1);
    labelInput.value = "";
    updateTextPanel();
    element.focus();
  }

  async function finishRound({ shouldContinue }) {
    if (isSaving) return;
    isSaving = true;
    const shownTexts = suggestions.slice(0, currentIndex + 1).map(({ text }) => text);
    const skippedTexts = shownTexts.filter((text) => !labelsByText.has(text));
    await renderAsync(errorPanel, async () => {
      try {
        await onFinish({ labelsByText, skippedTexts, newLabels: [...confirmedLabels], shouldContinue });
        return null;
      } catch (error) {
        if (!error.rejectedLabels) throw error;
        const [label, nearestLabel] = Object.entries(error.rejectedLabels)[0];
        return renderLabelConfirmation(label, nearestLabel, () => finishRound({ shouldContinue }));
      }
    });
    isSaving = false;
  }

  /** Ask whether `label` is a mistake, then call `retry`. `nearestLabel` is null if `label` is a placeholder. */
  function renderLabelConfirmation(label, nearestLabel, retry) {
    const isPlaceholder = nearestLabel === null;
    function replaceLabel() {
      for (const [text, assignedLabel] of labelsByText) {
        if (getLabelKey(assignedLabel) !== getLabelKey(label)) continue;
        if (isPlaceholder) labelsByText.delete(text);
        else labelsByText.set(text, nearestLabel);
      }
      retry();
    }
    function confirmLabel() {
      confirmedLabels.add(label);
      retry();
    }
    const problem = isPlaceholder ? "is a placeholder for a missing value" : `is probably a typo of “${nearestLabel}”`;
    return h(
      "div.stack",
      h("p.error", { role: "alert" }, `Nothing is saved yet: the label “${label}” ${problem}.`),
      h(
        "div.inline",
        h("button.primary", { onclick: replaceLabel }, isPlaceholder ? "Skip those texts" : `Use “${nearestLabel}”`),
        h("button", { onclick: confirmLabel }, `Add “${label}” as a new label`),
      ),
    );
  }

  /** Return the labels that LABEL_KEYS select: all labels if they fit, or else the current text's most probable. */
  function getLabelChoices() {
    if (labels.length <= LABEL_KEYS.length) return labels;
    return getCurrentSuggestion().likeliest.slice(0, LABEL_KEYS.length);
  }

  function updateTextPanel() {
    const { text, likeliest: rankedLabels, probability } = getCurrentSuggestion();
    const predictionNote = rankedLabels.length
      ? `The guess is ${rankedLabels[0]}, at ${formatPercent(probability)}.`
      : "There is no guess yet.";
    const labelButtons = getLabelChoices().map((label, index) => {
      const selector = label === rankedLabels[0] ? "button.predicted" : "button";
      const isPressed = labelsByText.get(text) === label;
      const attributes = { "aria-pressed": String(isPressed), onclick: () => assignLabel(label) };
      return h(selector, attributes, h("kbd", LABEL_KEYS[index]), label);
    });
    const progressBar = renderBar(currentIndex / suggestions.length);
    setChildren(
      textPanel,
      h("div.inline.progress", h("h3", task), progressBar, `${currentIndex + 1} of ${suggestions.length}`),
      h("p.current-text", { dir: "auto" }, text),
      h("div.inline.choices", labelButtons, h("span.muted", predictionNote)),
    );
  }

  const acceptPrediction = () => assignLabel(getCurrentSuggestion().likeliest[0]);
  const skipText = () => assignLabel(labelsByText.get(getCurrentSuggestion().text)); // keeps an earlier label
  const shortcuts = [
    { key: "Enter", keyText: "Enter", description: "take the guess", run: acceptPrediction },
    { key: "ArrowRight", keyText: "→", description: "skip", run: skipText },
    { key: "ArrowLeft", keyText: "←", description: "back", run: () => moveBy(-1) },
    { key: "/", keyText: "/", description: "type a label", run: () => labelInput.focus() },
    { key: "Escape", keyText: "Esc", description: "save and stop", run: () => finishRound({ shouldContinue: false }) },
  ];

  function findKeyAction(key) {
    const label = getLabelChoices()[LABEL_KEYS.indexOf(key)];
    if (label !== undefined) return () => assignLabel(label);
    return shortcuts.find((shortcut) => shortcut.key === key)?.run;
  }

  function handleKeydown(event) {
    if (event.target === labelInput) {
      if (event.key === "Escape") element.focus();
      return;
    }
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter" && event.target !== element) return; // it activates the focused button
    const action = findKeyAction(event.key);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat) action();
  }

  const assignTypedLabel = () => assignLabel(labelInput.value.trim() || null);
  const labelOptions = labels.map((label) => h("option", { value: label }));
  const shortcutButtons = shortcuts.map(({ keyText, description, run }) =>
    h("button.muted", { onclick: run }, h("kbd", keyText), ` ${description}`),
  );
  const element = h(
    "div.queue.stack",
    { tabindex: 0, role: "group", "aria-label": "Labelling queue", onkeydown: handleKeydown },
    textPanel,
    renderForm("form.inline", assignTypedLabel, renderField("Another label", labelInput)),
    h("datalist", { id: "labels" }, labelOptions),
    h("div.inline", shortcutButtons),
    errorPanel,
  );
  updateTextPanel();
  return { element, hasUnsavedLabels: () => labelsByText.size > 0 };
}

/** Normalize case and spacing: the server reports only one spelling of labels that differ in those. */
const getLabelKey = (label) => String(label).normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
