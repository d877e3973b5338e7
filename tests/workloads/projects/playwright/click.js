import { execSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

const PAGE = '<!doctype html><button onclick="this.textContent = 6 * 7">Ask</button>';
const server = createServer((request, reply) => reply.end(PAGE)).listen(0, "127.0.0.1");
await once(server, "listening");

const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
page.setDefaultTimeout(300_000);
await page.goto(`http://localhost:${server.address().port}/`);
await page.click("button");
console.log("The button says", await page.textContent("button"));
await page.screenshot({ path: "page.png" });
await browser.close();
server.close();
