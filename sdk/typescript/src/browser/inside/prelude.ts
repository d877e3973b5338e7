/** Runs inside QuickJS, which has only the language itself. It adds the few things of Node's that
 * snippets count on: console, timers, process and the synchronous core of `fs`. */
import type { Ending, StreamName } from "../protocol.js";
import type { Services } from "./javascript.js";

const DEPTH_MAX = 4;
const ITEMS_MAX = 100;
const NEVER_SETTLES = "the code awaits a promise that nothing is left to settle";
const { parse, stringify } = JSON;

type Bridge = (...values: (string | ArrayBuffer)[]) => string | ArrayBuffer;
type Timer = { due: number; every?: number; run(): void };

let bridge: Bridge;
let isScript = false;
/** Set when the code's last statement is done, and final unless timers remain in a script. */
let ending: Ending | undefined;
/** Counts calls, so that a promise of one that timed out cannot end a later one. */
let calls = 0;
let timersMade = 0;
const timers = new Map<number, Timer>();

function call<Name extends keyof Services>(name: Name, ...values: Parameters<Services[Name]>) {
  const encode = (value: unknown) =>
    value instanceof Uint8Array ? value.slice().buffer : stringify(value);
  const answer = bridge(...[name, ...values].map(encode));
  const value = typeof answer === "string" ? parse(answer) : new Uint8Array(answer);
  return value as ReturnType<Services[Name]>;
}

function inspectObject(value: object, parents: object[]): string {
  const inner = (each: unknown) => inspect(each, [...parents, value]);
  const some = <T>(all: T[], show: (each: T) => string, [open, close] = "{}") => {
    const shown = all.slice(0, ITEMS_MAX).map(show);
    if (all.length > ITEMS_MAX) shown.push(`... ${all.length - ITEMS_MAX} more items`);
    return shown.length > 0 ? `${open} ${shown.join(", ")} ${close}` : `${open}${close}`;
  };
  const kind = value.constructor?.name ?? "Object";
  if (Array.isArray(value)) return some(value, inner, "[]");
  if (value instanceof Set) return `Set(${value.size}) ${some([...value], inner)}`;
  if (value instanceof Map) {
    return `Map(${value.size}) ${some([...value], (pair) => pair.map(inner).join(" => "))}`;
  }
  if (ArrayBuffer.isView(value) && "length" in value) {
    return `${kind}(${value.length}) ${some([...(value as Uint8Array)], inner, "[]")}`;
  }
  const member = ([key, each]: [string, unknown]) =>
    `${/^[A-Za-z_$][\w$]*$/.test(key) ? key : inspect(key)}: ${inner(each)}`;
  return (kind === "Object" ? "" : `${kind} `) + some(Object.entries(value), member);
}

/** Much as Node shows a value, but on one line. */
function inspect(value: unknown, parents: object[] = []): string {
  if (typeof value === "string") return `'${stringify(value).slice(1, -1).replaceAll("'", "\\'")}'`;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[Function: ${value.name || "(anonymous)"}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error || value instanceof RegExp) return String(value);
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  if (parents.includes(value)) return "[Circular]";
  return parents.length > DEPTH_MAX ? "[Object]" : inspectObject(value, parents);
}

function format(values: unknown[]): string {
  const plain = (value: unknown) => (typeof value === "string" ? value : inspect(value));
  const [first, ...rest] = values;
  if (typeof first !== "string" || rest.length === 0) return values.map(plain).join(" ");
  const filled = first.replace(/%[sdifoO%]/g, (mark) => {
    if (mark === "%%") return "%";
    return rest.length > 0 ? plain(rest.shift()) : mark;
  });
  return [filled, ...rest].map(plain).join(" ");
}

const dataOf = (data: unknown) => (data instanceof Uint8Array ? data : String(data));

function fileError(code: string, text: string, path: unknown): Error {
  return Object.assign(new Error(`${code}: ${text}, '${path}'`), { code });
}

function resolve(path: string): string {
  const parts: string[] = [];
  for (const part of (path.startsWith("/") ? path : `/workspace/${path}`).split("/")) {
    if (part === "..") parts.pop();
    else if (part !== "" && part !== ".") parts.push(part);
  }
  if (parts.shift() !== "workspace") throw fileError("EACCES", "not in /workspace", path);
  return parts.join("/");
}

function namesIn(path: string): string[] {
  const prefix = `${resolve(path)}/`.replace(/^\//, "");
  const beneath = call("listFiles").filter((file) => file.startsWith(prefix));
  return [...new Set(beneath.map((file) => file.slice(prefix.length).split("/")[0]!))].sort();
}

const fs = {
  readFileSync(path: string | 0, options?: string | { encoding?: string }) {
    const encoding = typeof options === "string" ? options : options?.encoding;
    if (encoding && !/^utf-?8$/i.test(encoding)) throw new Error("the only encoding is utf8");
    const isStdin = path === 0 || path === "/dev/stdin";
    const data = call("readFile", isStdin ? 0 : resolve(path), Boolean(encoding));
    if (data == null) throw fileError("ENOENT", "no such file", path);
    if (typeof data === "string") return data;
    // As with a Buffer, on which `readFileSync(path).toString()` counts.
    return Object.assign(data, { toString: () => call("decode", data) });
  },
  writeFileSync: (path: string, data: unknown) =>
    void call("writeFile", resolve(path), dataOf(data), false),
  appendFileSync: (path: string, data: unknown) =>
    void call("writeFile", resolve(path), dataOf(data), true),
  unlinkSync(path: string) {
    if (!call("deleteFile", resolve(path))) throw fileError("ENOENT", "no such file", path);
  },
  existsSync: (path: string) =>
    call("listFiles").includes(resolve(path)) || namesIn(path).length > 0,
  readdirSync: namesIn,
  /** Writing a file makes its folders. */
  mkdirSync: (path: string) => void resolve(path),
};

function require(name: string): unknown {
  if (name === "fs" || name === "node:fs") return fs;
  throw new Error(`Cannot find module '${name}': in a browser there is only 'fs'`);
}

class Exit {
  constructor(readonly code: number) {}
}

const writer = (stream: StreamName) => ({
  write: (data: unknown) => (call("write", stream, dataOf(data)), true),
});
const process = {
  argv: [] as string[],
  env: {},
  exitCode: 0,
  stdout: writer("stdout"),
  stderr: writer("stderr"),
  cwd: () => "/workspace",
  exit(code?: number) {
    throw new Exit(code ?? process.exitCode);
  },
};

function addTimer(repeats: boolean) {
  return (callback: (...values: unknown[]) => void, ms = 0, ...values: unknown[]) => {
    const delay = Math.max(Number(ms) || 0, 1);
    const every = repeats ? delay : undefined;
    timers.set(++timersMade, { due: Date.now() + delay, every, run: () => callback(...values) });
    return timersMade;
  };
}

export function install(given: Bridge): void {
  bridge = given;
  const printer =
    (stream: StreamName) =>
    (...values: unknown[]) =>
      void call("write", stream, `${format(values)}\n`);
  const [log, error] = [printer("stdout"), printer("stderr")];
  const clear = (id: number) => void timers.delete(id);
  Object.assign(globalThis, {
    console: { log, info: log, debug: log, error, warn: error },
    display: (value: unknown) => void call("display", inspect(value), false),
    process,
    require,
    setTimeout: addTimer(false),
    setInterval: addTimer(true),
    clearTimeout: clear,
    clearInterval: clear,
    queueMicrotask: (callback: () => void) => void Promise.resolve().then(callback).catch(fail),
  });
}

export function prepare(json: string): void {
  const { name, args, env, ...rest } = parse(json);
  isScript = rest.isScript;
  Object.assign(process, { argv: ["quickjs", name, ...args], env, exitCode: 0 });
  ending = undefined;
  calls++;
}

export function fail(thrown: unknown): void {
  timers.clear();
  if (thrown instanceof Exit) {
    process.exitCode = thrown.code;
    ending = { exit_code: 0, error: null };
    return;
  }
  const isError = thrown instanceof Error;
  const [name, message] = isError ? [thrown.name, thrown.message] : ["Error", inspect(thrown)];
  const frames = isError
    ? String(thrown.stack ?? "").replace(/.*(<hutch>|\(native\)).*\n/g, "")
    : "";
  const error = {
    name: `${name}` || "Error",
    message: `${message}`,
    traceback: `${name}: ${message}\n${frames}`,
  };
  ending = { exit_code: 1, error };
}

/** A last value that is a promise is awaited in a script too, or `main()` could fail unseen. */
export function follow(started: Promise<{ value: unknown }>): void {
  const own = calls;
  started
    .then(({ value }) => value)
    .then((value) => {
      if (own !== calls) return;
      if (!isScript && value !== undefined) call("display", inspect(value), true);
      ending ??= { exit_code: 0, error: null };
    })
    .catch((thrown) => own === calls && fail(thrown));
}

/** Runs a timer that is due. Gives how many milliseconds to wait, or -1 if the call has ended. */
export function step(): number {
  if (!ending && timers.size === 0) fail(new Error(NEVER_SETTLES));
  if (ending && !(isScript && timers.size > 0)) return -1;
  const [id, timer] = [...timers].reduce((a, b) => (b[1].due < a[1].due ? b : a));
  const wait = timer.due - Date.now();
  if (wait > 0) return wait;
  if (timer.every) timer.due = Date.now() + timer.every;
  else timers.delete(id);
  try {
    timer.run();
  } catch (thrown) {
    fail(thrown);
  }
  return 0;
}

/** In parts, since the worker parses no objects that come from here. */
export function endingPart(key: "exit_code" | "name" | "message" | "traceback"): string | number {
  if (key === "exit_code") return ending?.exit_code || process.exitCode & 0xff;
  return ending?.error?.[key] ?? "";
}
