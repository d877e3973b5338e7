/** Reads what a frame sends. Python's bridge to JavaScript gives the code the whole worker, so
 * any reply may be forged: each member is checked and bounded, and only known ones are copied. */
import { BOUNDS, type Bundle, type DoneReply, type OutputReply, type Reply } from "./protocol.js";

/** The frame sent what an honest worker never does. */
export class Breach extends Error {}

type Fields = Record<string, unknown>;

const SHORT_JSON = 4096;

export function insist(holds: boolean, what: string): asserts holds {
  if (!holds) throw new Breach(what);
}

function fields(value: unknown, what: string): Fields {
  insist(typeof value === "object" && value !== null && !Array.isArray(value), `a bad ${what}`);
  return value as Fields;
}

function text(value: unknown, what: string, most: number): string {
  insist(typeof value === "string" && value.length <= most, `a bad ${what}`);
  return value;
}

function whole(value: unknown, what: string, most = Number.MAX_SAFE_INTEGER): number {
  const isWhole = typeof value === "number" && Number.isInteger(value);
  insist(isWhole && value >= 0 && value <= most, `a bad ${what}`);
  return value;
}

function list(value: unknown, what: string, most: number): unknown[] {
  insist(Array.isArray(value) && value.length <= most, `a bad list of ${what}`);
  return value;
}

function oneOf<const T>(value: unknown, what: string, choices: T[]): T {
  insist(choices.includes(value as T), `a bad ${what}`);
  return value as T;
}

function readOutput(reply: Fields, bytes: number): OutputReply {
  const size = whole(reply.size, "size of output", bytes);
  insist(bytes - size <= BOUNDS.tailBytes, "too long a tail");
  const stream = oneOf(reply.stream, "stream", ["stdout", "stderr"]);
  return { type: "output", stream, size, dropped: whole(reply.dropped, "count of dropped bytes") };
}

function readError(value: unknown): DoneReply["error"] {
  if (value === null) return null;
  const part = (name: string) => text(fields(value, "error")[name], "error", BOUNDS.errorText);
  return { name: part("name"), message: part("message"), traceback: part("traceback") };
}

function readBundle(value: unknown): Bundle {
  const forms = Object.entries(fields(value, "result"));
  list(forms, "MIME types", 100);
  for (const [mime, form] of forms) {
    insist(/^[\w.+-]{1,100}\/[\w.+-]{1,100}$/.test(mime), "a bad MIME type");
    text(form, "result", BOUNDS.resultsText);
  }
  return Object.fromEntries(forms) as Bundle;
}

function readDone(reply: Fields, bytes: number): DoneReply {
  const results = list(reply.results, "results", BOUNDS.results).map(readBundle);
  const files = list(reply.files, "files", BOUNDS.files).map((file) => ({
    path: text(fields(file, "file").path, "path", BOUNDS.json),
    size: whole(fields(file, "file").size, "size of a file"),
  }));
  insist(files.reduce((sum, file) => sum + file.size, 0) === bytes, "files of the wrong size");
  const main = reply.main_result;
  return {
    type: "done",
    exit_code: whole(reply.exit_code, "exit code", 255),
    error: readError(reply.error),
    limit: oneOf(reply.limit, "limit", ["memory", "disk", null]),
    broken: oneOf(reply.broken, "state", [true, false]),
    heap_bytes: whole(reply.heap_bytes, "size of the heap"),
    results,
    results_dropped: whole(reply.results_dropped, "count of dropped results"),
    main_result: main === null ? null : whole(main, "main result", results.length - 1),
    files,
    deleted: list(reply.deleted, "files", BOUNDS.files).map((p) => text(p, "path", BOUNDS.json)),
  };
}

function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw new Breach("text that is not JSON");
  }
}

export function readReply(message: unknown): [Reply, Uint8Array] {
  const [json, buffer] = Array.isArray(message) ? message : [];
  insist(buffer instanceof ArrayBuffer, "a message of the wrong shape or size");
  const reply = fields(parse(text(json, "message", BOUNDS.json)), "message");
  const bytes = new Uint8Array(buffer);
  if (reply.type === "done") return [readDone(reply, bytes.length), bytes];
  // A call has one `done` but many of the others, so padding them would keep the page parsing.
  insist(json.length <= SHORT_JSON, "a padded message");
  if (reply.type === "output") return [readOutput(reply, bytes.length), bytes];
  if (reply.type === "failed") {
    return [{ type: "failed", reason: text(reply.reason, "reason", SHORT_JSON) }, bytes];
  }
  return [{ type: oneOf(reply.type, "type of message", ["framed", "ready"]) }, bytes];
}
