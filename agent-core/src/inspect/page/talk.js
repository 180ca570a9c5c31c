// The whole conversation in order, with each call's approval and result beside it.

/** How many sayings are built at first, on each side of the current step's. */
const SAYINGS_SHOWN = 60;

/** @type {Saying[]} */
const sayings = [];
/** @type {Map<string, FollowedCall>} By id, the latest call. */
const followed = new Map();
/** @type {Set<FollowedCall>} */
const unanswered = new Set();
/** @type {Set<Message>} */
const messagesMet = new Set();
const logs = new Set(steps.flatMap((step) => step.lines ?? []).map(([log]) => log));
/** @type {Map<number, number>} How many lines each log has so far. */
const logLengths = new Map();
/** The sayings that are built. */
let built = { from: 0, to: 0 };

/** @param {FollowedCall} call */
function followedView({ name, arguments: json, requests, answer, outcome }) {
  const value = containerIn(answer?.text);
  const ended = outcomeOf(isError(outcome) ? outcome : value?.error?.code ? { Err: value.error } : (outcome ?? (answer && { Ok: value ?? null })));
  const result = answer && ended.tone !== "bad" && !value && answer.text !== "null" ? wordViews(answer) : ended.view;
  // The call's arguments are just above.
  const asked = requests.map((request) => requestView({ ...request, arguments: null }));
  return card(ended.tone, `Calls ${name}`, ended.verdict, json && argumentsView(json), ...asked, result && el("div.result", result));
}

/**
 * @param {Message} message
 * @param {string | undefined} aside What it is, if it is not something that was said.
 */
function messageView(message, aside) {
  const [tone, role] = ROLES[message.role];
  // The start of such a text has been shown before.
  const shown = { ...message, start: undefined, text: `${message.start ? "… " : ""}${message.text ?? ""}` };
  if (!aside) return el(`div.bubble.${tone}`, el("div.role", role), wordViews(shown));
  const summary = [el("b", aside), el("span.preview", " ", shown.text.slice(0, 200))];
  return Object.assign(fold(summary, () => wordViews(message), holdsSought(message)), { className: "aside" });
}

/**
 * @param {{step: Step, thread?: string}} place
 * @param {Call} call
 */
function addCall(place, call) {
  const mine = { ...call, requests: [] };
  followed.set(call.id, mine);
  unanswered.add(mine);
  sayings.push({ ...place, view: () => followedView(mine) });
}

/**
 * @param {{step: Step, thread?: string}} place
 * @param {Message} message
 * @param {Json} kind
 */
function addMessage(place, message, kind = "said") {
  messagesMet.add(message);
  const call = followed.get(message.call_id);
  if (call) {
    unanswered.delete(call);
    call.answer ??= message;
    return;
  }
  const asides = { instructions: "Instructions", aside: message.role === "assistant" ? "Rejected reply" : "Told to the model" };
  const aside = kind.summary !== undefined ? "Summary of the above" : (asides[kind] ?? (message.role === "system" ? "Instructions" : undefined));
  if (message.text || message.start || message.images) sayings.push({ ...place, view: () => messageView(message, aside) });
  for (const each of message.calls ?? []) addCall(place, each);
}

/**
 * Puts a request with the call that it is about, if there is one.
 * @param {{step: Step, thread?: string}} place
 * @param {HostRequest} request
 */
function addRequest(place, request) {
  const calls = [...unanswered].filter((call) => call.name === request.name && !call.requests.some((it) => it.answer || it.is_open));
  const isSame = ([name, value]) => JSON.stringify(value) === JSON.stringify(request.arguments?.[name]);
  const exact = calls.find((call) => Object.entries(containerIn(call.arguments) ?? {}).every(isSame));
  const call = exact ?? (calls.length === 1 ? calls[0] : undefined);
  if (call) call.requests.push(request);
  else sayings.push({ step: place.step, view: () => requestView(request) });
}

/**
 * What is new in a turn of an actor or a decision. A state's turns are in its conversation's log.
 * @param {{step: Step, thread?: string}} place
 * @param {Told} turn
 */
function addTurn(place, { asked, reply, text: words, failure }) {
  if (asked?.purpose === "work") {
    for (const list of [...asked.fresh.instructions, ...asked.fresh.messages]) {
      const message = lastOf(list);
      // The same words may be said again, but a call that comes again is an old one that was edited.
      const isNew = !messagesMet.has(message) || (list === asked.messages && !logs.size);
      if (isNew && !followed.has(message.calls?.[0].id)) addMessage(place, message);
    }
    if (reply) addMessage(place, reply);
  }
  if (words && !reply) addMessage(place, { role: "assistant", text: words });
  if (failure) sayings.push({ step: place.step, view: () => card("bad", "The model failed", "", failureText(failure)) });
}

/**
 * @param {Step} step
 * @param {Told} report
 */
function addReport(step, report) {
  const { type, visit, inside, id } = report;
  const worker = visit === null ? "Decision" : visits.has(visit) && `Actor ${visits.get(visit)}`;
  const place = { step, thread: inside ? `Inside the call ${callNames.get(inside) ?? inside}` : worker || undefined };
  if (type === "turn") addTurn(place, report);
  if (type === "request") addRequest(place, run.requests[report.request]);
  if (type === "tool_call" && !followed.has(id)) addCall(place, { id, name: report.name, arguments: report.arguments });
  if (type === "tool_result" && followed.has(id)) {
    followed.get(id).outcome = report.outcome;
    unanswered.delete(followed.get(id));
  }
  if (type === "rejected") sayings.push({ ...place, view: () => card("bad", `Attempt ${report.number} rejected`, "", failureText(report.problem)) });
  if (type in RUN_VIEWS) sayings.push({ step, view: () => RUN_VIEWS[type](report) });
}

/** @param {Step} step */
function addStep(step) {
  const { input, lines = [] } = step;
  // What became of a state's turn comes after the turn's own lines.
  const isAfter = (report) => input?.model?.turn && report.visit === input.visit && report.type !== "turn" && !(report.type in RUN_VIEWS);
  for (const report of step.reports) if (!isAfter(report)) addReport(step, report);
  const isRejected = step.reports.some((report) => report.type === "rejected" && isAfter(report));
  const reply = input?.model?.turn?.message;
  const [ownLog] = lines.find(([, part]) => run.parts[part].role === "assistant") ?? [];
  if (reply && input.model.turn.seen < logLengths.get(ownLog)) {
    sayings.push({ step, view: () => el("div.milestone", el("span", "the model began this reply before the message above came")) });
  }
  for (const [log, part, kind] of lines) {
    logLengths.set(log, (logLengths.get(log) ?? 0) + 1);
    // The rejection's own card says what the model was told.
    if (isRejected && kind === "aside" && run.parts[part].role === "user") continue;
    addMessage({ step, thread: logs.size > 1 ? `Conversation ${log + 1}` : "Conversation" }, run.parts[part], kind);
  }
  // A conversation that is private to a state ends with it, before its last reply is stored.
  if (reply && ownLog === undefined) addMessage({ step }, reply);
  for (const report of step.reports) if (isAfter(report)) addReport(step, report);

  const hasMoved = input && placeOf(step) !== placeOf(steps[step.number - 1]) && placeOf(step);
  const isUntold = input && !input.model && !lines.length;
  const words = [isUntold && titleOf(step), hasMoved && `now in ${placeOf(step)}`];
  if (hasMoved || isUntold) sayings.push({ step, view: () => el("div.milestone", el("span", dotted(...words))) });
}

const hasTalk = logs.size > 0 || steps.some((step) => step.reports.some((it) => it.type === "turn"));
if (hasTalk) steps.forEach(addStep);
const sayingsOf = Map.groupBy(sayings, (saying) => saying.step);

/** @type {Set<number>} The sayings that start another thread. */
const headed = new Set();
let lastThread = "Conversation";
for (const [index, { thread = lastThread }] of sayings.entries()) {
  if (thread !== lastThread) headed.add(index);
  lastThread = thread;
}

/**
 * @param {number} from
 * @param {number} to
 */
function sayingViews(from, to) {
  const page = document.createDocumentFragment();
  for (let index = from; index < to; index++) {
    const { step, thread, view } = sayings[index];
    const link = Object.assign(el("button", step.isUnfinished ? "…" : String(step.number)), { ariaLabel: `Show step ${step.number}` });
    const row = el("div.saying", view(), link);
    row.dataset.step = step.number;
    page.append(...(headed.has(index) ? [el("h3", thread)] : []), row);
  }
  return page;
}

/** @param {"from" | "to"} side */
function moreSayings(side) {
  const left = side === "from" ? built.from : sayings.length - built.to;
  if (!left) return "";
  return moreButton(`${numberFormat.format(left)} ${side === "from" ? "earlier" : "later"}`, () => {
    const [old, more] = [built[side], Math.min(left, 4 * SAYINGS_SHOWN)];
    built[side] += side === "from" ? -more : more;
    const page = sayingViews(Math.min(old, built[side]), Math.max(old, built[side]));
    page[side === "from" ? "prepend" : "append"](moreSayings(side));
    return page;
  });
}

/**
 * The first saying of this step, or else the last before it.
 * @param {Step} step
 */
function sayingAt(step) {
  const before = sayings.findLastIndex((saying) => saying.step.number < step.number);
  return sayingsOf.has(step) ? before + 1 : Math.max(before, 0);
}

/** @param {Step} step */
function drawTalk(step) {
  const at = sayingAt(step);
  built = { from: Math.max(at - SAYINGS_SHOWN, 0), to: Math.min(at + SAYINGS_SHOWN, sayings.length) };
  byId("talk").replaceChildren(moreSayings("from"), sayingViews(built.from, built.to), moreSayings("to"));
}

/**
 * @param {Step} step
 * @param {boolean} isInView
 */
function revealSayings(step, isInView) {
  if (!sayings.length) return;
  const at = sayingAt(step);
  if (!isInView && (at < built.from || at >= built.to)) drawTalk(step);
  const rows = byId("talk").querySelectorAll(".saying");
  for (const row of rows) row.classList.toggle("current", Number(row.dataset.step) === step.number);
  if (isInView) return;
  const last = at + (sayingsOf.get(step)?.length ?? 1) - 1;
  for (const index of [last, at]) rows[index - built.from]?.scrollIntoView({ block: "nearest" });
}

/** @param {(step: Step, isLink: boolean) => void} onPick */
function watchTalk(onPick) {
  byId("talk").onclick = ({ target }) => {
    const row = target.closest(".saying");
    if (row) onPick(steps[row.dataset.step], target === row.lastChild);
  };
}
