/** One stream of a call's output. The worker caps it, and the page holds the worker to that. */
import type { Output } from "../types.js";
import type { OutputReply, StreamName } from "./protocol.js";
import { insist } from "./replies.js";

const decoder = (fatal = false) => new TextDecoder("utf-8", { ignoreBOM: true, fatal });

function toBase64(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192) {
    binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
  }
  return btoa(binary);
}

export class Capture {
  readonly #pieces: Uint8Array[] = [];
  readonly #decoder = decoder();
  #size = 0;
  #dropped = 0;
  #tail: Uint8Array = new Uint8Array();

  constructor(
    readonly name: StreamName,
    readonly cap: number,
  ) {}

  add({ size, dropped }: OutputReply, bytes: Uint8Array): Output {
    insist(this.#size + size <= this.cap, "more output than `output_bytes`");
    const data = bytes.slice(0, size);
    if (size > 0) this.#pieces.push(data);
    this.#size += size;
    this.#dropped = dropped;
    this.#tail = bytes.slice(size);
    return { type: this.name, text: this.#decoder.decode(data, { stream: true }), data };
  }

  /** Its members of a result. */
  members(): Record<string, string | number> {
    const { name } = this;
    const bytes = new Uint8Array(this.#size);
    this.#pieces.reduce((at, piece) => (bytes.set(piece, at), at + piece.length), 0);
    const rest = {
      [`${name}_dropped`]: this.#dropped,
      [`${name}_tail`]: decoder().decode(this.#tail),
    };
    try {
      return { [name]: decoder(true).decode(bytes), ...rest };
    } catch {
      return { [name]: decoder().decode(bytes), [`${name}_base64`]: toBase64(bytes), ...rest };
    }
  }
}
