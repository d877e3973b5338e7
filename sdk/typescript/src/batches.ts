/** Many one-shot runs at once. */
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

import { HutchError, OverloadedError } from "./errors.js";
import type { Result } from "./result.js";
import type { Data, Program, RunOptions } from "./types.js";

/** A program, or one with options that replace the shared ones of the same name. */
export type Job = Program | (RunOptions & { program: Program });

export interface BatchOptions extends RunOptions {
  /** How many runs are asked for at once. */
  concurrency?: number;
}

export interface InputsOptions extends BatchOptions {
  /** The compiler's; the other limits on time and output are the program's. By default 30. */
  compile_timeout_s?: number;
}

type Run = (program: Program, options: RunOptions) => Promise<Result>;

const PATIENCE_MS = 60_000;
const COMPILED_FOLDER = ".build/";

/** A run that was refused for lack of room has not run, so it is safe to ask again. */
async function patiently(run: Run, program: Program, options: RunOptions): Promise<Result> {
  for (const firstTry = Date.now(); ; ) {
    try {
      return await run(program, options);
    } catch (error) {
      if (!(error instanceof OverloadedError) || Date.now() - firstTry > PATIENCE_MS) throw error;
      await sleep((error.retry_after_s ?? 1) * 1000, null, { signal: options.signal });
    }
  }
}

export async function runAll(run: Run, jobs: Iterable<Job>, options: BatchOptions) {
  // As many as a server runs at once by default.
  const { concurrency = Math.max(32, 4 * availableParallelism()), ...shared } = options;
  if (typeof jobs === "string") throw new TypeError("`programs` is a list; `run` takes one");
  if (!(concurrency >= 1)) throw new TypeError("`concurrency` must be at least 1");
  const waiting = [...jobs].entries();
  const results: Result[] = [];
  let failed = false;
  async function work() {
    for (const [index, job] of waiting) {
      if (failed) return;
      const { program, ...own } =
        typeof job === "object" && "program" in job ? job : { program: job };
      results[index] = await patiently(run, program, { ...shared, ...own });
    }
  }
  await Promise.all(Array.from({ length: concurrency }, work)).finally(() => (failed = true));
  return results;
}

export async function runEach(
  run: Run,
  program: Program,
  inputs: Iterable<Data>,
  all: InputsOptions,
) {
  if (typeof inputs === "string") throw new TypeError("`inputs` is a list of standard inputs");
  const { compile_timeout_s = 30, concurrency, ...options } = all;
  const jobs = [...inputs].map((stdin) => ({ program, stdin }));
  const compiled = await patiently(run, program, {
    ...options,
    policy: { ...options.policy, cpu_s: undefined, output_bytes: undefined },
    cpu_s: undefined,
    timeout_s: compile_timeout_s,
    phase: "compile",
    return_files: true,
  });
  if (!compiled.ok) return jobs.map(() => compiled);
  const files = { ...options.files };
  for (const { path, data } of compiled.files) {
    if (!path.startsWith(COMPILED_FOLDER)) continue;
    if (!data) throw new HutchError(`the compiled program could not be fetched. ${compiled.hint}`);
    files[path] = { executable: data };
  }
  return runAll(run, jobs, { ...options, concurrency, files, phase: "run" });
}
