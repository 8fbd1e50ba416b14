// Draws a directed graph as SVG, with its nodes on a circle.
import { svg } from "./dom.js";

const WIDTH = 860;
const HEIGHT = 700;
const MAX_NODES_WITH_HORIZONTAL_LABELS = 14; // with more nodes, the labels are radial
const MAX_LABEL_LENGTH = 18;
const FAMILY_COLOR_COUNT = 8;
const LINK_CLASS_NAMES = ["neutral", "granted", "outgoing", "rejected", "forbidden"];
const FOCUS_OFFSET_BY_KEY = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

/**
 * Render the graph. The arrow keys move the focus between its nodes.
 * @param {object[]} nodes Each is { name, title, size, count, family, isSelected, href }. Only a group has `count`.
 * @param {object[]} links Each is { from, to, className, weight, title, isSelected, isDimmed, href }, where `from`
 *   and `to` are indices into `nodes`.
 * @returns {SVGSVGElement}
 */
export function renderRing(nodes, links) {
  const hasHorizontalLabels = nodes.length <= MAX_NODES_WITH_HORIZONTAL_LABELS;
  const { ringRadius, circles } = computeLayout(nodes, { hasHorizontalLabels });
  const maxWeight = Math.max(...links.map((link) => link.weight));
  const selectedIndex = nodes.findIndex((node) => node.isSelected);
  const tabStopIndex = Math.max(0, selectedIndex);
  const nodeElements = nodes.map((node, index) =>
    renderNode(node, circles[index], { hasHorizontalLabels, isTabStop: index === tabStopIndex }),
  );

  function handleKeydown(event) {
    const offset = FOCUS_OFFSET_BY_KEY[event.key];
    if (!offset) return;
    event.preventDefault();
    nodeElements.at((nodeElements.indexOf(event.target) + offset) % nodeElements.length).focus();
  }
  const viewBox = `${-WIDTH / 2} ${-HEIGHT / 2} ${WIDTH} ${HEIGHT}`;
  return svg(
    hasHorizontalLabels ? "svg.ring.horizontal-labels" : "svg.ring",
    { viewBox, role: "group", "aria-label": "Tasks", onkeydown: handleKeydown },
    svg("defs", LINK_CLASS_NAMES.map(renderArrowhead)),
    renderFamilyArcs(nodes, circles, ringRadius),
    links.map((link) => renderLink(link, circles[link.from], circles[link.to], link.weight / maxWeight)),
    nodeElements,
  );
}

/** Return the ring's radius, and a circle { angle, radius, x, y } for each node, clockwise from the top. */
function computeLayout(nodes, { hasHorizontalLabels }) {
  let ringRadius = hasHorizontalLabels ? 262 : 200;
  if (nodes.length === 1) ringRadius = 0;
  const maxSize = Math.max(1, ...nodes.map((node) => node.size));
  const maxExtraRadius = hasHorizontalLabels ? 14 : 6;
  const circles = nodes.map((node, index) => {
    const angle = (2 * Math.PI * index) / nodes.length - Math.PI / 2;
    const minRadius = node.count ? 12 : 6;
    const radius = minRadius + maxExtraRadius * Math.sqrt(node.size / maxSize);
    return { angle, radius, x: ringRadius * Math.cos(angle), y: ringRadius * Math.sin(angle) };
  });
  return { ringRadius, circles };
}

function getFamilyColor(family) {
  return family === undefined ? "var(--text-muted)" : `var(--family-${family % FAMILY_COLOR_COUNT})`;
}

function renderArrowhead(className) {
  const geometry = { markerWidth: 10, markerHeight: 10, refX: 2, refY: 5, markerUnits: "userSpaceOnUse" };
  const attributes = { id: `arrowhead-${className}`, orient: "auto", ...geometry };
  return svg(`marker.${className}`, attributes, svg("path", { d: "M0 0L10 5L0 10Z" }));
}

/** Render an arc between each two adjacent nodes of one family. */
function renderFamilyArcs(nodes, circles, ringRadius) {
  const arcs = [];
  for (let index = 0; index + 1 < nodes.length; index++) {
    const { family } = nodes[index];
    if (family === undefined || family !== nodes[index + 1].family) continue;
    const start = circles[index];
    const end = circles[index + 1];
    const pathData = `M${start.x} ${start.y}A${ringRadius} ${ringRadius} 0 0 1 ${end.x} ${end.y}`;
    arcs.push(svg("path.family", { d: pathData, "--family-color": getFamilyColor(family) }));
  }
  return arcs;
}

function renderLink(link, source, target, relativeWeight) {
  // The curve bends towards the center, and to its right, so that it does not overlap the reverse link.
  const controlPoint = {
    x: (source.x + target.x) * 0.27 - (target.y - source.y) * 0.09,
    y: (source.y + target.y) * 0.27 + (target.x - source.x) * 0.09,
  };
  const start = computeEndpoint(source, controlPoint, 4);
  const end = computeEndpoint(target, controlPoint, 13); // leaves room for the arrowhead
  const pathData = `M${start.x} ${start.y}Q${controlPoint.x} ${controlPoint.y} ${end.x} ${end.y}`;
  const strokeWidth = 1.2 + 2.3 * relativeWeight;
  const element = svg(
    `a.link.${link.className}`,
    { href: link.href, tabindex: -1, "aria-label": link.title },
    svg("title", link.title),
    svg("path.hit-area", { d: pathData }),
    svg("path.line", { d: pathData, "stroke-width": strokeWidth, "marker-end": `url(#arrowhead-${link.className})` }),
  );
  if (link.isSelected) element.classList.add("selected");
  else if (link.isDimmed) element.classList.add("dimmed");
  return element;
}

/** Return the point that is `gap` outside `circle`, in the direction of `controlPoint`. */
function computeEndpoint(circle, controlPoint, gap) {
  const dx = controlPoint.x - circle.x;
  const dy = controlPoint.y - circle.y;
  const scale = (circle.radius + gap) / Math.hypot(dx, dy);
  return { x: circle.x + dx * scale, y: circle.y + dy * scale };
}

function renderNode(node, circle, { hasHorizontalLabels, isTabStop }) {
  const { x, y, radius } = circle;
  const color = getFamilyColor(node.family);
  return svg(
    node.isSelected ? "a.node.selected" : "a.node",
    { href: node.href, tabindex: isTabStop ? 0 : -1, "aria-label": node.title, "--family-color": color },
    svg("title", node.title),
    svg("circle", { cx: x, cy: y, r: radius }),
    node.count && svg("text.count", { x, y }, String(node.count)),
    renderNodeLabel(node, circle, { isHorizontal: hasHorizontalLabels }),
  );
}

function renderNodeLabel(node, { angle, radius, x, y }, { isHorizontal }) {
  const cos = Math.cos(angle);
  const sin = Math.sin(angle);
  const isOnLeft = cos < -0.01;
  let anchor = isOnLeft ? "end" : "start";
  let rotation;
  let distance;
  if (isHorizontal) {
    if (Math.abs(cos) < 0.2) anchor = "middle"; // at the top or the bottom
    rotation = 0;
    distance = radius + 18;
  } else {
    rotation = (angle * 180) / Math.PI + (isOnLeft ? 180 : 0); // never upside down
    distance = node.count ? 25 : 20;
  }
  const transform = `translate(${x + cos * distance} ${y + sin * distance}) rotate(${rotation})`;
  return svg("text", { transform, "text-anchor": anchor }, truncateLabel(node.name));
}

function truncateLabel(name) {
  const codePoints = [...name];
  return codePoints.length > MAX_LABEL_LENGTH ? `${codePoints.slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : name;
}
