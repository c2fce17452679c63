// Zooming and panning a time axis.

/** @typedef {import("./sums.js").Range} Range */

const MIN_VISIBLE_NS = 1e6;

/** Returns the range nearest to `range` that lies within `bounds` and is not too short to show.
 * @param {Range} range @param {Range} bounds @returns {Range} */
export function clampRange({ from, to }, bounds) {
  const length = Math.min(bounds.to - bounds.from, Math.max(to - from, MIN_VISIBLE_NS));
  const start = Math.max(bounds.from, Math.min(from, bounds.to - length));
  return { from: start, to: start + length };
}

/** Scales `range` about the time `pivot`, by at most a factor of 2.
 * @param {Range} range @param {number} pivot @param {number} factor @returns {Range} */
export function scaleRange({ from, to }, pivot, factor) {
  const scale = Math.max(0.5, MIN_VISIBLE_NS / (to - from), Math.min(2, factor));
  return { from: pivot + (from - pivot) * scale, to: pivot + (to - pivot) * scale };
}
