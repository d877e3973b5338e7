/** One interpreter, as the page sees it: a worker in a frame of an opaque origin.
 *
 * The `sandbox` attribute keeps it from the page's origin, and so from its cookies and storage. The
 * policy in inside/frame.html, which the worker inherits, keeps it from the network. The code runs
 * in the worker because a frame can navigate and use WebRTC, and no policy prevents either. */
import { UnreachableError } from "../errors.js";
import { ASSETS, FOLDER, type Language } from "./assets.js";
import type { Limits } from "./options.js";
import { BOUNDS, MB, type Reply, type Start } from "./protocol.js";
import { readReply } from "./replies.js";
import type { File } from "./workspace.js";

const FRAME_MS = 30_000;
const START_MS = 120_000;

/** The frame did not answer in time. */
export class Silence extends Error {}

/** Returns true at the reply that ends an exchange. */
type Listener = (reply: Reply, bytes: Uint8Array) => boolean;

const downloads = new Map<string, Promise<Blob>>();

async function download(url: string): Promise<Blob> {
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`status ${response.status}`);
    const blob = await response.blob();
    // Many servers answer for a missing file with the application's front page.
    if (blob.type.startsWith("text/html")) throw new Error("it is a web page");
    return blob;
  } catch (cause) {
    downloads.delete(url);
    const remedy = "serve the folder that `hutch-browser DIR` makes, and name it in `assets`";
    throw new UnreachableError(`cannot load ${url} (${(cause as Error).message}): ${remedy}`);
  }
}

async function assetsOf(language: Language, folder: URL): Promise<Start["assets"]> {
  const each = Object.keys(ASSETS[language]).map(async (name) => {
    const url = new URL(name, folder).href;
    if (!downloads.has(url)) downloads.set(url, download(url));
    return [name, await downloads.get(url)];
  });
  return Object.fromEntries(await Promise.all(each));
}

/** Rejects as soon as `signal` is aborted, though `work` goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export class Frame {
  /** The workspace as the worker last saw it. */
  files: ReadonlyMap<string, File> = new Map();
  calls = 0;
  readonly #element = document.createElement("iframe");
  readonly #channel = new MessageChannel();
  /** Set during an exchange. Outside one, any message ends the frame. */
  #onMessage?: (message: unknown) => void;

  /** False too if the application has taken the frame out of the document. */
  get isOpen(): boolean {
    return this.#element.isConnected;
  }

  async open(language: Language, assets: URL, limits: Limits, signal: AbortSignal): Promise<void> {
    const folder = new URL(`${FOLDER}/`, assets);
    const start: Start = {
      language,
      assets: await abortable(assetsOf(language, folder), signal),
      memoryBytes: limits.memory_mb * MB,
      diskBytes: limits.disk_mb * MB,
      bounds: BOUNDS,
    };
    const page = new URL("frame.html", folder).href;
    this.#attach(page);
    const unframed = `${page} did not start: the page's policy or its own headers may forbid it`;
    await this.#expect("framed", FRAME_MS, signal, unframed);
    this.send(start);
    await this.#expect("ready", START_MS, signal, `${language} did not start in time`);
  }

  #attach(page: string): void {
    const { port1, port2 } = this.#channel;
    port1.onmessage = port1.onmessageerror = ({ data }) =>
      this.#onMessage ? this.#onMessage(data) : this.close();
    const element = this.#element;
    element.setAttribute("sandbox", "allow-scripts");
    element.style.display = "none";
    element.src = page;
    // An opaque origin has no name to address a message to.
    const greet = () => element.contentWindow?.postMessage(null, "*", [port2]);
    element.addEventListener("load", greet, { once: true });
    // Not in the body, which an application may render afresh.
    document.documentElement.append(element);
  }

  async #expect(type: Reply["type"], ms: number, signal: AbortSignal, late: string): Promise<void> {
    const listener: Listener = (reply) => {
      if (reply.type === "failed") throw new UnreachableError(`no sandbox: ${reply.reason}`);
      return reply.type === type;
    };
    await this.listen(listener, ms, signal).catch((error) => {
      throw error instanceof Silence ? new UnreachableError(late) : error;
    });
  }

  send(message: unknown): void {
    this.#channel.port1.postMessage(message);
  }

  /** Hands each reply to `listener`, for `ms` at most. Any failure closes the frame. */
  async listen(listener: Listener, ms: number, signal: AbortSignal): Promise<void> {
    let timer: number | undefined;
    const exchange = new Promise<void>((resolve, reject) => {
      if (ms < Infinity) timer = setTimeout(() => reject(new Silence()), ms);
      this.#onMessage = (message) => {
        try {
          if (listener(...readReply(message))) resolve();
        } catch (error) {
          reject(error);
        }
      };
    });
    try {
      await abortable(exchange, signal);
    } catch (error) {
      this.close();
      throw error;
    } finally {
      clearTimeout(timer);
      this.#onMessage = undefined;
    }
  }

  /** The browser ends a frame's workers with it. */
  close(): void {
    this.#channel.port1.close();
    this.#element.remove();
  }
}
