// Finding one's way: where a page opens, search, scrolling, addresses and a narrow window.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./offline.js";
import { assertInOrder, assertShows, marked, path, place, search } from "./pages.js";

test("a run that has not finished opens on what it waits for", async (t) => {
  const pages = [
    ["shop", "Waiting for approval", "Cancel slow for ada", "Say (host only)"],
    ["backoff", "Stopped", "the server is overloaded", "It will be tried again at"],
    ["failed", "Stopped", "the decision failed", "when the host retries it"],
    ["cancelled", "Cancelled", "takes no more input"],
    ["Declared", "Waiting for", "Say (host only)"],
  ];
  for (const [name, ...parts] of pages) {
    const standing = (await open(t, path(`${name}.html`))).locator("#details .standing");
    await assertInOrder(standing, ...parts);
    assert.ok((await standing.boundingBox()).y < 80, name);
  }
});

test("retries, an unknown outcome and a cancellation are told in words", async (t) => {
  const backoff = await open(t, path("backoff.html"));
  await assertInOrder(backoff.locator("#talk"), "The model failed", "Waiting to retry", "Retried", "The model failed", "Waiting to retry");
  const cancelled = await open(t, path("cancelled.html"), { hash: "#18" });
  await assertInOrder(cancelled.locator("#details"), "cancel cut off", "outcome is unknown", "not made again");
  await assertInOrder(cancelled.locator("#talk"), "slow", "Withdrawn, with no answer", "Cancelled");
  assert.ok(!(await cancelled.innerText("body")).includes("Waiting for approval"));
});

test("a search finds what is on screen, and marks it", async (t) => {
  const game = await open(t, path("game.html"));
  for (const [query, text, step] of [["X wins", "X wins", 5], ["square: 5", "square: 5", 1], ["  SQUARE:   7 ", "square: 7", 5]]) {
    assert.equal(await search(game, query), "1 step found", query);
    assert.equal(await place(game), `${step} / 5`);
    assert.equal((await marked(game))[0], text);
  }
  assert.equal(await search(game, "wins Cross"), "1 step found");
  assert.equal(await search(game, ".*"), "0 steps found");
  assert.equal(await search(game, "(["), "0 steps found");

  const desk = await open(t, path("desk.html"));
  assert.equal(await search(desk, "approved"), "1 step found");
  assert.deepEqual(await marked(desk), ["Approved"]);
  const shop = await open(t, path("shop.html"));
  await search(shop, "by warehouse");
  assert.deepEqual(await marked(shop, "#talk"), ["by warehouse"]);
  await shop.fill("#search", "");
  assert.deepEqual(await marked(shop, "body"), []);
});

test("every line of every step's panel finds that step", async (t) => {
  for (const name of ["game", "shop", "desk"]) {
    const page = await open(t, path(`${name}.html`), { hash: "#0" });
    const missed = await page.evaluate(async () => {
      const [input, next, lines, missed] = [document.querySelector("#search"), document.querySelector("#next"), [], []];
      for (let step = 0, isLast = false; !isLast; step++, next.click()) {
        isLast = next.disabled;
        lines.push(...document.querySelector("#details").innerText.split("\n").filter((it) => it.trim()).map((line) => [step, line]));
      }
      for (const [step, line] of lines) {
        input.value = line;
        input.dispatchEvent(new Event("input"));
        do await new Promise((resolve) => setTimeout(resolve));
        while (!document.querySelector("#found").textContent.endsWith("found"));
        if (!document.querySelector(`#step-${step}`)) missed.push([step, line]);
      }
      return lines.length > 50 ? missed : "too few lines";
    });
    assert.deepEqual(missed, [], name);
  }
});

test("a search unfolds what it finds in a request or a long text", async (t) => {
  const shop = await open(t, path("shop.html"));
  assert.equal(await search(shop, "Sends a voucher"), "1 step found");
  assert.deepEqual(await marked(shop), ["Sends a voucher"]);
  const long = await open(t, path("Formatted.html"));
  await search(long, "Answer number 00023");
  assert.deepEqual(await marked(long), ["Answer number 00023"]);
});

test("the panel starts at its top on each step, and scrolls by keyboard", async (t) => {
  const page = await open(t, path("desk.html"), { hash: "#1" });
  const scrolled = (is) => page.waitForFunction((is) => document.querySelector("#details").scrollTop > 0 === is, is);
  await page.keyboard.press("Space");
  await scrolled(true);
  await page.keyboard.press("j");
  await scrolled(false);
  while (!(await page.evaluate(() => document.activeElement.id === "details"))) await page.keyboard.press("Tab");
  await page.keyboard.press("ArrowDown");
  await scrolled(true);
  assert.equal(await place(page), "2 / 3");
});

test("a wrong address says so", async (t) => {
  for (const address of ["99", "-1", "1.5", "length", "%3Cb%3E"]) {
    const page = await open(t, path("desk.html"), { hash: `#${address}` });
    await assertShows(page.getByRole("alert"), `no step “${address}”`, "0 to 3");
  }
  const page = await open(t, path("desk.html"), { hash: "#2" });
  assert.ok(!(await page.isVisible("#wrong")));
  await page.evaluate(() => (location.hash = "#4"));
  await page.waitForSelector("#wrong");
  await page.keyboard.press("j");
  assert.ok(!(await page.isVisible("#wrong")));
});

test("no text is under 11 pixels or off the side of the window, wide or at 420 pixels", async (t) => {
  for (const [width, panes] of [[1400, ["talk", "diagram"]], [420, ["details", "list", "talk", "diagram"]]]) {
    const page = await open(t, path("shop.html"), { width });
    for (const pane of panes) {
      await page.click(`button[data-pane=${pane}]`);
      await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
      const shown = page.locator(pane === "list" ? "#steps" : `#${pane}`);
      assert.ok((await shown.boundingBox()).width >= Math.min(width, 600), pane);
      const faults = await page.evaluate(() => {
        const hasText = (it) => [...it.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
        const size = (it) => parseFloat(getComputedStyle(it).fontSize) * (it.getScreenCTM?.().a ?? 1);
        const small = [...document.body.querySelectorAll("*")].filter((it) => hasText(it) && it.checkVisibility() && size(it) < 11);
        const wide = [...document.querySelectorAll("html, header, footer, #details, #talk, #steps")].filter((it) => it.scrollWidth > it.clientWidth);
        return [...small, ...wide].map((it) => it.outerHTML.slice(0, 80));
      });
      assert.deepEqual(faults, [], `${pane} at ${width}`);
    }
  }
});
