// The vertical layout of the stack chart: which threads it shows, and the rows of each.

import { findSpanAfter, getSpans } from "./spans.js";

/** @typedef {import("./report.js").Thread} Thread */
/** @typedef {import("./sums.js").Range} Range */

/**
 * @typedef {object} Band One thread's rows. Positions are in pixels from the top of the content.
 * @property {Thread} thread
 * @property {number} top The position of the strip that shows the thread's state.
 * @property {number} framesTop
 * @property {number} zonesTop
 * @property {number} stacksTop
 * @property {number} bottom
 * @property {number} hiddenRowCount
 */

export const CHART_ROW_HEIGHT = 17;
export const STATE_STRIP_HEIGHT = 6;
const BAND_GAP = 10;
const MIN_BAND_HEIGHT = 2 * CHART_ROW_HEIGHT;
// Keeps one deep stack from pushing the other threads out of view.
const MAX_ROWS_IN_SHARED_CHART = 32;

/** Returns the links to draw. For a slow frame these are its critical path, and for one thread in a
 * range the waits of that thread. Otherwise a profile with frames omits the waits of idle workers.
 * @param {import("./state.js").State} state */
export function getChartLinks({ profile, selection }) {
  const { frame, thread, range } = selection;
  const slowFrames = profile.report.frames?.slow;
  if (!thread || !range) return slowFrames?.flatMap(({ waitedFor }) => waitedFor) ?? profile.links;
  if (frame?.thread === thread.id) return frame.waitedFor;
  const links = profile.links.filter(
    ({ waiter, from, to }) => waiter === thread.id && to > range.from && from < range.to,
  );
  const seen = new Set(links);
  // Iterating over a set also visits the elements that are added meanwhile.
  for (const outer of seen) {
    for (const link of profile.links) {
      if (link.waiter === outer.thread && link.to > outer.from && link.to <= outer.to)
        seen.add(link);
    }
  }
  return [...seen];
}

/** Returns the selected threads. One thread in a range is followed by those that it waited for.
 * @param {import("./state.js").State} state @param {import("./report.js").Link[]} links */
function getChartThreads(state, links) {
  const { profile, selection } = state;
  if (selection.thread && selection.range) {
    const ids = new Set([selection.thread.id, ...links.map(({ thread }) => thread)]);
    return [...ids].flatMap((id) => profile.threadsById.get(id) ?? []);
  }
  // Threads that mark frames are first, since the others usually work for them.
  const getRank = (/** @type {Thread} */ { id }) => (profile.framesByThread.has(id) ? 0 : 1);
  return [...state.getSelectedThreads()].sort((a, b) => getRank(a) - getRank(b));
}

/** @param {import("./state.js").State} state @param {Range} range
 * @param {import("./report.js").Link[]} links @returns {Band[]} */
export function layOutBands(state, range, links) {
  const { profile, selection } = state;
  const threads = getChartThreads(state, links);
  const bands = [];
  let top = BAND_GAP / 2;
  for (const thread of threads) {
    const hasFrames = profile.framesByThread.has(thread.id);
    const spans = getSpans(thread);
    let [stackDepth, zoneDepth] = [0, 0];
    const first = findSpanAfter(spans, range.from);
    let index = first;
    let hasRun = false;
    for (; index < spans.count && spans.from[index] < range.to; index++) {
      hasRun ||= spans.state[index] === 0;
      stackDepth = Math.max(stackDepth, profile.callTree.depth[spans.node[index]]);
      zoneDepth = Math.max(zoneDepth, profile.zoneTree.depth[spans.zone[index]]);
    }
    const isIdle = selection.cpuOnly ? !hasRun : index === first;
    if (isIdle && !hasFrames && !selection.thread) continue;
    const isLimited = threads.length > 1 && thread !== selection.thread;
    const rowCount = Math.min(stackDepth, isLimited ? MAX_ROWS_IN_SHARED_CHART : Infinity);
    const framesTop = top + STATE_STRIP_HEIGHT + 1;
    const zonesTop = framesTop + (hasFrames ? CHART_ROW_HEIGHT : 0);
    const stacksTop = zonesTop + zoneDepth * CHART_ROW_HEIGHT;
    const bottom = stacksTop + rowCount * CHART_ROW_HEIGHT;
    const hiddenRowCount = stackDepth - rowCount;
    bands.push({ thread, top, framesTop, zonesTop, stacksTop, bottom, hiddenRowCount });
    top = Math.max(bottom, top + MIN_BAND_HEIGHT) + BAND_GAP;
  }
  return bands;
}
