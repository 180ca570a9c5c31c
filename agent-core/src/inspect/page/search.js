// Finding steps by what is shown of them, and marking what was found.

/** How long the steps are read for before the page gets to draw, in milliseconds. */
const SLICE = 120;
const MOST_MARKS = 2000;

/** @type {RegExp | undefined} What is marked. Views unfold to show it. */
let sought;
let searches = 0;
/** @type {Map<Element, Range[]>} */
const marks = new Map();

/**
 * A value as a tree shows it when all of it is unfolded.
 * @param {Json} value
 * @returns {string}
 */
function wordsIn(value) {
  if (!isContainer(value)) return String(value?.rawJSON ?? value ?? "");
  const field = ([name, inner]) => `${name}: ${typeof inner === "string" ? `"${inner}"` : wordsIn(inner)}`;
  return (Array.isArray(value) ? value.map(wordsIn) : Object.entries(value).map(field)).join("\n");
}

/** @param {Json} value */
function holdsSought(value) {
  return Boolean(sought) && wordsIn(value).search(sought) >= 0;
}

/**
 * What a report's card may fold away.
 * @param {Told} report
 * @returns {Json[]}
 */
function toldWords({ asked, reply, text, arguments: json, outcome, problem, failure, message, name }) {
  const part = (it) => [it.text, it.name, it.description, it.parameters, it.calls?.map((call) => call.arguments)];
  return [asked && freshParts(asked).map(part), isContainer(reply) ? part(reply) : reply, text, json, outcome, problem, failure, message, name];
}

/**
 * The text of the step's own views, so that nothing on screen is missed, and then what they fold away.
 * @param {Step} step
 */
function wordsOf(step) {
  seek(step.number);
  const shown = el("div", detailViews(step), "\n", sayingsOf.get(step)?.map((saying) => [saying.view(), "\n"]));
  const changes = [...(step.context ?? []), ...(step.data ?? [])].map((change) => (step.number ? [change.value, change.add] : []));
  const input = step.input?.event ?? step.input?.result;
  const lines = step.lines?.map(([, part]) => run.parts[part].text);
  return `${shown.textContent}\n${placeOf(step)}\n${wordsIn([input, changes, step.reports.map(toldWords), lines])}`;
}

/**
 * Reads the steps that have not been read, for a while. Says whether all are done.
 * @param {Step} current
 */
function readSteps(current) {
  const [end, kept] = [performance.now() + SLICE, { folds, sought }];
  [folds, sought] = [new Map(), undefined];
  for (const step of steps) if (performance.now() < end) step.words ??= wordsOf(step);
  ({ folds, sought } = kept);
  seek(current.number);
  return steps.at(-1).words !== undefined;
}

/**
 * Lists the steps that have the query as it was typed, or if none has, all of its words.
 * @param {string} query
 * @param {() => Step} current
 */
async function search(query, current) {
  const number = ++searches;
  const words = query.split(/\s+/).filter(Boolean).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  while (words.length && !readSteps(current())) {
    byId("found").textContent = "Searching…";
    await new Promise((resolve) => setTimeout(resolve));
    if (number !== searches) return;
  }
  // The reader may have unfolded more of the current step.
  const unfolded = byId("details").textContent;
  const having = (patterns) => {
    const tests = patterns.map((pattern) => new RegExp(pattern, "iu"));
    return steps.filter((step) => tests.every((it) => it.test(step.words) || (step === current() && it.test(unfolded))));
  };
  const exact = words.length ? having([words.join("\\s+")]) : steps;
  listed = exact.length ? exact : having(words);
  sought = words.length ? new RegExp(words.join(exact.length ? "\\s+" : "|"), "giu") : undefined;
  byId("found").textContent = words.length ? `${count(listed.length, "step")} found` : "";
}

/**
 * Where `sought` is in an element's text, which may span several nodes.
 * @param {Element} root
 * @returns {Range[]}
 */
function rangesIn(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  let [node, offset] = [walker.nextNode(), 0];
  /** @returns {[Node, number]} */
  const pointAt = (at, isEnd) => {
    while (at - Number(isEnd) >= offset + node.nodeValue.length) [offset, node] = [offset + node.nodeValue.length, walker.nextNode()];
    return [node, at - offset];
  };
  return Array.from(root.textContent.matchAll(sought).take(MOST_MARKS), ({ index, 0: found }) => {
    const range = new Range();
    range.setStart(...pointAt(index, false));
    range.setEnd(...pointAt(index + found.length, true));
    return range;
  });
}

/** @param {Element[]} roots Those whose text has changed. */
function markFound(roots = ["details", "talk", "steps", "diagram"].map(byId)) {
  for (const root of roots) marks.set(root, sought ? rangesIn(root) : []);
  CSS.highlights?.set("found", new Highlight(...[...marks.values()].flat()));
}

/** Scrolls the panel to its first mark, if that is out of sight. */
function revealFound() {
  const panel = byId("details");
  const [first, view] = [marks.get(panel)[0]?.getBoundingClientRect(), panel.getBoundingClientRect()];
  if (first?.bottom > view.bottom) panel.scrollTop += first.top - view.top - view.height / 2;
}
