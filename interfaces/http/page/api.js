// The HTTP client. It prompts for the bearer token when the server requires one.
import { buildQueryString } from "./format.js";

let pendingTokenPrompt = null; // shared by concurrent requests

/**
 * Send a request with the stored token. On status 401, prompt for a token and retry.
 * @param {string} path Relative to the page.
 * @param {RequestInit} options As for `fetch`.
 * @returns {Promise<Response>} A successful response.
 * @throws {Error} With the server's message, and `rejectedLabels` if the server rejected new labels.
 */
export async function sendRequest(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server does not respond. Is ontolore serve still running?");
  });
  if (response.status === 401) {
    // If the token has changed since this request was sent, retry with it first.
    if (token === sessionStorage.getItem("token")) {
      pendingTokenPrompt ??= promptForToken();
      await pendingTokenPrompt;
    }
    return sendRequest(path, options);
  }
  if (response.ok) return response;
  const errorBody = await response.json().catch(() => ({ error: `${response.status} ${response.statusText}` }));
  throw Object.assign(new Error(errorBody.error), { rejectedLabels: errorBody.labels });
}

/** Send a GET request with `parameters` in the query string, and return the parsed response. */
export async function getJson(path, parameters = {}) {
  const response = await sendRequest(`${path}?${buildQueryString(parameters)}`);
  return response.json();
}

/** Send `body` as JSON, and return the parsed response. */
export async function sendJson(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await sendRequest(path, { method, headers, body: JSON.stringify(body) });
  return response.json();
}

async function promptForToken() {
  const dialog = document.querySelector("#token");
  const input = dialog.querySelector("input");
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (input.validity.valid) sessionStorage.setItem("token", input.value.trim());
  input.value = "";
  pendingTokenPrompt = null;
}
