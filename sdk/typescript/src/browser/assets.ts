/** The files that bin/copy.ts puts in a folder of the application's, and that the page fetches. */

/** The subfolder for them. Its number goes up with each change to protocol.ts, so that an old copy
 * is reported as missing. */
export const FOLDER = "v1";

/** For each language, a file's name there and its source: one of hutch's own, by its path in this
 * package, or an optional package and the file beside that package's main one. */
export const ASSETS = {
  python: {
    "worker.js": "dist/browser/inside/worker.js",
    "python.js": "dist/browser/inside/python.js",
    "driver.py": "src/browser/inside/driver.py",
    "pyodide.js": ["pyodide", "pyodide.mjs"],
    "pyodide-module.js": ["pyodide", "pyodide.asm.mjs"],
    "pyodide.asm.wasm": ["pyodide", "pyodide.asm.wasm"],
    "pyodide-lock.json": ["pyodide", "pyodide-lock.json"],
    "python_stdlib.zip": ["pyodide", "python_stdlib.zip"],
  },
  javascript: {
    "worker.js": "dist/browser/inside/worker.js",
    "javascript.js": "dist/browser/inside/javascript.js",
    "prelude.js": "dist/browser/inside/prelude.js",
    "quickjs-core.js": ["quickjs-emscripten-core", "index.js"],
    "quickjs-types.js": ["@jitl/quickjs-ffi-types", "index.js"],
    "quickjs-ffi.js": ["@jitl/quickjs-wasmfile-release-sync", "ffi.js"],
    "quickjs-module.js": ["@jitl/quickjs-wasmfile-release-sync", "emscripten-module.browser.mjs"],
    "quickjs.wasm": ["@jitl/quickjs-wasmfile-release-sync", "emscripten-module.wasm"],
  },
} as const;

export type Language = keyof typeof ASSETS;
export type AssetName = { [L in Language]: keyof (typeof ASSETS)[L] }[Language];
