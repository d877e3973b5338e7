/** Bytes for Node and for browsers. Under Node they are Buffers, whose methods callers rely on. */
const { Buffer } = globalThis as {
  Buffer?: { from(text: string, encoding?: "base64"): Uint8Array };
};

export function fromText(text: string): Uint8Array {
  return Buffer ? Buffer.from(text) : new TextEncoder().encode(text);
}

/** Never throws: the code in the sandbox may have written `base64`. */
export function fromBase64(base64: string): Uint8Array {
  if (Buffer) return Buffer.from(base64, "base64");
  const digits = base64.replace(/[^A-Za-z0-9+/]/g, "");
  const binary = atob(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  return Uint8Array.from(binary, (character) => character.charCodeAt(0));
}
