// Time, memory, disk and output. Each control is the same code under a limit that it fits in.
import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";

import { has, runChecks, sandboxIn } from "./site.mjs";

const SHORT = { timeout_s: 0.3 };
const TIMED_OUT = { status: "timeout", exit_code: 124, hint: /policy.timeout_s/ };
const exceeded = (limit) => ({ status: "resource_exceeded", limit, hint: RegExp(`${limit}_mb`) });

/** The seconds of CPU time that Chromium's renderers use while `work` runs. */
async function cpuDuring(page, work) {
  const session = await page.context().browser().newBrowserCDPSession();
  const renderers = async () => {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    return processInfo.filter(({ type }) => type === "renderer");
  };
  const before = new Map((await renderers()).map(({ id, cpuTime }) => [id, cpuTime]));
  await work();
  return (await renderers()).reduce(
    (sum, each) => sum + each.cpuTime - (before.get(each.id) ?? 0),
    0,
  );
}

async function isBusy(page) {
  return (await cpuDuring(page, () => pause(1000))) >= 0.02;
}

async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) assert.ok(tries < 60, `never ${condition}`);
}

const checks = {
  async "a timeout interrupts, and variables stay"({ page }) {
    const { python, javascript } = await sandboxIn(page);
    await python("import asyncio, time; x = 1");
    for (const wait of ["while True: pass", "time.sleep(99)", "await asyncio.sleep(99)"]) {
      const result = await python(`print('so far')\n${wait}`, SHORT);
      has(result, { ...TIMED_OUT, state_lost: false });
    }
    // The interrupt must not be lost if it comes before the code starts, or in the event loop.
    for (const wait of ["while True: pass", "while True: await asyncio.sleep(0)"]) {
      for (const timeout_s of [0.001, 0.005, 0.02, 0.05]) {
        has(await python(wait, { timeout_s }), { ...TIMED_OUT, state_lost: false });
      }
    }
    has(await python("time.sleep(0.4); x"), { status: "success", text: "1" });
    await javascript("var x = 1");
    const waits = [
      "for (;;) try { for (;;); } catch {}",
      "for (;;) await 0",
      "await new Promise((wake) => setTimeout(wake, 99000))",
    ];
    for (const wait of waits)
      has(await javascript(wait, SHORT), { ...TIMED_OUT, state_lost: false });
    has(await javascript("await new Promise((wake) => setTimeout(wake, 400)); x"), { text: "1" });
  },

  async "a loop that ignores the interrupt is ended"({ page }) {
    const { call, python } = await sandboxIn(page);
    // The control is a loop with no timeout.
    const other = await sandboxIn(page);
    await other.javascript("1");
    await other.handle.evaluate((box) => {
      window.stopper = new AbortController();
      const options = { language: "javascript", timeout_s: null, signal: window.stopper.signal };
      box.run("for (;;);", options).catch(() => {});
    });
    await until(() => isBusy(page));
    // An idle frame keeps the frames' process alive, so the browser must end the threads alone.
    await (await sandboxIn(page)).javascript("1");
    await page.evaluate("window.stopper.abort()");

    await python("open('kept', 'w').write('yes')");
    const result = await python("print('so far'); sum(range(10**15))", { timeout_s: 1 });
    has(result, { ...TIMED_OUT, stdout: "so far\n", state_lost: true });
    await until(async () => !(await isBusy(page)));
    assert.equal((await call("read", "kept")).length, 3);
  },

  async "memory, disk and output are capped"({ page }) {
    const small = await sandboxIn(page, {
      policy: { memory_mb: 64, disk_mb: 1, output_bytes: 10, timeout_s: 200 },
    });
    const large = await sandboxIn(page, { policy: { memory_mb: 256, timeout_s: 200 } });
    const programs = {
      python: {
        output: "for n in range(10000): print(n)",
        disk: "with open('/tmp/big', 'wb') as f:\n for n in range(30): f.write(bytes(10**5))",
        memory: "held = [bytes(1 << 20) for n in range(100)]",
      },
      javascript: {
        output: "for (let n = 0; n < 10000; n++) console.log(n)",
        disk: "for (let n = 0; n < 30; n++) require('fs').writeFileSync(`${n}`, 'x'.repeat(1e5))",
        memory: "var held = Array.from({ length: 100 }, () => new Uint8Array(1 << 20))",
      },
    };
    // Python's bridge passes the cap on memory, and `isolation` says so.
    const outside = await small.python("import js; js.ArrayBuffer.new(100 << 20).byteLength >> 20");
    has(outside, { text: "100" });
    has(outside.isolation, { backend: "browser", memory_limit: false, cpu_limit: false });
    has((await small.javascript("1")).isolation, { memory_limit: true, seccomp: false });

    const lines = Array.from({ length: 10000 }, (_, n) => `${n}\n`).join("");
    for (const [language, { output, disk, memory }] of Object.entries(programs)) {
      has(await large[language](output), { stdout: lines, stdout_dropped: 0, stdout_tail: "" });
      has(await small[language](output), {
        status: "success",
        stdout: lines.slice(0, 10),
        stdout_dropped: lines.length - 10,
        stdout_tail: lines.slice(-16384),
      });
      has(await large[language](disk), { status: "success" });
      has(await small[language](disk), exceeded("disk"));
      const fits = await large[language](memory);
      assert.ok(fits.status === "success" && fits.memory_peak_mb > 100, JSON.stringify(fits));
      has(await small[language](memory), { ...exceeded("memory"), state_lost: true });
    }
  },
};

await runChecks(checks);
