// Reading the inspector's pages, which come from tests/inspect/pages.rs and the examples: see .ci/browser.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

export const path = (name) => `${process.env.PAGES}/${name}`;
export const expected = JSON.parse(readFileSync(path("expected.json"), "utf8"));

export const place = async (page) => (await page.textContent("#place")).trim();
export const lit = (page, how) => page.locator(`#diagram .${how} .name`).allTextContents();
export const section = (page, title) => page.locator("#details section", { has: page.locator("h3", { hasText: title }) });

export async function assertShows(locator, ...parts) {
  const text = await locator.textContent();
  for (const part of parts) assert.ok(text.includes(part), `${part} is not in ${text}`);
}

export async function assertInOrder(locator, ...parts) {
  let rest = await locator.textContent();
  for (const part of parts) {
    assert.ok(rest.includes(part), `${part} is not in ${rest}`);
    rest = rest.slice(rest.indexOf(part) + part.length);
  }
}

/** Searches, goes to the first step found, and gives the count as the page words it. */
export async function search(page, query) {
  await page.locator("#search").blur();
  await page.keyboard.press("/");
  await page.keyboard.insertText(query);
  await page.waitForFunction(() => document.querySelector("#found").textContent.endsWith("found"), null, { timeout: 0 });
  await page.keyboard.press("Enter");
  return page.textContent("#found");
}

/** The marked texts inside `selector`, of those that are laid out. */
export function marked(page, selector = "#details") {
  return page.evaluate((selector) => {
    const isShown = (range) => document.querySelector(selector).contains(range.startContainer) && range.startContainer.parentElement.checkVisibility();
    return [...CSS.highlights.get("found")].filter(isShown).map(String);
  }, selector);
}
