// An application that serves hutch/browser, and a way to run checks against it in one Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";

import { withPage } from "../support/browser.mjs";

const TYPES = { ".html": "text/html", ".js": "text/javascript" };

/** A server on loopback, with its `url`. `answer(path, request)` gives a body, or throws. */
export async function serve(answer, headersOf = () => ({})) {
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, "http://x").pathname.replace(/\/$/, "/index.html");
    try {
      const body = await answer(path, request);
      const type = TYPES[extname(path)] ?? "text/plain";
      response.writeHead(200, { "Content-Type": type, ...headersOf(path) }).end(body);
    } catch {
      response.writeHead(404).end();
    }
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  server.on("connection", (socket) => socket.unref());
  return Object.assign(server, { url: `http://127.0.0.1:${server.address().port}` });
}

/** An edit of one served file, which must still have the text that it replaces. */
export const replacing = (from, to) => (text) => {
  assert.ok(text.search(from) >= 0, `nothing matches ${from}`);
  return text.replace(from, to);
};

/**
 * Runs `checks`, an object of async functions of `{ page, site }`, and prints what each threw, or
 * null. The page has `hutch`. `variants` names more folders of assets: /NAME/ is /hutch/ with some
 * files edited, for controls. The arguments are the project that has hutch, and a pattern of names.
 */
export async function runChecks(checks, { variants = {}, pages = {}, headersOf } = {}) {
  const [project, only = ""] = process.argv.slice(2);
  const site = await serve(async (path, request) => {
    const [, top, ...rest] = path.split("/");
    if (top === "lib") return readFile(join(project, "node_modules/hutch/dist", ...rest));
    if (top in pages) return pages[top](request);
    if (top.endsWith(".html")) return "<!doctype html><title>application</title>";
    assert.ok(top === "hutch" || top in variants);
    const body = await readFile(join(project, "public/hutch", ...rest));
    return variants[top]?.[rest.at(-1)]?.(String(body)) ?? body;
  }, headersOf);
  const failures = {};
  await withPage(async (page) => {
    for (const [name, check] of Object.entries(checks).filter(([name]) => name.match(only))) {
      const began = Date.now();
      await open(page, site.url);
      failures[name] = await check({ page, site }).then(
        () => null,
        (error) => error.stack,
      );
      console.error(`${name}: ${Date.now() - began} ms`);
    }
  });
  console.log(JSON.stringify(failures));
}

export async function open(page, url) {
  await page.goto(url);
  await page.evaluate(async () => void (window.hutch = await import("/lib/browser/index.js")));
}

/** A Sandbox in the page. Results come as plain objects with `text`, errors as `{ thrown }`. */
export async function sandboxIn(page, options) {
  const box = await page.evaluateHandle((options) => window.hutch.Sandbox.create(options), options);
  const call = (method, ...values) => box.evaluate(callInPage, [method, values]);
  return {
    handle: box,
    call,
    python: (code, options) => call("run", code, options),
    javascript: (code, options) => call("run", code, { language: "javascript", ...options }),
  };
}

export async function runIn(page, ...values) {
  return (await page.evaluateHandle("window.hutch")).evaluate(callInPage, ["run", values]);
}

async function callInPage(target, [method, values]) {
  try {
    const answer = await target[method](...values);
    return answer instanceof window.hutch.Result ? { ...answer, text: answer.text } : answer;
  } catch (error) {
    return { thrown: `${error.constructor.name}: ${error.message}` };
  }
}

/** Each member of `expected` is equal to that of `actual` or, if it is a pattern, matches it. */
export function has(actual, expected) {
  const all = `in ${JSON.stringify(actual)?.slice(0, 1500)}`;
  for (const [key, value] of Object.entries(expected)) {
    if (value instanceof RegExp) assert.match(`${actual[key]}`, value, `${key}: ${value} ${all}`);
    else assert.deepEqual(actual[key], value, `${key}: ${JSON.stringify(value)} ${all}`);
  }
}
