/** The options that a browser can honour. Any other is refused by name. */
import type { Data, RunOptions as ServerRunOptions } from "../types.js";
import { ASSETS, type Language } from "./assets.js";
import { MB } from "./protocol.js";
import { invalid, tooLarge } from "./refusals.js";

export type { Language };

export interface Policy {
  timeout_s?: number | null;
  output_bytes?: number;
  env?: Record<string, string>;
  /** Of each interpreter's WebAssembly heap. Fixed when a sandbox is made, as `disk_mb` is. */
  memory_mb?: number;
  disk_mb?: number;
  /** Always holds, since no interpreter here is a copy of another. */
  own_hash_seed?: boolean;
  backend?: "browser";
}

export interface SandboxOptions {
  policy?: Policy;
  /** Where the application serves the folder that `hutch-browser` made. By default /hutch/. */
  assets?: string | URL;
}

const SHARED = ["args", "stdin", "return_files", "timeout_s", "env", "signal"] as const;

export interface RunOptions extends Pick<ServerRunOptions, (typeof SHARED)[number]> {
  language?: Language;
  files?: Record<string, Data>;
  policy?: Policy;
}

/** A policy with every key. */
export type Limits = Required<Policy>;

const DEFAULTS: Limits = {
  timeout_s: 30,
  output_bytes: 1_000_000,
  env: {},
  memory_mb: 512,
  disk_mb: 256,
  own_hash_seed: true,
  backend: "browser",
};
const RANGES = {
  timeout_s: [0.001, 86_400],
  output_bytes: [0, 64 * MB],
  memory_mb: [32, 2048],
  disk_mb: [1, 1024],
} as const;
const CODE_MAX = 16 * MB;
const STRINGS_MAX = MB;

/** Without the members that are undefined, which count as not given. */
function given<T extends object>(object: T, known: readonly string[], name: string): T {
  if (typeof object !== "object" || object === null) throw invalid(`${name} must be an object`);
  const entries = Object.entries(object).filter(([, value]) => value !== undefined);
  for (const [key] of entries) {
    if (known.includes(key)) continue;
    throw invalid(`a browser cannot honour \`${key}\`; ${name} may have ${known.join(", ")}`);
  }
  return Object.fromEntries(entries) as T;
}

function checkStrings(strings: unknown, name: string): void {
  if (!Array.isArray(strings) || strings.some((s) => typeof s !== "string" || s.includes("\0"))) {
    throw invalid(`\`${name}\` must hold strings, with no NUL in them`);
  }
  if (strings.join().length > STRINGS_MAX) throw tooLarge(`\`${name}\` is over 1 MiB`);
}

function checkEnv(env: Record<string, string>): void {
  if (typeof env !== "object" || env === null || Array.isArray(env)) {
    throw invalid("`env` must be an object");
  }
  checkStrings(Object.entries(env).flat(), "env");
  const name = Object.keys(env).find((name) => !/^[^=]+$/.test(name));
  if (name !== undefined) throw invalid(`\`env\` cannot have a variable named "${name}"`);
}

function withPolicy(base: Limits, policy: Policy): Limits {
  const limits = { ...base, ...given(policy, Object.keys(DEFAULTS), "`policy`") };
  for (const [key, [least, most]] of Object.entries(RANGES)) {
    const value = limits[key as keyof typeof RANGES];
    const isTime = key === "timeout_s";
    if (isTime && value === null) continue;
    const isNumber = typeof value === "number" && (isTime || Number.isInteger(value));
    if (isNumber && value >= least && value <= most) continue;
    throw invalid(`\`${key}\` must be a ${isTime ? "" : "whole "}number from ${least} to ${most}`);
  }
  if (limits.backend !== "browser") throw invalid('in a browser, `backend` can only be "browser"');
  checkEnv(limits.env);
  return { ...limits, env: { ...base.env, ...limits.env } };
}

export function readSandboxOptions(options: SandboxOptions): { limits: Limits; assets: URL } {
  const { policy = {}, assets = "/hutch/" } = given(options, ["policy", "assets"], "the options");
  const folder = new URL(String(assets).replace(/\/?$/, "/"), document.baseURI);
  return { limits: withPolicy(DEFAULTS, policy), assets: folder };
}

/** A copy, so that the caller may go on to change its own. */
export function bytesOf(data: Data, name: string): Uint8Array {
  if (typeof data === "string") return new TextEncoder().encode(data);
  if (data instanceof Uint8Array) return new Uint8Array(data);
  throw invalid(`${name} must be a string or a Uint8Array`);
}

function readCode(code: string): string {
  if (typeof code !== "string") throw invalid("a browser cannot run a command: give it code");
  if (code.length > CODE_MAX) throw tooLarge("the code is over 16 MiB");
  return code.replace(/^\uFEFF/, "");
}

function readLimits(base: Limits, { policy = {}, timeout_s, env }: RunOptions): Limits {
  const limits = withPolicy(withPolicy(base, policy), { timeout_s, env });
  for (const key of ["memory_mb", "disk_mb"] as const) {
    if (limits[key] === base[key]) continue;
    throw invalid(`\`${key}\` is fixed when a sandbox is made: give it to Sandbox.create`);
  }
  return limits;
}

export function readRunOptions(code: string, options: RunOptions, base: Limits) {
  const checked = given(options, ["language", "files", "policy", ...SHARED], "the options");
  const { language = "python", args = [], stdin = "", files = {}, return_files, signal } = checked;
  if (!Object.hasOwn(ASSETS, language)) {
    throw invalid(`a browser cannot run the language "${language}": it has python and javascript`);
  }
  checkStrings(args, "args");
  const input = bytesOf(stdin, "`stdin`");
  if (input.length > base.disk_mb * MB) throw tooLarge("`stdin` is larger than `disk_mb`");
  return {
    code: readCode(code),
    limits: readLimits(base, checked),
    language,
    args: [...args],
    stdin: input,
    files: Object.entries(files).map(([path, data]) => [path, bytesOf(data, path)] as const),
    return_files,
    signal,
  };
}

export type Request = ReturnType<typeof readRunOptions>;
