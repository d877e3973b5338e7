// The server's load and pools, and what this host enforces.
import { repeat, request } from "./api.js";
import { code, facts, fill, folded, h, note, section, table, update } from "./dom.js";
import { badge, megabytes } from "./format.js";

/** @param {string} text */
const weak = (text) => h("b", { class: "warn" }, text);

/** @type {Record<string, [string, (value: Isolation[string]) => Child]>} */
const LAYERS = {
  backend: ["Backend", String],
  seccomp: ["Syscall filter", (on) => (on ? "seccomp" : weak("none"))],
  landlock: ["Landlock", (abi) => (abi ? `ABI ${abi}` : weak("none"))],
  limits: [
    "Memory and processes",
    (means) => (means === "watchdog" ? weak("watchdog") : String(means)),
  ],
  cpu_limit: ["CPU limit", (on) => (on ? "enforced" : weak("none"))],
  disk_limit: ["Disk limit", (how) => (how === "sampled" ? weak("sampled") : String(how))],
  storage: ["Storage", String],
  syscall_denials: ["Refused syscalls", (on) => (on ? "listed" : "not listed")],
  ids: ["User ids", String],
};

/** What falls short is marked. @param {Isolation} isolation @returns {[string, Child][]} */
export function describeIsolation(isolation) {
  return Object.entries(isolation).map(([key, value]) => {
    const [name, describe] = LAYERS[key] ?? [key.replaceAll("_", " "), String];
    return [name, value !== null && describe(value)];
  });
}

/** @type {[keyof Share, string][]} */
const MEASURES = [
  ["runs", "Running"],
  ["queued", "Queued"],
  ["sandboxes", "Sandboxes"],
  ["memory_mb", "Memory promised"],
  ["connections", "Requests"],
];

/** @param {Load} load @param {keyof Share} key */
function usedOf({ used, limit }, key) {
  const show = (/** @type {number | null} */ n) =>
    key === "memory_mb" ? megabytes(n) : n?.toLocaleString("en");
  return [
    h("b", {}, show(used[key])),
    limit[key] !== null && h("span", { class: "quiet" }, ` of ${show(limit[key])}`),
  ];
}

/** @param {Load} load */
function drawMeters(load) {
  const meters = MEASURES.map(([key, name]) => {
    const meter = h("progress", {
      value: load.used[key] ?? 0,
      max: load.limit[key] || 1,
      "aria-label": name,
    });
    return h(
      "div",
      {},
      h("span", { class: "quiet" }, name),
      h("p", {}, usedOf(load, key)),
      load.limit[key] !== null && meter,
    );
  });
  return h("div", { class: "cards" }, meters);
}

/** @param {Host} host */
function drawTokens({ tokens }) {
  const rows = tokens.map(({ name, operator, load }) => [
    [name, operator && h("span", { class: "quiet" }, " · operator")],
    ...MEASURES.map(([key]) => usedOf(load, key)),
    load.parked,
  ]);
  return table(["Token", ...MEASURES.map(([, name]) => name), "Parked"], rows);
}

/** @param {Host} host */
function drawPools({ pools }) {
  const rows = pools.map(({ language, ready, target, starting, hits, misses, failures }) => [
    language ?? "any",
    `${ready} of ${target}`,
    starting,
    hits,
    misses,
    failures > 0 ? h("b", { class: "bad" }, failures) : 0,
  ]);
  const headings = ["Language", "Ready", "Starting", "Hits", "Misses", "Failures"];
  return rows.length > 0
    ? table(headings, rows)
    : note("There are none, so every run starts cold.");
}

/** @param {Host} host */
function drawEnforced({ isolation, advice, audit }) {
  const kept = (/** @type {number} */ kb) => (kb ? `up to ${kb} KB` : "not kept");
  return [
    section(
      "What this host enforces",
      isolation ? facts(describeIsolation(isolation)) : note("No trial sandbox has started."),
      advice && h("p", { class: "callout warn" }, advice),
      note(
        "As a trial sandbox found it, under the server's policy. ",
        code("hutch verify"),
        " probes each boundary.",
      ),
    ),
    section(
      "What the audit log keeps",
      facts([
        ["Code", audit.code === "full" ? "kept" : "its hash only"],
        ["Output", kept(audit.output_kb)],
        ["Plots", kept(audit.plots_kb)],
      ]),
    ),
  ];
}

/** @param {View} view */
export async function showHost(view) {
  const [top, load, rest] = [h("header"), h("div"), h("div")];
  fill(
    view.root,
    top,
    load,
    rest,
    view.host.policy && folded("The server's policy", view.host.policy),
  );
  await repeat(view, 2000, async () => {
    /** @type {Host} */
    const host = await request("GET", "host", {}, { signal: view.signal });
    update(
      top,
      h("h1", {}, "Host"),
      badge(host.status),
      h("span", { class: "quiet" }, `hutch ${host.version}`),
    );
    update(
      load,
      host.problem && h("p", { class: "callout bad" }, host.problem),
      drawMeters(host.load),
      section("Load and queue by token", drawTokens(host)),
      section("Warm pools", drawPools(host)),
    );
    update(rest, drawEnforced(host));
  });
}
