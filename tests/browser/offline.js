// A browser with no network, which fails a test whose page asks for anything or logs an error.

import assert from "node:assert/strict";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

/** Opens `file` for the test `t`. The page may load only what is under the path `within`. */
export async function open(t, file, { hash = "", within = file, colorScheme = "light", width = 1400 } = {}) {
  const context = await browser.newContext({ offline: true, colorScheme, viewport: { width, height: 860 } });
  const page = await context.newPage();
  const faults = [];
  page.on("request", (request) => request.url().startsWith(pathToFileURL(within).href) || faults.push(`request: ${request.url()}`));
  page.on("console", (message) => message.type() === "error" && faults.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => faults.push(`exception: ${error.stack}`));
  page.on("dialog", (dialog) => (faults.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(pathToFileURL(file).href + hash);
  return page;
}
