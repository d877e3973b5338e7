// Runs in a sandbox: install_with_npm.cjs REGISTRY PLACE NAME... [--old-entry]
// Installs the packages, then writes them to stdout as packages/cache_writer.h describes.
"use strict";
const { spawnSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");

const PROJECT = "/workspace/project";
const TARGET = `${PROJECT}/node_modules`;
const EXIT_KEEP_OLD_ENTRY = 3;

// npm 12 turns these off, to protect a host from packages. Here the sandbox does that, and its network
// rules say where files may come from. They are variables since npm refuses a flag that it does not know.
const SETTINGS = {
  npm_config_dangerously_allow_all_scripts: "true",
  npm_config_allow_remote: "all",
  npm_config_allow_git: "all",
};

// The cache has an entry with install scripts that npm ran or skipped as it saw fit.
function oldEntryIsGood() {
  return parseInt(spawnSync("npm", ["--version"]).stdout) < 12;
}

function install(registry, names) {
  fs.mkdirSync(TARGET, { recursive: true });
  fs.writeFileSync(`${PROJECT}/package.json`, "{}");
  const flags = ["--no-audit", "--no-fund", "--no-package-lock", "--loglevel=http"];
  flags.push("--fetch-retries=1", "--fetch-retry-mintimeout=500", `--registry=${registry}`);
  const done = spawnSync("npm", ["install", ...flags, "--", ...names], {
    cwd: PROJECT,
    env: { ...process.env, ...SETTINGS },
    stdio: ["ignore", 2, 2],
  });
  if (done.error) console.error(`cannot run npm: ${done.error.message}`);
  return done.status === 0 ? 0 : 1;
}

async function send(kind, name, contents) {
  const header = Buffer.alloc(11, kind);
  header.writeUInt16BE(Buffer.byteLength(name), 1);
  header.writeBigUInt64BE(BigInt(contents.length), 3);
  if (!process.stdout.write(Buffer.concat([header, Buffer.from(name), contents]))) {
    await once(process.stdout, "drain");
  }
}

async function sendFolder(folder) {
  for (const entry of fs.readdirSync(path.join(TARGET, folder))) {
    const name = path.join(folder, entry);
    const file = path.join(TARGET, name);
    const status = fs.lstatSync(file);
    if (status.isDirectory()) await sendFolder(name);
    else if (status.isFile()) await send(status.mode & 0o100 ? "x" : "f", name, fs.readFileSync(file));
    else if (status.isSymbolicLink()) {
      // A native build leaves links to the tools that it used.
      const target = fs.readlinkSync(file);
      if (!path.isAbsolute(target)) await send("l", name, Buffer.from(target));
    }
  }
}

async function main(registry, _place, ...names) {
  const offered = names[names.length - 1] === "--old-entry" && names.pop();
  process.exitCode = offered && oldEntryIsGood() ? EXIT_KEEP_OLD_ENTRY : install(registry, names);
  if (process.exitCode !== 0) return;
  await sendFolder("");
  await send(".", "", Buffer.alloc(0));
}

main(...process.argv.slice(2));
