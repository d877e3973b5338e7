// What hutch/browser does for honest code. $NATIVE_RESULT is a result of the native backend.
import assert from "node:assert/strict";

import { has, open, runChecks, runIn, sandboxIn } from "./site.mjs";

const JS = { language: "javascript" };
const textOf = (bytes) => Buffer.from(bytes).toString();
const STRICT = "default-src 'self'; require-trusted-types-for 'script'";

const checks = {
  async "a result has the keys of a native one"({ page }) {
    const native = JSON.parse(process.env.NATIVE_RESULT);
    const result = await runIn(page, "console.log(1)", JS);
    const keys = (object) => Object.keys(object).sort();
    assert.deepEqual(keys(result), keys({ ...native, type: "", text: "" }));
    assert.deepEqual(keys(result.isolation), keys({ ...native.isolation, memory_limit: true }));
    const varying = /^(id|isolation|duration_ms|cpu_ms|memory_peak_mb)$/;
    has(result, Object.fromEntries(Object.entries(native).filter(([key]) => !varying.test(key))));
  },

  async "a Python script"({ page }) {
    const code = [
      "\uFEFFimport os, sys",
      "print(__name__, sys.argv[1:], os.environ['A'], input(), open('in/a.txt').read(), end='')",
      "left_open = open('out.bin', 'wb'); left_open.write(b'\\0\\xff'); os.remove('old')",
      "sys.stdout.flush(); sys.stdout.buffer.write(b'\\xff')",
      "1 / 0",
    ].join("\r\n");
    const files = { "/workspace/in/a.txt": "é", old: "" };
    const options = { args: ["x y"], env: { A: "b" }, stdin: "line\n", files, return_files: true };
    has(await runIn(page, code, options), {
      status: "error",
      exit_code: 1,
      stdout: "__main__ ['x y'] b line é\uFFFD",
      stdout_base64: Buffer.from("__main__ ['x y'] b line \xc3\xa9\xff", "latin1").toString(
        "base64",
      ),
      stderr: /^Traceback.*\n {2}File "main.py", line 5.*\n {4}1 \/ 0\n[^]*ZeroDivisionError/,
      error: null,
      files: [{ path: "out.bin", size: 2, data: Uint8Array.of(0, 255) }],
      deleted: ["old"],
    });
    assert.equal(await page.locator("iframe").count(), 0);
  },

  async "Python's cells"({ page }) {
    const { python } = await sandboxIn(page, { policy: { env: { A: "sandbox" } } });
    has(await python("import asyncio, os, sys, time\nx = 41"), { text: null, execution_count: 1 });
    has(await python("x + 1"), { results: [{ "text/plain": "42" }], main_result: 0 });
    has(await python("await asyncio.sleep(0.01)\ntime.sleep(0.01)\nx;"), { text: null });
    has(await python("async def f(): return x\nasyncio.run(f())"), { text: "41" });
    has(await python("os.environ['A'], os.environ['B']", { env: { A: "a", B: "b" } }), {
      text: "('a', 'b')",
    });
    has(await python("os.environ['A'], 'B' in os.environ"), { text: "('sandbox', False)" });
    has(await python("sys.exit(3)"), { status: "error", exit_code: 3, state_lost: false });
    has(await python("exit()"), { status: "success" });
    const failed = await python("y");
    has(failed, { status: "error", stderr: "", hint: null });
    has(failed.error, { name: "NameError", traceback: /^.*\n {2}File "<cell 9>", line 1/ });
    has((await python("def (")).error, { name: "SyntaxError" });
    has((await python("def r(): r()\nr()")).error, { name: "RecursionError" });
    has((await python("raise ValueError('x' * 10**6)")).error, { message: /characters cut/ });
    has(await python("class P:\n def _repr_png_(self): return b'PNG'\ndisplay(P(), 1)\n2"), {
      main_result: 2,
      text: "2",
    });
    const many = await python("for n in range(103): display(n)");
    assert.equal(many.results.length, 100);
    has(many, { status: "success", hint: /^3 of the results/ });
    has(await python("import mine; mine.a", { files: { "mine.py": "a = 7" } }), { text: "7" });
    has(await python("os._exit(0)"), { status: "error", state_lost: true });
  },

  async "a JavaScript script"({ page }) {
    const code = `
      const fs = require("node:fs");
      setTimeout((n) => console.log("later", n), 20, 1);
      console.log("%s!", process.argv[2], process.env.A, fs.readFileSync(0, "utf8"), "a\\0b");
      console.error({ a: [1, "b"], m: new Map([[1, 2n]]) }, fs.readFileSync("in").toString());
      await null;
      fs.writeFileSync("out/a", new Uint8Array([1])); fs.appendFileSync("out/a", "b");
      process.exitCode = 4;`;
    const options = { args: ["x"], env: { A: "b" }, stdin: "in", files: { in: "é" } };
    has(await runIn(page, code, { ...JS, ...options }), {
      exit_code: 4,
      stdout: "x! b in a\0b\nlater 1\n",
      stderr: "{ a: [ 1, 'b' ], m: Map(1) { 1 => 2n } } é\n",
      files: [{ path: "out/a", size: 2 }],
    });
    has(await runIn(page, "async function main() { await 0; null.x }\nmain()", JS), {
      exit_code: 1,
      stderr: /^TypeError: .*\n +at main \(main.js:1/,
    });
  },

  async "JavaScript's cells"({ page }) {
    const { javascript } = await sandboxIn(page);
    has(await javascript("const x = await new Promise((r) => setTimeout(r, 5, 41))"), {
      text: null,
    });
    has(await javascript("display('a'); x + 1"), { text: "42", main_result: 1 });
    has((await javascript("y")).error, { name: "ReferenceError", traceback: /<cell 3>:1/ });
    has((await javascript("let (")).error, { name: "SyntaxError" });
    has((await javascript("throw 5")).error, { message: "5" });
    has((await javascript("require('net')")).error, { message: /only 'fs'/ });
    has((await javascript("await new Promise(() => {})")).error, { message: /nothing is left/ });
    has((await javascript("(function r() { r() })()")).error, { message: "stack overflow" });
    has(await javascript("(function r(n) { return n && 1 + r(n - 1) })(500)"), { text: "500" });
    has(await javascript("process.exit(2); console.log(1)"), { exit_code: 2, stdout: "" });
    has(await javascript("x"), { text: "41", state_lost: false });
  },

  async "both languages and the page share the files"({ page }) {
    const { call, python, javascript } = await sandboxIn(page, { policy: { disk_mb: 1 } });
    const paths = async (...where) => (await call("listFiles", ...where)).map(({ path }) => path);
    has(await call("write", "a/b/c.txt", "one"), { path: "a/b/c.txt", type: "file", size: 3 });
    has(await python("import os; open('a/b/c.txt', 'w').write('two'); os.chmod('a/b', 0)"), {
      files: [{ path: "a/b/c.txt", size: 3 }],
    });
    const copy = "var fs = require('fs'); fs.writeFileSync('d', fs.readFileSync('a/b/c.txt'))";
    has(await javascript(copy), { files: [{ path: "d", size: 3 }] });
    assert.equal(textOf(await call("read", "/workspace/d")), "two");
    assert.deepEqual(await paths(), ["a", "d"]);
    assert.deepEqual(await paths("a", 9), ["a/b", "a/b/c.txt"]);
    has(await call("read", "a"), { thrown: /is a folder/ });
    has(await call("read", "none"), { thrown: /^NotFoundError/ });
    has(await call("write", "d/e", ""), { thrown: /both a file and a folder/ });
    has(await call("write", "../x", ""), { thrown: /not a path in/ });
    has(await call("write", "/etc/x", ""), { thrown: /not a path in/ });
    has(await call("write", "big", "x".repeat(1 << 20)), { thrown: /disk_mb/ });
    await call("remove", "a");
    await call("write", "a", "now a file");
    has(await python("open('a').read(), sorted(os.listdir())"), {
      text: "('now a file', ['a', 'd'])",
      files: [],
    });
    has(await javascript("fs.unlinkSync('d'); fs.readdirSync('.')"), {
      text: "[ 'a' ]",
      deleted: ["d"],
    });
    has(await javascript("fs.writeFileSync('a/b', '')"), { status: "error", hint: /were kept/ });
    const sparse = await python("open('sparse', 'wb').truncate(2 << 20)");
    has(sparse, { status: "resource_exceeded", limit: "disk", files: [], state_lost: true });
    assert.deepEqual(await paths(), ["a"]);
  },

  async "streams, turns, cancelling and closing"({ page }) {
    const seen = await page.evaluate(async () => {
      const { Sandbox, stream } = window.hutch;
      const options = { language: "javascript", timeout_s: null };
      const nameOf = (promise) =>
        promise.then(String, (error) => error.constructor.name + error.name);
      const seen = [];
      for await (const each of stream("console.log(1); console.error(2)", options)) {
        seen.push(each.type === "result" ? each.status : `${each.type} ${each.text}`);
      }
      const box = await Sandbox.create();
      const both = [box.run("var n = 1", options), box.run("++n", options)];
      seen.push((await Promise.all(both))[1].text);
      for await (const each of box.stream("console.log(3); for (;;);", options)) {
        seen.push(each.text);
        break;
      }
      const after = await box.run("typeof n", options);
      seen.push(after.text, after.state_lost, (await box.run("1", options)).state_lost);
      seen.push(await nameOf(box.run("1", { ...options, signal: AbortSignal.abort() })));
      const endless = nameOf(box.run("for (;;);", options));
      await box.close();
      seen.push(await endless, await nameOf(box.read("a")));
      return seen;
    });
    assert.deepEqual(seen.slice(0, 8), [
      ...["stdout 1\n", "stderr 2\n", "success", "2", "3\n", "'undefined'", true, false],
    ]);
    assert.match(seen.slice(8).join(), /AbortError,SandboxGoneError.*,SandboxGoneError/);
    assert.equal(await page.locator("iframe").count(), 0);
  },

  async "what cannot be honoured is refused by name"({ page }) {
    const refusals = [
      ...["packages", "snapshot", "project", "interpreter"].map((key) => [key, { [key]: "x" }]),
      ...["network", "cpus", "cpu_s", "mounts"].map((key) => [key, { policy: { [key]: 1 } }]),
      ["bash", { language: "bash" }],
      ["backend", { policy: { backend: "gvisor" } }],
      ["timeout_s", { timeout_s: "1" }],
      ["memory_mb", { policy: { memory_mb: 4096 } }],
      ["env", { env: { A: 1 } }],
      ["args", { args: "x" }],
      ["stdin", { stdin: 1 }],
    ];
    for (const [name, options] of refusals) {
      has(await runIn(page, "1", options), {
        thrown: RegExp(`^BadRequestError: .*[\`"]${name}[\`"]`),
      });
    }
    has(await runIn(page, ["ls"]), { thrown: /cannot run a command/ });
    await assert.rejects(sandboxIn(page, { ttl_s: 5 }), /`ttl_s`/);
    const { javascript } = await sandboxIn(page);
    has(await javascript("1", { policy: { memory_mb: 64 } }), { thrown: /`memory_mb` is fixed/ });
  },

  async "missing assets are named"({ page }) {
    for (const assets of ["/nowhere", "/front-page.html/"]) {
      const thrown = /^UnreachableError: cannot load .*\/v1\/.*hutch-browser DIR/;
      has(await runIn(page, "1", { assets }), { thrown });
    }
  },

  async "the page may have a strict policy of its own"({ page, site }) {
    await open(page, `${site.url}/strict.html`);
    has(await runIn(page, "console.log(1)", JS), { stdout: "1\n" });
  },
};

const headersOf = (path) => {
  if (path.startsWith("/front-page.html")) return { "Content-Type": "text/html" };
  return path === "/strict.html" ? { "Content-Security-Policy": STRICT } : {};
};
await runChecks(checks, { headersOf });
