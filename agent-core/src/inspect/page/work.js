// What actors and decisions did on the way to a step.

const CHOSEN_BY = {
  model: "chosen by the model",
  only_choice: "the only choice, so no model was asked",
  fallback: "the fallback, after the decision failed",
};

function failureText({ code, message, status }) {
  return text(`${code}${status ? ` (${status})` : ""}: ${message}`);
}

function eventChips(tone, events) {
  return el("div.chips", paged(events.length, (index) => el(`span.chip.${tone}`, events[index])));
}

function refusalView(event, reason) {
  return el("div.refused", el("span.chip.bad", event), " ", text(reason));
}

/** A tool's arguments are whatever the model wrote. */
function argumentsView(json) {
  try {
    const value = parse(json);
    return hasEntries(value) && tree(value);
  } catch {
    return text(json);
  }
}

function toolView({ name, label, arguments: json, outcome, elapsed: time }) {
  const result = outcome && ("Ok" in outcome ? tree(outcome.Ok) : failureText(outcome.Err));
  return card(
    outcome?.Err ? "bad" : "actor",
    `Tool ${name}`,
    outcome ? elapsed(time) : "no result by this step",
    label !== name && text(label),
    json && argumentsView(json),
    result && [el("div.faint", outcome.Err ? "failed with" : "returned"), result],
  );
}

const REPORT_VIEWS = {
  offered: ({ events, withheld }) =>
    card(
      "decision",
      "Offered",
      dotted(count(events.length, "event"), withheld.length > 0 && `${withheld.length} withheld`),
      eventChips("decision", events),
      withheld.length > 0 &&
        el("div.stack", paged(withheld.length, (index) => refusalView(withheld[index].event, withheld[index].reason))),
    ),
  turn: (turn) =>
    card(
      turn.failure ? "bad" : "plain",
      `Model ${turn.model}`,
      dotted(spending(turn.spend), turn.spend.unmetered > 0 && "tokens not reported", elapsed(turn.elapsed)),
      turn.text && text(turn.text),
      turn.failure && failureText(turn.failure),
    ),
  rejected: ({ number, reply, problem }) =>
    card("bad", `Attempt ${number} rejected`, "", reply && el("span.code", text(reply)), failureText(problem)),
  decided: ({ event, by }) => card("good", event ? `Decided ${event}` : "Declined to choose", CHOSEN_BY[by]),
  note: ({ message }) => card("plain", "Note", "", text(message)),
  tool_call: toolView,
  tool_result: toolView,
};

/** The reports of each actor's visit and of the decision, with each tool's result joined to its call. */
function byWorker(reports) {
  const workers = new Map();
  const calls = new Map();
  for (const report of reports) {
    if (!workers.has(report.visit)) workers.set(report.visit, []);
    const call = report.type === "tool_result" && calls.get(report.key);
    if (call) Object.assign(call, report);
    else workers.get(report.visit).push({ ...report });
    if (report.type === "tool_call") calls.set(report.key, workers.get(report.visit).at(-1));
  }
  return workers;
}

function workerTitle(step, visit) {
  if (visit !== null) return dotted("Actor", visits.get(visit), `visit ${visit}`);
  return step.isUnfinished || sourceOf(step) === "decision" ? "Decision" : "Decision · did not lead to this step";
}

function requestView({ key, label, arguments: value }) {
  const answer = answers.get(key);
  const [kind, detail] = isContainer(answer) ? Object.entries(answer)[0] : [answer];
  const verdicts = { approve: "approved", edit: "approved with other arguments", deny: "denied", result: "given a result" };
  return card("host", text(label), verdicts[kind] ?? "not answered", tree(value), detail !== undefined && [el("div.faint", "answer"), tree(detail)]);
}

function workViews(step) {
  const workers = [...byWorker(step.reports)].map(([visit, reports]) =>
    section(workerTitle(step, visit), paged(reports.length, (index) => REPORT_VIEWS[reports[index].type]?.(reports[index]) ?? tree(reports[index]))),
  );
  return [...workers, section("Asked of the host", (step.requests ?? []).map(requestView))];
}
