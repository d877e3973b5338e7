/** JavaScript, by QuickJS. The code sees none of the worker's objects: its one way out is the
 * function `call`, which carries JSON and bytes between prelude.ts and the services below. */
import type * as QuickJS from "quickjs-emscripten-core";

import type { AssetName } from "../assets.js";
import type { Call, Ending, Host, Interpreter, StreamName } from "../protocol.js";

/** JS_EVAL_FLAG_ASYNC: a script that may `await`, whose value is a promise of `{ value }`. */
const ASYNC_SCRIPT = 1 << 7;
/** Small enough that QuickJS reports deep recursion before the browser's own stack overflows. */
const STACK_BYTES = 160 << 10;
/** A service's name and its arguments. */
const VALUES_MAX = 4;
const INTERRUPTED: Ending = { exit_code: 124, error: null };

/** A file holds bytes, and text is a view of them. */
type Data = string | Uint8Array;
type Handle = QuickJS.QuickJSHandle;

const bytesOf = (data: Data) => (typeof data === "string" ? new TextEncoder().encode(data) : data);
const textOf = (data: Uint8Array) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(data);

/** The packages' ES modules import each other by name, which a blob cannot. Their CommonJS builds
 * are single files, which need only `types`. */
async function loadCommonJs<Exports>(
  host: Host,
  name: AssetName,
  types?: object,
): Promise<Exports> {
  const parts = ["export default (module, exports, require) => {", host.assets[name], "\n}"];
  const wrapped = await import(URL.createObjectURL(new Blob(parts, { type: "text/javascript" })));
  const module = { exports: {} };
  wrapped.default(module, module.exports, () => types);
  return module.exports as Exports;
}

async function loadQuickJs(host: Host): Promise<QuickJS.QuickJSWASMModule> {
  const types = await loadCommonJs<object>(host, "quickjs-types.js");
  const core = await loadCommonJs<typeof QuickJS>(host, "quickjs-core.js", types);
  const ffi = await loadCommonJs<{ QuickJSFFI: never }>(host, "quickjs-ffi.js", types);
  const variant: QuickJS.QuickJSSyncVariant = {
    type: "sync",
    importFFI: async () => ffi.QuickJSFFI,
    importModuleLoader: () => host.load("quickjs-module.js"),
  };
  const wasmBinary = await host.assets["quickjs.wasm"].arrayBuffer();
  const options = { wasmBinary, wasmLocation: "quickjs.wasm" };
  return core.newQuickJSWASMModuleFromVariant(core.newVariant(variant, options));
}

/** The workspace. It is outside the heap, so its size is capped here. */
class Files extends Map<string, Uint8Array> {
  #bytes = 0;

  constructor(readonly host: Host) {
    super();
  }

  override set(path: string, data: Uint8Array): this {
    const bytes = this.#bytes + data.length - (this.get(path)?.length ?? 0);
    const count = this.size + Number(!this.has(path));
    if (bytes > this.host.diskBytes || count > this.host.bounds.files) {
      throw new Error("ENOSPC: no space left on device");
    }
    this.#bytes = bytes;
    return super.set(path, data);
  }

  override delete(path: string): boolean {
    this.#bytes -= this.get(path)?.length ?? 0;
    return super.delete(path);
  }
}

function servicesOf(host: Host, files: Files, stdin: () => Uint8Array) {
  return {
    write: (stream: StreamName, data: Data) => host.write(stream, bytesOf(data)),
    display: (text: string, isMain: boolean) =>
      host.display(JSON.stringify({ "text/plain": text }), isMain),
    /** A path of 0 is stdin. */
    readFile(path: string | 0, asText: boolean): Data | undefined {
      const data = path === 0 ? stdin() : files.get(path);
      return data && asText ? textOf(data) : data;
    },
    writeFile(path: string, data: Data, append: boolean): void {
      if (path.length > 4096) throw new Error("ENAMETOOLONG: name too long");
      const [before = new Uint8Array(), more] = [
        append ? files.get(path) : undefined,
        bytesOf(data),
      ];
      const all = new Uint8Array(before.length + more.length);
      all.set(before);
      all.set(more, before.length);
      files.set(path, all);
    },
    deleteFile: (path: string) => files.delete(path),
    listFiles: () => [...files.keys()],
    decode: textOf,
  };
}

export type Services = ReturnType<typeof servicesOf>;

/** The code can tamper with the prelude. Unchecked, `{ length: 2e9 }` in place of bytes would take
 * memory outside the heap. */
const SIGNATURES: Record<keyof Services, RegExp> = {
  write: /^string,(string|bytes)$/,
  display: /^string,boolean$/,
  readFile: /^(string|number),boolean$/,
  writeFile: /^string,(string|bytes),boolean$/,
  deleteFile: /^string$/,
  listFiles: /^$/,
  decode: /^bytes$/,
};

function isSound(name: unknown, values: unknown[]): name is keyof Services {
  const types = values.map((value) => (value instanceof Uint8Array ? "bytes" : typeof value));
  if (typeof name !== "string" || !Object.hasOwn(SIGNATURES, name)) return false;
  return SIGNATURES[name as keyof Services].test(types.join());
}

/** Strings cross as JSON, since the C interface would end them at a NUL. Objects and lists are not
 * parsed, as they could take many times their text's size. */
function newBridge(vm: QuickJS.QuickJSContext, services: Services): Handle {
  const fromGuest = (handle: Handle): unknown => {
    if (vm.typeof(handle) !== "string") {
      return vm.getArrayBuffer(handle).consume((bytes) => bytes.value.slice());
    }
    const json = vm.getString(handle);
    return /^["0tf]/.test(json) ? JSON.parse(json) : undefined;
  };
  return vm.newFunction("call", (...all) => {
    const handles = all.slice(0, VALUES_MAX);
    const [name, ...values] = handles.map(fromGuest);
    if (!isSound(name, values)) throw new TypeError("a call of the wrong shape");
    const answer: unknown = Reflect.apply(services[name], null, values);
    if (answer instanceof Uint8Array) return vm.newArrayBuffer(answer.slice().buffer);
    return vm.newString(JSON.stringify(answer ?? null));
  });
}

export async function create(host: Host): Promise<Interpreter> {
  const quickjs = await loadQuickJs(host);
  const vm = quickjs.newContext();
  const files = new Files(host);
  let stdin: Uint8Array = new Uint8Array();
  vm.runtime.setMaxStackSize(STACK_BYTES);
  vm.runtime.setInterruptHandler(() => host.timeLeft() <= 0);

  const source = await host.assets["prelude.js"].text();
  const prelude = vm.unwrapResult(vm.evalCode(source, "<hutch>", { type: "module" }));
  const invoke = (name: string, ...values: Handle[]): string =>
    vm.unwrapResult(vm.callMethod(prelude, name, values)).consume((value) => vm.getString(value));
  const services = servicesOf(host, files, () => stdin);
  invoke("install", newBridge(vm, services));

  function ending(): Ending {
    const [exit_code, name, message, traceback] = ["exit_code", "name", "message", "traceback"].map(
      (key) => vm.newString(key).consume((handle) => invoke("endingPart", handle)),
    );
    return {
      exit_code: Number(exit_code),
      error: name ? { name, message: message!, traceback: traceback! } : null,
    };
  }

  async function evaluate({ code, count, args, env }: Call): Promise<Ending> {
    const name = count === null ? "main.js" : `<cell ${count}>`;
    const settings = JSON.stringify({ name, isScript: count === null, args, env });
    vm.newString(settings).consume((handle) => invoke("prepare", handle));
    const started = vm.evalCode(code, name, ASYNC_SCRIPT);
    if (started.error) started.error.consume((error) => invoke("fail", error));
    else started.value.consume((promise) => invoke("follow", promise));
    for (;;) {
      vm.runtime.executePendingJobs().dispose();
      if (host.timeLeft() <= 0) return INTERRUPTED;
      const next = Number(invoke("step"));
      if (next < 0) return ending();
      if (next > 0) await new Promise((wake) => setTimeout(wake, Math.min(next, host.timeLeft())));
    }
  }

  return {
    async run(call) {
      stdin = call.stdin;
      return evaluate(call).catch((error) => {
        // The interrupt may have come inside the prelude, which leaves the interpreter sound.
        if (host.timeLeft() <= 0) return INTERRUPTED;
        throw error;
      });
    },
    heapBytes: () => quickjs.getWasmMemory().buffer.byteLength,
    writeFile: (path, data) => files.set(path, data),
    deleteFile: (path) => files.delete(path),
    files: () => files,
  };
}
