/** A sandbox's files. The page keeps them, so they outlive an interpreter that had to be ended, and
 * both languages see the same ones. Folders exist only as parts of files' paths. */
import type { Entry } from "../types.js";
import { BOUNDS } from "./protocol.js";
import { conflict, invalid, notFound, tooLarge } from "./refusals.js";

const PATH_MAX = 1024;
const DEPTH_MAX = 32;

/** Never changed in place, so two that are the same object have the same contents. */
export interface File {
  readonly data: Uint8Array;
  readonly modified_at: string;
}

/** Relative to /workspace, for which it is empty, and with no `.` or `..` in it. */
export function normalPath(path: string): string {
  if (path.length > PATH_MAX) throw invalid(`a path is over ${PATH_MAX} characters`);
  const relative = path.replace(/^\/workspace(\/+|$)/, "");
  const parts = relative.split("/").filter((part) => part !== "" && part !== ".");
  if (relative.startsWith("/") || parts.includes("..") || path.includes("\0")) {
    throw invalid(`${JSON.stringify(path)} is not a path in /workspace`);
  }
  if (parts.length > DEPTH_MAX) throw invalid(`a path is over ${DEPTH_MAX} folders deep`);
  return parts.join("/");
}

function* foldersOf(path: string): Generator<string> {
  for (let end = path.indexOf("/"); end > 0; end = path.indexOf("/", end + 1)) {
    yield path.slice(0, end);
  }
}

function entryOf(path: string, { data, modified_at }: File, isFolder = false): Entry {
  const kind = isFolder
    ? { type: "directory", size: 0, mode: 0o755 }
    : { type: "file", size: data.length, mode: 0o644 };
  return { path, ...kind, modified_at, link: null };
}

export class Workspace {
  /** Replaced whole by each change. */
  files: ReadonlyMap<string, File> = new Map();

  constructor(readonly diskBytes: number) {}

  /** Makes all of these changes or, by throwing, none. */
  change(written: Iterable<readonly [string, Uint8Array]>, deleted: string[] = []): void {
    const files = new Map(this.files);
    const modified_at = new Date().toISOString();
    for (const path of deleted) files.delete(path);
    for (const [path, data] of written) files.set(normalPath(path), { data, modified_at });
    if (files.has("")) throw conflict("/workspace is a folder");
    if (files.size > BOUNDS.files) throw tooLarge(`a workspace holds ${BOUNDS.files} files`);
    let size = 0;
    for (const [path, { data }] of files) {
      size += data.length;
      for (const folder of foldersOf(path)) {
        if (files.has(folder)) throw conflict(`${folder} cannot be both a file and a folder`);
      }
    }
    if (size > this.diskBytes) throw tooLarge("the files are larger than `disk_mb`");
    this.files = files;
  }

  write(path: string, data: Uint8Array): Entry {
    const normal = normalPath(path);
    this.change([[normal, data]]);
    return entryOf(normal, this.files.get(normal)!);
  }

  read(path: string): Uint8Array {
    const [found, file] = this.#at(path)[0] ?? [];
    if (!file || found !== normalPath(path)) throw conflict(`${path} is a folder`);
    return file.data.slice();
  }

  list(path: string, depth: number): Entry[] {
    const top = normalPath(path);
    if (this.files.has(top)) throw conflict(`${path} is not a folder`);
    const levelOf = (path: string) => (path ? path.split("/").length : 0);
    const entries = new Map<string, Entry>();
    for (const [name, file] of this.#at(path)) {
      for (const each of [...foldersOf(name), name].slice(levelOf(top), levelOf(top) + depth)) {
        entries.set(each, entryOf(each, file, each !== name));
      }
    }
    return [...entries.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  remove(path: string): void {
    const paths = this.#at(path).map(([name]) => name);
    this.change([], paths);
  }

  /** The file of that path, or those beneath it. */
  #at(path: string): [string, File][] {
    const top = normalPath(path);
    const found = [...this.files].filter(([name]) => !top || `${name}/`.startsWith(`${top}/`));
    if (top && found.length === 0) throw notFound(`there is no ${path}`);
    return found;
  }
}
