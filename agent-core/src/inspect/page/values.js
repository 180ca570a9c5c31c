// Text, numbers and JSON as elements. A run's text only ever becomes a text node.

const TEXT_SHOWN = 600;
const ITEMS_SHOWN = 50;

/**
 * `el("p.faint", "text", child)`. Children that are absent are left out.
 * @returns {any}
 */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

function moreButton(label, reveal) {
  const button = el("button.more", label);
  button.onclick = () => {
    button.replaceWith(reveal());
    markFound();
  };
  return button;
}

const numberFormat = new Intl.NumberFormat("en");
const count = (number, noun) => `${numberFormat.format(number)} ${noun}${number === 1 ? "" : "s"}`;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

function duration(millis) {
  /** @type {[string, number][]} */
  const units = [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3]];
  const [unit, size] = units.find(([, size]) => millis >= size) ?? ["ms", 1];
  return `${Number((Math.max(millis, 0) / size).toFixed(1))} ${unit}`;
}

const elapsed = ({ secs, nanos }) => duration(secs * 1e3 + nanos / 1e6);
const moment = (millis) => new Date(millis).toISOString().replace("T", " ").replace("Z", " UTC");

function spending({ input_tokens, output_tokens, cost }) {
  const tokens = `${numberFormat.format(input_tokens)} in, ${numberFormat.format(output_tokens)} out`;
  return dotted(input_tokens + output_tokens > 0 && `tokens: ${tokens}`, cost > 0 && `cost ${Number(cost.toPrecision(3))}`);
}

/** The start of a long text, and the part of it where the search has found something. */
function text(string) {
  if (string.length <= TEXT_SHOWN * 1.5) return el("span.text", string);
  const whole = (at) => (/[\udc00-\udfff]/.test(string[at] ?? "") ? at - 1 : Math.min(at, string.length));
  const more = (from, to) => from < to && moreButton(`${numberFormat.format(to - from)} more`, () => string.slice(from, to));
  const [end, found] = [whole(TEXT_SHOWN), sought ? string.search(sought) : -1];
  const isHidden = found > TEXT_SHOWN / 2;
  const [from, to] = isHidden ? [Math.max(whole(found - 100), end), whole(found + TEXT_SHOWN / 2)] : [end, end];
  return el("span.text", string.slice(0, end), more(end, from), string.slice(from, to), more(to, string.length));
}

/** Builds the items of a list a few at a time. */
function paged(length, build, from = 0, to = ITEMS_SHOWN) {
  const page = document.createDocumentFragment();
  for (let index = from; index < Math.min(to, length); index++) page.append(build(index));
  if (to < length) page.append(moreButton(`${numberFormat.format(length - to)} more`, () => paged(length, build, to, to * 4)));
  return page;
}

/** The folds that the reader has opened or closed, by path, so that they stay so from step to step. */
let folds = new Map();

/** A JSON value as a tree, with `depth` levels open. `path` names it in `folds`. */
function tree(value, depth = 2, path = undefined) {
  return el("div.value", hasEntries(value) ? entries(value, depth, path) : leaf(value));
}

function hasEntries(value) {
  return isContainer(value) && (Array.isArray(value) ? value : Object.keys(value)).length > 0;
}

function leaf(value) {
  return typeof value === "string" ? el("span", '"', text(value), '"') : el("span.literal", JSON.stringify(value));
}

function entries(value, depth, path) {
  const keys = Array.isArray(value) ? undefined : Object.keys(value);
  const build = (index) => {
    const key = keys?.[index] ?? index;
    return entry(key, value[key], depth - 1, path && `${path}/${key}`);
  };
  const found = sought && !path ? Object.values(value).findIndex(holdsSought) : -1;
  return paged((keys ?? value).length, build, 0, Math.max(found + 1, ITEMS_SHOWN));
}

/** An object's first strings, so that a closed message says who wrote what. */
function preview(value) {
  const strings = Array.isArray(value) ? [] : Object.values(value).filter((it) => typeof it === "string");
  return strings.slice(0, 3).map((string) => ` · ${string.slice(0, 120)}`);
}

function entry(key, value, depth, path) {
  const label = el("span.key", `${key}: `);
  const isFewNumbers = Array.isArray(value) && value.length <= 16 && value.every((item) => typeof item === "number");
  if (!hasEntries(value) || isFewNumbers) return el("div", label, leaf(value));
  const size = Array.isArray(value) ? count(value.length, "item") : count(Object.keys(value).length, "field");
  const summary = [label, el("span.faint", size), el("span.preview", preview(value))];
  const isOpen = (depth > 0 && !(value.length > ITEMS_SHOWN / 5)) || (!path && holdsSought(value));
  return fold(summary, () => entries(value, depth, path), folds.get(path) ?? isOpen, path);
}

/** A fold whose body is built when it is first opened. `path` names it in `folds`. */
function fold(summary, build, isOpen, path = undefined) {
  const details = el("details", el("summary", summary));
  const fill = () => details.children[1] ?? details.append(el("div", build()));
  details.open = isOpen;
  if (isOpen) fill();
  details.firstChild.onclick = () => {
    if (path) folds.set(path, !details.open);
    fill();
    markFound();
  };
  return details;
}

/** One change, which must have been applied, as what went and what came. */
function changeView(root, change) {
  const steps = change.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`));
  let place = (root + steps.join("")).replace(/^\./, "");
  let sides = [change.old, change.value].map((value) => value !== undefined && tree(value));
  if (change.op === "splice") {
    const items = (list) => el("div.value", paged(list.length, (index) => entry(change.at + index, list[index], 2)));
    sides = [change.old, change.add].map((list) => list.length > 0 && items(list));
  } else if (change.op === "text") {
    place += change.keep ? " (part of the text)" : " (at the end)";
    sides = [change.old, change.add].map((part) => part && tree(part));
  }
  const [went, came] = sides;
  return el("div.change", el("div.code", place), went && el("div.edit.bad", went), came && el("div.edit.good", came));
}

function card(tone, title, aside, ...body) {
  const head = el("div.head", el("b", title), el("span.faint", aside));
  return el(`div.card.${tone}`, head, body.filter(Boolean).map((part) => el("div", part)));
}

function section(title, ...body) {
  const parts = body.flat(Infinity).filter(Boolean);
  return parts.length > 0 && el("section", el("h3", title), el("div.stack", parts));
}
