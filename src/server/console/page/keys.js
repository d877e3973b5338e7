// The shortcuts, which index.html lists. Each does what a link or button can do too.
import { find } from "./dom.js";

/** @param {number} step */
function moveFocus(step) {
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-row]")]);
  const at = rows.findIndex((row) => row === document.activeElement);
  rows[Math.max(0, Math.min(at + step, rows.length - 1))]?.focus();
}

/** @param {string} selector */
const element = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector));

const showKeys = () => /** @type {HTMLDialogElement} */ (find("#keys")).showModal();

/** @type {Map<string, () => void>} */
const KEYS = new Map([
  ["j", () => moveFocus(1)],
  ["k", () => moveFocus(-1)],
  ["/", () => element("[type=search]")?.focus()],
  ["t", () => find("#theme").click()],
  ["?", showKeys],
  ["Escape", () => element(".back")?.click()],
]);
for (const key of "1234")
  KEYS.set(key, () => element(`nav:not([hidden]) :nth-child(${key})`)?.click());

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || element("dialog[open]")) return;
  const isTyping = element("select:focus, input:focus:not([type=checkbox])");
  const leaveField = event.key === "Escape" ? () => find("main").focus() : undefined;
  const action = isTyping ? leaveField : KEYS.get(event.key);
  if (!action) return;
  event.preventDefault();
  action();
}

export function listenToKeys() {
  document.addEventListener("keydown", onKey);
  find("#show-keys").addEventListener("click", showKeys);
}
