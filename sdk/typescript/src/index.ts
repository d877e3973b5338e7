/// <reference lib="esnext.disposable" preserve="true" />
/** Runs untrusted code in a sandbox: `console.log((await run("print(6 * 7)")).stdout)`. */
export type { BatchOptions, InputsOptions, Job } from "./batches.js";
export type { Changes } from "./changes.js";
export { Client, run, runInputs, runMany, stream } from "./client.js";
export * from "./errors.js";
export { Process } from "./process.js";
export { Result } from "./result.js";
export { Sandbox, type SandboxOptions } from "./sandbox.js";
export type * from "./types.js";
