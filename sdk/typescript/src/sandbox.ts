import { randomUUID } from "node:crypto";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Readable } from "node:stream";

import { type Changes, changesOf } from "./changes.js";
import { Client } from "./client.js";
import { HutchError, SandboxGoneError } from "./errors.js";
import { type Call, pieces, send, sendForBytes } from "./http.js";
import { Process, type RawProcess } from "./process.js";
import { Result } from "./result.js";
import { inWorkspace, type OnDisplay, runCall, runEvents, runWhole, withProject } from "./runs.js";
import type { Server } from "./server.js";
import type {
  Data,
  Entry,
  Output,
  Policy,
  Program,
  RunOptions,
  SandboxInfo,
  Snapshot,
  TerminalSize,
} from "./types.js";

export interface SandboxOptions {
  client?: Client;
  /** As for a run. */
  interpreter?: string;
  policy?: Policy;
  packages?: readonly string[];
  ttl_s?: number;
  /** Short for the key of `policy`. */
  project?: string;
  metadata?: Record<string, string>;
  /** The id or name of one to start from. */
  snapshot?: string;
  /** It outlives the server, paused. */
  persist?: boolean;
  on_expiry?: "delete" | "pause";
}

interface Listing {
  entries: Entry[];
  truncated: boolean;
  hint?: string | null;
}

function sandboxPath(id: string): string {
  return `/v1/sandboxes/${encodeURIComponent(id)}`;
}

/** A long-lived sandbox. Variables, files and background processes last until it is closed or its
 * TTL passes. A path is absolute, or relative to its project, or else to /workspace. */
export class Sandbox {
  readonly id: string;
  readonly #server: Server;
  readonly #path: string;
  readonly #hasProject: boolean;

  private constructor(server: Server, { id, policy }: SandboxInfo) {
    this.id = id;
    this.#server = server;
    this.#path = sandboxPath(id);
    this.#hasProject = Boolean(policy.project);
  }

  static async create(options: SandboxOptions = {}): Promise<Sandbox> {
    const { client = new Client(), project, policy, ...rest } = options;
    const [server, json] = client.server.choose({ ...rest, policy: withProject(policy, project) });
    return new Sandbox(server, await send(server, { method: "POST", path: "/v1/sandboxes", json }));
  }

  /** One that exists. */
  static async connect(id: string, { client = new Client() } = {}): Promise<Sandbox> {
    const call = { method: "GET", path: sandboxPath(id) };
    for (const server of client.server.others()) {
      try {
        return new Sandbox(server, await send(server, call));
      } catch (error) {
        if (!(error instanceof SandboxGoneError)) throw error;
      }
    }
    return new Sandbox(client.server, await send(client.server, call));
  }

  /** Runs code (a string) or a command (a list). */
  run(program: Program, options: RunOptions = {}): Promise<Result> {
    return runWhole(this.#server, runCall(`${this.#path}/run`, program, options));
  }

  /** `on_display` gets each plot or other display, by MIME type, as it is shown. */
  stream(
    program: Program,
    { on_display, ...options }: RunOptions & { on_display?: OnDisplay } = {},
  ): AsyncGenerator<Output | Result> {
    return runEvents(this.#server, runCall(`${this.#path}/run`, program, options), on_display);
  }

  /** Where there is a project, relative paths start at it, and /workspace is like any folder. */
  #filePath(given: string, query = ""): string {
    const path = this.#hasProject ? given : inWorkspace(given);
    const encoded = path.split("/").map(encodeURIComponent).join("/");
    const rest = path.startsWith("/") ? `?path=${encoded}&${query}` : `/${encoded}?${query}`;
    return `${this.#path}/files${rest.replace(/[?&]$/, "")}`;
  }

  #readCall(path: string): Call {
    const expect: Call["expect"] = ["application/octet-stream", `${path} is a folder`];
    return { method: "GET", path: this.#filePath(path), expect };
  }

  /** Makes the file, and its folders as needed. */
  write(path: string, data: Data): Promise<Entry> {
    return send(this.#server, { method: "PUT", path: this.#filePath(path), body: data });
  }

  read(path: string): Promise<Uint8Array> {
    return sendForBytes(this.#server, this.#readCall(path));
  }

  async upload(source: string, path: string = basename(source)): Promise<Entry> {
    const file = await open(source);
    try {
      const status = await file.stat();
      if (status.isDirectory()) throw new HutchError(`${source} is a folder`);
      // Only the like of a read-only file replaces it, so that one can be copied a second time.
      const force = String(!(status.mode & 0o200));
      const mode = ((status.mode & 0o777) | 0o400).toString(8);
      const target = this.#filePath(path, status.isFile() ? `mode=${mode}&force=${force}` : "");
      const body = file.createReadStream();
      return await send(this.#server, { method: "PUT", path: target, body });
    } finally {
      await file.close();
    }
  }

  /** `destination` is replaced only once the file is whole. */
  async download(path: string, destination: string): Promise<void> {
    const partial = join(dirname(destination), `.hutch-${randomUUID()}`);
    let mode = 0o666;
    const body = pieces(this.#server, {
      ...this.#readCall(path),
      onHeaders: (headers) => {
        mode = (parseInt(String(headers["hutch-mode"] ?? "666"), 8) & 0o777) | 0o400;
      },
    });
    try {
      // The mode is known once the body has begun, and only creating a file applies the umask.
      const first = await body.next();
      const file = await open(partial, "wx", mode);
      try {
        if (!first.done) await writeFile(file, first.value);
        await writeFile(file, body);
      } finally {
        await file.close();
      }
      await rename(partial, destination);
    } finally {
      await body.return(undefined);
      await rm(partial, { force: true });
    }
  }

  async listFiles(path = "", depth = 1): Promise<Entry[]> {
    const listing = await send<Listing>(this.#server, {
      method: "GET",
      path: this.#filePath(path, `depth=${depth}`),
      expect: ["application/json", `${path} is not a folder`],
    });
    if (listing.truncated) {
      const why = listing.hint ?? "there are too many files to list";
      throw new HutchError(`the list is not whole (${why}); ask for less depth or a subfolder`);
    }
    return listing.entries;
  }

  async remove(path: string): Promise<void> {
    await sendForBytes(this.#server, { method: "DELETE", path: this.#filePath(path) });
  }

  /** Yields a folder's contents as a tar archive. The code made it, so unpack it with care. */
  readTar(path = ""): AsyncGenerator<Uint8Array> {
    return pieces(this.#server, { method: "GET", path: this.#filePath(path, "archive=tar") });
  }

  /** Unpacks a tar archive into a folder, which is made as needed. */
  async writeTar(path: string, archive: Uint8Array | Readable): Promise<void> {
    const target = this.#filePath(path, "archive=tar");
    await sendForBytes(this.#server, { method: "PUT", path: target, body: archive });
  }

  /** Starts a background process, on a terminal if its size is given. */
  async start(
    program: Program,
    options: RunOptions & { terminal?: TerminalSize } = {},
  ): Promise<Process> {
    const call = runCall(`${this.#path}/processes`, program, options);
    const raw = await send<RawProcess>(this.#server, call);
    if (raw.pid === null && raw.result) new Result(raw.result).check();
    return new Process(this.#server, this.#path, raw);
  }

  /** Those that run, and the last that ended. */
  async processes(): Promise<Process[]> {
    const call = { method: "GET", path: `${this.#path}/processes` };
    const { processes } = await send<{ processes: RawProcess[] }>(this.#server, call);
    return processes.map((raw) => new Process(this.#server, this.#path, raw));
  }

  /** The URL of a port inside. It holds a secret unless `public`, which is a private server's
   * default and gives the port an address on the server's loopback, for any TCP. */
  async expose(port: number, options: { public?: boolean } = {}): Promise<string> {
    const json = { port, public: options.public ?? this.#server.isPrivate };
    const call = { method: "POST", path: `${this.#path}/ports`, json };
    const { url } = await send<{ url: string | null }>(this.#server, call);
    if (url) return url;
    throw new HutchError("the server has only a Unix socket: it needs ports.domain, or `public`");
  }

  async unexpose(port: number): Promise<void> {
    await sendForBytes(this.#server, { method: "DELETE", path: `${this.#path}/ports/${port}` });
  }

  /** Lets it reach a further host, within the server's `max`. */
  async allow(host: string): Promise<void> {
    const { allow } = (await this.info()).policy.network as { allow: unknown[] };
    const json = { policy: { network: { allow: [...allow, host] } } };
    await send(this.#server, { method: "PATCH", path: this.#path, json });
  }

  /** What it has changed in its project. They outlive it, until applied or discarded. */
  changes(): Promise<Changes> {
    return changesOf(this.#server, this.id);
  }

  /** Saves its files and Python's variables. It goes on running. */
  snapshot(name?: string): Promise<Snapshot> {
    return send(this.#server, { method: "POST", path: `${this.#path}/snapshots`, json: { name } });
  }

  /** Copies of it as it is now. Each must be closed in its turn. */
  async fork(count = 1): Promise<Sandbox[]> {
    const call = { method: "POST", path: `${this.#path}/fork`, json: { count } };
    const { sandboxes } = await send<{ sandboxes: SandboxInfo[] }>(this.#server, call);
    return sandboxes.map((info) => new Sandbox(this.#server, info));
  }

  /** Rolls it back to a snapshot, by its id or name. Its background processes end. */
  async restore(snapshot: string): Promise<void> {
    await send(this.#server, { method: "POST", path: `${this.#path}/restore`, json: { snapshot } });
  }

  pause(): Promise<SandboxInfo> {
    return send(this.#server, { method: "POST", path: `${this.#path}/pause` });
  }

  resume(): Promise<SandboxInfo> {
    return send(this.#server, { method: "POST", path: `${this.#path}/resume` });
  }

  info(): Promise<SandboxInfo> {
    return send(this.#server, { method: "GET", path: this.#path });
  }

  setTtl(ttl_s: number): Promise<SandboxInfo> {
    return send(this.#server, { method: "PATCH", path: this.#path, json: { ttl_s } });
  }

  /** Ends the sandbox and all in it. */
  async close(): Promise<void> {
    if (!this.#server.ready) return;
    try {
      await sendForBytes(this.#server, { method: "DELETE", path: this.#path });
    } catch (error) {
      if (!(error instanceof SandboxGoneError)) throw error;
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
