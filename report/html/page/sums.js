// csamp-report computes the totals of the full profile. This module computes them for a subset.

/** @typedef {import("./report.js").Profile} Profile */
/** @typedef {import("./report.js").Thread} Thread */
/** @typedef {{from: number, to: number}} Range */

/**
 * @typedef {object} Totals
 * @property {number} ns
 * @property {import("./report.js").NodeTimes} nodes
 * @property {Float64Array} self Indexed by function ID, as are `total` and `waiting`.
 * @property {Float64Array} total
 * @property {Float64Array} waiting
 */

const HISTORY_SLICES = 48;
const MIN_PERIODS_IN_SLICE = 10;

/** @param {Profile} profile @param {boolean} cpuOnly @returns {Totals} */
export function getProfileTotals(profile, cpuOnly) {
  /** @param {"self" | "total" | "waiting"} key @param {"waiting" | "totalWaiting"} waitingKey */
  const extractColumn = (key, waitingKey) =>
    Float64Array.from(
      profile.functions,
      (row) => (row?.[key] ?? 0) - (cpuOnly ? (row?.[waitingKey] ?? 0) : 0),
    );
  const nodes = profile.getNodeTimes(cpuOnly);
  return {
    ns: nodes.total[0],
    nodes,
    self: extractColumn("self", "waiting"),
    total: extractColumn("total", "totalWaiting"),
    waiting: extractColumn("waiting", "waiting"),
  };
}

/** Returns the array offset of the last event before `time`, or 0 if there is none.
 * @param {number[]} events @param {number} time */
export function findEventBefore(events, time) {
  let low = 0;
  for (let high = events.length / 3; high - low > 1;) {
    const middle = (low + high) >> 1;
    if (events[middle * 3] < time) low = middle;
    else high = middle;
  }
  return low * 3;
}

/** Calls `add` with the node and time of each event in the range. A running sample counts in full
 * if its timestamp is in the range. A wait counts for its overlap with the range.
 * @param {import("./report.js").Lane} lane @param {Range} range
 * @param {(node: number, ns: number) => void} add */
export function sumLane({ state, events }, { from, to }, add) {
  const isWait = state !== "running";
  for (
    let index = findEventBefore(events, from);
    index < events.length && events[index] < to;
    index += 3
  ) {
    const time = events[index];
    const weight = events[index + 1];
    if (isWait)
      add(events[index + 2], Math.max(0, Math.min(to, time + weight) - Math.max(from, time)));
    else if (time >= from) add(events[index + 2], weight);
  }
}

/** @param {Profile} profile @param {Thread[]} threads @param {Range} range @param {boolean} cpuOnly
 * @returns {Totals} */
export function computeRangeTotals(profile, threads, range, cpuOnly) {
  const { parent, label } = profile.report.tree;
  const count = profile.functions.length;
  const nodeSelf = new Float64Array(parent.length);
  const waiting = new Float64Array(count);
  for (const lane of threads.flatMap((thread) => thread.lanes)) {
    const isWait = lane.state !== "running";
    if (isWait && cpuOnly) continue;
    sumLane(lane, range, (node, ns) => {
      nodeSelf[node] += ns;
      if (isWait) waiting[label[node]] += ns;
    });
  }
  const nodeTotal = nodeSelf.slice();
  for (let node = parent.length - 1; node > 0; node--) nodeTotal[parent[node]] += nodeTotal[node];

  const self = new Float64Array(count);
  const total = new Float64Array(count);
  // To count recursion once, skip nodes below an already counted node of the same function.
  const countedUntil = new Uint32Array(count);
  for (let node = 1; node < parent.length; node++) {
    const id = label[node];
    self[id] += nodeSelf[node];
    if (node < countedUntil[id]) continue;
    total[id] += nodeTotal[node];
    countedUntil[id] = profile.end[node];
  }
  return { ns: nodeTotal[0], nodes: { self: nodeSelf, total: nodeTotal }, self, total, waiting };
}

/** Sums `nodeTotal` by the key of each node, counting recursion once.
 * @param {Profile} profile @param {ArrayLike<number>} nodeTotal
 * @param {(node: number) => number | undefined} getKey */
export function sumByKey(profile, nodeTotal, getKey) {
  /** @type {Map<number, number>} */
  const sums = new Map();
  /** @type {Map<number, number>} */
  const countedUntil = new Map();
  for (let node = 1; node < nodeTotal.length; node++) {
    const key = nodeTotal[node] ? getKey(node) : undefined;
    if (key === undefined || node < (countedUntil.get(key) ?? 0)) continue;
    sums.set(key, (sums.get(key) ?? 0) + nodeTotal[node]);
    countedUntil.set(key, profile.end[node]);
  }
  return sums;
}

/** Divides the time of function `id` among its callers and among its callees, counting each sample
 * once: for the caller of the outermost call, and for the callee of the innermost. A function that
 * is adjacent only within the recursion has a time of 0.
 * @param {Profile} profile @param {import("./report.js").NodeTimes} times @param {number} id */
export function sumAdjacentCalls(profile, times, id) {
  const { edges, tree, cpuTimes } = profile.report;
  /** @type {Record<"callers" | "callees", Map<number, number>>} */
  const sums = { callers: new Map(), callees: new Map() };
  /** @param {Map<number, number>} map @param {number} key @param {number} ns */
  const addTime = (map, key, ns) => map.set(key, (map.get(key) ?? 0) + ns);
  // For each node below a call of `id`, the callee of the innermost such call; otherwise -1.
  const calleeIds = new Int32Array(tree.parent.length).fill(-1);
  let isRecursive = false;
  for (let node = 1; node < tree.parent.length; node++) {
    if (!times.total[node]) continue;
    const parent = tree.parent[node];
    const isCallee = tree.label[parent] === id;
    calleeIds[node] = isCallee ? tree.label[node] : calleeIds[parent];
    const isNested = calleeIds[node] >= 0;
    const isCall = tree.label[node] === id;
    if (isNested) addTime(sums.callees, calleeIds[node], isCall ? 0 : times.self[node]);
    if (isCall && parent)
      addTime(sums.callers, tree.label[parent], isNested ? 0 : times.total[node]);
    isRecursive ||= isCall && isNested;
  }
  if (!edges || isRecursive || (times !== profile.report.times && times !== cpuTimes)) return sums;
  // The page's tree may be pruned, but the edges are exact.
  sums.callers.clear();
  sums.callees.clear();
  for (let index = 0; index < edges.length; index += 4) {
    const ns = edges[index + (times === cpuTimes ? 3 : 2)];
    if (ns && edges[index + 1] === id) sums.callers.set(edges[index], ns);
    if (ns && edges[index] === id) sums.callees.set(edges[index + 1], ns);
  }
  return sums;
}

/** Computes the function totals in each equal-length slice of the recording.
 * @param {Profile} profile @param {Thread[]} threads @param {boolean} cpuOnly */
export function computeSliceTotals(profile, threads, cpuOnly) {
  const maxSliceCount = Math.ceil(profile.duration / profile.report.period / MIN_PERIODS_IN_SLICE);
  const length = Math.min(HISTORY_SLICES, maxSliceCount);
  const width = profile.duration / length;
  return Array.from({ length }, (_, index) => {
    const range = { from: index * width, to: (index + 1) * width };
    const { ns, self, total } = computeRangeTotals(profile, threads, range, cpuOnly);
    return { ns, self, total };
  });
}
