// One long-lived sandbox. Looking at it does not keep it from expiring.
import { get, isRefusal, repeat, send } from "./api.js";
import { drawChart } from "./chart.js";
import { actionButton, back, code, confirmed, facts, fill, folded, h } from "./dom.js";
import { list, note, section, table, update } from "./dom.js";
import {
  address,
  badge,
  commandLine,
  count,
  megabytes,
  sandboxLink,
  shortId,
  when,
} from "./format.js";
import { followLog } from "./log.js";
import { followRuns, runRow } from "./runs.js";
import { labelsOf } from "./sandboxes.js";

const RUNS_SHOWN = 5;

/** @param {View} view @param {Sandbox} sandbox @param {Element} report @param {() => Promise<void>} refresh */
function drawHeader(view, { id, state }, report, refresh) {
  const [label, verb] = state === "paused" ? ["Resume", "resume"] : ["Pause", "pause"];
  const change = () => send(view, "POST", `sandboxes/${id}/${verb}`).then(refresh);
  const end = async () => {
    const detail = "Its processes and files are lost. Changes to a project stay for review.";
    if (!(await confirmed("End this sandbox?", detail, "End it"))) return;
    await send(view, "DELETE", `sandboxes/${id}`);
    location.hash = "#/sandboxes";
  };
  const actions = [actionButton(label, report, change), actionButton("End", report, end, "danger")];
  return [
    h("h1", { title: id }, "Sandbox ", code(shortId(id))),
    badge(state),
    h("span", { class: "actions" }, actions),
  ];
}

/** @param {Sandbox} sandbox */
function drawFacts(sandbox) {
  const { id, owner, created_at, expires_at, origin, policy, isolation } = sandbox;
  const labels = labelsOf(sandbox);
  const changes = h("a", { href: address("changes", id) }, "Review its changes");
  return facts([
    ["Created", when(created_at)],
    ["Expires", expires_at ? when(expires_at) : "Not while it is on disk"],
    ["Token", owner],
    ["Backend", String(isolation["backend"])],
    ["Made from", origin?.sandbox && origin.sandbox !== id && sandboxLink(origin.sandbox)],
    ["Labels", labels.length > 0 && labels],
    ["Project", policy.project && [code(policy.project), " ", changes]],
  ]);
}

/** @param {Usage} usage @param {Sandbox} sandbox */
function drawUsage({ samples }, { policy }) {
  const cpu = {
    least: 1,
    limit: policy.cpus && count(policy.cpus, "CPU"),
    show: (/** @type {number} */ n) => n.toFixed(2),
  };
  const memory = { least: 16, limit: megabytes(policy.memory_mb ?? null), show: megabytes };
  const charts = [
    drawChart("CPU", samples, "cpus", cpu),
    drawChart("Memory", samples, "memory_mb", memory),
  ];
  return section("Usage", h("div", { class: "cards wide" }, charts));
}

/** A link leads to the code's own page, on an origin of its own. @param {Port[]} ports */
function drawPorts(ports) {
  const rows = ports.map(({ port, url, address: local }) => [
    port,
    url?.startsWith("http") &&
      h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, new URL(url).host),
    local ? `Public, at ${local}` : "With its secret",
  ]);
  return section(
    "Ports",
    rows.length > 0 ? table(["Port", "Page", "Access"], rows) : note("None is open."),
  );
}

/** A table of processes over the log of one, at first the latest. @param {View} view */
function processPanel(view) {
  const rows = h("div");
  const pane = h("pre", {
    class: "log",
    tabindex: 0,
    role: "log",
    "aria-label": "Log",
    "aria-live": "off",
  });
  /** @type {Process[]} */
  let shown = [];
  /** @type {Process | undefined} */
  let chosen;
  let following = new AbortController();

  /** @param {Process | undefined} process */
  function choose(process) {
    following.abort();
    following = new AbortController();
    chosen = process;
    const signal = AbortSignal.any([view.signal, following.signal]);
    if (process)
      followLog({ ...view, signal }, `sandboxes/${view.id}/processes/${process.id}`, pane);
  }

  /** @param {Process} process */
  function cells(process) {
    const { id, pid, result, command } = process;
    const click = () => {
      choose(process);
      draw(shown);
    };
    const pressed = String(id === chosen?.id);
    const button = h(
      "button",
      { click, "aria-pressed": pressed, "data-key": id, "data-row": true },
      `Log of ${id}`,
    );
    return [button, badge(result?.status ?? "running"), pid, code(commandLine(command))];
  }

  /** @param {Process[]} processes */
  function draw(processes) {
    shown = processes;
    if (!processes.some(({ id, pid }) => id === chosen?.id && pid === chosen.pid))
      choose(processes.at(-1));
    pane.hidden = !chosen;
    const headings = ["Process", "State", "PID", "Command"];
    update(
      rows,
      chosen ? table(headings, processes.map(cells)) : note("None was started in the background."),
    );
  }

  return { element: section("Processes", rows, pane), draw };
}

/** @param {View} view @param {HTMLElement} target */
function followItsRuns(view, target) {
  const all = note(h("a", { href: `#/runs?sandbox=${view.id}` }, "All of its runs"));
  return followRuns(view, { sandbox: view.id, limit: RUNS_SHOWN }, ({ runs, next }) => {
    const rows = runs.length > 0 ? list(runs.map((run) => runRow(run, false))) : note("None yet.");
    update(target, section("Latest runs", rows, next !== null && all.cloneNode(true)));
  });
}

/** @param {View} view */
export async function showSandbox(view) {
  const path = `sandboxes/${view.id}`;
  const [header, report] = [h("header"), h("div", { role: "alert" })];
  const [about, usage, ports, runs, policy] = [h("div"), h("div"), h("div"), h("div"), h("div")];
  const processes = processPanel(view);
  const live = h("div", { hidden: true }, usage, processes.element, ports);
  fill(view.root, back("#/sandboxes", "Sandboxes"), header, report, about, live, runs, policy);

  async function refresh() {
    /** @type {Sandbox} */
    const sandbox = await get(view, path);
    update(header, drawHeader(view, sandbox, report, refresh));
    update(about, drawFacts(sandbox));
    if (!policy.hasChildNodes()) fill(policy, folded("Policy", sandbox.policy));
    try {
      const [used, started, open] = await Promise.all([
        get(view, `${path}/usage`),
        get(view, `${path}/processes`, { passive: true }),
        get(view, `${path}/ports`),
      ]);
      update(usage, drawUsage(used, sandbox));
      processes.draw(started.processes);
      update(ports, drawPorts(open.ports));
      live.hidden = false;
    } catch (error) {
      // One that is saved on disk has none of these.
      if (!isRefusal(error, 409)) throw error;
      processes.draw([]);
      live.hidden = true;
    }
  }

  followItsRuns(view, runs).catch((error) =>
    fill(runs, section("Latest runs", note(error.message))),
  );
  await repeat(view, 2000, refresh);
}
