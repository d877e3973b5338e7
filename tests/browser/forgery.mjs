// The page believes nothing that a frame sends. In /forger/ the code is a module of the worker
// itself, as Python's can be through its bridge, but starts far sooner than Python does.
import assert from "node:assert/strict";

import { has, replacing, runChecks, runIn, sandboxIn } from "./site.mjs";

const DONE = {
  ...{ type: "done", exit_code: 0, error: null, limit: null, broken: false, heap_bytes: 0 },
  ...{ results: [], results_dropped: 0, main_result: null, files: [], deleted: [] },
};
const OUTPUT = { type: "output", stream: "stdout", size: 0, dropped: 0 };

const forger = () => `
  export const create = async () => ({
    async run({ code }) {
      await import(URL.createObjectURL(new Blob([code], { type: "text/javascript" })));
      await new Promise(() => {});
    },
    writeFile() {},
    deleteFile() {},
  });`;
const variants = {
  forger: { "javascript.js": forger },
  "forger-with-no-relay": {
    "javascript.js": forger,
    "frame.html": replacing(/worker.onerror = null;/, "return page.postMessage(data);"),
  },
};

const send = (reply, bytes = 0) =>
  `postMessage([${JSON.stringify(JSON.stringify(reply))}, new ArrayBuffer(${bytes})]);`;
const done = (members, bytes) => send({ ...DONE, ...members }, bytes);
const output = (members, bytes) => send({ ...OUTPUT, ...members }, bytes);
const OPTIONS = { assets: "/forger/", policy: { disk_mb: 1, memory_mb: 64, output_bytes: 100 } };
const forge = (page, code, more) =>
  runIn(page, code, { language: "javascript", ...OPTIONS, ...more });

/** The hint that each must get, the forgery, and its control: the nearest that is allowed. */
const BREACHES = [
  [/shape or size/, "postMessage({ type: 'done' });", ""],
  [/not JSON/, "postMessage(['{', new ArrayBuffer(0)]);", ""],
  [/type of message/, send({ type: "result" }), ""],
  [/out of turn/, send({ type: "ready" }), ""],
  [/padded/, output({ pad: "x".repeat(5000) }), output({ pad: "x" })],
  [/stream/, output({ stream: "__proto__" }), output({ stream: "stderr" })],
  [/more output/, output({ size: 60 }, 60).repeat(2), output({ size: 50 }, 50).repeat(2)],
  [/tail/, output({}, 16385), output({}, 16384)],
  [/dropped/, output({ dropped: -1 }), output({ dropped: 1 })],
  [/too many/, `for (let n = 0; n < 50000; n++) ${output()}`, output().repeat(100)],
  [/exit code/, done({ exit_code: "0" }), ""],
  [/limit/, done({ limit: "<b>" }), ""],
  [/error/, done({ error: { name: {} } }), ""],
  [/results/, done({ results: Array(101).fill({}) }), done({ results: Array(100).fill({}) })],
  [/MIME/, done({ results: [JSON.parse('{"__proto__": "x"}')] }), ""],
  [/bad result/, done({ results: [{ "a/b": [] }] }), done({ results: [{ "a/b": "" }] })],
  [/main result/, done({ main_result: 0 }), done({ results: [{}], main_result: 0 })],
  [/wrong size/, done({ files: [{ path: "a", size: 9 }] }, 1), ""],
  [/list of files/, done({ deleted: Array(10001).fill("a") }), done({ deleted: ["a"] })],
];

const checks = {
  async "a malformed, oversized or excessive reply ends the interpreter"({ page }) {
    for (const control of new Set(BREACHES.map((breach) => breach[2]))) {
      has(await forge(page, control + done()), { status: "success" });
    }
    for (const [hint, forgery] of BREACHES) {
      has(await forge(page, forgery + done()), { status: "sandbox_error", hint });
    }
    assert.equal(await page.locator("iframe").count(), 0);
  },

  async "the page never receives more than a bounded string and buffer"({ page }) {
    await page.evaluate(() => {
      const { set } = Object.getOwnPropertyDescriptor(MessagePort.prototype, "onmessage");
      Object.defineProperty(MessagePort.prototype, "onmessage", {
        set(listener) {
          set.call(this, (event) => ((window.last = event.data), listener(event)));
        },
      });
    });
    const messages = [
      "[new Map()]",
      "['', new ArrayBuffer(66 << 20)]",
      "[' '.repeat(17 << 20), new ArrayBuffer(0)]",
    ];
    for (const message of messages) {
      for (const assets of ["/forger/", "/forger-with-no-relay/"]) {
        has(await forge(page, `postMessage(${message})`, { assets }), { status: "sandbox_error" });
        assert.equal(await page.evaluate("window.last === null"), assets === "/forger/");
      }
    }
  },

  async "forged files stay within the workspace and its limit"({ page }) {
    const file = (path, size = 1) => done({ files: [{ path, size }] }, size);
    has(await forge(page, file("a/b", 1 << 20)), { files: [{ path: "a/b", size: 1 << 20 }] });
    has(await forge(page, file("a", (1 << 20) + 1)), { limit: "disk", files: [] });
    for (const path of ["../a", "/etc/a", "", "a\0", "a/".repeat(40) + "a"]) {
      has(await forge(page, file(path)), { status: "error", hint: /were kept/, files: [] });
    }
    const deleting = done({ deleted: ["given", "../never"] });
    has(await forge(page, deleting, { files: { given: "" } }), { deleted: ["given"] });
  },

  async "a reply between calls ends the interpreter"({ page }) {
    const { javascript } = await sandboxIn(page, OPTIONS);
    await javascript(done());
    has(await javascript(done() + done()), { state_lost: false });
    await page.locator("iframe").waitFor({ state: "detached" });
    has(await javascript(done()), { status: "success", state_lost: true });
  },

  async "Python cannot forge isolation, time or usage"({ page }) {
    const lies = {
      ...{ id: "mine", status: "denied", hint: "mine", duration_ms: -1, heap_bytes: 2 ** 50 },
      isolation: { backend: "microvm", seccomp: true },
      results: [{ "text/plain": "forged", "image/png": "not base64!" }],
    };
    const reply = JSON.stringify(JSON.stringify({ ...DONE, ...lies, main_result: 0 }));
    const code = [
      "import asyncio, js",
      `js.postMessage(js.Array.of(${reply}, js.ArrayBuffer.new(0)))`,
      "await asyncio.sleep(99)",
    ].join("\n");
    const box = await sandboxIn(page, { policy: { memory_mb: 64 } });
    const { isolation } = await box.python("1");
    const result = await box.handle.evaluate(async (box, code) => {
      const result = await box.run(code);
      return { ...result, text: result.text, images: result.images.length };
    }, code);
    has(result, { text: "forged", status: "success", hint: null, isolation, images: 1 });
    has(result, { id: /^[0-9a-f]{20}$/, duration_ms: /^\d/, memory_peak_mb: 64 });
    const late = `await new Promise((wake) => setTimeout(wake, 300)); ${done()}`;
    has(await forge(page, late, { timeout_s: 0.1 }), { status: "timeout" });
    has(await forge(page, late), { status: "success" });
  },
};

await runChecks(checks, { variants });
