import type { Result } from "../result.js";
import type { Data, Entry, Output } from "../types.js";
import { Exchange, newId, type OnOutput } from "./call.js";
import { abortable, Frame } from "./frame.js";
import {
  bytesOf,
  type Language,
  type Limits,
  readRunOptions,
  readSandboxOptions,
  type Request,
  type RunOptions,
  type SandboxOptions,
} from "./options.js";
import { MB } from "./protocol.js";
import { gone } from "./refusals.js";
import { Workspace } from "./workspace.js";

/** A long-lived sandbox. Variables and files last until it is closed or the page goes. Its methods
 * take turns. A path is relative to /workspace. */
export class Sandbox {
  readonly id = newId();
  readonly #limits: Limits;
  readonly #assets: URL;
  readonly #isForScript: boolean;
  readonly #workspace: Workspace;
  /** One that has closed stays until a result has told of its loss. */
  readonly #frames = new Map<Language, Frame>();
  readonly #closing = new AbortController();
  #lastTurn: Promise<unknown> = Promise.resolve();

  private constructor(options: SandboxOptions, isForScript: boolean) {
    ({ limits: this.#limits, assets: this.#assets } = readSandboxOptions(options));
    this.#isForScript = isForScript;
    this.#workspace = new Workspace(this.#limits.disk_mb * MB);
  }

  /** A language's interpreter starts at the first call that needs it. */
  static async create(options: SandboxOptions = {}): Promise<Sandbox> {
    return new Sandbox(options, false);
  }

  /** @internal */
  static forScript(options: SandboxOptions): Sandbox {
    return new Sandbox(options, true);
  }

  run(code: string, options: RunOptions = {}): Promise<Result> {
    return this.#run(code, options);
  }

  /** Yields each Output as it is written, then the Result. Stopping early cancels the run. */
  async *stream(code: string, options: RunOptions = {}): AsyncGenerator<Output | Result> {
    const stop = new AbortController();
    const signal = AbortSignal.any([stop.signal, options.signal ?? stop.signal]);
    const events = new ReadableStream<Output | Result>({
      start: async (queue) => {
        queue.enqueue(await this.#run(code, { ...options, signal }, (each) => queue.enqueue(each)));
        queue.close();
      },
    }).getReader();
    try {
      for (let next = await events.read(); !next.done; next = await events.read()) yield next.value;
    } finally {
      stop.abort();
    }
  }

  /** Makes the file, and its folders as needed. */
  async write(path: string, data: Data): Promise<Entry> {
    const bytes = bytesOf(data, path);
    return this.#inTurn(() => this.#workspace.write(path, bytes));
  }

  read(path: string): Promise<Uint8Array> {
    return this.#inTurn(() => this.#workspace.read(path));
  }

  listFiles(path = "", depth = 1): Promise<Entry[]> {
    return this.#inTurn(() => this.#workspace.list(path, depth));
  }

  remove(path: string): Promise<void> {
    return this.#inTurn(() => this.#workspace.remove(path));
  }

  /** Ends the sandbox and all in it. */
  async close(): Promise<void> {
    this.#closing.abort(gone());
    for (const frame of this.#frames.values()) frame.close();
    this.#frames.clear();
    this.#workspace.remove("");
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #inTurn<T>(work: () => T | Promise<T>, signal = this.#closing.signal): Promise<T> {
    const turn = this.#lastTurn.then(() => {
      signal.throwIfAborted();
      return work();
    });
    this.#lastTurn = turn.catch(() => {});
    return abortable(turn, signal);
  }

  async #run(code: string, options: RunOptions, onOutput?: OnOutput): Promise<Result> {
    const request = readRunOptions(code, options, this.#limits);
    const closing = this.#closing.signal;
    const signal = AbortSignal.any([closing, request.signal ?? closing]);
    return this.#inTurn(() => this.#call(request, signal, onOutput), signal);
  }

  async #call(request: Request, signal: AbortSignal, onOutput?: OnOutput): Promise<Result> {
    const { language } = request;
    this.#workspace.change(request.files);
    let frame = this.#frames.get(language);
    const wasLost = frame?.isOpen === false;
    if (!frame?.isOpen) {
      frame = new Frame();
      await frame.open(language, this.#assets, this.#limits, signal);
      this.#frames.set(language, frame);
    }
    const exchange = new Exchange(frame, this.#workspace, request, onOutput);
    const result = await exchange.run(this.#isForScript, wasLost, signal);
    if (!frame.isOpen) this.#frames.delete(language);
    return result;
  }
}

type ScriptOptions = RunOptions & SandboxOptions;

/** Runs code in a fresh sandbox. */
export async function run(code: string, options: ScriptOptions = {}): Promise<Result> {
  const { assets, policy, ...rest } = options;
  const box = Sandbox.forScript({ assets, policy });
  try {
    return await box.run(code, rest);
  } finally {
    await box.close();
  }
}

/** Yields each Output as it is written, then the Result. Stopping early cancels the run. */
export async function* stream(
  code: string,
  options: ScriptOptions = {},
): AsyncGenerator<Output | Result> {
  const { assets, policy, ...rest } = options;
  const box = Sandbox.forScript({ assets, policy });
  try {
    yield* box.stream(code, rest);
  } finally {
    await box.close();
  }
}
