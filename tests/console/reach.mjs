// A sandbox serves a page, which the operator opens beside the console. Neither that page, nor
// markup that got into the console's own, can reach the token or the test's listener.
import assert from "node:assert/strict";

import { withPage } from "../support/browser.mjs";
import { call, OPERATOR, region, server, signIn } from "./console.mjs";

const listener = process.argv[3];
const SERVE = `import http.server as h, sys
class Echo(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.send_header("Content-Type", "text/html"); self.end_headers()
        self.wfile.write(f"<h1>theirs</h1><pre>{self.headers}</pre>".encode())
server = h.ThreadingHTTPServer(("", int(sys.argv[1])), Echo)
print("up", flush=True)
server.serve_forever()`;

/** All that a page can read without asking. */
const readAround = () =>
  JSON.stringify([
    { ...sessionStorage },
    { ...localStorage },
    document.cookie,
    document.referrer,
    document.body.textContent,
    location.href,
  ]);

/** Whether the page can do each of these. `target` is a URL to fetch. */
async function tryWhatMarkupWould(target) {
  const works = async (attempt) => {
    try {
      return (await attempt()) !== false;
    } catch {
      return false;
    }
  };
  const add = (tag, attribute, value) => {
    const element = document.createElement(tag);
    element.setAttribute(attribute, value);
    document.body.append(element);
    return element;
  };
  const settled = (element) =>
    new Promise((resolve) => (element.onload = element.onerror = resolve));
  await settled(add("img", "src", target));
  return {
    markup: await works(() => (document.createElement("p").innerHTML = "<b>")),
    handler: await works(() => (add("b", "onclick", "self.ran = true").click(), self.ran === true)),
    fetch: await works(() => fetch(target, { mode: "no-cors" })),
  };
}

async function openTheirPage(page, context, box, index, isPublic) {
  const port = 8000 + index;
  await call("POST", `sandboxes/${box}/processes`, { code: SERVE, args: [String(port)] });
  await call("GET", `sandboxes/${box}/processes/${index}/output?wait=120`);
  const { address } = await call("POST", `sandboxes/${box}/ports`, { port, public: isPublic });
  const opened = context.waitForEvent("page");
  await region(page, "Ports")
    .getByRole("link", { name: `${port}-` })
    .click();
  const theirs = await opened;
  await theirs.getByRole("heading", { name: "theirs" }).waitFor();
  assert.equal(await theirs.evaluate(() => opener), null);
  // The console's own host, on another port, and in the tab that has the token.
  if (!isPublic) return theirs;
  await page.goto(`http://${address}/`);
  return page;
}

async function assertOutOfReach(theirs, context) {
  assert(!(await theirs.evaluate(readAround)).includes(OPERATOR));
  const ask = (url) =>
    fetch(url).then(
      (reply) => reply.status,
      () => "blocked",
    );
  assert.equal(await theirs.evaluate(ask, "/"), 200);
  assert.equal(await theirs.evaluate(ask, `${server}/v1/runs`), "blocked");

  const frame = (url) =>
    new Promise((resolve) =>
      document.body.append(
        Object.assign(document.createElement("iframe"), { src: url, onload: resolve }),
      ),
    );
  for (const url of ["/", `${server}/console`]) await theirs.evaluate(frame, url);
  const [own, ours] = theirs.mainFrame().childFrames();
  assert.equal(await own.locator("h1").textContent(), "theirs");
  assert.equal(await ours.locator(".brand").count(), 0);

  for (const [url, keepsHandle] of [
    ["/", true],
    [`${server}/console`, false],
  ]) {
    const opened = context.waitForEvent("page");
    await theirs.evaluate((to) => void open(to), url);
    const popup = await opened;
    await popup.getByRole("heading").first().waitFor();
    assert.equal(await popup.evaluate(() => opener !== null), keepsHandle);
    await popup.close();
  }
}

await withPage(async (page, context) => {
  const { id } = await call("POST", "sandboxes", { ttl_s: 3600 });
  await signIn(page, OPERATOR);
  assert((await page.evaluate(readAround)).includes(OPERATOR));
  assert.deepEqual(await context.cookies(), []);
  const inConsole = await page.evaluate(tryWhatMarkupWould, `${listener}/console`);
  assert.deepEqual(inConsole, { markup: false, handler: false, fetch: false });

  await page.goto(`${server}/console#/sandboxes/${id}`);
  const theirs = await openTheirPage(page, context, id, 1, false);
  const control = await theirs.evaluate(tryWhatMarkupWould, `${listener}/control`);
  assert.deepEqual(control, { markup: true, handler: true, fetch: true });
  await assertOutOfReach(theirs, context);
  await page.bringToFront();
  await assertOutOfReach(await openTheirPage(page, context, id, 2, true), context);
});
