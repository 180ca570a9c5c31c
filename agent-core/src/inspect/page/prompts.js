// The lists of messages and tools that prompts.rs wrote. Each is an earlier list, and then a part or a range of another list.

/** @type {number[]} */
const listLengths = [];
for (const [before, ending] of run.lists) listLengths.push((listLengths[before] ?? 0) + (Array.isArray(ending) ? ending[2] - ending[1] : 1));

/** @param {number | null} list */
const lengthOf = (list) => listLengths[list] ?? 0;

/**
 * The last part of a list that does not end in a range, as it is stored.
 * @param {number} list
 * @returns {Json}
 */
const lastOf = (list) => run.parts[run.lists[list][1]];

/**
 * A list and those before it, shortest first, as far back as `isWanted` holds.
 * @param {number | null} list
 * @param {(list: number) => boolean} isWanted
 * @returns {number[]}
 */
function prefixesOf(list, isWanted = () => true) {
  const found = [];
  for (let at = list ?? null; at !== null && isWanted(at); at = run.lists[at][0]) found.push(at);
  return found.reverse();
}

/**
 * @param {number | null} list
 * @returns {Json[]}
 */
function partsOf(list) {
  // Ranges of ranges can go thousands deep, so the lists that they are of are built in order.
  const needed = new Set([list]);
  const endingsOf = (each) => prefixesOf(each).map((at) => run.lists[at][1]);
  for (const each of needed) for (const ending of endingsOf(each)) if (Array.isArray(ending)) needed.add(ending[0]);
  const built = new Map();
  for (const each of [...needed].sort((one, other) => (one ?? -1) - (other ?? -1))) {
    built.set(each, endingsOf(each).flatMap((it) => (Array.isArray(it) ? built.get(it[0]).slice(it[1], it[2]) : [run.parts[it]])));
  }
  return built.get(list);
}

/**
 * A message with all of its text, whose start may be stored in other parts.
 * @param {Message} message
 * @returns {Message}
 */
function whole({ start, ...message }) {
  for (let at = start; at; at = run.parts[at[0]].start) message.text = run.parts[at[0]].text.slice(0, at[1]) + (message.text ?? "");
  return message;
}

/** @type {Set<number>} */
const listsMet = new Set();

/**
 * Notes what is new in a turn's request. Turns must be given in order.
 * @param {Json} exchange
 * @returns {Exchange}
 */
function withFresh(exchange) {
  const fresh = (name) => {
    const lists = prefixesOf(exchange[name], (list) => !listsMet.has(list));
    for (const list of lists) listsMet.add(list);
    return [name, lists.filter((list) => !Array.isArray(run.lists[list][1]))];
  };
  exchange.fresh = Object.fromEntries(["instructions", "messages", "tools", "output"].map(fresh));
  listsMet.add(exchange.replied);
  return exchange;
}

/**
 * The messages and tools that no turn had been sent before this one.
 * @param {Exchange} exchange
 * @returns {Json[]}
 */
const freshParts = ({ fresh }) => Object.values(fresh).flat().map(lastOf);
