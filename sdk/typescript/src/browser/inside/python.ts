/** Python, by Pyodide. driver.py runs the code; this loads it and minds files and signals. */
import type * as Pyodide from "pyodide";

import type { AssetName } from "../assets.js";
import type { Host, Interpreter, StreamName } from "../protocol.js";

const WORKSPACE = "/workspace";
const SIGINT = 2;
/** Python looks for signals every few instructions, and reading the clock costs more than those. */
const POLLS_PER_LOOK = 32;

/** Not in Pyodide's public interface, which is one reason why its version is pinned. */
interface Internals {
  _api: { on_fatal(error: unknown): void };
  _module: { HEAP8: Int8Array };
}

interface Stat {
  mode: number;
  size: number;
}

/** The part of Emscripten's file system that is used here. */
interface FileSystem {
  ignorePermissions: boolean;
  ErrnoError: new (errno: number) => Error;
  analyzePath(path: string, keepLastLink: true): { exists: boolean };
  lstat(path: string): Stat;
  isDir(mode: number): boolean;
  isFile(mode: number): boolean;
  readdir(path: string): string[];
  mkdirTree(path: string): void;
  rmdir(path: string): void;
  unlink(path: string): void;
  readFile(path: string): Uint8Array;
  writeFile(path: string, data: Uint8Array): void;
  write(
    stream: { node: Stat },
    data: unknown,
    at: number,
    size: number,
    ...more: unknown[]
  ): number;
}

async function loadPyodide(host: Host): Promise<Pyodide.PyodideAPI> {
  const loader = await host.load<typeof Pyodide>("pyodide.js");
  const module = await host.load<{ default: never }>("pyodide-module.js");
  // Pyodide fetches its files, which the policy forbids, so meanwhile it gets the page's copies.
  const { fetch } = globalThis;
  globalThis.fetch = async (url) => {
    const name = String(url).split("/").pop() as AssetName;
    return new Response(host.assets[name], { headers: { "Content-Type": "application/wasm" } });
  };
  try {
    return await loader.loadPyodide({
      indexURL: "hutch://assets/",
      createPyodideModule: module.default,
      env: { HOME: "/home/user" },
      stdin: () => null,
    });
  } finally {
    globalThis.fetch = fetch;
  }
}

/** All that is at or beneath `path`, each folder after its contents. Links are not followed. */
function* walk(fs: FileSystem, path: string): Generator<[string, Stat]> {
  if (!fs.analyzePath(path, true).exists) return;
  const stat = fs.lstat(path);
  for (const name of fs.isDir(stat.mode) ? fs.readdir(path) : []) {
    if (name !== "." && name !== "..") yield* walk(fs, `${path}/${name}`);
  }
  yield [path, stat];
}

function removeTree(fs: FileSystem, top: string): void {
  for (const [path, { mode }] of walk(fs, top)) fs[fs.isDir(mode) ? "rmdir" : "unlink"](path);
}

/** Files are outside the heap, so without this a loop that writes would fill the user's memory. */
function capWrites(fs: FileSystem, diskBytes: number, noSpace: number): void {
  const { write } = fs;
  const used = () =>
    [WORKSPACE, "/tmp", "/home"]
      .flatMap((top) => [...walk(fs, top)])
      .reduce((sum, [, { mode, size }]) => sum + (fs.isFile(mode) ? size : 0), 0);
  // An underestimate, which is counted afresh when it runs out.
  let room = 0;
  fs.write = (stream, data, at, size, ...more) => {
    if (fs.isFile(stream.node.mode)) {
      if (size > room) room = diskBytes - used();
      if (size > room) throw new fs.ErrnoError(noSpace);
      room -= size;
    }
    return write(stream, data, at, size, ...more);
  };
}

/** Stands in for the shared memory through which Pyodide expects signals, since only a page that
 * is cross-origin isolated has any. It reads as SIGINT when the call's time is up. */
function interruptInTime(pyodide: Pyodide.PyodideAPI, host: Host): void {
  let polls = 0;
  const buffer = {
    get 0() {
      return ++polls % POLLS_PER_LOOK === 0 && host.timeLeft() <= 0 ? SIGINT : 0;
    },
    set 0(_cleared) {},
  };
  pyodide.setInterruptBuffer(buffer as unknown as Int32Array);
}

export async function create(host: Host): Promise<Interpreter> {
  const pyodide = await loadPyodide(host);
  const fs = pyodide.FS as unknown as FileSystem;
  const writer = (stream: StreamName) => ({
    write: (bytes: Uint8Array) => (host.write(stream, bytes), bytes.length),
  });
  pyodide.setStdout(writer("stdout"));
  pyodide.setStderr(writer("stderr"));
  capWrites(fs, host.diskBytes, pyodide.ERRNO_CODES.ENOSPC!);
  // The workspace must be readable after a call, whatever modes the code gave its files.
  fs.ignorePermissions = true;

  pyodide.registerJsModule("hutch_host", host);
  const globals = pyodide.toPy({});
  pyodide.runPython(await host.assets["driver.py"].text(), { globals, filename: "<hutch>" });
  const runCall = globals.get("run_call");
  interruptInTime(pyodide, host);
  const { _api, _module } = pyodide as unknown as Internals;

  return {
    async run({ code, count, args, env, stdin }) {
      // After os._exit() or a crash, the call's own promise never settles.
      const crash = new Promise<never>((_, reject) => (_api.on_fatal = reject));
      const ending = runCall(JSON.stringify({ code, count, args, env }), stdin);
      return JSON.parse(await Promise.race([ending, crash]));
    },
    heapBytes: () => _module.HEAP8.length,
    writeFile(path, data) {
      const full = `${WORKSPACE}/${path}`;
      fs.mkdirTree(full.slice(0, full.lastIndexOf("/")));
      fs.writeFile(full, data);
    },
    deleteFile: (path) => removeTree(fs, `${WORKSPACE}/${path}`),
    *files() {
      for (const [path, { mode }] of walk(fs, WORKSPACE)) {
        if (fs.isFile(mode)) yield [path.slice(WORKSPACE.length + 1), fs.readFile(path)];
      }
    },
  };
}
