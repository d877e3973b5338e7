import assert from "node:assert/strict";
import { test } from "node:test";

import { AuthenticationError, Sandbox, SandboxNotFoundError, Template, TimeoutError } from "e2b";

import { inSandbox, output, until } from "./support.mjs";

async function ids(options) {
  const found = [];
  for (const pages = Sandbox.list(options); pages.hasNext; ) {
    found.push(...(await pages.nextItems()).map((info) => info.sandboxId));
  }
  return found;
}

/** Its timeout, and the time that it took to start. */
async function lifeOf(sandbox) {
  const info = await sandbox.getInfo();
  return (info.endAt - info.startedAt) / 1000;
}

test("create, info and kill", async () => {
  const options = { timeoutMs: 500_000, metadata: { job: "7" }, envs: { A: "b" } };
  const sandbox = await Sandbox.create(options);
  const { templateId, metadata, state, memoryMB } = await sandbox.getInfo();
  assert.deepEqual([templateId, metadata, state, memoryMB], ["base", { job: "7" }, "running", 512]);
  const life = await lifeOf(sandbox);
  assert.ok(life >= 500 && life < 530, `${life}`);
  assert.equal(await output(sandbox, "echo $A"), "b\n");
  assert.equal(await sandbox.isRunning(), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await sandbox.isRunning(), false);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  await assert.rejects(sandbox.getInfo(), SandboxNotFoundError);
  await assert.rejects(sandbox.commands.run("true"), /not running|timeout/);
  await assert.rejects(sandbox.files.read("a"), TimeoutError);
});

inSandbox("connect shares the sandbox and never shortens its life", async (sandbox) => {
  const life = await lifeOf(sandbox);
  assert.ok(life >= 300 && life < 330, `${life}`);
  await sandbox.files.write("note", "kept");
  const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 10_000 });
  assert.equal(await again.files.read("note"), "kept");
  assert.equal(await lifeOf(sandbox), life);
  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1000_000 });
  assert.ok((await lifeOf(sandbox)) >= 1000);
});

inSandbox("the timeout ends it even while it works", async (sandbox) => {
  const command = await sandbox.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  await sandbox.setTimeout(1000);
  await assert.rejects(command.wait(), TimeoutError);
  await until(async () => !(await sandbox.isRunning()));
});

test("list filters and pages", async () => {
  const odd = { "a b&c": "50% = é+" };
  const made = [];
  for (const more of [{}, odd, {}]) {
    made.push((await Sandbox.create({ metadata: { set: "x", ...more } })).sandboxId);
  }
  const query = { metadata: { set: "x" } };
  assert.deepEqual(await ids({ query, limit: 2 }), [...made].reverse());
  assert.deepEqual(await ids({ query, limit: 1, order: "asc" }), made);
  assert.deepEqual(await ids({ query: { metadata: odd } }), [made[1]]);
  assert.deepEqual(await ids({ query: { state: ["paused"] } }), []);
  assert.deepEqual(await ids({ query: { startedAfter: new Date(Date.now() + 3600_000) } }), []);
  await Promise.all(made.map((id) => Sandbox.kill(id)));
  assert.deepEqual(await ids({ query }), []);
});

inSandbox("keys", async (sandbox) => {
  const theirs = { apiKey: "other-token" };
  await assert.rejects(Sandbox.create({ apiKey: "wrong" }), AuthenticationError);
  assert.deepEqual(await ids(theirs), []);
  assert.equal(await Sandbox.kill(sandbox.sandboxId, theirs), false);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId, theirs), SandboxNotFoundError);
});

inSandbox("what is not offered says so", async (sandbox) => {
  await assert.rejects(Sandbox.create("mine"), /no template or snapshot "mine"/);
  await assert.rejects(Template.build(Template().fromBaseImage(), "a"), /"builds" would allow/);
  await assert.rejects(sandbox.commands.run("id", { user: "root" }), /hutch does not offer root/);
  await assert.rejects(sandbox.files.list("/", { user: "root" }), /hutch does not offer root/);
});
