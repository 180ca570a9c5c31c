// Stepping through a run, its diagram and its context.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { open } from "./offline.js";
import { assertShows, expected, lit, path, place, search, section } from "./pages.js";

test("keys move through the steps, and light states and arms", async (t) => {
  const page = await open(t, path("desk.html"));
  assert.deepEqual(await lit(page, "active"), ["Researching"]);
  await page.keyboard.press("ArrowRight");
  assert.deepEqual(await lit(page, "active"), ["Deciding"]);
  assert.deepEqual(await lit(page, "passed"), ["Noted"]);
  assert.equal(await page.locator("#diagram .line.taken").count(), 2);
  const moves = [["End", 3], ["ArrowRight", 3], ["k", 2], ["Home", 0], ["ArrowLeft", 0], ["p", 2], ["PageDown", 3]];
  for (const [key, step] of moves) {
    await page.keyboard.press(key);
    assert.equal(await place(page), `${step} / 3`, key);
  }
});

test("the mouse picks a step by its row, a button, a state or the scrubber", async (t) => {
  const page = await open(t, path("desk.html"));
  const clicks = [
    ["#step-2", {}, 2],
    ["#next", {}, 3],
    ["#diagram .state:has(.name:text-is('Deciding'))", {}, 1],
    ["#scrubber", { position: { x: 2, y: 10 } }, 0],
  ];
  for (const [selector, options, step] of clicks) {
    await page.click(selector, options);
    assert.equal(await place(page), `${step} / 3`, selector);
  }
  const width = async () => (await page.locator("#diagram svg").boundingBox()).width;
  const fitted = await width();
  await page.click("#zoom-in");
  assert.ok((await width()) > fitted);
});

test("a step shows what led to it and what it changed", async (t) => {
  const page = await open(t, path("desk.html"), { hash: "#1" });
  await assertShows(section(page, "Actor"), "Tool look_up", "found </script>", "11 in, 4 out");
  await assertShows(section(page, "Asked of the host"), "Approved");
  await assertShows(section(page, "Changes"), "ctx.note");
  await page.keyboard.press("j");
  await assertShows(section(page, "Decision"), "1 withheld", "nobody is <b>above</b> | 上", "Attempt 1 rejected", "Decided Pay");
  await assertShows(section(page, "Changes"), "Paid", "cents: 40");
  await assertShows(page.locator("#totals"), "4 model calls", "91 in, 21 out");
});

test("markup, quotes and other scripts stay text at every step", async (t) => {
  const page = await open(t, path("desk.html"));
  assert.equal(await page.title(), `Desk · ${expected.id}`);
  await assertShows(section(page, "Context"), expected.hostile, "__proto__", "18446744073709551615");
  await assertShows(page.locator("#diagram"), "</svg></script><img src=x onerror=alert(3)>");
  await page.keyboard.press("j");
  await assertShows(section(page, "Input"), expected.hostile);
  await assertShows(section(page, "Actor"), expected.hostile);
  for (let step = 1; step <= 3; step++) {
    assert.equal(await page.locator("img, script").count(), 2, "the page has its own two scripts alone");
    if (step === 2) await assertShows(section(page, "Arms taken"), String.raw`"</script>|\"語\""`);
    await page.keyboard.press("j");
  }
});

test("a failed decision and a step that no longer replays are explained", async (t) => {
  const failed = await open(t, path("failed.html"), { hash: "#2" });
  await assertShows(failed.locator("#details"), "Since the last step", "Attempt 2 rejected", "600 is </script> too much");
  const diverged = await open(t, path("diverged.html"), { hash: "#3" });
  await assertShows(diverged.locator("#details"), "Shown as recorded", "step 3", "Add");
  await diverged.keyboard.press("k");
  await assertShows(section(diverged, "Context"), "count: 2");
});

test("the examples' pages end where their runs did", async (t) => {
  for (const [example, state] of [["writer", "Approved"], ["refund", "AwaitingSignOff"]]) {
    const page = await open(t, path(`${example}.html`));
    await page.keyboard.press("End");
    assert.deepEqual(await lit(page, "active"), [state]);
  }
});

test("the theme follows the reader's, and can be switched", async (t) => {
  const page = await open(t, path("desk.html"), { colorScheme: "dark" });
  const papers = () => page.evaluate(() => [getComputedStyle(document.body).backgroundColor, getComputedStyle(document.querySelector(".paper")).fill]);
  assert.deepEqual(await papers(), ["rgb(13, 17, 23)", "rgb(13, 17, 23)"]);
  await page.click("#theme");
  assert.deepEqual(await papers(), ["rgb(255, 255, 255)", "rgb(255, 255, 255)"]);
});

test("the theme is kept when the page is opened again", async (t) => {
  const page = await open(t, path("desk.html"));
  await page.keyboard.press("t");
  await page.reload();
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(13, 17, 23)");
});

test("of 10,000 steps only what is in view is built", async (t) => {
  const page = await open(t, path("long.html"));
  await page.keyboard.press("End");
  assert.equal(await place(page), "10000 / 10000");
  await assertShows(section(page, "Context"), "10,000 items");
  await assertShows(section(page, "Changes"), "Message 10000:");
  await assertShows(page.locator('[aria-selected="true"]'), "10000");
  await page.click("summary:has-text('messages')");
  await page.keyboard.press("k");
  await assertShows(section(page, "Context"), "9,999 items", "Message 50:");
  assert.ok((await page.locator("*").count()) < 1500);

  await page.locator("#steps").evaluate((list) => (list.scrollTop = list.scrollHeight / 2));
  await page.click("#step-5005");
  await assertShows(section(page, "Context"), "5,005 items");
  const began = performance.now();
  assert.equal(await search(page, " 777:  WHERE "), "10 steps found");
  t.diagnostic(`the first search took ${Math.round(performance.now() - began)} ms`);
  await page.keyboard.press("j");
  assert.equal(await place(page), "1777 / 10000");

  const millis = await page.evaluate(() => {
    const began = performance.now();
    for (let turn = 0; turn < 20; turn++) dispatchEvent(new KeyboardEvent("keydown", { key: turn % 2 ? "Home" : "End" }));
    return [performance.getEntriesByType("navigation")[0].duration, (performance.now() - began) / 20];
  });
  t.diagnostic(`opened in ${Math.round(millis[0])} ms; a jump of 9,000 steps took ${Math.round(millis[1])} ms`);
});

test("seeking in any order gives each step's context", () => {
  const [, textContent] = readFileSync(path("random.html"), "utf8").match(/type="application\/json">(.*?)<\/script>/s);
  const source = readFileSync(new URL("../../agent-core/src/inspect/page/run.js", import.meta.url), "utf8");
  const { seek, now } = new Function("document", `${source}; return { seek, now };`)({ getElementById: () => ({ textContent }) });
  const { length } = expected.contexts;
  for (const stride of [1, length - 1, 389]) {
    for (let turn = 0; turn < length; turn++) {
      const step = (turn * stride) % length;
      seek(step);
      assert.deepEqual(now.context, expected.contexts[step], `step ${step}`);
    }
  }
});
