// The labelling view: reads candidate texts, requests each round from /api/suggest, and saves its labels.
import { sendJson, sendRequest } from "./api.js";
import { clearContent, h, renderAsync, renderField, renderForm, renderTaskInput } from "./dom.js";
import { formatCount, formatScore } from "./format.js";
import { createLabellingQueue } from "./queue.js";

const ROUND_SIZE = 10;

export function createLabelView(appState) {
  const taskInput = renderTaskInput({ required: true, oninput: updateStoredTextsHint });
  const textsInput = h("textarea", { rows: 3, dir: "auto", placeholder: "one text a line" });
  const fileInput = h("input", { type: "file", onchange: handleFileChange });
  const encodingInput = h("input", { placeholder: "UTF-8", autocomplete: "off" });
  const ignoredColumnsInput = h("input", { placeholder: "such as Owner, if it is the assignee", autocomplete: "off" });
  const storedTextsHint = h("p.muted");
  const saveStatus = h("div", { role: "status" });
  const queuePanel = h("div");
  const setupForm = renderForm(
    "form.stack",
    () => renderAsync(queuePanel, startSession),
    renderField("Task", taskInput),
    renderField("Texts to choose from", textsInput),
    renderField("Or a file of them", fileInput),
    renderField("The file's encoding", encodingInput),
    renderField("Columns to ignore, separated by commas", ignoredColumnsInput),
    storedTextsHint,
    h("div.inline", h("button.primary", "Start")),
  );
  let previousTaskParameter;
  let currentQueue = null;

  function handleFileChange() {
    textsInput.disabled = fileInput.files.length > 0;
  }

  function updateStoredTextsHint() {
    const textCount = appState.tasks.get(taskInput.value)?.unlabelled;
    storedTextsHint.textContent = textCount
      ? `With neither, the pool is the task's ${formatCount(textCount, "unlabelled text")}.`
      : "";
  }

  async function startSession() {
    const task = taskInput.value;
    if (appState.isReadOnly) throw new Error("This server is read-only, so labels could not be saved.");
    if (!appState.tasks.has(task)) throw new Error(`There is no task ${task}. Create it with ontolore learn.`);
    const [file] = fileInput.files;
    const texts = file
      ? await readFileTexts(file, task, encodingInput.value.trim(), ignoredColumnsInput.value)
      : textsInput.value.split("\n").filter((line) => line.trim());
    clearContent(saveStatus);
    // `candidates` is null if the task's stored unlabelled texts are used.
    return startRound({ task, candidates: texts.length ? texts : null, excludedTexts: new Set(), savedCount: 0 });
  }

  /** Return the task's labels and the next round's suggestions, which are empty if no candidate remains. */
  async function fetchRound({ task, candidates, excludedTexts, savedCount }) {
    const texts = candidates?.filter((text) => !excludedTexts.has(text.trim()));
    const isExhausted = texts ? texts.length === 0 : savedCount > 0 && !appState.tasks.get(task).unlabelled;
    if (isExhausted) return { labels: [], suggestions: [] };
    const requestedCount = ROUND_SIZE + (texts ? 0 : excludedTexts.size); // stored texts include the skipped ones
    const { labels, suggestions } = await sendJson("POST", "api/suggest", { task, texts, n: requestedCount });
    return { labels, suggestions: suggestions.filter(({ text }) => !excludedTexts.has(text)).slice(0, ROUND_SIZE) };
  }

  async function startRound(session) {
    const { labels, suggestions } = await fetchRound(session);
    if (!suggestions.length) return h("p.empty", "No text is left to label.");
    currentQueue = createLabellingQueue(session.task, suggestions, labels, (result) => finishRound(session, result));
    setupForm.hidden = true;
    setTimeout(() => currentQueue.element.focus()); // once the caller has attached it
    return currentQueue.element;
  }

  /** If the server rejects the labels, this throws and the round stays open. */
  async function finishRound(session, { labelsByText, skippedTexts, newLabels, shouldContinue }) {
    if (labelsByText.size) await saveLabels(session, labelsByText, newLabels);
    for (const text of skippedTexts) session.excludedTexts.add(text);
    if (session.candidates) {
      for (const text of labelsByText.keys()) session.excludedTexts.add(text);
    }
    currentQueue = null;
    await renderAsync(queuePanel, () => shouldContinue && startRound(session));
    setupForm.hidden = currentQueue !== null;
    if (!currentQueue) taskInput.focus();
  }

  async function saveLabels(session, labelsByText, newLabels) {
    const owner = appState.tasks.get(session.task)?.tags.owner;
    const { score } = await sendJson("POST", "api/correct", {
      task: session.task,
      texts: [...labelsByText.keys()],
      labels: [...labelsByText.values()],
      new_labels: newLabels,
      tags: owner ? { owner } : {},
    });
    session.savedCount += labelsByText.size;
    const scoreNote = score == null ? "" : ` Its macro-F1 is now ${formatScore(score)}.`;
    const message = `${formatCount(session.savedCount, "label")} saved to ${session.task}.${scoreNote}`;
    renderAsync(saveStatus, () => h("p.success", message));
    await appState.refresh();
  }

  function update({ task }) {
    if (task && task !== previousTaskParameter) taskInput.value = task;
    previousTaskParameter = task;
    updateStoredTextsHint();
  }

  addEventListener("beforeunload", (event) => {
    if (currentQueue?.hasUnsavedLabels()) event.preventDefault();
  });
  return { element: h("section.card.narrow.stack", setupForm, queuePanel, saveStatus), update };
}

/** Upload `file` to /api/texts, and return its texts. `ignoredColumns` is a comma-separated string. */
async function readFileTexts(file, task, encoding, ignoredColumns) {
  const format = file.name.split(".").pop().toLowerCase();
  const parameters = new URLSearchParams({ format, task });
  if (encoding) parameters.append("encoding", encoding);
  for (const column of ignoredColumns.split(",")) {
    if (column.trim()) parameters.append("ignore_column", column.trim());
  }
  const headers = { "Content-Type": "application/octet-stream" };
  const response = await sendRequest(`api/texts?${parameters}`, { method: "POST", headers, body: file });
  return response.json();
}
