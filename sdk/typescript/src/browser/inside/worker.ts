/** The worker: it loads one interpreter and gives it calls. The caps here stop accidents. They are
 * no boundary, since Python can reach all of this; the page checks again what it is sent. */
import type { AssetName } from "../assets.js";
import type {
  Bundle,
  Call,
  DoneReply,
  Ending,
  Host,
  Interpreter,
  Reply,
  Start,
  StreamName,
} from "../protocol.js";

const PAGE_BYTES = 1 << 16;
/** The interrupt comes this much late, so that by the page's clock too the time is up. */
const LATE_MS = 5;
const OUT_OF_MEMORY = /^(MemoryError|InternalError: out of memory)/;
const DISK_FULL = /No space left on device/i;

let start: Start;
let interpreter: Interpreter;
let running: Running | undefined;
let heapWasRefused = false;
/** The workspace as the page has it. */
const known = new Map<string, Uint8Array>();

function joined(pieces: Uint8Array[]): Uint8Array<ArrayBuffer> {
  const all = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  pieces.reduce((at, piece) => (all.set(piece, at), at + piece.length), 0);
  return all;
}

function send(reply: Reply, pieces: Uint8Array[] = []): void {
  const { buffer } = joined(pieces);
  postMessage([JSON.stringify(reply), buffer], { transfer: [buffer] });
}

class Stream {
  #unsent: Uint8Array[] = [];
  #isSent = true;
  #dropped = 0;
  #replies = 0;
  /** Its first `#recentSize` bytes are the last that were written. */
  readonly #recent = new Uint8Array(2 * start.bounds.tailBytes);
  #recentSize = 0;

  constructor(
    readonly name: StreamName,
    private room: number,
  ) {}

  write(bytes: Uint8Array): void {
    const kept = Math.min(bytes.length, this.room);
    if (kept > 0) this.#unsent.push(bytes.slice(0, kept));
    this.room -= kept;
    this.#dropped += bytes.length - kept;
    this.#isSent = false;

    const { tailBytes } = start.bounds;
    const last = bytes.subarray(-tailBytes);
    if (this.#recentSize + last.length > this.#recent.length) {
      this.#recent.copyWithin(0, this.#recentSize - tailBytes, this.#recentSize);
      this.#recentSize = tailBytes;
    }
    this.#recent.set(last, this.#recentSize);
    this.#recentSize += last.length;
  }

  /** Sends what is new, unless that would be more replies than `elapsedMs` has earned. */
  flush(elapsedMs: number): void {
    const { burst, intervalMs, tailBytes } = start.bounds;
    if (this.#isSent || this.#replies >= burst + elapsedMs / intervalMs) return;
    const data = joined(this.#unsent.splice(0));
    const tail = this.#recent.subarray(0, this.#dropped && this.#recentSize).subarray(-tailBytes);
    const reply = { stream: this.name, size: data.length, dropped: this.#dropped };
    send({ type: "output", ...reply }, [data, tail]);
    this.#replies++;
    this.#isSent = true;
  }
}

/** What the current call has written and displayed. */
class Running {
  readonly began = performance.now();
  readonly streams: Record<StreamName, Stream>;
  readonly shown = {
    results: [] as Bundle[],
    results_dropped: 0,
    main_result: null as number | null,
  };
  #textRoom = start.bounds.resultsText;

  constructor(readonly call: Call) {
    const stream = (name: StreamName) => new Stream(name, call.outputBytes);
    this.streams = { stdout: stream("stdout"), stderr: stream("stderr") };
  }

  flush(elapsedMs = performance.now() - this.began): void {
    this.streams.stdout.flush(elapsedMs);
    this.streams.stderr.flush(elapsedMs);
  }

  write(stream: StreamName, bytes: Uint8Array): void {
    this.streams[stream].write(bytes);
    this.flush();
  }

  display(json: string, isMain: boolean): void {
    const { shown } = this;
    if (shown.results.length >= start.bounds.results || json.length > this.#textRoom) {
      shown.results_dropped++;
      return;
    }
    this.#textRoom -= json.length;
    if (isMain) shown.main_result = shown.results.length;
    shown.results.push(JSON.parse(json));
  }

  /** Interpreters ask often, so this is also when the output of a busy one goes out. */
  timeLeft(): number {
    const elapsedMs = performance.now() - this.began;
    this.flush(elapsedMs);
    return this.call.timeoutMs + LATE_MS - elapsedMs;
  }
}

/** Both interpreters enlarge their heap through this method, and report its refusal themselves. */
function capHeap(): void {
  const { grow } = WebAssembly.Memory.prototype;
  WebAssembly.Memory.prototype.grow = function (this: WebAssembly.Memory, pages: number) {
    heapWasRefused = this.buffer.byteLength + pages * PAGE_BYTES > start.memoryBytes;
    if (heapWasRefused) throw new RangeError("the heap is at memory_mb");
    return grow.call(this, pages);
  };
}

function isSame(a: Uint8Array, b: Uint8Array | undefined): boolean {
  if (a === b) return true;
  if (a.length !== b?.length) return false;
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return false;
  return true;
}

/** What the call changed, or null if the workspace is over its limits. */
function collectFiles(): { written: [string, Uint8Array][]; deleted: string[] } | null {
  const written: [string, Uint8Array][] = [];
  const missing = new Set(known.keys());
  let [count, size] = [0, 0];
  for (const [path, data] of interpreter.files()) {
    if (++count > start.bounds.files || (size += data.length) > start.diskBytes) return null;
    if (!isSame(data, known.get(path))) written.push([path, data]);
    missing.delete(path);
  }
  for (const [path, data] of written) known.set(path, data);
  for (const path of missing) known.delete(path);
  return { written, deleted: [...missing] };
}

function shortened(text: string): string {
  const half = start.bounds.errorText / 2 - 20;
  if (text.length <= start.bounds.errorText) return text;
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters cut]\n${text.slice(-half)}`;
}

/** `broken` if the interpreter itself failed, as when the browser's own stack overflows. */
async function execute(call: Call): Promise<Ending & { broken: boolean }> {
  try {
    // All that goes is gone first, so that the workspace is never over its limit in between.
    for (const path of [...call.deleted, ...call.written.keys()]) {
      interpreter.deleteFile(path);
      known.delete(path);
    }
    for (const [path, data] of call.written) {
      interpreter.writeFile(path, data);
      known.set(path, data);
    }
    return { ...(await interpreter.run(call)), broken: false };
  } catch (cause) {
    const message = `the interpreter failed: ${(cause as Error)?.message ?? cause}`;
    const error = { name: "InternalError", message, traceback: `${message}\n` };
    return { exit_code: 1, error, broken: true };
  }
}

function limitBehind({ exit_code, error }: Ending): DoneReply["limit"] {
  if (exit_code === 0) return null;
  const cause = `${error?.name}: ${error?.message}`;
  if (heapWasRefused || OUT_OF_MEMORY.test(cause)) return "memory";
  return DISK_FULL.test(cause) ? "disk" : null;
}

async function answer(call: Call): Promise<void> {
  const current = (running = new Running(call));
  heapWasRefused = false;
  const flushing = setInterval(() => current.flush(), start.bounds.intervalMs);
  const ending = await execute(call);
  clearInterval(flushing);
  running = undefined;

  const { error } = ending;
  const isScript = call.count === null;
  if (error && isScript) current.streams.stderr.write(new TextEncoder().encode(error.traceback));
  current.flush(Infinity);
  for (const part of ["name", "message", "traceback"] as const) {
    if (error) error[part] = shortened(error[part]);
  }
  const changes = collectFiles();
  const { written = [], deleted = [] } = changes ?? {};
  const limit = changes ? limitBehind(ending) : "disk";
  const reply: DoneReply = {
    type: "done",
    exit_code: ending.exit_code,
    error: isScript ? null : error,
    limit,
    // A heap never shrinks, so a full one is given up.
    broken: ending.broken || !changes || limit === "memory",
    heap_bytes: interpreter.heapBytes(),
    ...current.shown,
    files: written.map(([path, data]) => ({ path, size: data.length })),
    deleted,
  };
  send(
    reply,
    written.map(([, data]) => data),
  );
}

function load<Module>(name: AssetName): Promise<Module> {
  return import(URL.createObjectURL(new Blob([start.assets[name]], { type: "text/javascript" })));
}

/** A browser that did not hand the frame's policy on to its worker gets no code. */
async function checkPolicy(): Promise<void> {
  const isAllowed = await fetch("data:,").then(Boolean, () => false);
  if (isAllowed) throw new Error("the frame's content security policy does not bind its worker");
}

async function begin(): Promise<void> {
  await checkPolicy();
  // Nothing else starts a thread, and a worker has no second realm to get this back from.
  Reflect.deleteProperty(globalThis, "Worker");
  capHeap();
  const module = await load<{ create(host: Host): Promise<Interpreter> }>(`${start.language}.js`);
  interpreter = await module.create({
    ...start,
    load,
    write: (stream, bytes) => running?.write(stream, bytes),
    display: (json, isMain) => running?.display(json, isMain),
    timeLeft: () => running?.timeLeft() ?? Infinity,
  });
  onmessage = ({ data }) => answer(data).catch(giveUp);
}

function giveUp(error: Error): void {
  send({ type: "failed", reason: String(error?.message ?? error).slice(0, 500) });
}

onmessage = ({ data }) => {
  start = data;
  begin().then(() => send({ type: "ready" }), giveUp);
};
