// The list of runs. It holds one page, however long the log is, and the filters are in the address.
import { get, repeat } from "./api.js";
import { code, empty, fill, h, list, row, update } from "./dom.js";
import { address, badge, count, duration, shortId, when } from "./format.js";

const PAGE_SIZE = 50;
const WAIT_S = 25;
const TYPING_MS = 250;
const FILTERS = ["q", "status", "denials", "owner", "language", "sandbox", "before"];
const STATUSES =
  "success error denied timeout resource_exceeded cancelled sandbox_error unfinished";
const COMMANDS = ["cli", "mcp", "build", "packages"];

/** The list as it was left, for the way back from a run. */
export const lastList = { address: "#/runs", opened: "" };

/** @param {RunSummary} run @param {boolean} withOwner */
export function runRow(run, withOwner) {
  const excerpt = run.excerpt?.trim().replace(/\s*\n\s*/g, " ↵ ");
  return row(
    address("runs", run.id),
    badge(run.status),
    excerpt ? code(excerpt) : h("span", { class: "quiet" }, shortId(run.id)),
    run.denial_count > 0 && h("b", { class: "bad" }, count(run.denial_count, "denial")),
    withOwner && run.owner,
    h("span", { class: "figure" }, run.language ?? "command"),
    h("span", { class: "figure" }, duration(run.duration_ms)),
    when(run.started_at),
  );
}

/** @param {URLSearchParams} params */
const listAddress = (params) => `#/runs${params.size ? "?" : ""}${params}`;

/** @param {URLSearchParams} params @param {string} name @param {string | null} value */
function withParam(params, name, value) {
  const changed = new URLSearchParams(params);
  changed.delete("before");
  if (value) changed.set(name, value);
  else changed.delete(name);
  return changed;
}

/** @param {View} view @param {(name: string, value: string) => void} set */
function filterBar({ params, host }, set) {
  /** @param {string} name @param {string} label @param {string} any @param {string[]} values */
  const choice = (name, label, any, values) => {
    const chosen = params.get(name) ?? "";
    const options = [...new Set(["", ...values, chosen])].map((value) =>
      h("option", { value, selected: value === chosen }, value ? value.replaceAll("_", " ") : any),
    );
    const select = h(
      "select",
      { "aria-label": label, change: () => set(name, select.value) },
      options,
    );
    return select;
  };
  const placeholder = "Search code, ids and refused hosts";
  const search = h("input", {
    type: "search",
    "aria-label": "Search",
    placeholder,
    maxlength: 200,
  });
  search.value = params.get("q") ?? "";
  let typing = 0;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => set("q", search.value.trim()), TYPING_MS);
  });
  const denials = h("input", { type: "checkbox", checked: params.has("denials") });
  denials.addEventListener("change", () => set("denials", denials.checked ? "true" : ""));
  const chips = ["sandbox", "language"].map((name) => {
    const value = params.get(name);
    const href = listAddress(withParam(params, name, null));
    return (
      value &&
      h("a", { href, class: "button", title: "Remove this filter" }, `${name} ${shortId(value)} ×`)
    );
  });
  return h(
    "div",
    { class: "filters", role: "search" },
    search,
    choice("status", "Status", "Any status", STATUSES.split(" ")),
    host.operator &&
      choice("owner", "Token", "Any token", [...host.tokens.map(({ name }) => name), ...COMMANDS]),
    h("label", {}, denials, "With denials"),
    chips,
  );
}

/** @param {View} view @param {RunPage} page */
function drawPage({ params, host }, { runs, next }) {
  const newest = params.has("before") && listAddress(withParam(params, "before", null));
  const older = next !== null && listAddress(withParam(params, "before", String(next)));
  const nothing =
    params.size > 0
      ? empty("No run matches", h("a", { href: "#/runs" }, "Remove the filters"))
      : empty(
          "No runs yet",
          "Each appears here as it starts. ",
          !host.operator && "This token sees only its own.",
        );
  const pager = h(
    "p",
    { class: "actions" },
    newest && h("a", { href: newest, class: "button", "data-key": "newest" }, "Newest"),
    older && h("a", { href: older, class: "button", "data-key": "older" }, "Older"),
  );
  return [runs.length > 0 ? list(runs.map((run) => runRow(run, host.operator))) : nothing, pager];
}

/** @typedef {Query & {limit: number}} Filters */

/** @param {RunPage} page @param {RunPage} news @param {Filters} filters @returns {RunPage} */
function merged(page, news, { status, limit }) {
  const byId = new Map([...page.runs, ...news.runs].map((run) => [run.id, run]));
  const all = [...byId.values()].filter(
    (run) => (!status || run.status === status) && run.seq >= (page.next ?? 0),
  );
  const runs = all.sort((a, b) => b.seq - a.seq).slice(0, limit);
  const next = all.length > limit ? (runs.at(-1)?.seq ?? null) : page.next;
  return { runs, next, latest: news.latest };
}

/**
 * Draws a page of runs, and again whenever one begins or ends. The log is searched only once.
 * @param {View} view @param {Filters} filters @param {(page: RunPage) => void} draw
 */
export async function followRuns(view, filters, draw, isPaused = () => false) {
  // A run that ends no longer passes that filter, and yet its row must go.
  const status = filters["status"] === "unfinished" ? null : filters["status"];
  /** @type {RunPage | null} */
  let page = null;
  await repeat(view, 300, async () => {
    if (page && isPaused()) return;
    const news =
      page && (await get(view, "runs", { ...filters, status, wait: WAIT_S, after: page.latest }));
    if (page && isPaused()) return;
    const isWhole = page && news.next === null && news.latest >= page.latest;
    const fresh = page && isWhole ? merged(page, news, filters) : await get(view, "runs", filters);
    draw((page = fresh));
  });
}

/** @param {View} view @param {HTMLElement} target @param {HTMLInputElement} live */
function followPage(view, target, live) {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, view.params.get(name)]));
  const draw = (/** @type {RunPage} */ page) => {
    update(target, drawPage(view, page));
    const opened = lastList.opened && target.querySelector(`[href="${lastList.opened}"]`);
    if (opened instanceof HTMLElement) opened.focus();
    lastList.opened = "";
  };
  return followRuns(view, { ...filters, limit: PAGE_SIZE }, draw, () => !live.checked);
}

/** @param {View} view */
export async function showRuns(view) {
  const target = h("div");
  const live = h("input", { type: "checkbox", role: "switch", checked: true });
  let params = view.params;
  let changing = new AbortController();
  const load = () => {
    changing.abort();
    changing = new AbortController();
    lastList.address = listAddress(params);
    history.replaceState(null, "", lastList.address);
    const signal = AbortSignal.any([view.signal, changing.signal]);
    followPage({ ...view, params, signal }, target, live).catch((error) => {
      fill(target, empty("The runs cannot be listed", error.message));
    });
  };
  const filters = filterBar(view, (name, value) => {
    params = withParam(params, name, value);
    if (!view.signal.aborted) load();
  });
  const heading = h("header", {}, h("h1", {}, "Runs"), h("label", {}, live, "Live"));
  fill(view.root, heading, filters, target);
  load();
}
