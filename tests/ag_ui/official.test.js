// The official client, which verifies the shape and the order of events, against the `service` example.

import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { STAFF_TOKEN, shop } from "../support/service.js";

const limit = { timeout: 120_000 };

function customer(t, { url }, secret = "a-secret-of-one-customer") {
  // The client warns of what it strips or repairs.
  const { mock } = t.mock.method(console, "warn");
  t.after(() => assert.deepEqual(mock.calls.map((it) => it.arguments), []));
  return new HttpAgent({ url: `${url}/chat`, threadId: "1", headers: { authorization: `Bearer ${secret}` } });
}

function say(agent, content, subscriber, parameters) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return agent.runAgent(parameters, subscriber);
}

const chat = (agent) => agent.messages.map((it) => `${it.role}: ${it.content ?? ""}${it.toolCalls?.map((call) => call.function.name) ?? ""}`);

function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

async function* obedient({ role, content }) {
  const [tool, order] = content.split(" ");
  if (role === "tool") yield* ["That ", "is ", "all."];
  else if (tool === "fail") yield 401;
  else yield* ["One moment.", { tool, order: Number(order), ...(tool === "refund" && { why: "broken" }) }];
}

test("a chat has a tool, an approval that another replica resumes, and an error", limit, async (t) => {
  const { start, printed } = await shop(t, obedient);
  const [first, second] = [await start(), await start()];
  const ada = customer(t, first);
  await say(ada, "track 1042");
  assert.deepEqual(chat(ada), ["user: track 1042", "assistant: One moment.track", "tool: {}", "assistant: That is all."]);
  assert.deepEqual(ada.state, { orders: [1042, 1057], closed: false });

  await say(ada, "cancel 1057");
  const [{ id, message, toolCallId }] = ada.pendingInterrupts;
  assert.deepEqual([message, toolCallId], ["Cancel order 1057", ada.messages.at(-1).toolCalls[0].id]);
  ada.url = `${second.url}/chat`;
  const resume = [{ interruptId: id, status: "resolved", payload: { approved: true } }];
  await ada.runAgent({ resume });
  await ada.runAgent({ resume });
  assert.deepEqual(chat(ada).slice(4), ["user: cancel 1057", "assistant: One moment.cancel", "tool: {}", "assistant: That is all."]);
  assert.deepEqual([ada.pendingInterrupts, ada.state.orders], [[], [1042]]);

  const errors = [];
  await say(ada, "fail", { onRunErrorEvent: ({ event }) => void errors.push([event.code, event.message]) });
  assert.deepEqual(errors, [["failed", "The assistant could not go on."]]);
  await say(ada, "track 9");
  assert.deepEqual(chat(ada).slice(-2), ['tool: {"error":{"code":"refused"}}', "assistant: That is all."]);

  const [again, bob] = [customer(t, first), customer(t, first, "a-secret-of-another-customer")];
  await Promise.all([again.runAgent(), bob.runAgent()]);
  assert.deepEqual([again.messages, bob.messages], [ada.messages, []]);
  await Promise.all([first.kill(), second.kill()]);
  assert.equal(printed.filter((it) => it.startsWith("Cancelled")).length, 1);
});

test("a client that hangs up mid-reply gets the rest from another replica", limit, async (t) => {
  const [heard, back] = [gate(), gate()];
  const { start } = await shop(t, async function* () {
    yield "Good ";
    await back;
    yield "morning.";
  });
  const ada = customer(t, await start());
  const asking = say(ada, "Hello", { onTextMessageContentEvent: () => heard.open() });
  await heard;
  await ada.detachActiveRun();
  await asking;
  assert.deepEqual(chat(ada), ["user: Hello", "assistant: Good "]);
  ada.url = `${(await start()).url}/chat`;
  await ada.runAgent({}, { onMessagesSnapshotEvent: () => back.open() });
  assert.deepEqual(chat(ada), ["user: Hello", "assistant: Good morning."]);
});

test("a message that comes mid-reply lands after that reply", limit, async (t) => {
  const [heard, spoken] = [gate(), gate()];
  const { start } = await shop(t, async function* ({ content }) {
    yield "You said ";
    await spoken;
    yield content;
  });
  const server = await start();
  const [phone, laptop] = [customer(t, server), customer(t, server)];
  const asking = say(phone, "one", { onTextMessageContentEvent: () => heard.open() });
  await heard;
  await Promise.all([asking, say(laptop, "two", { onMessagesSnapshotEvent: () => spoken.open() })]);
  const expected = ["user: one", "assistant: You said one", "user: two", "assistant: You said two"];
  assert.deepEqual([chat(phone), chat(laptop)], [expected, expected]);
});

test("a customer cannot approve a refund, and can wait until staff have", limit, async (t) => {
  const server = await (await shop(t, obedient)).start();
  const ada = customer(t, server);
  await say(ada, "refund 1042");
  const interruptId = ada.pendingInterrupts[0].id;
  t.mock.method(console, "error", () => {});
  await assert.rejects(ada.runAgent({ resume: [{ interruptId, status: "resolved", payload: { approved: true } }] }), /403/);

  const waits = gate();
  const waiting = ada.runAgent({ resume: [{ interruptId, status: "cancelled" }] }, { onMessagesSnapshotEvent: () => waits.open() });
  await waits;
  const headers = { authorization: `Basic ${btoa(`sam:${STAFF_TOKEN}`)}`, "content-type": "application/json" };
  const [run] = await (await fetch(`${server.url}/staff/runs?view=waiting&limit=9`, { headers })).json();
  const body = JSON.stringify({ action: "approve", key: run.requests[0].key });
  await fetch(`${server.url}/staff/runs/${encodeURIComponent(run.id)}/actions`, { method: "POST", headers, body });
  await waiting;
  assert.deepEqual([chat(ada).slice(-2), ada.state.orders], [["tool: {}", "assistant: That is all."], [1057]]);
});
