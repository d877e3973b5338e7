#!/usr/bin/env node
/** `hutch-browser DIR` copies what hutch/browser loads to a folder that the application serves. */
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { ASSETS, FOLDER } from "../assets.js";

const USAGE = "usage: hutch-browser DIR, such as public/hutch, which is served as /hutch/";

function locate(source: string | readonly [string, string]): string {
  if (typeof source === "string") {
    return fileURLToPath(new URL(`../../../${source}`, import.meta.url));
  }
  const [name, file] = source;
  try {
    return join(dirname(createRequire(import.meta.url).resolve(name)), file);
  } catch {
    throw new Error(`${name} is not installed: run \`npm install --include=optional\``);
  }
}

/** Its script is inline, so that the frame's policy need not allow any address. */
function framePage(): string {
  const read = (path: string) => readFileSync(locate(path), "utf8");
  const [before, after] = read("src/browser/inside/frame.html").split("/* frame.js */");
  return before + read("dist/browser/inside/frame.js") + after;
}

function copyTo(folder: string): void {
  const assets = Object.entries({ ...ASSETS.python, ...ASSETS.javascript });
  const copies = assets.map(([name, source]) => [locate(source), join(folder, name)] as const);
  mkdirSync(folder, { recursive: true });
  for (const [from, to] of copies) copyFileSync(from, to);
  writeFileSync(join(folder, "frame.html"), framePage());
}

const [target, ...extra] = process.argv.slice(2);
if (!target || target.startsWith("-") || extra.length > 0) {
  console.error(USAGE);
  process.exit(2);
}
try {
  copyTo(join(target, FOLDER));
} catch (error) {
  console.error(`hutch-browser: ${(error as Error).message}`);
  process.exit(1);
}
