/** Which server to call: one that was named, or a private one that ends with this program. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import type { Socket } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join, resolve as absolute } from "node:path";
import { fileURLToPath } from "node:url";

import { UnreachableError } from "./errors.js";
import type { ClientOptions, Policy } from "./types.js";

// A link to the Python SDK's file. npm packs no links, so tsc copies it to dist.
const CONFIG = fileURLToPath(new URL("./private-server.json", import.meta.url));
const START_TIMEOUT_MS = 120_000;
const STOP_TIMEOUT_MS = 10_000;
const SOCKET_PATH_MAX = 107;
const LOG_KEPT = 4096;

export interface Endpoint {
  name: string;
  base: URL;
  socketPath?: string;
  token?: string;
}

function parseEndpoint(name: string): Endpoint {
  if (name.startsWith("unix:")) {
    return { name, base: new URL("http://localhost"), socketPath: name.slice("unix:".length) };
  }
  const url = name.includes("://") ? name : `http://${name}`;
  if (!/^https?:/.test(url) || !URL.canParse(url) || new URL(url).username) {
    throw new TypeError("the server's URL must be http://HOST:PORT, https://HOST or unix:PATH");
  }
  return { name, base: new URL(url) };
}

/** The token that `hutch serve` made for this user, which is not for another machine to see. */
function storedToken({ base }: Endpoint): string | undefined {
  if (!["localhost", "127.0.0.1", "[::1]"].includes(base.hostname)) return undefined;
  const { HUTCH_STATE_DIR, XDG_STATE_HOME } = process.env;
  try {
    const state = HUTCH_STATE_DIR || join(XDG_STATE_HOME || `${homedir()}/.local/state`, "hutch");
    return readFileSync(join(state, "token"), "utf8").trim();
  } catch {
    return undefined;
  }
}

function newSocketUrl(): string {
  const name = `hutch-${randomBytes(12).toString("hex")}.sock`;
  const path = join(tmpdir(), name);
  return `unix:${Buffer.byteLength(path) <= SOCKET_PATH_MAX ? path : `/tmp/${name}`}`;
}

/** `hutch serve` on a Unix socket. It stops when its stdin closes, which the kernel sees to however
 * this process ends. */
class PrivateServer {
  running?: { endpoint: Promise<Endpoint>; stop(): Promise<void> };

  /** Servers that have more flags than this one, by those flags. */
  readonly variants = new Map<string, PrivateServer>();

  constructor(private readonly flags: readonly string[]) {}

  variant(flags: readonly string[]): PrivateServer {
    if (flags.length === 0) return this;
    const key = JSON.stringify(flags);
    const server = this.variants.get(key) ?? new PrivateServer([...this.flags, ...flags]);
    this.variants.set(key, server);
    return server;
  }

  start(): Promise<Endpoint> {
    return (this.running ??= this.launch()).endpoint;
  }

  private launch(): NonNullable<PrivateServer["running"]> {
    const [url, token] = [newSocketUrl(), randomBytes(32).toString("hex")];
    const program = process.env.HUTCH_BIN || "hutch";
    const args = ["serve", "--exit-with-stdin", "--listen", url, ...this.flags];
    if (!this.flags.some((flag) => /^--config(=|$)/.test(flag))) args.push("--config", CONFIG);
    // Detached, since Ctrl-C is this program's to handle.
    const env = { ...process.env, HUTCH_TOKEN: token };
    const child = spawn(program, args, { env, detached: true });
    let log = "";
    child.stderr.on("data", (piece) => (log = (log + piece).slice(-LOG_KEPT)));
    child.on("error", (error) => {
      log = `${error.message}; install hutch, name it in HUTCH_BIN, or name a server in HUTCH_URL`;
    });
    const closed = new Promise<void>((resolve) => child.once("close", () => resolve()));
    // An idle server must not keep the program alive. A timer does, while it starts or stops.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) {
      (handle as Socket).unref();
    }
    const within = async <T>(ms: number, work: Promise<T>): Promise<T> => {
      const timer = setTimeout(() => child.kill("SIGKILL"), ms);
      return work.finally(() => clearTimeout(timer));
    };

    const listening = new Promise<Endpoint>((resolve, reject) => {
      child.stdout.once("data", () => resolve({ ...parseEndpoint(url), token }));
      void closed.then(() => {
        if (this.running === running) this.running = undefined;
        reject(new UnreachableError(`hutch serve did not start: ${log.trim()}`));
      });
    });
    const running = {
      endpoint: within(START_TIMEOUT_MS, listening),
      stop: () => {
        this.running = undefined;
        child.stdin.destroy();
        return within(STOP_TIMEOUT_MS, closed);
      },
    };
    return running;
  }
}

// It starts sooner for not searching the PATH. Server.choose() gives one that does.
const shared = new PrivateServer(["--toolchains=system"]);

/** Links are kept: a venv's python leads to one that knows nothing of the venv. */
function interpreterFlag(path: string): string {
  const isName = !path.includes("/") && !statSync(path, { throwIfNoEntry: false })?.isDirectory();
  return `--interpreter=${isName ? path : absolute(path)}`;
}

/** What a client's options and the environment come to. */
export class Server {
  readonly readTimeoutMs: number;
  readonly #named?: Endpoint;
  #private: PrivateServer;

  constructor({ url, token, serve, read_timeout_s = 0 }: ClientOptions) {
    if (serve && (url || !Array.isArray(serve))) {
      throw new TypeError("`serve` is a list of flags for a private server, and excludes `url`");
    }
    this.readTimeoutMs = read_timeout_s * 1000;
    this.#private = serve ? new PrivateServer(serve) : shared;
    const name = serve ? undefined : url || process.env.HUTCH_URL;
    if (name) {
      this.#named = parseEndpoint(name);
      this.#named.token = token || process.env.HUTCH_TOKEN || storedToken(this.#named);
    }
  }

  /** The server for a run or a new sandbox, and the options that are left to send it. What shows
   * the host's files is a server's own setting, so it takes a private one with flags. */
  choose<T extends { interpreter?: string; policy?: Policy }>(options: T): [Server, T] {
    const { interpreter } = options;
    const rest = { ...options, interpreter: undefined };
    if (this.#named) {
      if (interpreter === undefined) return [this, options];
      throw new TypeError(
        "`interpreter` needs a private server; a named one takes --interpreter",
      );
    }
    const flags = interpreter === undefined ? [] : [interpreterFlag(interpreter)];
    if (options.policy && this.#private === shared) {
      const usual = options.policy.preset === "work" ? "caller" : "system";
      const { toolchains = usual, ...policy } = options.policy;
      rest.policy = policy;
      if (toolchains !== "system") flags.push(`--toolchains=${String(toolchains)}`);
    }
    return [this.#with(this.#private.variant(flags)), rest];
  }

  #with(chosen: PrivateServer): Server {
    const server = new Server({ serve: [], read_timeout_s: this.readTimeoutMs / 1000 });
    server.#private = chosen;
    return server;
  }

  /** The other running servers that `choose` has given. */
  others(): Server[] {
    const variants = this.#named ? [] : [...this.#private.variants.values()];
    return variants.filter((each) => each.running).map((each) => this.#with(each));
  }

  get isPrivate(): boolean {
    return !this.#named;
  }

  get ready(): boolean {
    return Boolean(this.#named ?? this.#private.running);
  }

  async endpoint(): Promise<Endpoint> {
    return this.#named ?? this.#private.start();
  }

  async close(): Promise<void> {
    if (this.#private === shared) return;
    for (const each of [this.#private, ...this.#private.variants.values()]) {
      await each.running?.stop();
    }
  }
}
