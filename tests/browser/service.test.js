// The `service` example's chat page and staff page. Set SCREENSHOTS to a folder to keep pictures of them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { STAFF_TOKEN, shop } from "../support/service.js";
import { browser } from "./offline.js";

const limit = { timeout: 180_000 };

/** Opens `path` as a new person. The test fails if a page throws, opens a dialog, or asks another server for anything. */
async function open(t, { url }, path, options) {
  const context = await browser.newContext({ viewport: { width: 1100, height: 720 }, ...options });
  const faults = [];
  await context.route((it) => it.origin !== url, (route) => (faults.push(`request: ${route.request().url()}`), route.abort()));
  context.on("weberror", (error) => faults.push(`exception: ${error.error().stack}`));
  context.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  context.on("dialog", (dialog) => (faults.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  const page = await context.newPage();
  await page.goto(url + path);
  return page;
}

const openStaff = (t, server) => open(t, server, "/staff", { httpCredentials: { username: "Sam", password: STAFF_TOKEN } });
const chat = (page) => page.locator("#messages > *").allTextContents();
const see = (page, text) => page.getByText(text).first().waitFor();
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

async function say(page, text) {
  await page.fill("#text", text);
  await press(page, "Send");
}

/** Checks that the page fits at both widths. */
async function look(page, name) {
  for (const width of [420, 1100]) {
    await page.setViewportSize({ width, height: 720 });
    const spilt = await page.$$eval("html, main", (all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
    assert.equal(spilt, 0, `${name} at ${width}`);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png` });
  }
}

test("a refund is made once, across a reload mid-reply and a killed server", limit, async (t) => {
  let goOn;
  const reloaded = new Promise((resolve) => (goOn = resolve));
  const { start, printed } = await shop(t, async function* ({ role, content }) {
    if (role === "tool") return yield content.includes("courier") ? "It is with the courier, and should come today." : "Your refund is on its way.";
    if (content.startsWith("Where")) return yield { tool: "track", order: 1057 };
    yield "I am sorry to hear that. ";
    await reloaded;
    yield* ["I will ask for a refund.", { tool: "refund", order: 1042, why: "The lamp arrived cracked." }];
  });
  const first = await start();
  const page = await open(t, first, "/");
  await say(page, "Where is order 1057?");
  await see(page, "should come today");
  await say(page, "The lamp in order 1042 is cracked. Can I have my money back?");
  await see(page, "I am sorry to hear that.");
  await page.reload();
  await see(page, "my money back");
  goOn();
  await see(page, "Waiting for our staff");
  assert.equal(await page.locator("#questions button").count(), 0);

  await first.kill();
  await see(page, "Reconnecting");
  const second = await start(first.port);
  const staff = await openStaff(t, second);
  await see(staff, "The lamp arrived cracked.");
  await look(staff, "staff");
  await press(staff, "Approve");
  await see(page, "Your refund is on its way.");
  await staff.locator("#waiting .card").waitFor({ state: "detached" });

  const whole = [
    "Where is order 1057?",
    "track order 1057 done",
    "It is with the courier, and should come today.",
    "The lamp in order 1042 is cracked. Can I have my money back?",
    "I am sorry to hear that. I will ask for a refund.",
    "refund order 1042 done",
    "Your refund is on its way.",
  ];
  assert.deepEqual(await chat(page), whole);
  await page.reload();
  await see(page, "Orders: 1057");
  assert.deepEqual(await chat(page), whole);
  await look(page, "chat");

  const [inspector] = await Promise.all([staff.context().waitForEvent("page"), staff.click("#all a")]);
  await inspector.getByText("by Sam").filter({ visible: true }).first().waitFor();
  await second.kill();
  assert.equal(printed.filter((it) => it.startsWith("Refunded")).length, 1);
});

test("a reply that a kill cuts off is given once, and a message written meanwhile is not lost", limit, async (t) => {
  let isKilled = false;
  const { start } = await shop(t, async function* ({ content }) {
    yield "You said ";
    if (!isKilled) await new Promise(() => {});
    yield content;
  });
  const first = await start();
  const page = await open(t, first, "/");
  await say(page, "one");
  await see(page, "You said");
  await first.kill();
  isKilled = true;
  const second = await start(first.port);
  await see(page, "You said one");
  await second.kill();
  await say(page, "two");
  await see(page, "Reconnecting");
  await start(first.port);
  await see(page, "You said two");
  assert.deepEqual(await chat(page), ["one", "You said one", "two", "You said two"]);
});

test("customers confirm, staff retry and deny, and markup stays text", limit, async (t) => {
  const markup = `<img src=x onerror="alert(1)"><script>alert(2)</script> ${"wide".repeat(30)}`;
  let isBroken = true;
  const { start } = await shop(t, async function* ({ role, content }) {
    if (role === "tool") yield content.includes("too late") ? "Staff said no." : "It is cancelled.";
    else if (content === "Cancel 1057") yield { tool: "cancel", order: 1057 };
    else yield* isBroken ? [401] : [markup, { tool: "refund", order: 1042, why: markup }];
  });
  const server = await start();
  const page = await open(t, server, "/");
  await say(page, "Cancel 1057");
  await see(page, "Cancel order 1057?");
  await look(page, "question");
  await press(page, "Yes");
  await see(page, "It is cancelled.");

  await say(page, markup);
  await see(page, "The assistant could not go on.");
  assert.doesNotMatch(await page.content(), /acct-7/);
  const staff = await openStaff(t, server);
  await see(staff, "acct-7");
  await look(staff, "stopped");
  isBroken = false;
  await press(staff, "Retry");
  await see(staff, markup);
  await look(staff, "markup-staff");
  await staff.getByLabel("Reason").fill("too late");
  await press(staff, "Deny");
  await see(page, "Staff said no.");
  assert.deepEqual((await chat(page)).slice(3), [markup, markup, "refund order 1042 declined", "Staff said no."]);
  await look(page, "markup-chat");

  const stranger = await open(t, server, "/");
  await see(stranger, "Orders: 1042, 1057");
  assert.deepEqual(await chat(stranger), []);
});
