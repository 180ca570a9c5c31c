// Three lists of runs, which are read again every few seconds.

import { byId, element } from "./dom.js";

/**
 * @typedef {{ key: string, label: string, arguments: Record<string, unknown> }} HostRequest
 * @typedef {{ id: string, status: string, stop: string | null, requests: HostRequest[], updated: { secs_since_epoch: number } }} Run
 */

const PAGE_SIZE = 25;
const REFRESH_MS = 2000;

/** @param {Run} run */
const address = (run) => `${location.origin}/staff/runs/${encodeURIComponent(run.id)}`;

/** @param {Run} run */
const link = (run) => element("a", { href: address(run), target: "_blank", title: "Open in the inspector" }, run.id);

/**
 * @param {string} label
 * @param {Run} run
 * @param {() => object} action
 * @param {string} [className]
 */
function button(label, run, action, className = "") {
  const made = element("button", { className }, label);
  made.onclick = async () => {
    made.disabled = true;
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(action()) };
    const problem = await fetch(`${address(run)}/actions`, request).then((it) => (it.ok ? "" : it.text()), String);
    byId("status").textContent = problem && `${label} failed: ${problem}`;
    await refresh();
    made.disabled = false;
  };
  return made;
}

/** @param {Run} run @param {HostRequest} request */
function waiting(run, { key, label, arguments: asked }) {
  const details = Object.entries(asked).flatMap(([name, value]) => [
    element("dt", {}, name),
    element("dd", {}, typeof value === "string" ? value : JSON.stringify(value)),
  ]);
  const reason = element("input", { placeholder: "Reason, if you deny", ariaLabel: "Reason" });
  const approve = button("Approve", run, () => ({ action: "approve", key }), "primary");
  const deny = button("Deny", run, () => ({ action: "deny", key, reason: reason.value.trim() || "staff declined" }));
  const actions = element("div", { className: "row" }, reason, deny, approve);
  return element("div", { className: "card" }, element("h3", {}, label), link(run), element("dl", {}, ...details), actions);
}

/** @param {Run} run */
function stopped(run) {
  const why = element("span", { className: "problem" }, run.stop ?? "");
  const retry = button("Retry", run, () => ({ action: "retry" }));
  return element("div", { className: "card" }, link(run), element("div", { className: "row" }, why, retry));
}

/** @param {Run} run */
function listed(run) {
  const updated = new Date(run.updated.secs_since_epoch * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const status = element("span", { className: run.status === "stopped" ? "tag bad" : "tag" }, run.status);
  return element("div", { className: "card row" }, link(run), element("span", { className: "quiet" }, updated), status);
}

/**
 * Fills a section, and gives the function that reads it again.
 * @param {string} view
 * @param {(run: Run) => [key: string, card: HTMLElement][]} cardsOf A card stays, with what is typed in it, while its key does.
 * @returns {() => Promise<void>}
 */
function section(view, cardsOf) {
  const [list, more] = [element("div", { className: "list" }), element("button", { hidden: true }, "Show more")];
  byId(view).append(list, more);
  let pages = 1;
  const read = async () => {
    /** @type {Run[]} */
    const runs = [];
    for (let page = 0; page < pages && runs.length === page * PAGE_SIZE; page++) {
      const query = new URLSearchParams({ view, limit: `${PAGE_SIZE}`, after: runs.at(-1)?.id ?? "" });
      const response = await fetch(`${location.origin}/staff/runs?${query}`);
      if (!response.ok) throw new Error(await response.text());
      runs.push(...(await response.json()));
    }
    more.hidden = runs.length < pages * PAGE_SIZE;
    const cards = new Map(runs.flatMap(cardsOf));
    for (const old of Array.from(list.children)) if (!cards.has(old.id)) old.remove();
    let next = list.firstElementChild;
    for (const [id, card] of cards) {
      if (next?.id === id) next = next.nextElementSibling;
      else list.insertBefore(Object.assign(card, { id }), next);
    }
  };
  more.onclick = () => {
    pages++;
    refresh();
  };
  return read;
}

const sections = [
  section("waiting", (run) => run.requests.map((request) => [request.key, waiting(run, request)])),
  section("stopped", (run) => [[`${run.id} ${run.stop}`, stopped(run)]]),
  section("all", (run) => [[`${run.id} ${run.status} ${run.updated.secs_since_epoch}`, listed(run)]]),
];

/** @returns {Promise<void>} */
async function refresh() {
  const results = await Promise.allSettled(sections.map((read) => read()));
  document.body.classList.toggle("stale", results.some((it) => it.status === "rejected"));
}

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
