// What the console's browser tests share. Each gets the server's URL as its first argument.
import assert from "node:assert/strict";

export const [server] = process.argv.slice(2);
export const [ANN, BOB, OPERATOR] = ["test-token", "bob-token", "ops-token"];

/** A call to /v1 as an agent would make it. It must succeed. */
export async function call(method, path, body, token = ANN) {
  const headers = { Authorization: `Bearer ${token}`, Connection: "close" };
  const reply = await fetch(`${server}/v1/${path}`, {
    method,
    headers,
    body: JSON.stringify(body),
  });
  const text = await reply.text();
  assert(reply.ok, text);
  return text && JSON.parse(text);
}

export async function signIn(page, token) {
  if (page.url() === "about:blank") await page.goto(`${server}/console`);
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByRole("navigation").waitFor();
}

/** Waits until the text is within `scope`. */
export const sees = (scope, text) => scope.getByText(text).first().waitFor();

export const region = (page, name) => page.getByRole("region", { name, exact: true });

export async function assertFitsWidth(page) {
  const beyond = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert(beyond <= 0, `${page.url()} is ${beyond} px too wide`);
}
