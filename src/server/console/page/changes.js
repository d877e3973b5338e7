// The changes to projects that wait for a decision, and the review of one set.
import { get, repeat, send } from "./api.js";
import { actionButton, back, code, confirmed, empty, facts, fill, h } from "./dom.js";
import { list, note, row, section, table, update } from "./dom.js";
import { address, badge, count, sandboxLink, shortId, when } from "./format.js";
import { binaryFiles, drawPatch } from "./patch.js";

/** @param {ChangeSet} set */
const setRow = ({ id, project, running, error, files, owner, started_at }) =>
  row(
    address("changes", id),
    badge(error ? "error" : running ? "running" : "waiting"),
    [code(project), " ", h("span", { class: "quiet" }, error ?? shortId(id))],
    files !== null && count(files, "file"),
    owner,
    when(started_at),
  );

/** @param {View} view */
export async function showChangeSets(view) {
  const rows = h("div");
  fill(view.root, h("header", {}, h("h1", {}, "Changes")), rows);
  await repeat(view, 5000, async () => {
    /** @type {{changes: ChangeSet[]}} */
    const { changes } = await get(view, "changes");
    const advice = [
      "What code does to a ",
      code("project"),
      " waits here until it is applied or discarded.",
    ];
    update(
      rows,
      changes.length > 0
        ? list(changes.toReversed().map(setRow))
        : empty("Nothing to review", advice),
    );
  });
}

/** @param {string} kind @param {string} title @param {Child[]} items */
const callout = (kind, title, items) =>
  items.length > 0 &&
  h(
    "div",
    { class: `callout ${kind}` },
    title,
    h(
      "ul",
      {},
      items.map((item) => h("li", {}, item)),
    ),
  );

/** All that an apply does, or leaves undone, which the patch does not show. @param {Changes} changes */
function drawCautions({ run_by_tools, ignored, refs, staged, left_out, truncated, diff }) {
  const commit = (/** @type {string | null} */ id) => id?.slice(0, 10) ?? "none";
  const inGit = refs.map(({ name, before, after }) => [
    code(name),
    `: ${commit(before)} → ${commit(after)}`,
  ]);
  const unseen = ignored.map(({ path, files }) => [code(path), ` (${count(files, "file")})`]);
  return [
    callout("warn", "Your tools run or obey these files unasked:", run_by_tools.map(code)),
    callout("warn", "Git ignores these, so the diff lacks them, but they are applied too:", unseen),
    callout(
      "warn",
      "These are applied unseen, as binary. Source code with one NUL in it counts as that:",
      binaryFiles(diff ?? "").map(code),
    ),
    callout("", "In git, an apply also changes:", staged ? [...inGit, "The index"] : inGit),
    callout("", "These will not be applied:", left_out),
    truncated &&
      h(
        "p",
        { class: "callout warn" },
        "The lists are cut short. ",
        code("hutch changes show"),
        " has all.",
      ),
  ];
}

/** @param {Changes} changes */
function drawFiles(changes) {
  const kinds = /** @type {const} */ (["added", "modified", "deleted"]);
  const rows = kinds.flatMap((kind) => changes[kind].map((path) => [badge(kind), code(path)]));
  const paths = table(["Change", "Path"], rows);
  if (rows.length === 0) return empty("No file has changed");
  if (changes.diff === null) {
    return section(
      "Files",
      note("The diff is over 2 MB. Read it with ", code(`hutch changes diff ${changes.id}`)),
      paths,
    );
  }
  // A patch cannot tell of an empty folder.
  const all = h(
    "details",
    { class: "fold", open: !changes.diff },
    h("summary", {}, `All ${count(rows.length, "path")}`),
    paths,
  );
  return section("Files", drawPatch(changes.diff), all);
}

/** @param {View} view @param {Changes} changes @param {boolean} running @param {Element} report */
function drawActions(view, { id, project, version }, running, report) {
  /** @param {string} title @param {Child} detail */
  const conclude = (title, detail) => {
    fill(
      view.root,
      back("#/changes", "Changes"),
      h("div", { role: "status" }, empty(title, detail)),
    );
  };
  const apply = async () => {
    const detail = [
      "They are written to ",
      code(project),
      ", where they run as you when you next use them.",
    ];
    if (!(await confirmed("Apply these changes?", detail, "Apply"))) return;
    // The version refuses anything but what is shown here.
    await send(view, "POST", `changes/${id}/apply`, { version });
    conclude("Applied", ["The changes are now in ", code(project), "."]);
  };
  const discard = async () => {
    if (!(await confirmed("Discard these changes?", "They cannot be brought back.", "Discard")))
      return;
    await send(view, "DELETE", `changes/${id}`);
    conclude("Discarded", [code(project), " is as it was."]);
  };
  const reload = async () => showChanges(view);
  return h(
    "span",
    { class: "actions" },
    running
      ? actionButton("Refresh", report, reload)
      : actionButton("Discard", report, discard, "danger"),
    actionButton("Apply", report, apply, "primary"),
  );
}

/** @param {View} view */
export async function showChanges(view) {
  /** @type {[Changes, {changes: ChangeSet[]}]} */
  const [changes, all] = await Promise.all([
    get(view, `changes/${view.id}`, { diff: true }),
    get(view, "changes"),
  ]);
  const set = all.changes.find(({ id }) => id === view.id);
  const report = h("div", { role: "alert" });
  const title = h("h1", {}, "Changes ", code(shortId(view.id)));
  fill(
    view.root,
    back("#/changes", "Changes"),
    h("header", {}, title, drawActions(view, changes, set?.running ?? false, report)),
    report,
    facts([
      ["Project", code(changes.project)],
      ["Started", set && when(set.started_at)],
      ["Token", set?.owner],
      ["Still running in", set?.running && sandboxLink(view.id)],
    ]),
    drawCautions(changes),
    drawFiles(changes),
  );
}
