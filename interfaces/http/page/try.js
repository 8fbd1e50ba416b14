// The "Try a text" view: the student's prediction for one text, and the terms that decided it.
import { sendJson } from "./api.js";
import { debounce, h, renderAsync, renderBar, renderField, renderTable, renderTaskInput } from "./dom.js";
import { buildViewUrl, formatList, formatPercent } from "./format.js";

const MAX_SHOWN_LABELS = 5;
const MAX_SHOWN_SOURCES = 3;
const MIN_HIGHLIGHTED_FRACTION = 0.1; // of the largest absolute weight
const TERM_COLUMNS = ["term", "weight", "favours", "learned in"];
const PAGE_SIZE = 10;

export function createTryView(appState) {
  const placeholder = "none: find the task that fits";
  const taskInput = renderTaskInput({ placeholder, oninput: debounce(updateResult) });
  const textInput = h("textarea", { rows: 4, dir: "auto", oninput: debounce(updateResult) });
  const resultPanel = h("div.stack", { "aria-live": "polite" });
  let isFirstUpdate = true;
  let previousTaskParameter;

  function updateResult() {
    renderAsync(resultPanel, () => loadPrediction(taskInput.value, textInput.value));
  }

  function update({ task }) {
    if (task && task !== previousTaskParameter) {
      taskInput.value = task;
    } else if (isFirstUpdate) {
      taskInput.value = [...appState.tasks.values()].find(({ student }) => student)?.name ?? "";
    }
    isFirstUpdate = false;
    previousTaskParameter = task;
    updateResult();
  }

  const fields = [renderField("Task", taskInput), renderField("Text", textInput)];
  return { element: h("section.card.narrow.stack", fields, resultPanel), update };
}

/** If `selectedTask` is empty, the server routes the text. */
async function loadPrediction(selectedTask, text) {
  if (!text.trim()) return h("p.empty", "Type or paste a text. Its label appears as you write.");
  const body = { task: selectedTask || null, texts: [text], model: "student" };
  const { answers, withheld } = await sendJson("POST", "api/predict", body);
  const { task = selectedTask, label, scores } = answers[0];
  if (label === null) return h("p.empty", task ? `It fits ${task}, but ${withheld[task]}.` : "This text fits no task.");

  const rankedScores = rankScores(scores, String(label));
  const rankedLabels = rankedScores.map(([name]) => name);
  return [
    h("h2", String(label), h("span.muted", ` by the student of ${task}`)),
    h("ul.rows.scores", rankedScores.slice(0, MAX_SHOWN_LABELS).map(renderScoreRow)),
    await loadExplanation(task, text, rankedLabels).catch((error) => h("p.notice", error.message)),
  ];
}

/** Return [label, score] pairs by descending score. `predictedLabel` is first, even if its score is not the highest. */
function rankScores(scores, predictedLabel) {
  const entries = Object.entries(scores).sort(([, scoreA], [, scoreB]) => scoreB - scoreA);
  return [
    ...entries.filter(([label]) => label === predictedLabel),
    ...entries.filter(([label]) => label !== predictedLabel),
  ];
}

async function loadExplanation(task, text, [predictedLabel, secondLabel]) {
  const { explanation, pieces: spans } = await sendJson("POST", "api/explain", { task, text });
  const maxWeight = spans.reduce((maximum, span) => Math.max(maximum, Math.abs(span.weight)), 0);
  const highlightedSpans = spans.map((span) => renderSpan(span, maxWeight));
  const content = [];
  if (explanation.handed_over) content.push(renderTeacherNotice(task, text));
  if (explanation.remembered) {
    content.push(h("p.notice", "The task has learned this exact text with that label, which overrules its terms."));
  }
  content.push(h("p.highlighted-text", { dir: "auto" }, highlightedSpans));
  if (explanation.evidence) {
    const renderCells = (contribution) => renderContributionCells(contribution, task);
    content.push(
      h("p.muted", h("mark.supporting", `for ${predictedLabel}`), " ", h("mark.opposing", `for ${secondLabel}`)),
      renderTable(TERM_COLUMNS, explanation.terms, renderCells, PAGE_SIZE),
    );
  } else {
    content.push(h("p.notice", "The task knows no term of this text, so it predicts from the label frequencies."));
  }
  return content;
}

/** Return an element that is filled when the teacher responds, so that the student's result is not delayed. */
function renderTeacherNotice(task, text) {
  const container = h("div");
  renderAsync(container, async () => {
    const { answers } = await sendJson("POST", "api/predict", { task, texts: [text] });
    const { label } = answers[0];
    return h("p.notice", `The student is uncertain, so the cascade uses the teacher, which predicts ${label}.`);
  });
  return container;
}

function renderScoreRow([label, score]) {
  return h("li", h("div", h("span.name", label), renderBar(score), h("span.number", formatPercent(score))));
}

function renderSpan({ text, weight }, maxWeight) {
  const fraction = maxWeight > 0 ? Math.abs(weight) / maxWeight : 0;
  if (fraction < MIN_HIGHLIGHTED_FRACTION) return text;
  const selector = weight > 0 ? "mark.supporting" : "mark.opposing";
  return h(selector, { "--fraction": fraction, title: formatWeight(weight) }, text);
}

const formatWeight = (weight) => `${weight > 0 ? "+" : ""}${weight.toFixed(2)}`;

function renderContributionCells({ term, weight, favours, learned_in: sources, note }, task) {
  const termLink = h("a", { href: buildViewUrl("terms", { term, task }) }, term);
  const sourceCell = [formatList(Object.keys(sources), MAX_SHOWN_SOURCES), " ", note ? h("span.chip", note) : null];
  return [termLink, formatWeight(weight), favours, sourceCell];
}
