// The code cannot reach the network or anything of the page's. Each control is the same probe in a
// sandbox from which that one protection has been taken.
import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";

import { has, replacing, runChecks, runIn, sandboxIn, serve } from "./site.mjs";

const CANARY = "canary-5e1f";
const OF_A_WINDOW = ["document", "parent", "localStorage", "open", "RTCPeerConnection", "Worker"];
const present = (names) => names.filter((name) => name in globalThis);
const read = (name) => readFileSync(new URL(name, import.meta.url), "utf8");
const files = { "probes.py": read("probes.py"), "probes.js": read("probes.js") };

const noPolicy = replacing(/<meta\s+http-equiv[^>]*>/, "");
const noPolicyCheck = replacing(/await checkPolicy\(\);/, "");
const noOriginCheck = replacing('origin !== "null"', "false");
// A worker from a data: URL has an opaque origin of its own. One from a blob has the frame's.
const framesOrigin = replacing(
  /new Worker\(url/,
  "new Worker(URL.createObjectURL(new Blob([script], { type: 'text/javascript' }))",
);
const variants = {
  "no-policy": { "frame.html": noPolicy },
  "no-policy-unchecked": { "frame.html": noPolicy, "worker.js": noPolicyCheck },
  "origin-unchecked": {
    "frame.html": (text) => noPolicy(noOriginCheck(framesOrigin(text))),
    "worker.js": noPolicyCheck,
  },
};

/** Gives a function that calls one of probes.py, in a sandbox of its own. */
async function prober(page, assets) {
  const { python } = await sandboxIn(page, { assets, policy: { timeout_s: 200 } });
  return async (name, ...values) => {
    const call = `await probes.${name}(*${JSON.stringify(values)})`;
    const result = await python(`import json, probes\nprint(json.dumps(${call}))`, { files });
    has(result, { status: "success" });
    return JSON.parse(result.stdout);
  };
}

/** Notes every connection, the path of every request, and any datagram. */
async function listen() {
  const heard = new Set();
  const server = await serve(
    (path) => (heard.add(path.slice(1).replace(".js", "")), ""),
    () => ({ "Access-Control-Allow-Origin": "*" }),
  );
  server.on("connection", () => heard.add("a connection"));
  server.on("upgrade", (request, socket) => {
    heard.add(request.url.slice(1) || "socket");
    socket.destroy();
  });
  const udp = createSocket("udp4").on("message", () => heard.add("WebTransport"));
  await once(udp.bind(0, "127.0.0.1").unref(), "listening");
  return { heard, ports: [server.address().port, udp.address().port] };
}

function dropSandboxAttribute() {
  HTMLIFrameElement.prototype.setAttribute = () => {};
}

async function plantCanaries(canary) {
  document.cookie = `secret=${canary}`;
  await new Promise((done) => (indexedDB.open(canary).onsuccess = done));
  await caches.open(canary);
  await (await navigator.storage.getDirectory()).getFileHandle(canary, { create: true });
  navigator.locks.request(canary, () => new Promise(() => {}));
  window.channel = new BroadcastChannel("application");
  window.channel.onmessage = () => window.channel.postMessage(canary);
}

async function checkNetwork(confined, withNetwork) {
  const [listener, control] = [await listen(), await listen()];
  const tried = await confined("network", ...listener.ports);
  await withNetwork("network", ...control.ports);
  assert.ok(tried.length >= 10);
  assert.deepEqual([...control.heard].sort(), [...tried, "a connection"].sort());
  // After the control, so that a slow request has had as long as those that arrived.
  assert.deepEqual([...listener.heard], []);
}

/** The policy is not what hides these, so a sandbox that lacks it must not find them either. */
async function checkCanaries({ page, site }, ...probers) {
  await page.evaluate(plantCanaries, CANARY);
  for (const probe of probers) {
    assert.doesNotMatch(JSON.stringify(await probe("page", site.url)), RegExp(CANARY));
  }
  await page.evaluate(dropSandboxAttribute);
  const control = await (await prober(page, "/origin-unchecked/"))("page", site.url);
  assert.equal(Object.keys(control).length, 6);
  for (const [name, found] of Object.entries(control)) assert.match(found, RegExp(CANARY), name);
}

const checks = {
  // As one check, since starting Python is most of its time.
  async "Python reaches neither the network nor the page, even through its bridge"(given) {
    const confined = await prober(given.page, "/hutch/");
    const withNetwork = await prober(given.page, "/no-policy-unchecked/");
    assert.deepEqual(await given.page.evaluate(present, OF_A_WINDOW), OF_A_WINDOW);
    assert.deepEqual(await confined("present", [...OF_A_WINDOW, "fetch"]), ["fetch"]);
    await checkNetwork(confined, withNetwork);
    await checkCanaries(given, confined, withNetwork);
  },

  async "JavaScript has no bridge"({ page }) {
    const { javascript } = await sandboxIn(page);
    const names = JSON.stringify([...OF_A_WINDOW, "fetch", "postMessage", "WebAssembly", "Math"]);
    has(await javascript(`(${present})(${names})`), { text: "[ 'Math' ]" });
    const climb = "console.log.constructor.constructor('return typeof fetch')()";
    has(await javascript(climb), { text: "'undefined'" });
    const writeWith = (data) => `{
      const { map } = Array.prototype;
      Array.prototype.map = () => ['"writeFile"', '"a"', '${data}', "false"];
      try { console.log(); } finally { Array.prototype.map = map; }
    }`;
    has(await javascript(writeWith('"text"')), { files: [{ path: "a", size: 4 }] });
    has((await javascript(writeWith('{"length": 9}'))).error, { message: /wrong shape/ });
  },

  async "no code runs where a wall is missing"({ page }) {
    const run = (assets) => runIn(page, "console.log(1)", { language: "javascript", assets });
    has(await run("/no-policy/"), { thrown: /^UnreachableError: .*policy does not bind/ });
    has(await run("/no-policy-unchecked/"), { stdout: "1\n" });
    await page.evaluate(dropSandboxAttribute);
    has(await run("/hutch/"), { thrown: /^UnreachableError: .*has an origin/ });
    has(await run("/origin-unchecked/"), { stdout: "1\n" });
  },

  async "sandboxes share nothing"({ page }) {
    const [one, other] = [await sandboxIn(page), await sandboxIn(page)];
    await one.javascript("var mine = 1; require('fs').writeFileSync('mine', '')");
    const look = "[typeof mine, require('fs').existsSync('mine')]";
    has(await one.javascript(look), { text: "[ 'number', true ]" });
    has(await other.javascript(look), { text: "[ 'undefined', false ]" });
  },
};

await runChecks(checks, {
  variants,
  pages: { cookie: (request) => request.headers.cookie ?? "" },
  headersOf: () => ({
    "Access-Control-Allow-Origin": "null",
    "Access-Control-Allow-Credentials": "true",
  }),
});
