// Calls to /v1. The token goes only in their Authorization header. It is kept in sessionStorage,
// which belongs to one origin and one tab: a cookie would also be sent to this host's other ports,
// where a sandbox's pages may be.
import { fill, find } from "./dom.js";

const TOKEN_KEY = "hutch-token";
const RETRY_MS = 3000;

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export const isRefusal = (error, status) => error instanceof Refusal && error.status === status;

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** Fails with a Refusal, and then keeps nothing. @param {string} token */
export async function signIn(token) {
  await request("GET", "host", {}, { token });
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function signOut() {
  sessionStorage.removeItem(TOKEN_KEY);
  location.reload();
}

/**
 * @param {string} method @param {string} path @param {Query} query
 * @param {{body?: object, signal?: AbortSignal, token?: string | null}} options
 */
export async function request(method, path, query = {}, options = {}) {
  const { body, signal, token = sessionStorage.getItem(TOKEN_KEY) } = options;
  const url = new URL(`v1/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    if (value || value === 0) url.searchParams.set(name, String(value));
  }
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  if (body) headers.set("Content-Type", "application/json");
  // With the page's own referrer policy, Origin would be "null", which the server refuses.
  /** @type {RequestInit} */
  const fixed = { redirect: "error", referrerPolicy: "strict-origin" };
  const response = await fetch(url, {
    ...fixed,
    method,
    headers,
    signal,
    body: JSON.stringify(body),
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  const refusal = await response.json().catch(() => ({ detail: `HTTP ${response.status}` }));
  throw new Refusal(response.status, refusal.detail);
}

/** An operator is shown everyone's. @param {View} view @param {string} path @param {Query} query */
export const get = (view, path, query = {}) =>
  request("GET", path, { all: view.host.operator, ...query }, { signal: view.signal });

/** Leaving the view does not cancel it. @param {View} view @param {string} method @param {string} path @param {object} [body] */
export const send = (view, method, path, body) =>
  request(method, path, { all: view.host.operator }, { body });

/** @param {number} ms */
async function rest(ms) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

/** Says above the view what is wrong, or with null that nothing is. @param {string | null} text */
export function showTrouble(text) {
  fill(find("#trouble"), text);
  find("#trouble").hidden = text === null;
}

/**
 * Calls `step` until it returns false or the view ends, `ms` apart, and not while the tab is hidden.
 * A failure that may pass is shown and tried again; any other is thrown.
 * @param {View} view @param {number} ms @param {() => Promise<boolean | void>} step
 */
export async function repeat({ signal }, ms, step) {
  for (let failing = false; !signal.aborted; await rest(failing ? RETRY_MS : ms)) {
    try {
      const goesOn = (await step()) !== false;
      if (failing) showTrouble(null);
      if (!goesOn) return;
      failing = false;
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal && error.status < 500 && error.status !== 429) throw error;
      const cause =
        error instanceof Refusal
          ? `The server says: ${error.message}`
          : "No answer from the server";
      showTrouble(`${cause}. Trying again.`);
      failing = true;
    }
  }
}
