/** What the page and a worker say to each other. The files of inside/ are loaded from blobs, where
 * relative imports do not work, so they take only types from here, and the bounds in `Start`. */
import type { AssetName, Language } from "./assets.js";

export const MB = 1 << 20;

export const BOUNDS = {
  /** Characters in the JSON of one reply. */
  json: 16 * MB,
  files: 10_000,
  results: 100,
  /** Characters in all of a call's results, and in each part of its error. */
  resultsText: 8 * MB,
  errorText: 1 << 16,
  tailBytes: 1 << 14,
  /** A call's output is sent in `burst` pieces, and then in one more for each `intervalMs`. */
  burst: 200,
  intervalMs: 20,
};

export interface Start {
  language: Language;
  assets: Record<AssetName, Blob>;
  memoryBytes: number;
  diskBytes: number;
  bounds: typeof BOUNDS;
}

export interface Call {
  code: string;
  /** Which call to its interpreter this is; null if it is a script, which gets one to itself. */
  count: number | null;
  args: readonly string[];
  env: Record<string, string>;
  stdin: Uint8Array;
  timeoutMs: number;
  outputBytes: number;
  /** What has changed in the workspace since this worker last saw it. */
  written: Map<string, Uint8Array>;
  deleted: string[];
}

/** How the code ended, in the words of the interpreter. */
export interface Ending {
  exit_code: number;
  error: { name: string; message: string; traceback: string } | null;
}

export type StreamName = "stdout" | "stderr";
export type Bundle = Record<string, string>;

/** Its bytes are `size` of output, then the stream's tail if any has been dropped. */
export interface OutputReply {
  type: "output";
  stream: StreamName;
  size: number;
  /** So far in this call. */
  dropped: number;
}

/** Its bytes are the contents of `files`, one after another. */
export interface DoneReply extends Ending {
  type: "done";
  limit: "memory" | "disk" | null;
  /** The interpreter cannot take another call. */
  broken: boolean;
  heap_bytes: number;
  results: Bundle[];
  results_dropped: number;
  main_result: number | null;
  files: { path: string; size: number }[];
  deleted: string[];
}

/** Each travels as `[JSON, ArrayBuffer]`. */
export type Reply =
  | { type: "framed" }
  | { type: "ready" }
  | { type: "failed"; reason: string }
  | OutputReply
  | DoneReply;

/** What inside/worker.ts gives an interpreter. */
export interface Host extends Start {
  load<Module>(name: AssetName): Promise<Module>;
  write(stream: StreamName, bytes: Uint8Array): void;
  /** `json` is a Bundle; `isMain` if it is the value of the last expression. */
  display(json: string, isMain: boolean): void;
  /** Milliseconds until the call must be interrupted. */
  timeLeft(): number;
}

export interface Interpreter {
  run(call: Call): Promise<Ending>;
  heapBytes(): number;
  writeFile(path: string, data: Uint8Array): void;
  deleteFile(path: string): void;
  files(): Iterable<[path: string, data: Uint8Array]>;
}
