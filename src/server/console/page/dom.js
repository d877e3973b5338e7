// Builds the page. Every string becomes a text node here, and none is ever parsed as markup.

// Characters that show nothing, or that rearrange their neighbours.
const HIDDEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]+)/u;
const HIDDEN_IN_LINES = /((?:(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}])+)/u;
// Past this many in one string, escapes are written out but get no element of their own.
const MARKED_MAX = 500;
/** @type {Record<string, string>} */
const NAMED = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** @param {string} character */
function escapeOf(character) {
  const hex = (character.codePointAt(0) ?? 0).toString(16);
  return NAMED[character] ?? (hex.length > 2 ? `\\u{${hex}}` : `\\x${hex.padStart(2, "0")}`);
}

/** @param {string} text @param {RegExp} hidden */
function spelledOut(text, hidden) {
  const parts = text
    .split(hidden)
    .map((part, i) => (i % 2 ? [...part].map(escapeOf).join("") : part));
  const fragment = document.createDocumentFragment();
  parts.slice(0, 2 * MARKED_MAX).forEach((part, i) => {
    fragment.append(i % 2 ? h("span", { class: "escape" }, part) : part);
  });
  fragment.append(parts.slice(2 * MARKED_MAX).join(""));
  fragment.normalize();
  return fragment;
}

/** Text whose line breaks and tabs are meant. @param {string} text */
export const lines = (text) => spelledOut(text, HIDDEN_IN_LINES);

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child === null || child === undefined) return [];
  return [child instanceof Node ? child : spelledOut(String(child), HIDDEN)];
}

/**
 * An element. A function among its attributes is a listener for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/** An element of index.html. @param {string} selector */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {Element} target @param {Child[]} children */
export function fill(target, ...children) {
  target.replaceChildren(...nodesOf(children));
}

/**
 * As fill(), for what is drawn again and again. It leaves what has not changed alone, so that a
 * selection stays, and keeps the focus on the link or the `data-key` that had it.
 * @param {Element} target @param {Child[]} children
 */
export function update(target, ...children) {
  const fresh = h("div", {}, children).childNodes;
  const old = target.childNodes;
  if (
    old.length === fresh.length &&
    [...fresh].every((node, i) => node.isEqualNode(old[i] ?? null))
  ) {
    return;
  }
  const keyOf = (/** @type {Element} */ at) =>
    at.getAttribute("data-key") ?? at.getAttribute("href");
  const focused = document.activeElement;
  const key = focused && target.contains(focused) && keyOf(focused);
  target.replaceChildren(...fresh);
  const again =
    key && [...target.querySelectorAll("[data-key], a")].find((at) => keyOf(at) === key);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) =>
  h("section", { "aria-label": title }, h("h2", {}, title), children);

/** @param {Child[]} children */
export const note = (...children) => h("p", { class: "quiet" }, children);

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("strong", {}, title), advice.length > 0 && note(advice));

/** @param {Child} text */
export const code = (text) => h("code", {}, text);

/** It scrolls, so the keyboard can reach it. @param {string} text */
export const block = (text, kind = "") => h("pre", { class: kind, tabindex: 0 }, lines(text));

/** @param {string} title @param {unknown} value */
export const folded = (title, value) =>
  h("details", { class: "fold" }, h("summary", {}, title), block(JSON.stringify(value, null, 2)));

/** Those without a value are left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  const items = known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, items);
}

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const cell = (/** @type {Child} */ value, /** @type {number} */ i) =>
    h("td", { "data-heading": headings[i] }, value);
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((text) => h("th", { scope: "col" }, text)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((row) => h("tr", {}, row.map(cell))),
    ),
  );
}

/**
 * One line of a list, which j and k move through.
 * @param {string} href @param {Child} status @param {Child} title @param {Child[]} details
 */
export function row(href, status, title, ...details) {
  const small = details.filter(Boolean).map((detail) => h("span", {}, detail));
  const link = h(
    "a",
    { href, class: "row", "data-row": true },
    h("span", {}, status),
    h("span", { class: "title" }, title),
    h("span", { class: "details" }, small),
  );
  return h("li", {}, link);
}

/** @param {Child} rows */
export const list = (rows) => h("ul", { class: "rows" }, rows);

/** @param {string} href @param {string} label */
export const back = (href, label) => h("a", { href, class: "back" }, `← ${label}`);

/**
 * Asks before something that cannot be undone. The focus starts on Cancel.
 * @param {string} question @param {Child} detail @param {string} action @returns {Promise<boolean>}
 */
export function confirmed(question, detail, action) {
  const dialog = h(
    "dialog",
    { "aria-label": question },
    h("h2", {}, question),
    h("p", {}, detail),
    h(
      "form",
      { method: "dialog", class: "actions" },
      h("button", { autofocus: true }, "Cancel"),
      h("button", { value: "yes", class: "primary" }, action),
    ),
  );
  find("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/**
 * A button that waits for its action, and shows in `report` why that failed.
 * @param {string} label @param {Element} report @param {() => Promise<unknown>} action
 */
export function actionButton(label, report, action, kind = "") {
  const button = h("button", { type: "button", class: kind, "data-key": kind || "action" }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    fill(report);
    try {
      await action();
    } catch (error) {
      fill(report, h("p", { class: "callout bad" }, /** @type {Error} */ (error).message));
    }
    button.ariaBusy = null;
  });
  return button;
}
