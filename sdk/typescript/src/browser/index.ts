/// <reference lib="esnext.disposable" preserve="true" />
/** Runs untrusted Python or JavaScript in the browser itself, with no server. */
export * from "../errors.js";
export { Result } from "../result.js";
export type { Data, Entry, Output, RunFile } from "../types.js";
export type { Language, Policy, RunOptions, SandboxOptions } from "./options.js";
export { run, Sandbox, stream } from "./sandbox.js";
