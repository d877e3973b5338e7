// One run, as the audit log has it.
import { get, repeat } from "./api.js";
import { back, block, code, facts, folded, h, note, section, table, update } from "./dom.js";
import { address, badge, commandLine, count, duration, megabytes } from "./format.js";
import { sandboxLink, shortId, size, when } from "./format.js";
import { describeIsolation } from "./host.js";
import { lastList } from "./runs.js";

// Neither can hold a script, and a browser takes nothing of these types for SVG.
const PICTURES = ["image/png", "image/jpeg"];

/** @param {Run} run */
function drawFacts(run) {
  const inLanguage = run.language && `#/runs?language=${encodeURIComponent(run.language)}`;
  return facts([
    ["Started", when(run.started_at)],
    ["Token", run.owner],
    ["Language", inLanguage && h("a", { href: inLanguage }, run.language)],
    ["Sandbox", run.sandbox && sandboxLink(run.sandbox)],
    ["Exit code", run.exit_code],
    ["Signal", run.signal],
    ["Limit reached", run.limit],
    ["Time", duration(run.duration_ms)],
    ["CPU", duration(run.cpu_ms)],
    ["Peak memory", megabytes(run.memory_peak_mb)],
    ["Packages", run.packages?.join(", ")],
  ]);
}

/** @param {Run} run */
function drawCode(run) {
  const text = run.code ?? (run.command && commandLine(run.command));
  return section(
    run.language ? "Code" : "Command",
    text === null ? note("The log keeps only its SHA-256: ", code(run.sha256)) : block(text),
    run.args && note("Arguments: ", code(commandLine(run.args))),
    run.cut &&
      note("This is only the start. The log keeps as much as ", code("audit.code_kb"), " says."),
  );
}

/** @param {Run} run */
function drawDenials({ denials }) {
  const rows = denials.map(({ kind, target, remedy }) => [
    kind,
    code(target),
    remedy ?? "Not recorded",
  ]);
  return rows.length > 0 && section("Denials", table(["Kind", "Refused", "To allow it"], rows));
}

/** @param {Run} run */
function drawRequests({ requests, request_count, sandbox }) {
  const rows = requests.map(({ time, decision, host, port, method, path, reason, credentials }) => [
    when(time),
    badge(decision),
    code([method && `${method} `, host, port && `:${port}`, path]),
    reason ?? (credentials?.length ? `With the credential from ${credentials.join(", ")}` : null),
  ]);
  return (
    rows.length > 0 &&
    section(
      "Network",
      table(["Time", "Decision", "Request", "Note"], rows),
      request_count > rows.length &&
        note(`These are the latest of ${count(request_count, "request")}.`),
      sandbox && note("Any process of its sandbox may have made them while it ran."),
    )
  );
}

/** @param {Record<string, string>} result @param {number} index */
function drawResult(result, index) {
  const type = PICTURES.find((name) => name in result);
  if (!type) return block(result["text/plain"] ?? "");
  return h("img", {
    class: "plot",
    alt: `Picture ${index + 1}`,
    src: `data:${type};base64,${result[type]}`,
  });
}

/** @param {string} text @param {number} dropped @param {string} name */
const drawStream = (text, dropped, name) => [
  text !== "" && [h("h3", {}, name), block(text.replaceAll("\r\n", "\n"), name)],
  dropped > 0 && note(`${size(dropped)} of ${name} was not kept.`),
];

/** @param {RunOutput | null} output */
function drawOutput(output) {
  if (!output) {
    const keys = [code("audit.output_kb"), " and ", code("audit.plots_kb")];
    return section(
      "Output",
      note("It was not kept. The config's ", keys, " keep output and plots."),
    );
  }
  const drawn = h(
    "div",
    {},
    drawStream(output.stdout, output.stdout_dropped, "stdout"),
    drawStream(output.stderr, output.stderr_dropped, "stderr"),
    drawStream(output.traceback, output.traceback_dropped, "traceback"),
    output.results.length > 0 && [h("h3", {}, "displayed"), output.results.map(drawResult)],
    output.results_dropped > 0 &&
      note(`Not kept: ${count(output.results_dropped, "displayed value")}.`),
  );
  return section("Output", drawn.hasChildNodes() ? drawn : note("It printed nothing."));
}

/** @param {Run} run */
function drawRun(run) {
  const hasEnded = run.status !== "unfinished";
  return [
    back(lastList.address, "Runs"),
    h("header", {}, h("h1", { title: run.id }, "Run ", code(shortId(run.id))), badge(run.status)),
    drawFacts(run),
    !hasEnded &&
      h("p", { class: "callout" }, "It is still going, or hutch was killed before it ended."),
    run.hint && h("p", { class: "callout warn", "aria-label": "Hint" }, run.hint),
    drawDenials(run),
    drawCode(run),
    hasEnded && drawOutput(run.output),
    drawRequests(run),
    run.isolation?.backend && section("Isolation", facts(describeIsolation(run.isolation))),
    run.policy && folded("Policy", run.policy),
  ];
}

/** @param {View} view */
export async function showRun(view) {
  lastList.opened = address("runs", view.id);
  await repeat(view, 2000, async () => {
    /** @type {Run} */
    const run = await get(view, `runs/${view.id}`);
    update(view.root, drawRun(run));
    return run.status === "unfinished";
  });
}
