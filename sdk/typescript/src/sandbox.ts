import { randomUUID } from "node:crypto";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";

import { Client } from "./client.js";
import { HutchError, SandboxGoneError } from "./errors.js";
import { type Call, pieces, send, sendForBytes } from "./http.js";
import type { Result } from "./result.js";
import { inWorkspace, type OnDisplay, runCall, runEvents, runWhole } from "./runs.js";
import type { Server } from "./server.js";
import type {
  Data,
  Entry,
  Output,
  Program,
  RunOptions,
  SandboxInfo,
  SandboxOptions,
} from "./types.js";

interface Listing {
  entries: Entry[];
  truncated: boolean;
  hint?: string | null;
}

/** A long-lived sandbox. Variables, files and background processes last until it is closed or its
 * TTL passes. Paths are relative to /workspace. */
export class Sandbox {
  readonly #server: Server;
  readonly #path: string;

  private constructor(
    server: Server,
    readonly id: string,
  ) {
    this.#server = server;
    this.#path = `/v1/sandboxes/${encodeURIComponent(id)}`;
  }

  static async create({ client = new Client(), ...rest }: SandboxOptions = {}): Promise<Sandbox> {
    const [server, json] = client.server.choose(rest);
    const call = { method: "POST", path: "/v1/sandboxes", json };
    return new Sandbox(server, (await send<SandboxInfo>(server, call)).id);
  }

  /** One that exists. */
  static async connect(id: string, { client = new Client() } = {}): Promise<Sandbox> {
    for (const server of client.server.others()) {
      const found = new Sandbox(server, id);
      try {
        await found.info();
        return found;
      } catch (error) {
        if (!(error instanceof SandboxGoneError)) throw error;
      }
    }
    const sandbox = new Sandbox(client.server, id);
    await sandbox.info();
    return sandbox;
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

  #filePath(path: string): string {
    return `${this.#path}/files/${inWorkspace(path).split("/").map(encodeURIComponent).join("/")}`;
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
      const target = this.#filePath(path) + (status.isFile() ? `?mode=${mode}&force=${force}` : "");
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
      path: `${this.#filePath(path)}?depth=${depth}`,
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
