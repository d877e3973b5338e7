// Debian's Chromium, for the scripts that support/browser.py runs.
import { chromium } from "playwright-core";

const PATIENCE_MS = 120_000;

/**
 * Calls `use(page, context)` in a fresh browser, which is closed afterwards. `options` are those of
 * Playwright's newContext(), and `args` more flags for Chromium.
 */
export async function withPage(use, { args = [], ...options } = {}) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args });
  try {
    const context = await browser.newContext(options);
    context.setDefaultTimeout(PATIENCE_MS);
    return await use(await context.newPage(), context);
  } finally {
    await browser.close();
  }
}
