// A small AG-UI client. The server holds the conversation, so a request carries only what is new.

import { byId, element } from "./dom.js";

/**
 * @typedef {{ id: string, function: { name: string, arguments: string } }} Call
 * @typedef {{ id: string, role: string, content?: string, toolCalls?: Call[], toolCallId?: string }} Message
 * @typedef {{ id: string, reason: string, message: string }} Interrupt
 * @typedef {{ interruptId: string, status: "resolved" | "cancelled", payload?: unknown }} Resume
 * @typedef {{ messages?: Message[], resume?: Resume[] }} Input
 */

const RETRY_MS = 1500;
const text = /** @type {HTMLInputElement} */ (byId("text"));
const send = /** @type {HTMLButtonElement} */ (byId("send"));

const newId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");
const secret = (localStorage.secret ??= newId());
const threadId = (localStorage.thread ??= Date.now().toString(36));

/** The elements of messages and calls, by id. @type {Map<string, HTMLElement>} */
const shown = new Map();
let connection = new AbortController();
let isClosed = false;

/** @param {string} id @param {string} role */
function addText(id, role) {
  if (shown.has(id)) return;
  shown.set(id, byId("messages").appendChild(element("p", { className: `message ${role}` })));
}

/** @param {string} id @param {string} name */
function addCall(id, name) {
  const call = element("p", { className: "call" }, element("b", {}, name.replaceAll("_", " ")));
  shown.set(id, byId("messages").appendChild(call));
}

/** @param {string} id @param {string} json The endpoint sends a call's arguments whole. */
function addArguments(id, json) {
  const order = /"order":\s*(\d+)/.exec(json)?.[1];
  if (order) shown.get(id)?.append(` order ${order}`);
}

/** @param {string} id @param {string} json */
function addResult(id, json) {
  const code = JSON.parse(json).error?.code;
  const outcome = code ? (code === "denied" ? "declined" : "not done") : "done";
  shown.get(id)?.append(" ", element("span", { className: code ? "tag bad" : "tag good" }, outcome));
}

/** @param {Message} message */
function addMessage({ id, role, content = "", toolCalls = [], toolCallId }) {
  if (toolCallId) return addResult(toolCallId, content);
  if (content) addText(id, role);
  shown.get(id)?.append(content);
  for (const call of toolCalls) {
    addCall(call.id, call.function.name);
    addArguments(call.id, call.function.arguments);
  }
}

/** @param {any} event */
function apply(event) {
  switch (event.type) {
    case "MESSAGES_SNAPSHOT":
      shown.clear();
      byId("messages").replaceChildren();
      return event.messages.forEach(addMessage);
    case "TEXT_MESSAGE_START":
      if (event.role === "assistant") setStatus("Working…");
      return addText(event.messageId, event.role);
    case "TEXT_MESSAGE_CONTENT":
      return shown.get(event.messageId)?.append(event.delta);
    case "TOOL_CALL_START":
      return addCall(event.toolCallId, event.toolCallName);
    case "TOOL_CALL_ARGS":
      return addArguments(event.toolCallId, event.delta);
    case "TOOL_CALL_RESULT":
      setStatus("Working…");
      return addResult(event.toolCallId, event.content);
    case "STATE_SNAPSHOT":
      byId("orders").textContent = `Orders: ${event.snapshot.orders.join(", ") || "none"}`;
      isClosed = text.disabled = send.disabled = event.snapshot.closed;
  }
}

/** @param {string} status */
function setStatus(status) {
  byId("status").textContent = status;
}

/** @param {Interrupt} interrupt */
function question({ id, message }) {
  /** @param {boolean} approved */
  const answer = (approved) => () => run({ resume: [{ interruptId: id, status: "resolved", payload: { approved } }] });
  const yes = element("button", { className: "primary", onclick: answer(true) }, "Yes");
  const no = element("button", { onclick: answer(false) }, "No");
  return element("div", { className: "card row" }, element("b", {}, `${message}?`), yes, no);
}

/**
 * Sends one request, and shows its events. Gives the last, or throws if the connection is lost.
 * @param {Input} input
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
async function request(input, signal) {
  const response = await fetch("/chat", {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${secret}` },
    body: JSON.stringify({ threadId, runId: newId(), messages: [], ...input }),
    signal,
  });
  if (response.status > 500) throw new Error(response.statusText);
  send.disabled = isClosed;
  if (!response.ok || !response.body) {
    text.value ||= input.messages?.[0]?.content ?? "";
    return { type: "RUN_ERROR", ...(await response.json().catch(() => ({ message: response.statusText }))) };
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the stream was cut off");
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((it) => it.startsWith("data:"))) {
      const event = JSON.parse(line.slice("data:".length));
      if (event.type === "RUN_FINISHED" || event.type === "RUN_ERROR") return event;
      apply(event);
    }
  }
}

/**
 * Sends `input` until the server has answered it to the end. A repeated request counts once.
 * @param {Input} input
 * @param {string} [status]
 * @returns {Promise<void>}
 */
async function run(input, status = "Working…") {
  connection.abort();
  const { signal } = (connection = new AbortController());
  byId("questions").replaceChildren();
  setStatus(status);
  const last = await request(input, signal).catch(() => ({ code: "unavailable" }));
  if (signal.aborted) return;
  if (last.code === "unavailable") {
    setStatus("Reconnecting…");
    return void setTimeout(() => signal.aborted || run(input, "Reconnecting…"), RETRY_MS);
  }
  if (last.type === "RUN_ERROR") {
    // Staff may run it again.
    if (last.code === "failed") setTimeout(() => signal.aborted || run({}, last.message), RETRY_MS * 3);
    return setStatus(last.message);
  }

  /** @type {Interrupt[]} */
  const interrupts = last.outcome.interrupts ?? [];
  const own = interrupts.filter((it) => it.reason === "confirmation");
  if (own.length === 0 && interrupts.length > 0) {
    // Setting aside what only staff can answer keeps the stream open until they have.
    return run({ resume: interrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" })) }, "Waiting for our staff…");
  }
  byId("questions").replaceChildren(...own.map(question));
  setStatus(isClosed || last.outcome.type === "cancelled" ? "This chat has closed." : "");
}

byId("compose").onsubmit = (event) => {
  event.preventDefault();
  const content = text.value.trim();
  if (!content) return;
  text.value = "";
  // Until the server has this message, another would take its place.
  send.disabled = true;
  run({ messages: [{ id: newId(), role: "user", content }] });
};

byId("new").onclick = () => {
  localStorage.removeItem("thread");
  location.reload();
};

run({});
