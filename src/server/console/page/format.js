// Values as a person reads them.
import { h } from "./dom.js";

/** @type {Record<string, string>} */
const TONES = {
  success: "good",
  ok: "good",
  allowed: "good",
  added: "good",
  running: "busy",
  unfinished: "busy",
  modified: "busy",
  renamed: "busy",
  timeout: "warn",
  resource_exceeded: "warn",
  paused: "warn",
  failed: "warn",
  draining: "warn",
  error: "bad",
  denied: "bad",
  deleted: "bad",
  sandbox_error: "bad",
  unavailable: "bad",
};

/** @param {string} status */
export const badge = (status, label = status.replaceAll("_", " ")) =>
  h("span", { class: `badge ${TONES[status] ?? ""}` }, label);

/** Without the name of the node, which all of a server's ids share. @param {string} id */
export const shortId = (id) => id.slice(id.lastIndexOf("-") + 1).slice(0, 12);

/** @param {string} view @param {string} id */
export const address = (view, id) => `#/${view}/${encodeURIComponent(id)}`;

/** @param {string} id */
export const sandboxLink = (id) =>
  h("a", { href: address("sandboxes", id) }, h("code", {}, shortId(id)));

/** @param {number} number @param {string} noun */
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return null;
  if (ms < 1000) return `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms`;
  const seconds = Math.round(ms / 1000);
  return seconds < 60
    ? `${(ms / 1000).toFixed(1)} s`
    : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** @param {number | null} mb */
export const megabytes = (mb) => (mb === null ? null : mb ? size(mb * 1024 ** 2) : "0 MB");

/** In local time, with the date unless it is today. @param {string} timestamp */
export function when(timestamp) {
  const date = new Date(timestamp);
  const isToday = date.toDateString() === new Date().toDateString();
  const dateStyle = isToday ? undefined : "medium";
  const text = date.toLocaleString([], { dateStyle, timeStyle: "medium", hourCycle: "h23" });
  return h("time", { datetime: timestamp, title: timestamp }, text);
}

/** As a shell would need it typed, so that each word's ends can be seen. @param {string[]} words */
export const commandLine = (words) =>
  words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
