import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox, Template, waitForFile } from "e2b";

import { inSandbox, output } from "./support.mjs";

inSandbox("calls choose their account", async (sandbox) => {
  assert.equal(await output(sandbox, "id -un; pwd"), "user\n/home/user\n");
  assert.equal(await output(sandbox, "id -un; pwd", { user: "root" }), "root\n/root\n");
  assert.equal((await sandbox.files.write("a", "root's", { user: "root" })).path, "/root/a");
  const url = await sandbox.downloadUrl("a", { user: "root" });
  assert.equal(await (await fetch(url)).text(), "root's");
  await sandbox.files.write("a", "user's");
  const usual = await sandbox.downloadUrl("a");
  const asRoot = { headers: { authorization: `Basic ${btoa("root:")}` } };
  assert.deepEqual([(await fetch(usual)).status, (await fetch(usual, asRoot)).status], [200, 400]);
});

test("a template", async () => {
  const template = Template({ fileContextPath: import.meta.dirname })
    .fromBaseImage()
    .copy("support.mjs", "copied")
    .runCmd("head -c 6 copied > built")
    .setStartCmd("sleep 0.3; touch /tmp/started; sleep 600", waitForFile("/tmp/started"));
  const { buildId } = await Template.build(template, "mine:v1");
  assert.equal((await Template.assignTags("mine:v1", "default")).buildId, buildId);
  assert.equal(await Template.exists("mine"), true);
  const sandbox = await Sandbox.create("mine");
  assert.equal(await output(sandbox, "ls /tmp/started; cat built"), "/tmp/started\nimport");
  await sandbox.kill();
  const broken = Template().fromBaseImage().runCmd("exit 7");
  await assert.rejects(Template.build(broken, "broken"), /exit code 7/);
});
