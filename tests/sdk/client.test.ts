import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import * as hutch from "hutch";

const bytes = (data?: Uint8Array) => [...(data ?? [-1])];

test("code and commands", async () => {
  const code = "import os, sys; print(sys.argv[1], input(), os.environ['A'])";
  const result = await hutch.run(code, { args: ["€"], stdin: "in", env: { A: "b" } });
  assert.equal(result.check().stdout, "€ in b\n");
  const copied = await hutch.run(["cp", "/dev/stdin", "in/b", "."], {
    stdin: Uint8Array.of(255),
    files: { "in/b": Uint8Array.of(0, 254) },
    return_files: true,
  });
  const files = Object.fromEntries(copied.check().files.map((f) => [f.path, bytes(f.data)]));
  assert.deepEqual(files, { b: [0, 254], stdin: [255] });
});

test("failure is a result until checked", async () => {
  assert.equal((await hutch.run(["sleep", "300"], { timeout_s: 0.1 })).status, "timeout");
  const result = await hutch.run("1 / 0");
  assert.throws(() => result.check(), { name: "RunError", message: /ZeroDivisionError/ });
});

test("many runs", async () => {
  const files = { tool: { executable: "#!/bin/sh\necho tool" } };
  const jobs = ["print(input())", ["./tool"], { program: ["cat"], stdin: "own" }];
  const results = await hutch.runMany(jobs, { stdin: "shared", files, concurrency: 2 });
  assert.deepEqual(results.map((each) => each.check().stdout), ["shared\n", "tool\n", "own"]);
  assert.equal((await hutch.run("while True: pass", { cpu_s: 0.05 })).limit, "cpu");
});

test("many inputs", async () => {
  const source = "int getchar(void); int main(void) { return getchar(); }";
  const results = await hutch.runInputs(source, ["A", "B"], { language: "c" });
  assert.deepEqual(results.map((each) => each.exit_code), [65, 66]);
  const [broken] = await hutch.runInputs("int main( {", ["A"], { language: "c" });
  assert.equal(broken.phase, "compile");
});

test("streaming", async () => {
  let text = "";
  const seen = [];
  for await (const event of hutch.stream("import os; print('€' * 200000); os.write(2, b'\\xff')")) {
    if (event.type === "stdout") text += event.text;
    else seen.push(bytes(event.type === "result" ? event.stderr_bytes : event.data));
  }
  assert.equal(text, "€".repeat(200000) + "\n");
  assert.deepEqual(seen, [[255], [255]]);
});

test("leaving a stream or aborting cancels the run", async () => {
  await using box = await hutch.Sandbox.create();
  const sleeper = ["sh", "-c", "echo $$; exec sleep 300"];
  const ended = async (pid: string) => {
    while ((await box.run(["test", "-e", `/proc/${pid.trim()}`])).ok) await setTimeout(20);
  };
  let pid = "";
  for await (const event of box.stream(sleeper, { timeout_s: 120 })) {
    pid = event.text ?? "";
    break;
  }
  await ended(pid);

  const control = new AbortController();
  const events = box.stream(sleeper, { timeout_s: 120, signal: control.signal });
  pid = (await events.next()).value.text;
  control.abort();
  await assert.rejects(events.next(), { name: "AbortError" });
  await ended(pid);
});

test("a stream hands over what is displayed", async () => {
  await using box = await hutch.Sandbox.create();
  const seen: unknown[] = [];
  const on_display = (forms: unknown) => seen.push(forms);
  for await (const event of box.stream("display(1); 2", { on_display })) seen.push(event.text);
  assert.deepEqual(seen, [{ "text/plain": "1" }, "2"]);
});

test("a sandbox keeps state until closed", async () => {
  await using box = await hutch.Sandbox.create();
  await box.run("x = 6");
  assert.equal((await (await hutch.Sandbox.connect(box.id)).run("x * 7")).text, "42");
  assert.equal((await box.run("y")).error?.name, "NameError");
  const shown = await box.run("class P:\n    def _repr_png_(self): return b'PNG'\nP()");
  assert.deepEqual(shown.images, [Buffer.from("PNG")]);
  assert.equal((await box.setTtl(999)).ttl_s, 999);
  assert.ok((await new hutch.Client().sandboxes()).some(({ id }) => id === box.id));
  await box.close();
  await assert.rejects(box.run("x"), hutch.SandboxGoneError);
});

test("files", async () => {
  await using box = await hutch.Sandbox.create();
  const name = "a b/€ #?%2f.json";
  assert.equal((await box.write(name, "{}")).size, 2);
  assert.deepEqual(await box.read(`/workspace/${name}`), Buffer.from("{}"));
  assert.deepEqual((await box.listFiles("", 2)).map(({ path }) => path), ["a b", name]);
  await assert.rejects(box.read("a b"), /is a folder/);
  await assert.rejects(box.read("../x"), hutch.BadRequestError);
  await box.remove(name);
  await assert.rejects(box.read(name), hutch.NotFoundError);
});

test("transfers", async () => {
  await using box = await hutch.Sandbox.create({ policy: { disk_mb: 8 } });
  const [dir, data] = [await mkdtemp("transfers-"), randomBytes(3_000_000)];
  await writeFile(`${dir}/up`, data, { mode: 0o700 });
  await box.upload(`${dir}/up`);
  await box.download("up", `${dir}/down`);
  await assert.rejects(box.download("missing", `${dir}/down`), hutch.NotFoundError);
  assert.ok(data.equals(await readFile(`${dir}/down`)));
  assert.deepEqual((await readdir(dir)).sort(), ["down", "up"]);
  assert.equal((await stat(`${dir}/down`)).mode & 0o777, 0o700);
  const result = await box.run(["sh", "-c", "rm up; seq 9"], { policy: { output_bytes: 2 } });
  assert.deepEqual([result.deleted, result.stdout_tail.slice(-2)], [["up"], "9\n"]);
  await assert.rejects(box.write("big", Buffer.alloc(30_000_000)), { status: 413 });
});

test("refusals", async () => {
  await assert.rejects(hutch.run("1", { language: "cobol" }), hutch.BadRequestError);
  await assert.rejects(hutch.run("1", { policy: { memory_mb: 4096 } }), hutch.ForbiddenError);
  await assert.rejects(new hutch.Client({ token: "wrong" }).run("1"), hutch.AuthenticationError);
});

test("a broken server", async () => {
  const head = "HTTP/1.1 200 OK\r\n";
  for (const answer of [null, "", `${head}\r\n<html>`, `${head}Content-Length: 9\r\n\r\n{}`]) {
    await using server = createServer((socket) => {
      socket.on("error", () => {}).once("data", () => answer === null || socket.end(answer));
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    const url = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const client = new hutch.Client({ url, read_timeout_s: 0.1 });
    await assert.rejects(client.run("1"), hutch.UnreachableError);
    await assert.rejects(client.stream("1").next(), hutch.UnreachableError);
  }
});

test("a task in a project", async () => {
  const project = await mkdtemp("project-");
  await writeFile(`${project}/page`, "old\n");
  await using client = new hutch.Client({ serve: [] });
  await using box = await hutch.Sandbox.create({ client, project });
  const server = await box.start(["python3", "-um", "http.server", "8000"]);
  assert.match((await server.output(0, 100)).stdout, /Serving/);
  await box.write("page", "new\n");
  assert.equal(await (await fetch(`${await box.expose(8000)}page`)).text(), "new\n");
  assert.equal(await server.wait(0.1), null);
  assert.match((await server.kill()).stderr, /GET \/page/);
  await box.allow("example.com");

  const cat = await box.start(["cat"]);
  await cat.send("in", { close: true });
  assert.equal((await cat.wait()).stdout, "in");
  assert.equal((await box.processes()).length, 2);
  await box.writeTar("/tmp/a&b", Readable.from(box.readTar()));
  assert.equal(String(await box.read("/tmp/a&b/page")), "new\n");

  const changes = await box.changes();
  assert.match(changes.diff ?? "", /-old\n\+new/);
  assert.equal(await readFile(`${project}/page`, "utf8"), "old\n");
  await changes.apply();
  assert.equal(await readFile(`${project}/page`, "utf8"), "new\n");
});

test("snapshots and forks", async () => {
  await using client = new hutch.Client({ serve: [] });
  await using box = await hutch.Sandbox.create({ client });
  await box.run("x = [1]; open('f', 'w').close()");
  const saved = await box.snapshot("one");
  const [a, b] = await box.fork(2);
  assert.equal((await a.run("x.append(2); x")).text, "[1, 2]");
  assert.equal((await b.run("x")).text, "[1]");
  await a.restore(saved.id);
  assert.equal((await a.pause()).state, "paused");
  await a.resume();
  assert.equal((await a.run("x")).text, "[1]");
  assert.equal((await client.run(["ls"], { snapshot: "one" })).stdout, "f\n");
  assert.deepEqual(await client.snapshots(), [saved]);
  await client.deleteSnapshot("one");
  await assert.rejects(box.restore("one"), hutch.NotFoundError);
});
