// An operator finds a denied run, follows a log and applies a change, while the agent puts markup
// and terminal escapes wherever it can. Prints the names of the files that were decided on.
import assert from "node:assert/strict";

import { withPage } from "../support/browser.mjs";
import { assertFitsWidth, BOB, call, OPERATOR, region, sees, server, signIn } from "./console.mjs";

const project = process.argv[3];
const HOSTILE = "<img src=x onerror=alert(1)><b id=planted>\x1b[2J\u202e";
const AS_SHOWN = String.raw`<img src=x onerror=alert(1)><b id=planted>\x1b[2J\u{202e}`;
const HOSTILE_HOST = "<b id=planted>\x1b.test";
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>';

const DENIED = `# ${HOSTILE}
import socket, struct, sys, urllib.request
print(${JSON.stringify(HOSTILE)}, file=sys.stderr)
urllib.request.urlopen("https://api.test/fine")
name = b"".join(bytes([len(part)]) + part for part in ${JSON.stringify(HOSTILE_HOST)}.encode().split(b"."))
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.connect((open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], 53))
resolver.send(struct.pack(">6H", 1, 256, 1, 0, 0, 0) + name + struct.pack(">B2H", 0, 1, 1))
resolver.recv(512)
socket.gethostbyname("other.test")`;

const SHOWS = `class Shown:
    def __init__(self, bundle): self.bundle = bundle
    def _repr_mimebundle_(self, **options): return self.bundle
for bundle in ${JSON.stringify([
  { "image/png": PIXEL },
  { "image/png": btoa(SVG) },
  { "text/html": HOSTILE, "image/svg+xml": SVG, "text/plain": HOSTILE },
])}:
    display(Shown(bundle))`;

async function assertOnlyText(page) {
  await sees(page, AS_SHOWN);
  assert.equal(
    await page.locator("#planted, main img:not(.plot), main svg:not(.chart)").count(),
    0,
  );
  const text = await page.locator("body").textContent();
  assert(!text.includes("\x1b") && !text.includes("\u202e"));
  await assertFitsWidth(page);
}

async function findDeniedRun(page) {
  await sees(page, "No runs yet");
  await call("POST", "run", { command: ["echo", "harmless"] }, BOB);
  await call("POST", "run", { code: DENIED });
  await sees(page, "echo harmless");
  await sees(page, "2 denials");
  await assertOnlyText(page);

  await page.getByLabel("With denials").check();
  await page.getByText("echo harmless").waitFor({ state: "detached" });
  await sees(page, "2 denials");
  for (const key of ["j", "Enter"]) await page.keyboard.press(key);
  assert.match(await page.getByLabel("Hint").textContent(), /other\.test/);
  await sees(region(page, "Denials"), "Add --allow other.test");
  await sees(region(page, "Denials"), "planted");
  await sees(region(page, "Network"), "GET api.test:443/fine");
  await sees(region(page, "Code"), AS_SHOWN);
  await sees(region(page, "Output"), AS_SHOWN);
  await assertOnlyText(page);
}

async function followLog(page, box) {
  const script = 'echo "first $0"; head -c1 >/dev/null; echo "second $((6 * 7))"';
  await call("POST", `sandboxes/${box}/processes`, { command: ["sh", "-c", script, HOSTILE] });
  await page.keyboard.press("2");
  await page.getByRole("link", { name: box.slice(0, 12) }).click();
  const log = page.getByRole("log");
  await sees(log, `first ${AS_SHOWN}`);
  assert.doesNotMatch(await log.textContent(), /second/);
  await call("POST", `sandboxes/${box}/processes/1/input`, 0);
  await sees(log, "second 42");
  await sees(log, "The process has ended");
  await assertOnlyText(page);

  await page.getByRole("button", { name: "Pause" }).click();
  await page.getByRole("button", { name: "Resume" }).waitFor();
  assert.equal((await call("GET", `sandboxes/${box}`)).state, "paused");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Pause" }).waitFor();
}

async function lookAtPictures(page, box) {
  await call("POST", `sandboxes/${box}/run`, { code: SHOWS });
  await region(page, "Latest runs")
    .getByRole("link", { name: /success.*class Shown/ })
    .click();
  await sees(region(page, "Output"), AS_SHOWN);
  const decode = (images) =>
    Promise.all(
      images.map((image) =>
        image.decode().then(
          () => true,
          () => false,
        ),
      ),
    );
  assert.deepEqual(await page.locator(".plot").evaluateAll(decode), [true, false]);
  await assertOnlyText(page);
}

async function press(page, name, confirmation = name) {
  await page.getByRole("button", { name, exact: true }).click();
  await page.getByRole("dialog").getByRole("button", { name: confirmation }).click();
}

async function applyChanges(page, box) {
  const edit = (script) =>
    call("POST", `sandboxes/${box}/run`, { command: ["sh", "-c", script, HOSTILE] });
  await edit('echo "$0" >"$0"; sed -i s/two/0/ README');
  await page.keyboard.press("3");
  await page.getByRole("link", { name: box.slice(0, 12) }).click();
  await sees(page.locator(".file summary"), AS_SHOWN);
  await sees(page.locator(".plus"), AS_SHOWN);
  await assertOnlyText(page);

  // What the agent does after the diff was shown is not applied unseen.
  await edit("sed -i s/0/2/ README");
  await press(page, "Apply");
  await page.locator(".callout.bad").waitFor();
  await page.getByRole("button", { name: "Refresh" }).click();
  await sees(page.locator(".plus"), /^\+2$/);
  await press(page, "Apply");
  await sees(page.getByRole("status"), "Applied");
}

async function endAndDiscard(page, box) {
  await call("POST", `sandboxes/${box}/run`, { command: ["touch", "unwanted"] });
  await page.goto(`${server}/console#/sandboxes/${box}`);
  await press(page, "End", "End it");
  await sees(page, "No sandboxes");
  await page.goto(`${server}/console#/changes/${box}`);
  await sees(page, "unwanted");
  await press(page, "Discard");
  await sees(page.getByRole("status"), "Discarded");
}

async function lookAsTenant(page) {
  await page.keyboard.press("4");
  await sees(region(page, "What this host enforces"), "seccomp");
  await sees(region(page, "Load and queue by token"), "ann");
  await assertFitsWidth(page);
  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, BOB);
  await page.keyboard.press("1");
  await sees(page, "echo harmless");
  assert.equal(await page.getByRole("listitem").count(), 1);
}

await withPage(
  async (page) => {
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (line) => {
      if (line.type() === "error" && !line.text().includes("Failed to load"))
        faults.push(line.text());
    });
    page.on("request", (request) => {
      const url = request.url();
      if (url.includes("-token") || !(url.startsWith(`${server}/`) || url.startsWith("data:")))
        faults.push(url);
    });
    await signIn(page, OPERATOR);
    await findDeniedRun(page);
    const { id } = await call("POST", "sandboxes", {
      policy: { project },
      metadata: { note: HOSTILE },
      ttl_s: 3600,
    });
    for (const step of [followLog, lookAtPictures, applyChanges, endAndDiscard, lookAsTenant])
      await step(page, id);
    assert.deepEqual(faults, []);
  },
  { viewport: { width: 360, height: 740 } },
);
console.log(JSON.stringify({ applied: HOSTILE, discarded: "unwanted" }));
