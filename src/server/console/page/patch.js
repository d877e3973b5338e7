// Draws git's patch, a file at a time. Each line of a file's contents begins with a mark of git's,
// so none can pass for a header.
import { code, h, lines, note } from "./dom.js";
import { badge, count } from "./format.js";

const LINES_AT_ONCE = 2000;
const FILES_AT_ONCE = 200;
/** @type {Record<string, string>} */
const MODES = { 100755: "executable", 120000: "symbolic link", 160000: "submodule" };
/** @type {Record<string, string>} */
const ESCAPES = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** @typedef {{name: string, status: string, remarks: string[], body: string[]}} File */

/** Undoes git's quoting of a name. @param {string} name */
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  const bytes = name
    .slice(1, -1)
    .replace(/\\([0-7]{3}|.)/g, (_, c) =>
      c.length > 1 ? String.fromCharCode(parseInt(c, 8)) : (ESCAPES[c] ?? c),
    );
  return new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
}

/** @param {string[]} all one file's lines, from `diff --git` on @returns {File} */
function parseFile(all) {
  const start = all.findIndex((line) => line.startsWith("@@") || line === "GIT binary patch");
  const head = start < 0 ? all : all.slice(0, start);
  const field = (/** @type {string} */ key) =>
    head.find((line) => line.startsWith(key))?.slice(key.length);
  // Unless it was renamed, the first line has the one name twice.
  const names = field("diff --git ") ?? "";
  const [from, to] = [field("rename from "), field("rename to ")];
  const name = to ? unquoted(to) : unquoted(names.slice((names.length + 1) / 2)).slice("b/".length);
  const isNew = field("new file mode ");
  const mode = isNew ?? field("new mode ") ?? field("index ")?.split(" ")[1] ?? "";
  const isBinary = all[start] === "GIT binary patch";
  const remarks = [
    from && `from ${unquoted(from)}`,
    MODES[mode],
    field("old mode ") && "mode changed",
    isBinary && "binary",
  ];
  return {
    name,
    status: isNew ? "added" : field("deleted file mode ") ? "deleted" : to ? "renamed" : "modified",
    remarks: /** @type {string[]} */ (remarks.filter(Boolean)),
    body: start < 0 || isBinary ? [] : all.slice(start),
  };
}

/** @param {string} patch */
function parse(patch) {
  /** @type {string[][]} */
  const files = [];
  for (const line of patch.split("\n")) {
    if (line.startsWith("diff --git ")) files.push([]);
    if (line) files.at(-1)?.push(line);
  }
  return files.map(parseFile);
}

/**
 * Draws `items` into `target` some at a time, with a button for more.
 * @template Item @param {Element} target @param {Item[]} items @param {number} atOnce
 * @param {string} noun @param {(item: Item) => Node} draw
 */
function drawSome(target, items, atOnce, noun, draw) {
  target.append(...items.slice(0, atOnce).map(draw));
  const rest = items.slice(atOnce);
  if (rest.length === 0) return;
  const more = h(
    "button",
    { type: "button", class: "more" },
    `Show more: ${count(rest.length, noun)} to go`,
  );
  more.addEventListener("click", () => {
    more.remove();
    drawSome(target, rest, atOnce, noun, draw);
  });
  target.append(more);
}

/** @param {string[]} body */
function drawBody(body) {
  const target = h("div", { class: "lines" });
  let [before, after] = [0, 0];
  drawSome(target, body, LINES_AT_ONCE, "line", (line) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { "+": "plus", "-": "minus", " ": "same" }[line.charAt(0)] ?? "hunk";
    const old = kind === "minus" || kind === "same" ? before++ : "";
    const now = kind === "plus" || kind === "same" ? after++ : "";
    return h("div", { class: kind }, h("i", {}, old), h("i", {}, now), h("span", {}, lines(line)));
  });
  return target;
}

/** @param {File} file @param {boolean} open */
function drawFile({ name, status, remarks, body }, open) {
  const marked = (/** @type {string} */ mark) =>
    body.filter((line) => line.startsWith(mark)).length;
  const tally = [
    h("b", { class: "good" }, `+${marked("+")}`),
    " ",
    h("b", { class: "bad" }, `−${marked("-")}`),
  ];
  const summary = h(
    "summary",
    { "data-row": true },
    badge(status),
    code(name),
    h("span", { class: "quiet" }, remarks.join(", ")),
    body.length > 0 && h("span", { class: "tally" }, tally),
  );
  const details = h("details", { class: "file", open: open && body.length > 0 }, summary);
  const drawOnce = () => {
    if (!details.open || details.lastChild !== summary) return;
    details.append(body.length > 0 ? drawBody(body) : note("There are no lines to show."));
  };
  details.addEventListener("toggle", drawOnce);
  drawOnce();
  return details;
}

/** Files start open until there are too many lines to draw at once. @param {string} patch */
export function drawPatch(patch) {
  const target = h("div");
  let room = 3 * LINES_AT_ONCE;
  drawSome(target, parse(patch), FILES_AT_ONCE, "file", (file) => {
    room -= Math.min(file.body.length, LINES_AT_ONCE);
    return drawFile(file, room >= 0);
  });
  return target;
}

/** The files that git takes for binary, as one NUL makes it. @param {string} patch */
export function binaryFiles(patch) {
  return parse(patch)
    .filter(({ status, remarks }) => status !== "deleted" && remarks.includes("binary"))
    .map(({ name }) => name);
}
