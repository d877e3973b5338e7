import type { Readable } from "node:stream";

import { type Call, send, sendForBytes } from "./http.js";
import { type RawResult, Result } from "./result.js";
import { runEvents } from "./runs.js";
import type { Server } from "./server.js";
import type { Data, Output, ProcessOutput, TerminalSize } from "./types.js";

const WAIT_MAX_S = 86400;

/** @internal */
export interface RawProcess {
  id: string;
  pid: number | null;
  command: string[];
  result: RawResult | null;
}

/** A background process. It ends with its sandbox, and has no timeout unless given one. */
export class Process {
  readonly id: string;
  readonly pid: number | null;
  readonly command: string[];
  readonly #server: Server;
  readonly #path: string;

  /** @internal */
  constructor(server: Server, sandboxPath: string, { id, pid, command }: RawProcess) {
    [this.id, this.pid, this.command] = [id, pid, command];
    this.#server = server;
    this.#path = `${sandboxPath}/processes/${encodeURIComponent(id)}`;
  }

  async #post(rest: string, contents: Pick<Call, "json" | "body">): Promise<void> {
    await sendForBytes(this.#server, { method: "POST", path: this.#path + rest, ...contents });
  }

  /** What is kept from `start`, the `next` of an earlier answer. Waits if there is none. */
  output(start = 0, wait_s = 0): Promise<ProcessOutput> {
    const path = `${this.#path}/output?from=${start}&wait=${wait_s}`;
    return send(this.#server, { method: "GET", path });
  }

  /** Yields each Output, then the Result. Stopping early leaves the process running. */
  stream(start = 0): AsyncGenerator<Output | Result> {
    return runEvents(this.#server, { method: "GET", path: `${this.#path}/output?from=${start}` });
  }

  /** Writes to its standard input, and with `close` then ends that. */
  send(data: Data | Readable, { close = false } = {}): Promise<void> {
    return this.#post(`/input?close=${close}`, { body: data });
  }

  signal(signal: number | string): Promise<void> {
    return this.#post("/signal", { json: { signal } });
  }

  resize(size: TerminalSize): Promise<void> {
    return this.#post("/resize", { json: size });
  }

  /** Null if it is still running after `timeout_s`. */
  wait(): Promise<Result>;
  wait(timeout_s: number): Promise<Result | null>;
  async wait(timeout_s?: number): Promise<Result | null> {
    const call = { method: "GET", path: `${this.#path}?wait=${timeout_s ?? WAIT_MAX_S}` };
    const { result } = await send<RawProcess>(this.#server, call);
    if (result) return new Result(result);
    return timeout_s === undefined ? this.wait() : null;
  }

  /** Ends it, with all that it started. */
  async kill(): Promise<Result> {
    const call = { method: "DELETE", path: this.#path };
    return new Result((await send<{ result: RawResult }>(this.#server, call)).result);
  }
}
