// Opens the URL, prints what the page says, and prints it again once it has changed by itself.
import { createRequire } from "node:module";

const { chromium } = createRequire(`${process.cwd()}/`)("playwright-core");
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage();
page.setDefaultTimeout(300_000);
const connected = page.waitForEvent("console", (line) => line.text().includes("connected."));
await page.goto(process.argv[2]);
await connected;
for (const text of ["42", "48"]) console.log(await page.getByText(text).textContent());
await browser.close();
