// The panel that tells of one step.

/** The step must have been sought. */
function detailViews(step) {
  const isReplayed = step.footing !== undefined;
  const isNow = step === steps.at(-1) && run.status !== "finished";
  const waiting = isReplayed && !(isNow && run.status === "cancelled") && [pendingViews(step), acceptedViews(step)];
  return el(
    "div",
    isNow && standingView(waiting),
    !isReplayed && unreplayedNotice(),
    el(`h2.${sourceOf(step)}`, titleOf(step)),
    el("p.faint", originOf(step)),
    el("p.faint", dotted(moment(step.at), step.number > 0 && `+${duration(step.at - steps[step.number - 1].at)}`)),
    step.spend.calls > 0 && el("p.faint", dotted(count(step.spend.calls, "model call"), spending(step.spend))),
    section("Input", inputView(step.input)),
    workViews(step),
    section("Arms taken", armViews(step)),
    section("Changes", step.input && isReplayed && changeViews(step)),
    isReplayed && footingViews(step, !isNow && waiting),
  );
}

function showDetails(step) {
  byId("details").replaceChildren(detailViews(step));
  byId("details").scrollTop = 0;
}

/** Where a run that has not finished stands. It leads the last step. */
function standingView(waiting) {
  const last = steps.flatMap((step) => step.reports).findLast((it) => ["backoff", "retried", "resumed"].includes(it.type));
  const next = last?.type === "backoff" ? `It will be tried again at ${moment(last.until)}.` : "It goes on when the host retries it.";
  const view =
    run.status === "cancelled"
      ? card("plain", "Cancelled", "", "The host ended this run. It takes no more input.")
      : section(
          "Waiting for",
          run.stop && card("bad", "Stopped", "", text(run.stop), next),
          run.requests.filter((it) => it.is_open).map(requestView),
          waiting,
        );
  return view && el("div.standing", view);
}

function unreplayedNotice() {
  const why = run.problem ?? "It is from before the run was migrated.";
  return card("bad.notice", "Shown as recorded", "no states or context", text(why));
}

function originOf(step) {
  if (step.isUnfinished) return "Work that has not led to a step";
  const origins = {
    host: "sent by the host",
    client: "sent by a client's model",
    decision: CHOSEN_BY[step.source?.decision],
    actor: step.input?.event ? "sent by an actor" : "an actor's result",
    timer: "a timer fell due",
    model: "a turn of the state's model",
    tool: step.input?.model?.answer ? "the host answered a request" : "a call by the state's model",
    recovery: "the run did not start the call",
  };
  return dotted(`Step ${step.number}`, origins[sourceOf(step)]);
}

function inputView(input) {
  if (!input || "timer" in input) return false;
  if ("unknown" in input) return el("p", "The call was cut off, as by a crash, and its outcome is unknown. It may have taken effect, so it is not made again.");
  // The cards of a model's work say the rest.
  if (input.model) return input.model.summary && text(input.model.summary.text);
  if (!input.event) return tree(input.result, 3);
  const { type: _, ...payload } = input.event;
  return hasEntries(payload) && tree(payload, 3);
}

function armViews(step) {
  const names = step.arms ?? step.taken?.map((arm) => run.arms[arm]) ?? [];
  const view = (index) => {
    const { pattern, guard } = chart.arms[step.taken?.[index]] ?? {};
    const condition = [pattern, guard && `if ${guard}`].filter(Boolean).join(" ");
    const name = names[index].replace(" --", " · ").replace(/-->|--$/, (arrow) => (arrow === "--" ? "" : " →"));
    return el("div.code.arm", name, condition && el("div.faint", text(condition)));
  };
  return names.length > 0 && paged(names.length, view);
}

function changeViews(step) {
  // The first step that is replayed sets everything, which is no change.
  if (steps[step.number - 1].footing === undefined) return false;
  const rooted = (root, changes = []) => changes.map((change) => [root, change]);
  const changes = [...rooted("ctx", step.context), ...rooted("", step.data)];
  return changes.length ? paged(changes.length, (index) => changeView(...changes[index])) : el("p.faint", "None.");
}

function footingViews(step, waiting) {
  const states = activeIn(step).map((id) => chart.states[id]);
  const docs = states.filter((state) => state.doc && !state.children).map((state) => el("p.faint", text(`${state.name}: ${state.doc}`)));
  return [
    section("Now in", eventChips("good", states.map((state) => state.name)), docs, (hasEntries(now.data) || !isContainer(now.data)) && tree(now.data, 2, "data")),
    section("Waiting for", waiting),
    section("Context", tree(now.context, 2, "context")),
  ];
}

function pendingViews(step) {
  return (step.pending ?? []).map(([visit, , deadline]) => {
    const note = deadline === null ? `visit ${visit}` : `due ${moment(deadline)}`;
    return el("div.chips", el(`span.chip.${deadline === null ? "actor" : "timer"}`, visits.get(visit)), el("span.faint", note));
  });
}

function acceptedViews(step) {
  const { active, accepted, refused } = run.footings[step.footing];
  // Such a guard was tried when the page was written, which says nothing of the step's own time.
  const readsTime = (index) =>
    chart.arms.some((arm) => arm.trigger?.event === index && [0, ...active].includes(arm.state) && /\bnow\s*!/.test(arm.guard));
  const reasons = new Map(refused);
  const chips = [];
  const refusals = [];
  for (const [index, { type_name: type, host, doc = "" }] of chart.events.entries()) {
    const note = dotted(host && "host only", readsTime(index) && "depends on the time");
    if (accepted.includes(type) || readsTime(index)) {
      chips.push(Object.assign(el(`span.chip.${host ? "host" : "decision"}`, note ? `${type} (${note})` : type), { title: doc }));
    } else if (reasons.has(type)) {
      refusals.push(refusalView(type, reasons.get(type)));
    }
  }
  return [chips.length > 0 && el("div.chips", chips), ...refusals];
}
