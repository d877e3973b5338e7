// A figure now, and a line of how it has gone.
import { h } from "./dom.js";
import { when } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";

/** @param {string} tag @param {Record<string, string>} attributes @param {Element[]} children */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * The scale runs from 0 to the highest value, or to `least` if that is more.
 * @param {string} name @param {Sample[]} samples @param {"cpus" | "memory_mb"} key
 * @param {{least: number, limit: Child, show: (value: number) => string | null}} scale
 */
export function drawChart(name, samples, key, { least, limit, show }) {
  const known = samples.filter((sample) => sample[key] !== null);
  const [first, last] = [known[0], known.at(-1)];
  const title = h("span", { class: "quiet" }, name);
  if (!first || !last) return h("figure", {}, title, h("p", {}, "Not measured"));
  const highest = Math.max(...known.map((sample) => sample[key] ?? 0));
  const start = Date.parse(first.time);
  const span = Date.parse(last.time) - start;
  const y = (/** @type {Sample} */ sample) =>
    (1 - (sample[key] ?? 0) / Math.max(highest, least)).toFixed(3);
  const placed = known.map(
    (sample) => `${((Date.parse(sample.time) - start) / span).toFixed(4)},${y(sample)}`,
  );
  const points = span > 0 ? placed.join(" ") : `0,${y(last)} 1,${y(last)}`;
  const plot = shape(
    "svg",
    { class: "chart", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    shape("polygon", { points: `0,1 ${points} 1,1` }),
    shape("polyline", { points }),
  );
  const now = h(
    "p",
    {},
    h("b", {}, show(last[key] ?? 0)),
    limit && h("span", { class: "quiet" }, " of ", limit),
  );
  const axis = h(
    "div",
    { class: "axis" },
    when(first.time),
    `highest ${show(highest)}`,
    when(last.time),
  );
  return h("figure", {}, title, now, plot, axis);
}
