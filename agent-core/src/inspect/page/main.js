// The header, and the mouse and keys that choose a step.

const PAGE = 20;
let current = steps[0];
let addressTimer;
/** Resolves when the list holds what was last searched for. */
let searched = Promise.resolve();
/** These are left to the panel or the conversation while that has the focus. */
const SCROLLING_KEYS = ["ArrowUp", "ArrowDown", "PageUp", "PageDown", "Home", "End", " "];

function select(step, isFromTalk = false) {
  if (!step) return;
  byId("wrong").textContent = "";
  current = step;
  seek(step.number);
  showDetails(step);
  lightDiagram(step);
  revealRow(step);
  revealSayings(step, isFromTalk);
  markFound();
  revealFound();
  byId("scrubber").value = step.number;
  byId("place").value = `${(step.isUnfinished ? "…" : String(step.number)).padStart(digits)} / ${lastStep}`;
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  // Browsers limit how often the address may change, and a held key is faster than that.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${step.number}`), 200);
}

/** The listed step that is `by` places on, or as far as there are any. */
function neighbour(by) {
  const side = listed.filter((step) => Math.sign(step.number - current.number) === Math.sign(by));
  return by > 0 ? side[Math.min(by, side.length) - 1] : side[Math.max(side.length + by, 0)];
}

/** Goes to the next step that passes `test`, round the end if need be. */
function selectNext(test, isBackward) {
  const passing = steps.filter(test);
  if (isBackward) select(passing.findLast((step) => step.number < current.number) ?? passing.at(-1));
  else select(passing.find((step) => step.number > current.number) ?? passing[0]);
}

const forward = () => select(neighbour(1));
const back = () => select(neighbour(-1));
const KEYS = {
  ArrowRight: forward,
  ArrowDown: forward,
  j: forward,
  ArrowLeft: back,
  ArrowUp: back,
  k: back,
  PageDown: () => select(neighbour(PAGE)),
  PageUp: () => select(neighbour(-PAGE)),
  Home: () => select(listed[0]),
  End: () => select(listed.at(-1)),
  p: ({ shiftKey }) => selectNext((step) => step.problems, shiftKey),
  t: switchTheme,
  c: () => showPane(document.body.dataset.stage === "talk" ? "diagram" : "talk"),
  Escape: () => list.focus(),
  "/": () => {
    showPane("list");
    byId("search").select();
  },
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("search")) {
    if (event.key !== "Enter" || event.isComposing) return;
    list.focus();
    return searched.then(() => select(listed[0]));
  }
  if (event.target.closest?.("#details, #talk") && SCROLLING_KEYS.includes(event.key)) return;
  if (event.key === " " && !event.target.closest?.("button, summary")) {
    event.preventDefault();
    return byId("details").scrollBy(0, byId("details").clientHeight * (event.shiftKey ? -0.8 : 0.8));
  }
  const act = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  if (!act) return;
  event.preventDefault();
  act(event);
}

function showHeader() {
  document.title = `${chart.name} · ${run.id}`;
  byId("machine").textContent = chart.name;
  byId("id").textContent = run.id;
  byId("status").textContent = run.status;
  byId("status").classList.add({ finished: "good", waiting: "host", running: "decision", stopped: "bad" }[run.status] ?? "plain");
  const length = duration(steps.at(-1).at - steps[0].at);
  byId("totals").textContent = dotted(count(lastStep, "step"), totals.calls > 0 && count(totals.calls, "model call"), spending(totals), length);
}

/** Goes to the step in the address. With none, a run that has not finished opens where it stands. */
function followAddress() {
  const address = location.hash.slice(1).replaceAll("%20", " ").trim();
  const step = /^\d+$/.test(address) ? steps[Number(address)] : undefined;
  select(step ?? steps.at(run.status === "finished" ? 0 : -1));
  if (step || !address) return;
  clearTimeout(addressTimer);
  byId("wrong").textContent = `This run has no step “${address.slice(0, 40)}”. Its steps are 0 to ${lastStep}.`;
}

showHeader();
byId("scrubber").max = steps.length - 1;
byId("scrubber").oninput = ({ target }) => select(steps[target.value]);
byId("previous").onclick = back;
byId("next").onclick = forward;
byId("search").oninput = ({ target }) => {
  searched = search(target.value, () => current).then(() => {
    drawTalk(current);
    select(current);
    drawOverview();
  });
};
// Rows are rebuilt as the list scrolls, so one may not last from the press to the release.
list.onmousedown = ({ target }) => select(steps[target.closest(".row")?.dataset.step]);
list.onclick = () => showPane("details");
list.onscroll = () => drawRows(current);
addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);
matchMedia("(prefers-color-scheme: dark)").onchange = drawOverview;
new ResizeObserver(() => revealRow(current)).observe(list);
new ResizeObserver(drawOverview).observe(byId("track"));
watchDiagram(
  () => current,
  (state, isBackward) => selectNext((step) => step.entered?.includes(state), isBackward),
);
watchTalk((step, isLink) => {
  select(step, true);
  if (isLink) showPane("details");
});
watchPanes(() => revealSayings(current, false));
followAddress();
