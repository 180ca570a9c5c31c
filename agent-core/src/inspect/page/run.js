// The run that timeline.rs wrote, and its context at any step.
// These files are joined into one module, in the order that mod.rs lists them.

/** @returns {any} */
const byId = (id) => document.getElementById(id);

/** Parses JSON, and keeps the digits of integers too long for a JavaScript number. */
function parse(json) {
  if (!JSON.rawJSON || !/\d{16}/.test(json)) return JSON.parse(json);
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(json, (_, value, { source }) => (isRounded(value) ? JSON.rawJSON(source) : value));
}

const run = parse(byId("run").textContent);
const { chart } = run;
/** @type {Step[]} */
const steps = run.steps;
const lastStep = steps.length - 1;

function isContainer(value) {
  return value !== null && typeof value === "object" && !JSON.isRawJSON?.(value);
}

function isError(result) {
  return isContainer(result) && "Err" in result;
}

function activeIn(step) {
  return run.footings[step.footing]?.active ?? [];
}

/** The innermost active states, by name. */
function placeOf(step) {
  const states = activeIn(step).map((id) => chart.states[id]);
  const leaves = states.filter((state) => !state.children);
  return leaves.map((state) => state.name).join(", ");
}

/** The context and the states' data, as they are after step `number`. */
const now = { context: null, data: null, number: -1 };

function seek(number) {
  while (now.number < number) {
    const step = steps[++now.number];
    for (const part of ["context", "data"]) step[part]?.forEach((change) => swap(part, change, true));
  }
  while (now.number > number) {
    const step = steps[now.number--];
    for (const part of ["context", "data"]) step[part]?.toReversed().forEach((change) => swap(part, change, false));
  }
}

/** Applies a change or undoes it. Applying keeps what it replaced in `change.old`. */
function swap(part, change, isForward) {
  const path = [part, ...change.path];
  const key = path.pop();
  const parent = path.reduce((value, key) => value[key], now);
  // Plain assignment would give a key named `__proto__` a meaning.
  const put = (value) =>
    value === undefined
      ? delete parent[key]
      : Object.defineProperty(parent, key, { value, writable: true, enumerable: true, configurable: true });
  const current = Object.hasOwn(parent, key) ? parent[key] : undefined;
  const [going, coming] = isForward ? [change.cut, change.add] : [change.add?.length, change.old];
  let old = current;
  if (change.op === "splice") {
    const rest = current.splice(change.at);
    old = rest.splice(0, going);
    for (const item of coming.concat(rest)) current.push(item);
  } else if (change.op === "text") {
    // Slicing copies the whole string, which thousands of small steps cannot afford.
    const end = current.length - change.keep;
    const isAppend = change.keep === 0 && change.cut === 0;
    if (isAppend) change.before ??= current;
    old = isAppend ? "" : current.slice(end - going, end);
    if (isAppend) put(isForward ? change.before + coming : change.before);
    else put(current.slice(0, end - going) + coming + current.slice(end));
  } else {
    put(isForward ? change.value : change.old);
  }
  if (isForward) change.old = old;
}
