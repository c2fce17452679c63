// The timeline's chart of live bytes.

import { formatBytes } from "./format.js";
import { GUTTER_WIDTH } from "./tracks.js";

/** @typedef {import("./report.js").Heap} Heap */

export const HEAP_HEIGHT = 76;

/** Returns the number of points in `history` at or before `time`.
 * @param {number[]} history @param {number} time */
function countPointsUntil(history, time) {
  let low = 0;
  for (let high = history.length / 2; low < high;) {
    const middle = (low + high) >> 1;
    if (history[2 * middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Returns the most live bytes in the pixel column at `x`.
 * @param {import("./tracks.js").Tracks} tracks @param {Heap} heap @param {number} x */
export function getLiveBytesAt(tracks, { history }, x) {
  const first = countPointsUntil(history, tracks.convertXToTime(x));
  const end = countPointsUntil(history, tracks.convertXToTime(x + 1));
  let bytes = first ? history[2 * first - 1] : 0;
  for (let point = first; point < end; point++) bytes = Math.max(bytes, history[2 * point + 1]);
  return bytes;
}

/** @param {import("./tracks.js").Tracks} tracks @param {Heap} heap @param {number} top */
export function drawHeapTrack(tracks, heap, top) {
  const { view } = tracks;
  const height = HEAP_HEIGHT - 6;
  const axisMax = heap.history.reduce(
    (max, bytes, index) => (index % 2 ? Math.max(max, bytes) : max),
    0,
  );
  const colour = view.getThemeValue("accent");
  view.fillRect(view.getThemeValue("stripe"), GUTTER_WIDTH, top, tracks.width, height);
  for (let x = GUTTER_WIDTH; x < view.width; x++) {
    const bytes = getLiveBytesAt(tracks, heap, x);
    if (!bytes) continue;
    const barHeight = Math.max(1, (bytes / axisMax) * height);
    view.context.globalAlpha = 0.35;
    view.fillRect(colour, x, top + height - barHeight, 1, barHeight);
    view.context.globalAlpha = 1;
    view.fillRect(colour, x, top + height - barHeight, 1, Math.min(barHeight, 1.5));
  }
  const peakX = Math.round(tracks.convertTimeToX(heap.peakTime));
  if (heap.peak && peakX >= GUTTER_WIDTH) {
    for (let y = top; y < top + height; y += 5) {
      view.fillRect(view.getThemeValue("text"), peakX, y, 1, 2);
    }
  }
  view.drawText(view.getThemeValue("text"), "Live bytes", 0, top + 26, GUTTER_WIDTH);
  view.drawText(
    view.getThemeValue("dim"),
    `up to ${formatBytes(axisMax)}`,
    0,
    top + 42,
    GUTTER_WIDTH - 6,
  );
}
