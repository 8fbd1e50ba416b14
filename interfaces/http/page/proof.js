// Renders a proof as a collapsible tree.
import { getJson } from "./api.js";
import { h } from "./dom.js";
import { buildViewUrl } from "./format.js";

const MAX_EXPANDED_DEPTH = 1; // deeper steps start collapsed, unless they failed

/** Fetch and render the proof for `parameters`, which are those of GET /api/why. */
export async function loadProof(parameters) {
  const proof = await getJson("api/why", parameters);
  const verdict = h(`h3.verdict.${proof.holds ? "success" : "danger"}`, proof.text);
  return h("div.proof", verdict, renderPremises(proof, 1));
}

function renderPremises(proof, depth) {
  const items = proof.because.map((premise) => h("li", renderStep(premise, depth)));
  return h("ul", items);
}

function renderStep(proof, depth) {
  if (!proof.because.length) return renderStatement(proof);
  const open = depth <= MAX_EXPANDED_DEPTH || !proof.holds;
  return h("details", { open }, h("summary", renderStatement(proof)), renderPremises(proof, depth + 1));
}

/** Render a step's text. If it starts with its rule's name, that name links to the rule. */
function renderStatement({ text, rule }) {
  const startsWithRule = rule && (text.startsWith(`${rule}:`) || text.startsWith(`${rule} `));
  if (!startsWithRule) return text;
  return [h("a", { href: buildViewUrl("rules", { rule }) }, rule), text.slice(rule.length)];
}
