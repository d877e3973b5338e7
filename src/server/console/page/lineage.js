// The tree of snapshots and forks: beneath each sandbox or snapshot, what was made from it.
import { code, h } from "./dom.js";
import { badge, sandboxLink, shortId, size, when } from "./format.js";

/** @typedef {{label: Child, parent: string | null, children: string[]}} Member */

/** @param {Snapshot} snapshot */
function snapshotLabel({ id, name, size: bytes, variables, created_at }) {
  const holds = `${size(bytes)}, ${variables ? "files and variables" : "files"}, `;
  return [
    badge("snapshot"),
    code(name ?? shortId(id)),
    h("span", { class: "quiet" }, holds, when(created_at)),
  ];
}

/** @param {Sandbox[]} sandboxes @param {Snapshot[]} snapshots */
function membersOf(sandboxes, snapshots) {
  /** @type {Map<string, Member>} */
  const members = new Map();
  /** @param {string} id @param {Child} label @param {string | null} parent */
  const add = (id, label, parent) => members.set(id, { label, parent, children: [] });
  for (const snapshot of snapshots) add(snapshot.id, snapshotLabel(snapshot), snapshot.taken_of);
  for (const { id, state, origin } of sandboxes) {
    // A fork's snapshot is not listed, and one that was restored is its own snapshot's parent.
    const isRestored = origin?.sandbox === id;
    const isFork = origin && !members.has(origin.snapshot);
    const parent = !origin || isRestored ? null : isFork ? origin.sandbox : origin.snapshot;
    const how = isRestored ? "restored" : isFork && parent && "fork";
    add(id, [badge(state), sandboxLink(id), how && h("span", { class: "quiet" }, how)], parent);
  }
  for (const [id, { parent }] of members) {
    if (parent && !members.has(parent)) add(parent, [badge("ended"), code(shortId(parent))], null);
    if (parent) members.get(parent)?.children.push(id);
  }
  return members;
}

/** Null if nothing was made from anything. @param {Sandbox[]} sandboxes @param {Snapshot[]} snapshots */
export function drawLineage(sandboxes, snapshots) {
  const members = membersOf(sandboxes, snapshots);
  /** Each is drawn once, since restores can close a circle. @param {string} id @returns {Child} */
  const draw = (id) => {
    const member = members.get(id);
    if (!member) return null;
    members.delete(id);
    const below = member.children.map(draw).filter(Boolean);
    return h("li", {}, h("div", {}, member.label), below.length > 0 && h("ul", {}, below));
  };
  for (const { id } of sandboxes) {
    if (!members.get(id)?.parent && members.get(id)?.children.length === 0) members.delete(id);
  }
  const roots = [...members].filter(([, { parent }]) => !parent).map(([id]) => id);
  const trees = [...roots, ...members.keys()].map(draw).filter(Boolean);
  return trees.length > 0 ? h("ul", { class: "tree" }, trees) : null;
}
