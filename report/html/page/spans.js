// Converts a thread's samples and waits to disjoint time spans, and those to the stack chart's
// boxes. report/analysis/thread_spans.c applies the same rule for the trace export.

import { THREAD_STATES } from "./report.js";

/** @typedef {import("./report.js").Thread} Thread */
/** @typedef {import("./sums.js").Range} Range */

/**
 * @typedef {object} Spans Parallel arrays, in time order.
 * @property {number} count
 * @property {Float64Array} from
 * @property {Float64Array} to
 * @property {Uint32Array} node In the call tree.
 * @property {Uint32Array} zone In `Report.zonePaths`; 0 for none.
 * @property {Uint8Array} state An index into THREAD_STATES.
 */

/** @typedef {{parent: ArrayLike<number>, depth: ArrayLike<number>}} PathTree */

// Ticks occur at random times, so a sample is extended across a gap of up to this many times its
// weight.
const MAX_GAP_IN_WEIGHTS = 4;
/** @type {WeakMap<Thread, Spans>} */
const spansByThread = new WeakMap();

/** Calls `visit` for each of the thread's events, in time order.
 * @param {Thread} thread @param {(lane: import("./report.js").Lane, offset: number) => void} visit */
function mergeLanes({ lanes }, visit) {
  const offsets = lanes.map(() => 0);
  /** @param {number} lane */
  const getNextTime = (lane) => lanes[lane]?.events[offsets[lane]] ?? Infinity;
  for (;;) {
    let lane = 0;
    for (let other = 1; other < lanes.length; other++) {
      if (getNextTime(other) < getNextTime(lane)) lane = other;
    }
    if (getNextTime(lane) === Infinity) return;
    visit(lanes[lane], offsets[lane]);
    offsets[lane] += 3;
  }
}

/** A sample during a blocked wait is dropped. It interrupts a run-queue wait, whose position may be
 * approximate.
 * @param {Thread} thread @returns {Spans} */
function computeSpans(thread) {
  const eventCount = thread.lanes.reduce((sum, { events }) => sum + events.length / 3, 0);
  const capacity = thread.times.runqueue ? 2 * eventCount + 1 : eventCount;
  const [from, to] = [new Float64Array(capacity), new Float64Array(capacity)];
  const [node, zone] = [new Uint32Array(capacity), new Uint32Array(capacity)];
  const state = new Uint8Array(capacity);
  const [running, runqueue] = [THREAD_STATES.indexOf("running"), THREAD_STATES.indexOf("runqueue")];
  let count = 0;
  /** @param {number} start @param {number} end @param {number} nodeId @param {number} zoneId @param {number} stateIndex */
  const addSpan = (start, end, nodeId, zoneId, stateIndex) => {
    if (start >= end) return;
    from[count] = start;
    to[count] = end;
    node[count] = nodeId;
    zone[count] = zoneId;
    state[count++] = stateIndex;
  };
  let interrupted = { index: 0, to: 0 };
  /** @param {number} end */
  const resumeWait = (end) =>
    addSpan(
      count ? to[count - 1] : 0,
      Math.min(end, interrupted.to),
      node[interrupted.index],
      zone[interrupted.index],
      runqueue,
    );
  let previousWeight = 0;
  mergeLanes(thread, (lane, offset) => {
    let start = lane.events[offset];
    const weight = lane.events[offset + 1];
    const end = start + weight;
    const isSample = lane.state === "running";
    resumeWait(start);
    if (count) {
      const last = count - 1;
      const overlaps = start < to[last];
      const isInterruption = overlaps && isSample && state[last] === runqueue;
      if (isInterruption) interrupted = { index: last, to: to[last] };
      if (isInterruption || state[last] === running) {
        if (overlaps || start - from[last] <= MAX_GAP_IN_WEIGHTS * previousWeight) {
          start = Math.max(start, from[last]);
          to[last] = start;
        }
      } else if (start - to[last] <= (isSample ? MAX_GAP_IN_WEIGHTS * weight : 0)) {
        start = to[last];
      }
    }
    if (start < end) previousWeight = weight;
    addSpan(
      start,
      end,
      lane.events[offset + 2],
      lane.zones?.[offset / 3] ?? 0,
      THREAD_STATES.indexOf(lane.state),
    );
  });
  resumeWait(Infinity);
  return { count, from, to, node, zone, state };
}

/** @param {Thread} thread */
export function getSpans(thread) {
  const spans = spansByThread.get(thread) ?? computeSpans(thread);
  spansByThread.set(thread, spans);
  return spans;
}

/** Returns the index of the first span that ends after `time`, or `spans.count`.
 * @param {Spans} spans @param {number} time */
export function findSpanAfter({ count, to }, time) {
  let low = 0;
  for (let high = count; low < high;) {
    const middle = (low + high) >> 1;
    if (to[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Chooses the spans to draw: all that are longer than `step`, and among shorter ones that at each
 * multiple of `step`. The cost therefore depends on the chart's width, not on the sample count, and
 * the choice does not change while panning.
 * @param {Spans} spans @param {Range} range @param {number} step
 * @returns {{time: number, index: number}[]} Each lasts until the next; `index` is -1 for a gap. */
export function chooseSpans(spans, range, step) {
  const chosen = [];
  let time = Math.floor(range.from / step) * step;
  while (time < range.to) {
    const index = findSpanAfter(spans, time);
    if (index === spans.count) break;
    const isGap = spans.from[index] > time;
    chosen.push({ time: Math.max(time, range.from), index: isGap ? -1 : index });
    const nextMultiple = (Math.floor(time / step + 1e-6) + 1) * step;
    time = Math.max(isGap ? spans.from[index] : spans.to[index], nextMultiple);
  }
  chosen.push({ time: Math.max(range.from, Math.min(time, range.to)), index: -1 });
  return chosen;
}

/** Calls `visit` for each maximal interval during which a node of `tree` is on the path.
 * @param {ReturnType<typeof chooseSpans>} chosen @param {PathTree} tree
 * @param {(index: number) => number} getNode Returns the span's innermost node, or 0.
 * @param {number} minGap A node that is on the path on both sides of a shorter gap stays on it.
 * @param {(node: number, from: number, to: number) => void} visit */
export function visitIntervals(chosen, { parent, depth }, getNode, minGap, visit) {
  // Both are indexed by depth.
  const openNodes = [0];
  const openTimes = [0];
  let openDepth = 0;
  for (const [position, { time, index }] of chosen.entries()) {
    const next = chosen[position + 1];
    const isShortGap = index < 0 && next && next.time - time < minGap;
    if (isShortGap && next.index < 0) continue;
    const leaf = isShortGap ? getNode(next.index) : index < 0 ? 0 : getNode(index);
    let common = leaf;
    while (depth[common] > openDepth || openNodes[depth[common]] !== common) {
      common = parent[common];
    }
    for (; openDepth > depth[common]; openDepth--) {
      visit(openNodes[openDepth], openTimes[openDepth], time);
    }
    if (isShortGap) continue;
    openDepth = depth[leaf];
    while (openNodes.length <= openDepth) openTimes[openNodes.push(0) - 1] = 0;
    for (let node = leaf; node !== common; node = parent[node]) {
      openNodes[depth[node]] = node;
      openTimes[depth[node]] = time;
    }
  }
}
