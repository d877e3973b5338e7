import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

import { FileNotFoundError, InvalidArgumentError } from "e2b";

import { inSandbox, until } from "./support.mjs";

const DATA = Buffer.concat([randomBytes(700_000), Buffer.alloc(700_000)]);

inSandbox("write and read", async ({ files }) => {
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    for (const data of [new Blob([DATA]), new Blob([DATA]).stream()]) {
      const { name, type, path } = await files.write("a/b é.bin", data, options);
      assert.deepEqual([name, type, path], ["b é.bin", "file", "/home/user/a/b é.bin"]);
      assert.ok(DATA.equals(await files.read(path, { format: "bytes" })));
    }
    await files.write("empty", "", options);
    assert.equal(await files.read("empty"), "");
  }
  const stream = await files.read("a/b é.bin", { format: "stream" });
  assert.ok(DATA.equals(Buffer.from(await new Response(stream).arrayBuffer())));
  assert.equal((await files.read("a/b é.bin", { format: "blob" })).size, DATA.length);
  await assert.rejects(files.read("missing"), FileNotFoundError);
});

inSandbox("write many", async ({ files }) => {
  const paths = ["/home/user/one", "/tmp/deep/two", '/tmp/q"uo;te\\d%41'];
  const written = await files.write(paths.map((path) => ({ path, data: path })));
  assert.deepEqual(written.map((info) => info.path), paths);
  assert.deepEqual(await Promise.all(paths.map((path) => files.read(path))), paths);
});

inSandbox("folders", async ({ files }) => {
  assert.deepEqual([await files.makeDir("d/e"), await files.makeDir("d/e")], [true, false]);
  await files.write("d/e/f", "12345");
  const listed = (await files.list("d", { depth: 2 })).map(({ type, path }) => `${type} ${path}`);
  assert.deepEqual(listed, ["dir /home/user/d/e", "file /home/user/d/e/f"]);
  assert.equal((await files.rename("d/e/f", "g/h")).name, "h");
  assert.deepEqual([await files.exists("d/e/f"), await files.exists("g/h")], [false, true]);
  await files.remove("g");
  await files.remove("g");
  await assert.rejects(files.list("g"), FileNotFoundError);
});

inSandbox("info and metadata", async ({ files, commands }) => {
  const metadata = { author: "a=b c" };
  assert.deepEqual((await files.write("f", "12345", { metadata })).metadata, metadata);
  const info = await files.getInfo("f");
  assert.deepEqual(
    [info.size, info.mode, info.permissions, info.owner, info.metadata],
    [5, 0o644, "-rw-r--r--", "user", metadata],
  );
  assert.ok(Math.abs(Date.now() - info.modifiedTime) < 3600_000);
  await commands.run("ln -s f link");
  assert.equal((await files.getInfo("link")).symlinkTarget, "/home/user/f");
});

inSandbox("signed URLs", async (sandbox) => {
  const body = new FormData();
  body.append("file", new Blob(["signed"]), "/tmp/ignored");
  assert.equal((await fetch(await sandbox.uploadUrl("a"), { method: "POST", body })).status, 200);
  const url = await sandbox.downloadUrl("a", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "signed");
  const late = await sandbox.downloadUrl("a", { useSignatureExpiration: -10 });
  assert.equal((await fetch(late)).status, 401);
});

inSandbox("watch", async ({ files }) => {
  const events = [];
  await files.write("d/sub/old", "1");
  const options = { recursive: true, includeEntry: true };
  const handle = await files.watchDir("d", (event) => events.push(event), options);
  await files.write("d/sub/old", "22");
  await until(() => events.length === 1);
  await files.remove("d/sub/old");
  await until(() => events.length === 2);
  assert.deepEqual(
    events.map((event) => [event.type, event.name, event.entry?.size]),
    [["write", "sub/old", 2], ["remove", "sub/old", undefined]],
  );
  await handle.stop();
  await assert.rejects(files.watchDir("missing", () => {}), FileNotFoundError);
  await assert.rejects(files.watchDir("/etc/passwd", () => {}), InvalidArgumentError);
});
