// The long-lived sandboxes, and where each came from.
import { get, repeat } from "./api.js";
import { code, empty, fill, h, list, note, row, section, update } from "./dom.js";
import { address, badge, megabytes, shortId, when } from "./format.js";
import { drawLineage } from "./lineage.js";

// Listing snapshots starts a process on the server, so it is done less often.
const SNAPSHOTS_EVERY = 5;

/** @param {Sandbox} sandbox */
export const labelsOf = ({ metadata }) =>
  Object.entries(metadata).map(([key, value]) => h("span", { class: "label" }, `${key}: ${value}`));

/** @param {Sandbox} sandbox */
const sandboxRow = (sandbox) =>
  row(
    address("sandboxes", sandbox.id),
    badge(sandbox.state),
    [code(shortId(sandbox.id)), " ", labelsOf(sandbox)],
    sandbox.owner,
    sandbox.expires_at === null ? "on disk" : megabytes(sandbox.policy.memory_mb ?? null),
    when(sandbox.created_at),
  );

/** @param {View} view */
export async function showSandboxes(view) {
  const [rows, tree] = [h("div"), h("div")];
  fill(
    view.root,
    h("header", {}, h("h1", {}, "Sandboxes")),
    rows,
    section("Snapshots and forks", tree),
  );
  /** @type {Snapshot[]} */
  let snapshots = [];
  let round = 0;
  await repeat(view, 2000, async () => {
    /** @type {{sandboxes: Sandbox[]}} */
    const { sandboxes } = await get(view, "sandboxes");
    const nothing = empty(
      "No sandboxes",
      code("hutch sandbox create"),
      " makes one that lasts between calls.",
    );
    update(rows, sandboxes.length > 0 ? list(sandboxes.toReversed().map(sandboxRow)) : nothing);
    if (round++ % SNAPSHOTS_EVERY === 0) ({ snapshots } = await get(view, "snapshots"));
    update(tree, drawLineage(sandboxes, snapshots) ?? note("There are no snapshots or forks."));
  });
}
