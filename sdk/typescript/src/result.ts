import { fromBase64, fromText } from "./bytes.js";
import { RunError } from "./errors.js";
import type { ChangeSummary, RunFile } from "./types.js";

/** @internal */
export interface RawResult {
  files: { path: string; size: number; base64?: string | null }[];
}

/** @internal */
export function exactBytes(text: string, base64?: string | null): Uint8Array {
  return base64 ? fromBase64(base64) : fromText(text);
}

/** How a run ended. It has every member of the server's answer. */
export class Result {
  declare readonly type: "result";
  declare readonly id: string;
  declare readonly status: string;
  declare readonly limit: string | null;
  declare readonly phase: "compile" | "run";
  declare readonly exit_code: number;
  declare readonly signal: number | null;
  declare readonly stdout: string;
  declare readonly stderr: string;
  declare readonly stdout_dropped: number;
  declare readonly stderr_dropped: number;
  /** The last 16 KiB, if any output was dropped; otherwise empty. */
  declare readonly stdout_tail: string;
  declare readonly stderr_tail: string;
  declare readonly stdout_base64?: string | null;
  declare readonly stderr_base64?: string | null;
  declare readonly duration_ms: number;
  declare readonly cpu_ms: number;
  declare readonly memory_peak_mb: number;
  declare readonly files: RunFile[];
  /** Files that were in the workspace before the run, and are gone. */
  declare readonly deleted: string[];
  /** What a one-shot run changed in its project. */
  declare readonly changes: ChangeSummary | null;
  declare readonly results: Record<string, unknown>[];
  declare readonly main_result?: number | null;
  declare readonly error: { name: string; message: string; traceback: string } | null;
  declare readonly state_lost: boolean;
  declare readonly denials: { kind: string; target: string }[];
  declare readonly hint: string | null;
  declare readonly isolation: Record<string, unknown> | null;

  /** @internal */
  constructor(raw: RawResult) {
    const files = raw.files.map(({ base64, ...file }) =>
      base64 == null ? file : { ...file, data: fromBase64(base64) },
    );
    // Defined, not assigned: a later server may add a member that a getter below has.
    const members = Object.getOwnPropertyDescriptors({ ...raw, files, type: "result" });
    Object.defineProperties(this, members);
  }

  get ok(): boolean {
    return this.status === "success";
  }

  /** The value of the last expression, in a long-lived sandbox. */
  get text(): string | null {
    const text = this.results[this.main_result ?? -1]?.["text/plain"];
    return typeof text === "string" ? text : null;
  }

  /** Each plot, as a PNG. */
  get images(): Uint8Array[] {
    return this.results.flatMap(({ "image/png": png }) =>
      typeof png === "string" ? [fromBase64(png)] : [],
    );
  }

  get stdout_bytes(): Uint8Array {
    return exactBytes(this.stdout, this.stdout_base64);
  }

  get stderr_bytes(): Uint8Array {
    return exactBytes(this.stderr, this.stderr_base64);
  }

  /** Returns itself if the run succeeded, and throws RunError otherwise. */
  check(): this {
    if (!this.ok) throw new RunError(this);
    return this;
  }
}
