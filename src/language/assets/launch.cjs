// Runs a JavaScript or TypeScript file as Node's main module, under the file's own name:
//   node launch.cjs [--typescript] FILE [ARGS]
// Node before 20.19 cannot tell an ES module by its syntax, and none compiles enums.
"use strict";
const fs = require("node:fs");
const Module = require("node:module");

const CONTROL = 3;

// These two run in Node's loader thread, made from their own text.
function initialize(data) {
  globalThis.main = data;
}
function load(url, context, next) {
  const { main } = globalThis;
  if (url !== main.url) return next(url, context);
  return { format: "module", source: main.source, shortCircuit: true };
}

function runAsModule(file, source) {
  const url = require("node:url").pathToFileURL(file).href;
  const hooks = encodeURIComponent(`export ${initialize}; export ${load}`);
  Module.register(`data:text/javascript,${hooks}`, { data: { url, source } });
  import(url);
}

function runAsCommonJS(file, source) {
  const main = new Module(".", null);
  main.filename = file;
  main.paths = Module._nodeModulePaths(require("node:path").dirname(file));
  process.mainModule = Module._cache[file] = main;
  main._compile(source, file);
  main.loaded = true;
}

function hasModuleSyntax(source) {
  try {
    require("node:vm").compileFunction(source.replace(/^#!/, "//"));
    return false;
  } catch {
    return /\b(import|export|await)\b/.test(source);
  }
}

function runJavaScript(file) {
  if (!process.features.require_module && !/\.[cm]js$/.test(file)) {
    const source = fs.readFileSync(file, "utf8");
    if (hasModuleSyntax(source)) return runAsModule(file, source);
  }
  // From the queue, so that no frame of this file is in the program's stack traces.
  process.nextTick(Module.runMain, file);
}

// The file's own imports are bundled into it; packages are left for Node to find.
function compile(file, format, ...flags) {
  const { dirname, extname } = require("node:path");
  const loader = /^\.([cm]?ts|tsx)$/.test(extname(file)) ? [] : [`--loader:${extname(file)}=ts`];
  const done = require("node:child_process").spawnSync(
    "esbuild",
    [file, "--bundle", "--packages=external", "--platform=node", `--format=${format}`]
      .concat(`--target=node${process.versions.node}`, "--sourcemap=inline", "--log-level=error")
      .concat("--tree-shaking=false", loader, flags),
    { cwd: dirname(file), encoding: "utf8", maxBuffer: Infinity },
  );
  if (done.error) throw done.error;
  return done;
}

function runTypeScript(file) {
  if (!file.endsWith(".mts")) {
    const script = compile(file, "cjs", "--log-override:empty-import-meta=error");
    if (script.status === 0) return runAsCommonJS(file, script.stdout);
  }
  globalThis.require ??= Module.createRequire(file);
  const module = compile(file, "esm");
  if (module.status === 0) return runAsModule(file, module.stdout);
  process.stderr.write(module.stderr);
  process.exitCode = 1;
}

// Blocks until the engine has sent a whole request. hutch_request.py describes them.
function readRequest() {
  const piece = Buffer.allocUnsafe(65536);
  let data = Buffer.alloc(0);
  while (data.at(-1) !== 0 || (data.at(-2) ?? 0) !== 0) {
    const size = fs.readSync(CONTROL, piece);
    if (size === 0) process.exit(0);
    data = Buffer.concat([data, piece.subarray(0, size)]);
  }
  const fields = data.toString().split("\0");
  return (letter) => fields.filter((each) => each[0] === letter).map((each) => each.slice(1));
}

// Loads and compiles now what a script's first console.log() would on the clock.
function rehearse() {
  const { Writable } = require("node:stream");
  new console.Console(new Writable({ write: (data, encoding, done) => done() })).log(1, "a", {});
  process.stdout.write("");
  process.stderr.write("");
}

// In a pool, the file does not exist until the second request.
function waitForRun(file) {
  delete process.env.HUTCH_POOLED;
  readRequest()("p").forEach((name) => Module.createRequire(file)(name));
  rehearse();
  fs.writeSync(CONTROL, "\n");
  const request = readRequest();
  fs.closeSync(CONTROL);
  process.argv.push(...request("a"));
  for (const assignment of request("e")) {
    const [, name, value] = /^([^=]*)=(.*)$/s.exec(assignment);
    process.env[name] = value;
  }
}

const typescript = process.argv[2] === "--typescript";
process.argv.splice(1, typescript ? 2 : 1);
if (process.env.HUTCH_POOLED) waitForRun(process.argv[1]);
(typescript ? runTypeScript : runJavaScript)(process.argv[1]);
