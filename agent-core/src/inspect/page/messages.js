// Messages, calls, requests to the host, and what a turn was asked.

const ROLES = { system: ["plain", "Instructions"], user: ["host", "User"], assistant: ["model", "Model"], tool: ["tool", "Tool result"] };
/** How many of a request's messages are shown before the reader asks for the earlier ones. */
const MESSAGES_SHOWN = 12;

/** @param {Failure} failure */
function failureText({ code, message, status }) {
  return text(`${code}${status ? ` (${status})` : ""}: ${message}`);
}

/**
 * The value of JSON that a model or a tool wrote, if it is an object or a list.
 * @param {string} json
 * @returns {Json}
 */
function containerIn(json) {
  if (!/^\s*[[{]/.test(json)) return undefined;
  try {
    return parse(json);
  } catch {
    return undefined;
  }
}

/** @param {string} json */
function argumentsView(json) {
  const value = containerIn(json);
  return value ? hasEntries(value) && tree(value) : text(json);
}

/**
 * Only an image that the page itself holds is drawn.
 * @param {string} url
 */
function imageView(url) {
  if (!/^data:image\/(png|jpeg|gif|webp);base64,/.test(url)) return el("div.faint", "Image: ", text(url));
  return Object.assign(el("img"), { src: url, alt: "An image in the message" });
}

/**
 * All of a message but its calls.
 * @param {Message} message
 * @returns {View[]}
 */
function wordViews(message) {
  const { text: words, images = [], echo } = whole(message);
  return [words && text(words), images.map(imageView), echo && el("div.value", entry("provider's fields", echo, 0))];
}

/**
 * A message to the letter.
 * @param {Message} message
 * @returns {View[]}
 */
function contentViews(message) {
  const { text: words, start, images, calls = [] } = message;
  const callView = (call) => el("div.code", el("b", call.name), " ", text(call.arguments), el("span.faint", ` · ${call.id}`));
  return [wordViews(message), calls.map(callView), !words && !start && !images && !calls.length && el("span.faint", "Nothing.")];
}

/** @param {Message} message */
function sentView(message) {
  const [tone, role] = ROLES[message.role];
  return el(`div.sent.${tone}`, el("div.role", role, message.call_id && el("span.faint", ` · ${message.call_id}`)), contentViews(message));
}

/** @param {Json} tool */
function definitionView({ name, description, ...rest }) {
  const summary = [el("b.code", name), description && el("span.faint", " ", text(description))];
  return fold(summary, () => tree(rest, 4), holdsSought(rest));
}

/**
 * The last `shown` messages, or those from `found` on, under a button for more.
 * @param {Message[]} messages
 * @param {number} shown
 * @param {Message} [found]
 */
function sentViews(messages, shown, found) {
  const earlier = messages.slice(0, Math.max(Math.min(messages.length - shown, found ? messages.lastIndexOf(found) : Infinity), 0));
  const label = count(earlier.length, "earlier message") + (earlier.some((it) => it.role === "system") ? ", with newer instructions" : "");
  return el("div.stack", earlier.length > 0 && moreButton(label, () => sentViews(earlier, shown * 8)), messages.slice(earlier.length).map(sentView));
}

/** @param {Exchange} asked */
function askedView(asked) {
  const { instructions, messages, tools, output, tool_choice: choice, fresh } = asked;
  const isFound = holdsSought(freshParts(asked));
  const choices = { auto: "Tools on offer", required: "Tools on offer, of which it must call one", none: "Tools, which it may not call" };
  const build = () =>
    el(
      "div.stack",
      partsOf(instructions).map(sentView),
      sentViews(partsOf(messages), MESSAGES_SHOWN, isFound && fresh.messages.map(lastOf).find(holdsSought)),
      tools !== null && [el("div.role.tool.result", choices[choice]), partsOf(tools).map(definitionView)],
      output !== undefined && [el("div.role.tool.result", "The shape of the reply"), definitionView(lastOf(output))],
    );
  const summary = dotted("What it was asked", count(lengthOf(instructions) + lengthOf(messages), "message"), tools !== null && count(lengthOf(tools), "tool"));
  return Object.assign(fold(summary, build, isFound || Boolean(folds.get("asked")), "asked"), { className: "asked" });
}

/**
 * How a call ended.
 * @param {Json} outcome
 * @returns {{tone: string, verdict?: string, view?: View}}
 */
function outcomeOf(outcome) {
  if (!outcome) return { tone: "tool" };
  if ("Ok" in outcome) return { tone: "tool", verdict: "returned", view: outcome.Ok !== null && tree(outcome.Ok) };
  const verdicts = { unknown_outcome: "outcome unknown", denied: "not run", refused: "refused", interrupted: "interrupted" };
  const { code } = outcome.Err;
  return { tone: "bad", verdict: Object.hasOwn(verdicts, code) ? verdicts[code] : "failed", view: failureText(outcome.Err) };
}

/** @param {HostRequest} request */
function requestView({ label, needs, arguments: value, answer, by, at, is_open: isOpen }) {
  const waiting = needs === "approval" ? "Waiting for approval" : "Waiting for a result";
  const verdict = answer ? verdictOf(answer).replace(/^./, (first) => first.toUpperCase()) : isOpen ? waiting : "Withdrawn, with no answer";
  const tone = answer ? (answer.deny === undefined ? "good" : "bad") : isOpen ? "host" : "plain";
  const detail = isContainer(answer) ? Object.values(answer)[0] : undefined;
  return card(
    tone,
    [verdict, by && [" by ", text(by)]],
    at && moment(at),
    text(label),
    (isContainer(value) ? hasEntries(value) : value !== null) && tree(value),
    detail !== undefined && el("div.result", typeof detail === "string" ? text(detail) : tree(detail)),
  );
}
