// Formats numbers, lists and URLs.

export const formatNumber = (number) => number.toLocaleString("en");

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** Format a score between 0 and 1 in percent, with one decimal, or a dash if there is none. */
export const formatScore = (score) => (score == null ? "–" : (100 * score).toFixed(1));

/** Format a count with its noun, such as "1 task" or "1,000 tasks". */
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Join the first `maxCount` names with commas, and count the rest. */
export function formatList(names, maxCount = 8) {
  const shownNames = names.slice(0, maxCount).join(", ");
  return names.length > maxCount ? `${shownNames} and ${names.length - maxCount} more` : shownNames;
}

/** Encode the properties of `parameters` that are not null or undefined. */
export function buildQueryString(parameters) {
  return String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null)));
}

/** Return the URL fragment that opens a view with `parameters`. */
export const buildViewUrl = (viewName, parameters) => `#${viewName}?${buildQueryString(parameters)}`;
