// What actors and decisions did on the way to a step.

const CHOSEN_BY = {
  model: "chosen by the model",
  only_choice: "the only choice, so no model was asked",
  fallback: "the fallback, after the decision failed",
};

function eventChips(tone, events) {
  return el("div.chips", paged(events.length, (index) => el(`span.chip.${tone}`, events[index])));
}

function refusalView(event, reason) {
  return el("div.refused", el("span.chip.bad", event), " ", text(reason));
}

function toolView({ name, label, arguments: json, outcome, elapsed: time }) {
  const { tone, verdict, view } = outcomeOf(outcome);
  const aside = dotted(verdict ?? "no result by this step", time && elapsed(time));
  return card(tone, `Tool ${name}`, aside, label !== name && text(label), json && argumentsView(json), view && el("div.result", view));
}

/** A turn with no `spend` was dropped before it ended. */
function turnView({ model, spend, elapsed: time, text: words, failure, asked, reply }) {
  const answer = reply ? contentViews(reply) : words && text(words);
  return card(
    failure ? "bad" : "plain",
    spend ? dotted(`Model ${model}`, asked?.purpose === "summary" && "summarising") : "Model turn interrupted",
    spend && dotted(spending(spend), spend.unmetered > 0 && "tokens not reported", elapsed(time)),
    asked ? askedView(asked) : el("span.faint", "What it was asked was not stored."),
    answer && [el("div.faint", "Answered"), answer],
    failure && failureText(failure),
  );
}

/** What became of the run itself, which the conversation shows too. */
const RUN_VIEWS = {
  stopped: ({ reason }) => card("bad", "Stopped", "", text(reason)),
  backoff: ({ until }) => card("plain", "Waiting to retry", `until ${moment(until)}`),
  retried: () => card("plain", "Retried", "after the wait"),
  resumed: () => card("host", "Resumed", "stopped work may run again"),
  cancelled: () => card("host", "Cancelled", "by the host"),
};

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
  ...RUN_VIEWS,
  turn: turnView,
  compacted: () => card("plain", "Summarised", "the model now reads a summary of the older messages"),
  rejected: ({ number, reply, problem }) =>
    card("bad", `Attempt ${number} rejected`, "", reply && el("span.code", text(reply)), failureText(problem)),
  decided: ({ event, by }) => (event ? card("good", `Decided ${event}`, CHOSEN_BY[by]) : card("good", "Replied in words", "and sent no event")),
  note: ({ message }) => card("plain", "Note", "", text(message)),
  tool_call: toolView,
  tool_result: toolView,
};

/** The reports under each heading, with each tool's result joined to its call. */
function byWorker(step) {
  const workers = new Map();
  const calls = new Map();
  for (const report of step.reports.filter((it) => it.type !== "request")) {
    const title = workerTitle(step, report);
    if (!workers.has(title)) workers.set(title, []);
    const call = report.type === "tool_result" && calls.get(`${report.key} ${report.id}`);
    if (call) Object.assign(call, report);
    else workers.get(title).push({ ...report });
    if (report.type === "tool_call") calls.set(`${report.key} ${report.id}`, workers.get(title).at(-1));
  }
  return workers;
}

function workerTitle(step, { type, visit, inside }) {
  if (type in RUN_VIEWS) return "Stops and retries";
  if (visits.has(visit)) return dotted("Actor", visits.get(visit), `visit ${visit}`);
  if (visit !== null) return inside ? `Inside the call ${callNames.get(inside) ?? inside}` : "Model and tools";
  return step.isUnfinished || sourceOf(step) === "decision" ? "Decision" : "Decision · did not lead to this step";
}

function workViews(step) {
  const workers = [...byWorker(step)].map(([title, reports]) => {
    const found = sought ? reports.findIndex((it) => holdsSought(toldWords(it))) : -1;
    const view = (index) => REPORT_VIEWS[reports[index].type]?.(reports[index]) ?? tree(reports[index]);
    return section(title, paged(reports.length, view, 0, Math.max(found + 1, ITEMS_SHOWN)));
  });
  // Those that are open lead the last step.
  const requests = requestsOf(step).filter((it) => !it.is_open || step !== steps.at(-1));
  return [...workers, section("Asked of the host", requests.map(requestView))];
}
