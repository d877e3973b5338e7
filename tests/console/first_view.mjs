// Prints what the console says to someone who has no token.
import { withPage } from "../support/browser.mjs";
import { server } from "./console.mjs";

await withPage(async (page) => {
  await page.goto(`${server}/console/`);
  console.log(JSON.stringify(await page.locator(".empty strong").textContent()));
});
