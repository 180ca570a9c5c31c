// The conversation, and what each turn was asked.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./offline.js";
import { assertInOrder, assertShows, expected, path, place, section } from "./pages.js";

test("the conversation has each message in order, and each call with its approval, who answered and its result", async (t) => {
  const page = await open(t, path("shop.html"));
  assert.ok(await page.isVisible("#talk"));
  const told = ["Where is my order?", "Find out who", "Calls find_user", "now in Serving", "You serve ada", "please cancel it.", "before the message above came"];
  await assertInOrder(page.locator("#talk"), ...told, "not shipped yet", "It is cancelled.", "Attempt 1 rejected", "I cannot tell", expected.hostile);
  const calls = [
    ["find_user", "returned", "ada@example.com", "orders"],
    ["get_order", "refused", "z is not this customer's"],
    ["get_order", "returned", "order a"],
    ["cancel", "returned", "Approved by support-desk", "Cancel a for ada"],
    ["cancel", "not run", `Denied by ${expected.hostile}`, "it is already packed"],
    ["cancel", "outcome unknown", "Approved by warehouse"],
    ["cancel", "slow", "Waiting for approval"],
  ];
  const cards = page.locator("#talk .saying > .card", { hasText: /^Calls / });
  assert.equal(await cards.count(), calls.length);
  for (const [at, parts] of calls.entries()) await assertInOrder(cards.nth(at), ...parts);
  assert.equal(await page.locator("img, script").count(), 2, "the page has its own two scripts alone");

  await page.getByText("Order a has not shipped yet.").click();
  await assertShows(page.locator("#details"), "a turn of the state's model", "Order a has not shipped yet.");
});

test("an actor's and a decision's messages are in the conversation, each once", async (t) => {
  const desk = await open(t, path("desk.html"));
  await desk.keyboard.press("c");
  assert.ok(await desk.isVisible("#talk"));
  await assertInOrder(desk.locator("#talk"), "Actor research", expected.hostile, "Calls look_up", "Approved", "found </script>", "Decision", "500", "rejected", "40", "Close");
  for (const style of Object.keys(expected.sent).filter((it) => it !== "Formatted")) {
    const page = await open(t, path(`${style}.html`));
    await page.click("button[data-pane=talk]");
    while (await page.isVisible("#talk > .more")) await page.click("#talk > .more");
    assert.equal(await page.locator("#talk .bubble", { hasText: "message number 00000" }).count(), 1, style);
  }
});

test("each turn shows the very messages that its model was sent", async (t) => {
  for (const [style, sent] of Object.entries(expected.sent)) {
    const page = await open(t, path(`${style}.html`), { hash: "#0" });
    const shown = await page.evaluate(() => {
      const turns = [];
      for (let isLast = false; !isLast; document.querySelector("#next").click()) {
        isLast = document.querySelector("#next").disabled;
        for (const asked of document.querySelectorAll("#details .asked")) {
          if (!asked.open) asked.firstChild.click();
          while (asked.querySelector(".more")) asked.querySelector(".more").click();
          turns.push([...asked.querySelectorAll(".sent")].map((it) => [...it.querySelectorAll(".text")].map((text) => text.textContent)));
        }
      }
      return turns;
    });
    const texts = ({ text, calls = [] }) => [text, ...calls.map((call) => call.arguments)].filter(Boolean);
    assert.deepEqual(shown, sent.map((messages) => messages.map(texts)), style);
  }
});

test("a turn that only calls a tool shows the call, and the tools that it had", async (t) => {
  const page = await open(t, path("shop.html"), { hash: "#2" });
  await page.click(".asked > summary");
  await page.click(".asked summary:has-text('find_user')");
  const asked = ["Find out who the customer is.", "Where is my order?", "Tools on offer", "Finds the customer", "email", "send_event_Transfer"];
  await assertInOrder(section(page, "Model and tools"), ...asked, "Answered", 'find_user {"email":"ada@example.com"}');
  await page.click("#step-6");
  await assertInOrder(section(page, "Model and tools"), "Tool get_order", 'order: "a"', "order a");
});

test("a reply in words is called that", async (t) => {
  const page = await open(t, path("words.html"));
  await assertInOrder(section(page, "Decision"), "What was damaged?", "Replied in words");
  assert.doesNotMatch(await page.innerText("body"), /declined/i);
});

test("a run of format 1 shows what it has", async (t) => {
  const page = await open(t, path("format-1.html"));
  await assertInOrder(page.locator("#details"), "Waiting for approval", "pay", "What it was asked was not stored.", "Tool look");
  await assertInOrder(page.locator("#talk"), "Calls look", "Approved", "Calls sign", "Waiting for approval");
});

test("of a long conversation only a part is built, and the rest is within reach", async (t) => {
  const page = await open(t, path("long-talk.html"));
  const rows = page.locator("#talk .saying");
  assert.ok((await rows.count()) <= 120);
  await assertShows(page.locator("#talk"), "message number 00299");
  await page.keyboard.press("Home");
  assert.equal(await place(page), "0 / 1200");
  while (await page.isVisible("#talk > .more")) await page.click("#talk > .more");
  const said = await page.locator("#talk .bubble.host .text").allTextContents();
  assert.deepEqual(said.map((text) => Number(text.match(/\d+/))), [...Array(300).keys()]);
});
