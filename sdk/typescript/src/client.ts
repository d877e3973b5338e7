import { type BatchOptions, type InputsOptions, type Job, runAll, runEach } from "./batches.js";
import { type Changes, changesOf } from "./changes.js";
import { send, sendForBytes } from "./http.js";
import type { Result } from "./result.js";
import { runCall, runEvents, runWhole } from "./runs.js";
import { Server } from "./server.js";
import type {
  ClientOptions,
  Data,
  Output,
  Program,
  RunOptions,
  SandboxInfo,
  Snapshot,
} from "./types.js";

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

  /** Runs each in a fresh sandbox, and gives the results in order. */
  runMany(programs: Iterable<Job>, options: BatchOptions = {}): Promise<Result[]> {
    return runAll(this.run.bind(this), programs, options);
  }

  /** Compiles once, and runs in a fresh sandbox for each standard input. If it does not compile,
   * that is the result for each. */
  runInputs(program: Program, inputs: Iterable<Data>, options?: InputsOptions): Promise<Result[]> {
    return runEach(this.run.bind(this), program, inputs, options ?? {});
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

/** See Client.runMany. */
export function runMany(programs: Iterable<Job>, options?: BatchOptions): Promise<Result[]> {
  return new Client().runMany(programs, options);
}

/** See Client.runInputs. */
export function runInputs(
  program: Program,
  inputs: Iterable<Data>,
  options?: InputsOptions,
): Promise<Result[]> {
  return new Client().runInputs(program, inputs, options);
}
