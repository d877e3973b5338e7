// Uses the built example as a visitor does, and prints what it showed for each language.
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { withPage } from "../support/browser.mjs";
import { serve } from "./site.mjs";

const site = await serve((path) => readFile(join(process.argv[2], path)));
const shown = {};
await withPage(async (page) => {
  await page.goto(site.url);
  for (const language of ["Python", "JavaScript"]) {
    await page.getByLabel("Language").selectOption(language);
    await page.getByRole("button").click();
    await page.locator("button:enabled").waitFor();
    shown[language] = await page.locator("output, pre").allTextContents();
  }
});
console.log(JSON.stringify(shown));
