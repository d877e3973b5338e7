/** A run's request, and its answer whole or as events. */
import { resolve } from "node:path";

import { UnreachableError } from "./errors.js";
import { type Call, parseJson, pieces, send } from "./http.js";
import { exactBytes, type RawResult, Result } from "./result.js";
import type { Server } from "./server.js";
import type { Data, Output, Policy, Program, RunOptions } from "./types.js";

export function inWorkspace(path: string): string {
  return path.replace(/^\/workspace(\/|$)/, "");
}

function textOrBase64(data: Data | undefined, textKey: string, base64Key: string): object {
  if (data instanceof Uint8Array) return { [base64Key]: Buffer.from(data).toString("base64") };
  return { [textKey]: data };
}

export function withProject(policy: Policy | undefined, project?: string): Policy | undefined {
  return project === undefined ? policy : { ...policy, project: resolve(project) };
}

export function runCall(path: string, program: Program, options: RunOptions): Call {
  if (options.interpreter !== undefined) {
    throw new TypeError("`interpreter` is fixed when a sandbox is made: give it to Sandbox.create");
  }
  const { stdin, files = {}, policy, project, timeout_s, cpu_s, env, signal, ...rest } = options;
  const json = {
    ...(typeof program === "string" ? { code: program } : { command: program }),
    // The server refuses unknown options, and suggests the nearest.
    ...rest,
    ...textOrBase64(stdin, "stdin", "stdin_base64"),
    files: Object.entries(files).map(([name, data]) => ({
      path: inWorkspace(name),
      ...(typeof data === "object" && "executable" in data
        ? { ...textOrBase64(data.executable, "text", "base64"), executable: true }
        : textOrBase64(data, "text", "base64")),
    })),
    policy: {
      ...withProject(policy, project),
      ...(timeout_s !== undefined && { timeout_s }),
      ...(cpu_s !== undefined && { cpu_s }),
      ...(env && { env }),
    },
  };
  return { method: "POST", path, json, signal };
}

export async function runWhole(server: Server, call: Call): Promise<Result> {
  return new Result(await send<RawResult>(server, call));
}

async function* lines(body: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let partial = "";
  for await (const piece of body) {
    const [first, ...more] = decoder.decode(piece, { stream: true }).split("\n");
    partial += first;
    for (const next of more) {
      yield partial.trimEnd();
      partial = next;
    }
  }
}

export type OnDisplay = (forms: Record<string, unknown>) => void;

export async function* runEvents(
  server: Server,
  call: Call,
  on_display?: OnDisplay,
): AsyncGenerator<Output | Result> {
  let type = "";
  for await (const line of lines(pieces(server, { ...call, accept: "text/event-stream" }))) {
    if (line.startsWith("event: ")) type = line.slice("event: ".length);
    if (!line.startsWith("data: ")) continue;
    const data = line.slice("data: ".length);
    if (type === "result") {
      yield new Result(parseJson(data));
      return;
    }
    if (type === "display") on_display?.(parseJson(data));
    if (type === "stdout" || type === "stderr") {
      const { text, base64 } = parseJson<{ text: string; base64?: string }>(data);
      yield { type, text, data: exactBytes(text, base64) };
    }
  }
  throw new UnreachableError("the server's answer ended before the run's result");
}
