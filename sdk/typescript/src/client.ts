import { type Changes, changesOf } from "./changes.js";
import { send, sendForBytes } from "./http.js";
import type { Result } from "./result.js";
import { runCall, runEvents, runWhole } from "./runs.js";
import { Server } from "./server.js";
import type { ClientOptions, Output, Program, RunOptions, SandboxInfo, Snapshot } from "./types.js";

export class Client {
  /** @internal */
  readonly server: Server;

  constructor(options: ClientOptions = {}) {
    this.server = new Server(options);
  }

  /** Runs code (a string) or a command (a list) in a fresh sandbox. */
  run(program: Program, options: RunOptions = {}): Promise<Result> {
    const [server, rest] = this.server.choose(options);
    return runWhole(server, runCall("/v1/run", program, rest));
  }

  /** Yields each Output as it is written, then the Result. Stopping early cancels the run. */
  stream(program: Program, options: RunOptions = {}): AsyncGenerator<Output | Result> {
    const [server, rest] = this.server.choose(options);
    return runEvents(server, runCall("/v1/run", program, rest));
  }

  async sandboxes(): Promise<SandboxInfo[]> {
    const call = { method: "GET", path: "/v1/sandboxes" };
    const lists = [this.server, ...this.server.others()].map((server) =>
      send<{ sandboxes: SandboxInfo[] }>(server, call),
    );
    return (await Promise.all(lists)).flatMap((list) => list.sandboxes);
  }

  async snapshots(): Promise<Snapshot[]> {
    const call = { method: "GET", path: "/v1/snapshots" };
    return (await send<{ snapshots: Snapshot[] }>(this.server, call)).snapshots;
  }

  /** By its id or name. */
  async deleteSnapshot(snapshot: string): Promise<void> {
    const path = `/v1/snapshots/${encodeURIComponent(snapshot)}`;
    await sendForBytes(this.server, { method: "DELETE", path });
  }

  /** The changes that a sandbox or a run left: `id` is its own, or `result.changes.id`. */
  changes(id: string): Promise<Changes> {
    return changesOf(this.server, id);
  }

  /** Stops the server that `serve` started. */
  close(): Promise<void> {
    return this.server.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Runs code (a string) or a command (a list) in a fresh sandbox. */
export function run(program: Program, options?: RunOptions): Promise<Result> {
  return new Client().run(program, options);
}

/** Yields each Output as it is written, then the Result. Stopping early cancels the run. */
export function stream(program: Program, options?: RunOptions): AsyncGenerator<Output | Result> {
  return new Client().stream(program, options);
}
