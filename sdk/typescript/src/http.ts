/** Carries calls. Each has a connection of its own and is never repeated, so no code runs twice, and
 * closing the connection is what cancels a run. fetch() cannot reach a Unix socket. */
import http from "node:http";
import https from "node:https";
import type { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";

import * as errors from "./errors.js";
import type { Endpoint, Server } from "./server.js";
import type { Data } from "./types.js";

export interface Call {
  method: string;
  path: string;
  json?: unknown;
  body?: Data | Readable;
  accept?: string;
  /** The only media type that the answer may have, and what it means if it has another. */
  expect?: [string, string];
  signal?: AbortSignal;
  /** Hears the headers of a good answer before its body comes. */
  onHeaders?: (headers: http.IncomingHttpHeaders) => void;
}

const ERRORS: Record<string, typeof errors.RequestError> = {
  400: errors.BadRequestError,
  401: errors.AuthenticationError,
  403: errors.ForbiddenError,
  404: errors.NotFoundError,
  413: errors.BadRequestError,
  429: errors.OverloadedError,
  sandbox_not_found: errors.SandboxGoneError,
};

export function parseJson<T>(body: string): T {
  try {
    return JSON.parse(body) as T;
  } catch (cause) {
    const start = JSON.stringify(body.slice(0, 200));
    throw new errors.UnreachableError(`that is not hutch's answer: ${start}`, { cause });
  }
}

async function refusal(response: http.IncomingMessage): Promise<errors.RequestError> {
  const [status, body] = [response.statusCode ?? 0, await text(response)];
  let answer: { code?: string; detail?: string } | null;
  try {
    answer = parseJson(body);
  } catch {
    answer = null;
  }
  const code = answer?.code ?? "unknown";
  const detail = answer?.detail ?? `HTTP ${status}: ${body.slice(0, 200)}`;
  const Kind = ERRORS[code] ?? ERRORS[status] ?? errors.RequestError;
  return new Kind(status, code, detail, Number(response.headers["retry-after"]) || null);
}

function begin({ base, socketPath, token }: Endpoint, call: Call): http.ClientRequest {
  const headers: http.OutgoingHttpHeaders = { accept: call.accept ?? "application/json" };
  if (token) headers.authorization = `Bearer ${token}`;
  if (call.json !== undefined) headers["content-type"] = "application/json";
  if (call.body !== undefined) headers["content-type"] = "application/octet-stream";
  const request = (base.protocol === "https:" ? https : http).request(base, {
    method: call.method,
    path: base.pathname.replace(/\/$/, "") + call.path,
    headers,
    socketPath,
    signal: call.signal,
    agent: false,
  });
  const body = call.json === undefined ? call.body : JSON.stringify(call.json);
  if (typeof body === "object" && "pipe" in body) {
    body.on("error", (error) => request.destroy(error)).pipe(request);
  } else {
    request.end(body);
  }
  return request;
}

/** The body of the answer, as it arrives. */
export async function* pieces(server: Server, call: Call): AsyncGenerator<Buffer> {
  const endpoint = await server.endpoint();
  const request = begin(endpoint, call);
  request.setTimeout(server.readTimeoutMs, () => request.destroy(new Error("timed out")));
  try {
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      request.on("response", resolve).on("error", reject);
    });
    if ((response.statusCode ?? 0) >= 300) throw await refusal(response);
    if (call.expect && !response.headers["content-type"]?.startsWith(call.expect[0])) {
      throw new errors.HutchError(call.expect[1]);
    }
    call.onHeaders?.(response.headers);
    yield* response;
  } catch (cause) {
    call.signal?.throwIfAborted();
    if (cause instanceof errors.HutchError) throw cause;
    const why = (cause as Error).message || (cause as NodeJS.ErrnoException).code;
    throw new errors.UnreachableError(`no answer from ${endpoint.name}: ${why}`, { cause });
  } finally {
    request.destroy();
  }
}

export async function sendForBytes(server: Server, call: Call): Promise<Buffer> {
  return buffer(pieces(server, call));
}

export async function send<T>(server: Server, call: Call): Promise<T> {
  return parseJson((await sendForBytes(server, call)).toString());
}
