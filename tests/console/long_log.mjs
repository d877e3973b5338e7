// Pages through and searches a log of 100,000 runs, with the keyboard alone.
import assert from "node:assert/strict";

import { withPage } from "../support/browser.mjs";
import { ANN, assertFitsWidth, sees, signIn } from "./console.mjs";

const PHONE = { viewport: { width: 360, height: 740 }, colorScheme: "dark" };

await withPage(async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await signIn(page, ANN);
  await sees(page, "print(99999)");
  await assertFitsWidth(page);
  await page.getByRole("link", { name: "Older" }).press("Enter");
  await sees(page, "print(99949)");
  assert.equal(await page.getByRole("listitem").count(), 50);

  await page.keyboard.press("/");
  await page.keyboard.type("print(7)");
  await sees(page, "print(7)");
  for (const key of ["Escape", "j", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("heading", { name: "Code" }).waitFor();
  await page.keyboard.press("Escape");
  await sees(page.locator(":focus"), "print(7)");

  const dark = await background();
  await page.keyboard.press("t");
  await page.reload();
  await sees(page, "print(7)");
  assert.notEqual(await background(), dark);
}, PHONE);
