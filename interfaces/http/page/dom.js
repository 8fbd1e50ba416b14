// DOM construction. Strings become text nodes and are never parsed as HTML, so users' texts need no escaping.
import { formatNumber } from "./format.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const DEBOUNCE_DELAY_MS = 200;

/**
 * Create an HTML element, in hyperscript notation: `h("p.muted", { title: "x" }, "text", child)`.
 * @param {string} selector The tag name, followed by any class names, separated by dots.
 * @param {...*} content An optional object of attributes, then the children, as for `setChildren`. An attribute that
 *   starts with "on" is an event listener, and one that starts with "--" is a CSS custom property.
 */
export const h = (selector, ...content) => buildElement((tag) => document.createElement(tag), selector, content);

/** Create an SVG element. The arguments are those of `h`. */
export const svg = (selector, ...content) =>
  buildElement((tag) => document.createElementNS(SVG_NAMESPACE, tag), selector, content);

function buildElement(createElement, selector, content) {
  const [tag, ...classNames] = selector.split(".");
  const element = createElement(tag);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  element.classList.add(...classNames.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  setChildren(element, content);
  return element;
}

/** Replace the children of `element`. Arrays are flattened, and false, null and undefined are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
}

const latestRenderIds = new WeakMap();

/**
 * Set the children of `element` to the awaited result of `render`, or to its error message.
 * If calls for one element overlap, only the last one takes effect.
 */
export async function renderAsync(element, render) {
  const renderId = Symbol();
  latestRenderIds.set(element, renderId);
  element.setAttribute("aria-busy", "true");
  let content;
  try {
    content = await render();
  } catch (error) {
    content = h("p.error", { role: "alert" }, error.message);
  }
  if (latestRenderIds.get(element) !== renderId) return;
  setChildren(element, content);
  element.removeAttribute("aria-busy");
}

/** Remove the children of `element`, and discard the result of any `renderAsync` in progress for it. */
export const clearContent = (element) => renderAsync(element, () => null);

/** Append the first `pageSize` items to `container`. Return a button that appends the next page. */
export function appendPaginated(container, items, renderItem, pageSize) {
  let shownCount = 0;
  const showMoreButton = h("button.show-more", { type: "button", onclick: appendPage });
  function appendPage() {
    const pageItems = items.slice(shownCount, shownCount + pageSize);
    shownCount += pageSize;
    container.append(...pageItems.map(renderItem));
    showMoreButton.hidden = shownCount >= items.length;
    showMoreButton.textContent = `Show more (${formatNumber(items.length - shownCount)} left)`;
  }
  appendPage();
  return showMoreButton;
}

/** Render a paginated table with a row for each item. `renderCells` returns the content of one item's cells. */
export function renderTable(columnNames, items, renderCells, pageSize) {
  function renderRow(item) {
    const cells = renderCells(item).map((content) => h("td", content));
    return h("tr", cells);
  }
  const headerCells = columnNames.map((name) => h("th", { scope: "col" }, name));
  const body = h("tbody");
  const showMoreButton = appendPaginated(body, items, renderRow, pageSize);
  const table = h("table", h("thead", h("tr", headerCells)), body);
  return [h("div.scroll", { tabindex: 0 }, table), showMoreButton];
}

/** Render a form that calls `onSubmit` when it is submitted, or on Ctrl+Enter or Cmd+Enter. */
export function renderForm(selector, onSubmit, ...children) {
  function handleSubmit(event) {
    event.preventDefault();
    onSubmit();
  }
  function handleKeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) handleSubmit(event);
  }
  return h(selector, { onsubmit: handleSubmit, onkeydown: handleKeydown }, children);
}

export const renderField = (labelText, control) => h("label", labelText, control);

/** Render an input that suggests task names. */
export const renderTaskInput = (attributes) => h("input", { list: "tasks", autocomplete: "off", ...attributes });

/** Render a horizontal bar that is filled to `fraction`. `className` selects its color. */
export const renderBar = (fraction, className = "") =>
  h(`span.bar.${className}`, { "--fraction": Math.max(0, fraction), "aria-hidden": "true" });

/** Return a function that calls `callback` once it has not been called for DEBOUNCE_DELAY_MS. */
export function debounce(callback) {
  let timerId;
  return () => {
    clearTimeout(timerId);
    timerId = setTimeout(callback, DEBOUNCE_DELAY_MS);
  };
}
