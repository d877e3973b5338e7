// A tree with a circle in it, a sandbox on disk, a flood of escapes, a long diff, and a server that
// cannot be reached for a while.
import assert from "node:assert/strict";

import { withPage } from "../support/browser.mjs";
import { ANN, call, region, sees, server, signIn } from "./console.mjs";

const project = process.argv[3];
const open = (page, view) => page.goto(`${server}/console#/${view}`);
const create = async (more) => (await call("POST", "sandboxes", { ttl_s: 3600, ...more })).id;

async function showTree(page) {
  const parent = await create();
  const [{ id: child }] = (await call("POST", `sandboxes/${parent}/fork`, {})).sandboxes;
  await call("POST", `sandboxes/${child}/snapshots`, { name: "later" });
  await open(page, "sandboxes");
  const tree = region(page, "Snapshots and forks");
  await sees(tree.locator("li li li"), "later");
  await call("POST", `sandboxes/${parent}/restore`, { snapshot: "later" });
  await page.reload();
  await sees(tree, "later");
  assert.equal(await tree.getByRole("listitem").count(), 3);
}

async function resumeFromDisk(page) {
  const id = await create({ ttl_s: 5, on_expiry: "pause" });
  await open(page, `sandboxes/${id}`);
  await sees(page, "Not while it is on disk");
  await page.getByRole("button", { name: "Resume" }).click();
  await region(page, "Usage").waitFor();
}

async function followFlood(page) {
  const id = await create();
  const code = "for _ in range(40): print('\\x1b[1ma' * 20000, flush=True)\nprint('last')";
  await call("POST", `sandboxes/${id}/processes`, { code });
  await open(page, `sandboxes/${id}`);
  const log = page.getByRole("log");
  await sees(log, "The process has ended");
  const text = await log.textContent();
  assert(text.length < 600_000 && text.includes("last\n") && text.includes("left out"));
}

async function readLongDiff(page) {
  const script = "seq 2500 >long; printf '\\0' >binary; mv README 'RÉAD ME'; chmod +x docs/guide";
  const { changes } = await call("POST", "run", {
    command: ["sh", "-c", script],
    policy: { project },
  });
  await open(page, `changes/${changes.id}`);
  await page.getByRole("button", { name: "Show more" }).click();
  await sees(page.locator(".plus"), "+2500");
  assert.deepEqual(await page.locator(".file summary").allTextContents(), [
    "renamedRÉAD MEfrom README",
    "addedbinarybinary",
    "modifieddocs/guideexecutable, mode changed",
    "addedlong+2500 −0",
  ]);
}

async function outlastOutage(page) {
  await page.route("**/v1/**", (route) => route.abort());
  await open(page, "runs");
  await sees(page.getByRole("alert"), "No answer from the server");
  await page.unrouteAll();
  await sees(page, "seq 2500");
  await page.getByRole("alert").waitFor({ state: "hidden" });
}

await withPage(async (page) => {
  await signIn(page, ANN);
  for (const step of [showTree, resumeFromDisk, followFlood, readLongDiff, outlastOutage])
    await step(page);
});
