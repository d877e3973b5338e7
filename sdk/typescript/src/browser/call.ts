/** One call to an interpreter, and its result. The page alone decides `isolation`, how long the
 * call took and whether it timed out; the rest is the code's word, within bounds. */
import { RequestError } from "../errors.js";
import { Result } from "../result.js";
import type { Output, RunFile } from "../types.js";
import { Capture } from "./capture.js";
import { type Frame, Silence } from "./frame.js";
import type { Language, Request } from "./options.js";
import { BOUNDS, type Call, type DoneReply, MB, type Reply } from "./protocol.js";
import { Breach, insist } from "./replies.js";
import { normalPath, type Workspace } from "./workspace.js";

/** How long an interrupted interpreter has to answer, before it is ended. */
const GRACE_MS = 2000;

export type OnOutput = (output: Output) => void;

interface Verdict {
  status: string;
  limit?: string;
  exit_code: number;
  hint?: string;
}

export function newId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(10));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function isolationOf(language: Language): Record<string, unknown> {
  return {
    backend: "browser",
    seccomp: false,
    syscall_denials: false,
    landlock: 0,
    limits: "wasm_heap",
    // Python can allocate outside its heap, through the bridge to JavaScript.
    memory_limit: language === "javascript",
    cpu_limit: false,
    storage: "memory",
    disk_limit: "sampled",
    ids: null,
  };
}

export class Exchange {
  readonly #began = performance.now();
  readonly #timeoutMs: number;
  readonly #output: Record<"stdout" | "stderr", Capture>;
  #replies = 0;
  #done?: DoneReply;
  #files: RunFile[] = [];
  #deleted: string[] = [];
  /** Why the page did not take the call's answer, or its files. */
  #refusal?: Verdict;

  constructor(
    readonly frame: Frame,
    readonly workspace: Workspace,
    readonly request: Request,
    readonly onOutput?: OnOutput,
  ) {
    const { timeout_s, output_bytes: cap } = request.limits;
    this.#timeoutMs = (timeout_s ?? Infinity) * 1000;
    this.#output = { stdout: new Capture("stdout", cap), stderr: new Capture("stderr", cap) };
  }

  /** `wasLost` if this interpreter replaces one whose end no result has told of. */
  async run(isScript: boolean, wasLost: boolean, signal: AbortSignal): Promise<Result> {
    const count = isScript ? null : ++this.frame.calls;
    this.frame.send(this.#call(count));
    try {
      const listener = (reply: Reply, bytes: Uint8Array) => this.#take(reply, bytes);
      await this.frame.listen(listener, this.#timeoutMs + GRACE_MS, signal);
    } catch (error) {
      if (error instanceof Breach) {
        const hint = `The interpreter was ended, because it sent ${error.message}.`;
        this.#refusal = { status: "sandbox_error", exit_code: 125, hint };
      } else if (!(error instanceof Silence)) throw error;
    }
    if (this.#refusal || this.#done?.broken) this.frame.close();
    return this.#result(count, !isScript && (wasLost || !this.frame.isOpen));
  }

  get #elapsedMs(): number {
    return performance.now() - this.#began;
  }

  #call(count: number | null): Call {
    const { code, args, stdin, limits } = this.request;
    const [seen, { files }] = [this.frame.files, this.workspace];
    const changed = [...files].filter(([path, file]) => seen.get(path) !== file);
    return {
      ...{ code, count, args, stdin, env: limits.env },
      timeoutMs: this.#timeoutMs,
      outputBytes: limits.output_bytes,
      written: new Map(changed.map(([path, { data }]) => [path, data])),
      deleted: [...seen.keys()].filter((path) => !files.has(path)),
    };
  }

  #take(reply: Reply, bytes: Uint8Array): boolean {
    // Twice what two streams may send, since the clocks differ.
    const allowed = 4 * (BOUNDS.burst + this.#elapsedMs / BOUNDS.intervalMs);
    insist(++this.#replies <= allowed, "too many messages");
    if (reply.type === "output") {
      const output = this.#output[reply.stream].add(reply, bytes);
      if (reply.size > 0) this.onOutput?.(output);
      return false;
    }
    insist(reply.type !== "failed", "word that it had failed");
    insist(reply.type === "done", "a message out of turn");
    this.#done = reply;
    try {
      this.#keepFiles(reply, bytes);
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      const isFull = error.code === "too_large";
      // The other refusals quote a path, and the code must not get to write in the hint.
      const why = isFull ? error.detail : "one has a path that no file in /workspace can have";
      const hint = `None of this call's changes to files were kept: ${why}.`;
      const cause = isFull ? { status: "resource_exceeded", limit: "disk" } : { status: "error" };
      this.#refusal = { ...cause, exit_code: reply.exit_code || 1, hint };
    }
    return true;
  }

  #keepFiles(reply: DoneReply, bytes: Uint8Array): void {
    const before = this.workspace.files;
    const written = new Map<string, Uint8Array>();
    let at = 0;
    for (const { path, size } of reply.files) {
      written.set(normalPath(path), bytes.slice(at, (at += size)));
    }
    const deleted = [...new Set(reply.deleted)].filter((p) => before.has(p) && !written.has(p));
    this.workspace.change(written, deleted);
    this.frame.files = this.workspace.files;
    this.#deleted = deleted.sort();
    this.#files = [...written.keys()].sort().map((path) => {
      const data = written.get(path)!;
      return { path, size: data.length, ...(this.request.return_files && { data: data.slice() }) };
    });
  }

  #verdict(): Verdict {
    if (this.#refusal) return this.#refusal;
    const { timeout_s, memory_mb, disk_mb } = this.request.limits;
    if (!this.#done || this.#elapsedMs >= this.#timeoutMs) {
      const hint = `The code ran for longer than ${timeout_s} s. Raise policy.timeout_s.`;
      return { status: "timeout", exit_code: 124, hint };
    }
    const { limit, exit_code, results_dropped } = this.#done;
    if (limit) {
      const hint = {
        memory: `The code needed more than ${memory_mb} MB of memory. Raise policy.memory_mb.`,
        disk: `There is room for ${BOUNDS.files} files, of ${disk_mb} MB in all (policy.disk_mb).`,
      }[limit];
      return { status: "resource_exceeded", limit, exit_code: exit_code || 1, hint };
    }
    const status = exit_code === 0 ? "success" : "error";
    if (results_dropped === 0) return { status, exit_code };
    const hint = `${results_dropped} of the results were too many or too large, and were left out.`;
    return { status, exit_code, hint };
  }

  #result(count: number | null, state_lost: boolean): Result {
    const { language, limits } = this.request;
    const done = this.#done;
    const raw = {
      id: newId(),
      ...{ limit: null, hint: null },
      ...this.#verdict(),
      phase: "run",
      signal: null,
      duration_ms: Math.round(this.#elapsedMs * 10) / 10,
      cpu_ms: 0,
      memory_peak_mb: Math.min(Math.ceil((done?.heap_bytes ?? 0) / MB), limits.memory_mb),
      denials: [],
      isolation: isolationOf(language),
      ...this.#output.stdout.members(),
      ...this.#output.stderr.members(),
      files: this.#files,
      deleted: this.#deleted,
      changes: null,
      results: done?.results ?? [],
      main_result: done?.main_result ?? null,
      error: done?.error ?? null,
      state_lost,
      execution_count: count,
    };
    return new Result(raw);
  }
}
