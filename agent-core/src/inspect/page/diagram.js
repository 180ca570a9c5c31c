// The diagram: lighting it, and moving about in it.

const stage = byId("diagram");
const drawing = stage.querySelector("svg");
const { width: drawnWidth, height: drawnHeight } = drawing.viewBox.baseVal;
/** Below this the labels cannot be read, so a large chart opens scrolled, not fitted. */
const LEGIBLE = 0.92;
const MARGIN = 40;

let scale = 1;
let isZoomed = false;

function zoom(to) {
  const [x, y] = [stage.clientWidth / 2, stage.clientHeight / 2];
  const ratio = Math.min(Math.max(to, 0.05), 4) / scale;
  const [left, top] = [(stage.scrollLeft + x) * ratio - x, (stage.scrollTop + y) * ratio - y];
  scale *= ratio;
  drawing.style.cssText = `width: ${drawnWidth * scale}px; height: ${drawnHeight * scale}px`;
  stage.scrollTo(left, top);
}

function fittingScale() {
  return Math.min((stage.offsetWidth - MARGIN) / drawnWidth, (stage.offsetHeight - MARGIN) / drawnHeight, 1.3);
}

function zoomByHand(to) {
  isZoomed = true;
  zoom(to);
}

function lightDiagram(step) {
  for (const lit of drawing.querySelectorAll(".active, .passed, .taken")) lit.classList.remove("active", "passed", "taken");
  const light = (selector, name) => drawing.querySelectorAll(selector).forEach((it) => it.classList.add(name));
  const active = activeIn(step);
  for (const id of active) light(`[data-state="${id}"]`, "active");
  for (const id of new Set(step.entered)) light(`[data-state="${id}"]:not(.active)`, "passed");
  for (const id of new Set(step.taken)) light(`[data-arm~="${id}"]`, "taken");
  revealActive(step);
}

function revealActive(step) {
  const leaves = [...drawing.querySelectorAll(".active:not(.parent)")];
  const leaf = leaves.find((it) => step.entered?.includes(Number(it.dataset.state))) ?? leaves[0];
  if (!leaf) return;
  const [box, view] = [leaf.getBoundingClientRect(), stage.getBoundingClientRect()];
  const isInside = box.left >= view.left && box.right <= view.right && box.top >= view.top && box.bottom <= view.bottom;
  if (!isInside) leaf.scrollIntoView({ block: "center", inline: "center" });
}

/** `onPick` is given a state that is clicked, and whether Shift was held. */
function watchDiagram(current, onPick) {
  byId("zoom-in").onclick = () => zoomByHand(scale * 1.25);
  byId("zoom-out").onclick = () => zoomByHand(scale / 1.25);
  byId("zoom-fit").onclick = () => zoomByHand(fittingScale());
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomByHand(scale * Math.exp(-event.deltaY / 400));
  };
  stage.addEventListener("wheel", onWheel, { passive: false });

  let dragged = 0;
  stage.onpointerdown = () => (dragged = 0);
  stage.onpointermove = ({ buttons, pointerType, movementX, movementY }) => {
    if (buttons !== 1 || pointerType !== "mouse") return;
    dragged += Math.abs(movementX) + Math.abs(movementY);
    stage.scrollBy(-movementX, -movementY);
  };
  stage.onclick = ({ target, shiftKey }) => {
    const state = target.closest("[data-state]");
    if (state && dragged < 5) onPick(Number(state.dataset.state), shiftKey);
  };

  new ResizeObserver(() => {
    if (!isZoomed) zoom(Math.max(fittingScale(), LEGIBLE));
    revealActive(current());
  }).observe(stage, { box: "border-box" });
}
