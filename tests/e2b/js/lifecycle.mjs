import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { get } from "node:http";

import { Sandbox } from "e2b";

import { inSandbox, output, until } from "./support.mjs";

async function serve(sandbox) {
  const script = readFileSync(new URL("../echo_headers.py", import.meta.url), "utf8");
  await sandbox.files.write("echo.py", script);
  await sandbox.commands.run("python3 echo.py");
}

/** The status of a request to the sandbox's port. */
function visit(sandbox, more = {}) {
  const headers = { host: sandbox.getHost(8080), ...more };
  return new Promise((resolve, reject) => {
    get(process.env.E2B_API_URL, { headers }, (reply) => resolve(reply.resume().statusCode)).on(
      "error",
      reject,
    );
  });
}

inSandbox("pausing, with memory and without", async (sandbox) => {
  const { pid } = await sandbox.commands.run("sleep 600", { background: true });
  await sandbox.files.write("note", "kept");
  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.pause(), false);
  assert.equal(await sandbox.isRunning(), false);
  await sandbox.connect();
  assert.equal((await sandbox.commands.list())[0].pid, pid);
  await sandbox.pause({ keepMemory: false });
  assert.equal((await sandbox.getInfo()).state, "paused");
  await sandbox.connect();
  assert.deepEqual(await sandbox.commands.list(), []);
  assert.equal(await sandbox.files.read("note"), "kept");
});

inSandbox(
  "the timeout pauses it and a request to a port resumes it",
  async (sandbox) => {
    await serve(sandbox);
    await sandbox.setTimeout(0);
    await until(async () => (await sandbox.getInfo()).state === "paused");
    assert.equal(await visit(sandbox), 200);
    assert.equal((await sandbox.getInfo()).state, "running");
  },
  { lifecycle: { onTimeout: "pause", autoResume: true } },
);

inSandbox(
  "a private port needs the traffic token",
  async (sandbox) => {
    await serve(sandbox);
    const token = { "e2b-traffic-access-token": sandbox.trafficAccessToken };
    assert.deepEqual([await visit(sandbox), await visit(sandbox, token)], [403, 200]);
  },
  { network: { allowPublicTraffic: false } },
);

inSandbox("snapshots and forks", async (sandbox) => {
  await sandbox.files.write("note", "kept");
  const { snapshotId } = await sandbox.createSnapshot();
  const copies = [await Sandbox.create(snapshotId), ...(await sandbox.fork({ count: 2 }))];
  for (const copy of copies) {
    assert.equal(await output(copy, "cat note; echo changed > note"), "kept");
    await copy.kill();
  }
  assert.equal((await sandbox.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
});

inSandbox("metrics", async (sandbox) => {
  await sandbox.commands.run("sleep 600", { background: true });
  await until(async () => (await sandbox.getMetrics()).some((each) => each.memUsed > 0));
  assert.equal((await sandbox.getMetrics())[0].memTotal, 512 << 20);
});
