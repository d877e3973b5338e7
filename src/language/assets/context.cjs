// A Node.js that keeps its variables between calls: `node context.cjs --LANGUAGE FOLDER`. Requests
// and answers are those of hutch_context.py.
"use strict";
// Cells declare globals, and may take any name for their own.
const { Array, Buffer, Error, JSON, Map, Object, Promise, String, process } = globalThis;
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const path = require("node:path");
const { setImmediate } = require("node:timers");
const { inspect, types } = require("node:util");
const vm = require("node:vm");
const Cell = require("./cell.cjs");

// Older versions of esbuild know the first way to keep imports that a later cell may use.
const KEEP_IMPORTS = JSON.stringify({
  compilerOptions: { preserveValueImports: true, verbatimModuleSyntax: true },
});

const typescript = process.argv[2] === "--typescript";
const ownFolder = process.argv[3];
const control = new net.Socket({ fd: 3 });
const sourceMaps = new Map();
const reallyExit = process.exit;
let current = null; // the call in progress: { finish(code), over }

class Exit extends Error {}

function send(kind, value) {
  const whole = (key, each) => (typeof each === "string" ? Buffer.from(each).toString() : each);
  control.write(`${JSON.stringify({ [kind]: value }, whole)}\n`);
}

// Objects choose their own forms as they do for Deno's notebook kernel.
function bundleOf(value) {
  const forms = value?.[Symbol.for("Jupyter.display")]?.() ?? {};
  const encode = (form) => (types.isUint8Array(form) ? Buffer.from(form).toString("base64") : form);
  const encoded = Object.entries(forms).map(([mime, form]) => [mime, encode(form)]);
  return { "text/plain": inspect(value, { depth: 4 }), ...Object.fromEntries(encoded) };
}

function originalPlace(place, name, line, column) {
  const entry = sourceMaps.get(name)?.findEntry(line - 1, column - 1);
  if (entry?.originalLine === undefined) return place;
  return `${name}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
}

function describe(thrown) {
  if (!types.isNativeError(thrown) && !(thrown instanceof Error)) {
    const message = typeof thrown === "string" ? thrown : inspect(thrown);
    return { name: "Error", message, traceback: `Uncaught ${message}` };
  }
  const ours = (line) =>
    /^\s+at /.test(line) && (line.includes(__dirname) || /node:vm:|task_queues/.test(line));
  const lines = String(thrown.stack).split("\n");
  const traceback = lines.filter((line) => !ours(line)).join("\n");
  return {
    name: String(thrown.name),
    message: String(thrown.message),
    traceback: traceback.replace(/(<cell \d+>):(\d+):(\d+)/g, originalPlace),
  };
}

function fail(thrown, call) {
  if (thrown instanceof Exit) return;
  if (!call || call.over) return console.error(describe(thrown).traceback);
  send("error", describe(thrown));
  call.finish(1);
}

function errorOf(name, message) {
  return Object.assign(new Error(message), { name, stack: `${name}: ${message}` });
}

function fromTypeScript(source, name) {
  const flags = ["--loader=ts", "--sourcemap=inline", "--log-level=error", `--sourcefile=${name}`];
  flags.push(`--target=node${process.versions.node}`, `--tsconfig-raw=${KEEP_IMPORTS}`);
  const options = { input: source, encoding: "utf8", maxBuffer: Infinity };
  const done = spawnSync("esbuild", flags, options);
  if (done.error) throw done.error;
  if (done.status !== 0) throw errorOf("SyntaxError", done.stderr.trim());
  const [, code, map] = /^(.*)\/\/# sourceMappingURL=\S*base64,(\S*)\s*$/s.exec(done.stdout);
  sourceMaps.set(name, new Module.SourceMap(JSON.parse(Buffer.from(map, "base64"))));
  return code;
}

function parse(source, name) {
  // As in every console, {a: 1} is an object and not a block.
  if (/^\s*\{.*\}\s*$/s.test(source)) {
    try {
      return parse(`(${source})`, name);
    } catch {
      // A block after all.
    }
  }
  const code = typescript ? fromTypeScript(source, name) : source;
  try {
    return new Cell(code);
  } catch (error) {
    throw errorOf("SyntaxError", error.message);
  }
}

// Some of Node's globals, such as crypto, have only a getter.
function declare(name, value) {
  const before = Object.getOwnPropertyDescriptor(globalThis, name);
  if (before?.configurable === false) globalThis[name] = value;
  else Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

// Packages and files are looked for from the current folder.
function provideLoaders() {
  const file = path.join(process.cwd(), "[cell]");
  const loader = new Module(file);
  loader._compile("module.exports = (name, options) => import(name, options)", file);
  declare("__load", loader.exports);
  declare("require", Module.createRequire(file));
  declare("__dirname", process.cwd());
}

async function importAll(imports) {
  for (const { from, attributes, bindings } of imports) {
    const all = await globalThis.__load(from, { with: Object.fromEntries(attributes) });
    for (const [local, exported] of bindings) {
      // In TypeScript the name may be a type's.
      if (exported !== null && !(exported in all) && !typescript)
        throw errorOf("SyntaxError", `The module '${from}' has no export named '${exported}'`);
      declare(local, exported === null ? all : all[exported]);
    }
  }
}

async function runCell(source, name, call) {
  const cell = parse(source, name);
  provideLoaders();
  for (const each of cell.names) declare(each, globalThis[each]);
  await importAll(cell.imports);
  if (call.over) return;
  vm.runInThisContext(cell.functions, { filename: name });
  const body = vm.runInThisContext(cell.body, { filename: name, lineOffset: -1 });

  // A cell that was interrupted while it waited never goes on.
  const unlessOver = (settle) => (value) => call.over || settle(value);
  const wait = (awaited) =>
    new Promise((resolve, reject) => {
      Promise.resolve(awaited).then(unlessOver(resolve), unlessOver(reject));
    });
  declare("__begin", () => body(wait));
  const options = { breakOnSigint: true, displayErrors: false, filename: __filename };
  let [value] = (await vm.runInThisContext("__begin()", options)) ?? [];
  if (types.isPromise(value)) value = await value;
  if (value !== undefined && !call.over) send("result", bundleOf(value));
}

function replaceInput(file) {
  fs.closeSync(0);
  fs.openSync(file, "r"); // the lowest free descriptor
  let stream;
  const get = () => (stream ??= fs.createReadStream(null, { fd: 0, autoClose: false }));
  Object.defineProperty(process, "stdin", { get, configurable: true });
}

function takeNewOutput() {
  for (const number of [1, 2]) {
    const fifo = path.join(ownFolder, String(number));
    if (!fs.existsSync(fifo)) continue;
    fs.closeSync(number);
    fs.openSync(fifo, fs.constants.O_WRONLY); // the lowest free descriptor
    fs.unlinkSync(fifo);
  }
}

// Only if a child is running: Node cannot move a /dev/stdout that a cell has opened.
function askForNewOutput() {
  try {
    if (process.getActiveResourcesInfo().includes("ProcessWrap"))
      fs.writeFileSync(path.join(ownFolder, "renew"), "");
  } catch {
    // The pipes stay as they are.
  }
}

// Applies what the request sets for this call alone. Each step adds its way back to `undo`.
function enter(request, undo) {
  replaceInput(request.i[0] ?? "/dev/null");
  takeNewOutput();
  process.argv.splice(1, Infinity, "", ...request.a);
  for (const assignment of request.e) {
    const [, name, value] = /^([^=]*)=(.*)$/s.exec(assignment);
    const before = process.env[name];
    process.env[name] = value;
    undo.push(() => {
      if (process.env[name] !== value) return;
      if (before === undefined) delete process.env[name];
      else process.env[name] = before;
    });
  }
  // Node reads this one only at its start.
  if (request.e.some((assignment) => assignment.startsWith("NODE_PATH="))) {
    Module._initPaths();
    undo.push(Module._initPaths);
  }
  for (const folder of request.d) {
    const before = process.cwd();
    process.chdir(folder);
    undo.push(() => fs.existsSync(before) && process.chdir(before));
  }
}

async function serve(request) {
  const undo = [];
  const call = (current = {
    over: false,
    finish(code) {
      if (call.over) return;
      call.over = true;
      for (const step of undo) step();
      process.exitCode = undefined;
      askForNewOutput();
      send("done", code & 0xff);
    },
  });
  try {
    enter(request, undo);
    await runCell(fs.readFileSync(request.s[0], "utf8"), `<cell ${request.n[0]}>`, call);
    // One more turn, in which a rejection that nothing handles comes to light.
    setImmediate(() => call.finish(process.exitCode ?? 0));
  } catch (thrown) {
    const interrupted = thrown?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED";
    fail(interrupted ? errorOf("Interrupted", "the call was interrupted") : thrown, call);
  }
}

function listen() {
  let text = "";
  control.setEncoding("utf8");
  control.on("close", () => reallyExit(0));
  control.on("data", (more) => {
    text += more;
    if (!text.endsWith("\0\0")) return;
    const request = Object.fromEntries(Array.from("sidaen", (letter) => [letter, []]));
    for (const field of text.split("\0")) request[field[0]]?.push(field.slice(1));
    text = "";
    serve(request);
  });
}

// Output must have left before the answer that ends its call.
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
process.on("uncaughtException", (thrown) => fail(thrown, current));
process.on("SIGINT", () => {
  if (current?.over === false) fail(errorOf("Interrupted", "the call was interrupted"), current);
});
process.exit = (code) => {
  current?.finish(code ?? process.exitCode ?? 0);
  throw new Exit();
};
declare("display", (...values) => values.forEach((value) => send("display", bundleOf(value))));
declare("module", new Module("[cell]"));
declare("exports", globalThis.module.exports);
listen();
