// The list of steps, of which only those in view are built, and the overview under the scrubber.

const ROW_HEIGHT = 44;
const list = byId("steps");
const digits = String(lastStep).length;

/** The steps that the search lets through. */
let listed = steps;

function rowView(step, index, current) {
  const gap = step.at - steps[step.number - 1]?.at;
  const row = el(
    `div.row.${sourceOf(step)}`,
    el("span.number", (step.isUnfinished ? "…" : String(step.number)).padStart(digits)),
    el("span.title", titleOf(step)),
    el("span.faint.gap", gap >= 1 && `+${duration(gap)}`),
    el("span.faint", placeOf(step)),
    el("span.flag", step.problems > 0 && count(step.problems, "problem")),
  );
  Object.assign(row, { id: `step-${step.number}`, role: "option", ariaSelected: step === current, title: dotted(titleOf(step), placeOf(step)) });
  row.dataset.step = step.number;
  row.style.cssText = `top: ${index * ROW_HEIGHT}px; height: ${ROW_HEIGHT}px`;
  return row;
}

function drawRows(current) {
  byId("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  const first = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - 8, 0);
  const inView = listed.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 16);
  byId("rows").replaceChildren(...inView.map((step, index) => rowView(step, first + index, current)));
  list.setAttribute("aria-activedescendant", `step-${current.number}`);
  markFound([list]);
}

function revealRow(current) {
  byId("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  const top = listed.indexOf(current) * ROW_HEIGHT;
  if (top >= 0) list.scrollTop = Math.min(Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight), top);
  drawRows(current);
}

/** A mark for each step in the colour of its source, and a full-height one for a problem. */
function drawOverview() {
  const canvas = byId("overview");
  const [width, height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  const widest = 10 * devicePixelRatio;
  const gap = (width - widest) / Math.max(steps.length - 1, 1);
  const size = Math.min(Math.max(gap - 2, 1), widest);
  for (const tone of ["plain", "timer", "host", "recovery", "actor", "tool", "decision", "model", "client", "bad"]) {
    canvas.className = tone;
    canvas.style.color = "var(--tone)";
    pen.fillStyle = getComputedStyle(canvas).color;
    const lane = { host: 0.15, decision: 0.4, model: 0.4, client: 0.4, actor: 0.65, tool: 0.65 }[tone];
    const [top, tall] = tone === "bad" ? [0, 1] : gap < 4 && lane ? [lane, 0.2] : [0.35, 0.3];
    for (const step of listed) {
      if (tone !== (step.problems ? "bad" : sourceOf(step))) continue;
      pen.fillRect(step.number * gap + (widest - size) / 2, top * height, size, tall * height);
    }
  }
}
