// Gives each step the work that belongs to it, and a name.

/** @type {Map<number, string>} The name of each visit's actor or timer. */
const visits = new Map();
/** @type {Map<string, string>} The tool of each call's id. */
const callNames = new Map();
const totals = { calls: 0, input_tokens: 0, output_tokens: 0, cost: 0 };

steps.push({ ...run.since, at: run.updated, footing: steps[lastStep].footing, pending: steps[lastStep].pending, isUnfinished: true });
placeReports();
// Work that has led to no step, such as a decision that failed, keeps a place after the last one.
if (!steps.at(-1).reports.length) steps.pop();
steps.forEach(sumUp);

/** Joins each turn to what it was asked, and gives a step of a state's model what was reported just after it. */
function placeReports() {
  /** @type {Map<number, Step>} */
  const endings = new Map();
  for (const step of steps) if (step.input?.model || step.input?.unknown) endings.set(step.input.visit ?? step.input.unknown, step);
  /** @type {Map<string, Told>} */
  const turns = new Map();
  /** @type {Map<string, string>} */
  const written = new Map();
  for (const [number, step] of steps.entries()) {
    const stored = /** @type {Json[]} */ (step.reports ?? []);
    Object.assign(step, { number, reports: [] });
    for (const [visit, key, progress, inside] of stored) {
      /** @type {Told} */
      const report = { visit, key, inside, ...progress };
      const ending = inside ? undefined : endings.get(visit);
      if (report.type === "exchange") {
        /** @type {Told} */
        const turn = turns.get(key) ?? { type: "turn", visit, key, inside };
        if (!turns.delete(key)) step.reports.push(turn);
        turn.asked = withFresh(progress);
        if ("replied" in progress) turn.reply = lastOf(progress.replied);
        // Of the tries at a state's turn, the step has the reply of the last.
        else if (progress.purpose === "state" && ending === step) turn.reply = step.input.model?.turn?.message;
        if (turn.failure || !turn.spend) delete turn.reply;
        continue;
      }
      if (report.type === "turn") turns.set(key, report);
      // The journal leaves out of these what a conversation holds.
      if (report.type === "tool_call") report.arguments ||= written.get(report.id);
      if (report.type === "tool_result") report.outcome = ending?.input.model?.ended?.returned?.outcome ?? report.outcome;
      if (report.id) callNames.set(report.id, report.name);
      const isLate = ending?.number < number && ["rejected", "compacted", "tool_call", "tool_result"].includes(report.type);
      (isLate ? ending : step).reports.push(report);
    }
    for (const call of step.input?.model?.turn?.message?.calls ?? []) written.set(call.id, call.arguments);
  }
}

/** @param {Step} step */
function sumUp(step) {
  for (const [visit, wait] of step.pending ?? []) {
    const { kind } = chart.waits[wait];
    visits.set(visit, kind.timer ? `after ${kind.timer}` : chart.actors[kind.actor].name);
  }
  step.spend = { calls: 0, input_tokens: 0, output_tokens: 0, cost: 0 };
  for (const { spend } of step.reports.filter((report) => report.spend)) {
    for (const name in totals) {
      step.spend[name] += spend[name];
      totals[name] += spend[name];
    }
  }
  const hasFailed = (report) => report.problem || report.failure || report.outcome?.Err;
  const isBad = isError(step.input?.result) || step.input?.unknown || step.reports.some((it) => it.type === "stopped");
  step.problems = step.reports.filter(hasFailed).length || Number(Boolean(isBad));
}

/**
 * `host`, `client`, `decision`, `actor`, `timer`, `model`, `tool`, `recovery`, or `plain` where there is no input.
 * @param {Step} step
 * @returns {string}
 */
function sourceOf(step) {
  return step.source?.decision ? "decision" : (step.source ?? "plain");
}

/**
 * @param {Step} step
 * @returns {HostRequest[]}
 */
function requestsOf(step) {
  return step.reports.filter((it) => it.type === "request").map((it) => run.requests[it.request]);
}

/**
 * What the host said, in a word or two.
 * @param {Json} answer
 * @returns {string}
 */
function verdictOf(answer) {
  const verdicts = { approve: "approved", edit: "approved with other arguments", deny: "denied", result: "given a result" };
  return verdicts[isContainer(answer) ? Object.keys(answer)[0] : answer];
}

/** @type {Map<number, string>} The tool of each visit that is a request or a call of a state's model. */
const visitTools = new Map();
for (const { visit, inside, name, request } of steps.flatMap((step) => step.reports)) {
  const tool = name ?? run.requests[request]?.name;
  if (tool && !inside && !visitTools.has(visit)) visitTools.set(visit, tool);
}

/**
 * @param {Step} step
 * @returns {string}
 */
function titleOf(step) {
  const { input, isUnfinished } = step;
  if (!input) return isUnfinished ? "Since the last step" : "Start";
  if (input.event) return input.event.type;
  if (input.model) return modelTitleOf(step);
  if (input.unknown) return `${visits.get(input.unknown) ?? visitTools.get(input.unknown) ?? "Call"} cut off`;
  const name = visits.get(input.timer ?? input.visit) ?? `visit ${input.timer ?? input.visit}`;
  return isError(input.result) ? `${name} failed` : name;
}

/**
 * @param {Step} step
 * @returns {string}
 */
function modelTitleOf({ input: { model, visit }, reports }) {
  const tool = visitTools.get(visit) ?? "Call";
  if (model.summary) return "Summary";
  if (model.failed) return "Model failed";
  if (model.answer) return `${tool} ${verdictOf(model.answer)}`;
  if (model.ended) return `${tool} ${model.ended.failed || isError(model.ended.returned.outcome) ? "failed" : "returned"}`;
  if (!model.turn) return `${tool} not run`;
  if (reports.some((it) => it.visit === visit && it.type === "rejected")) return "Reply rejected";
  const names = new Set(model.turn.message?.calls?.map((call) => call.name));
  return names.size ? `Calls ${[...names].join(", ")}` : "Reply";
}
