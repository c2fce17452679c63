// Draws the timeline's tracks.

import { formatTime } from "./format.js";
import { THREAD_STATES } from "./report.js";
import { findEventBefore } from "./sums.js";

/** @typedef {import("./sums.js").Range} Range */
/** @typedef {import("./viewport.js").Viewport} Viewport */

export const GUTTER_WIDTH = 130;
export const AXIS_HEIGHT = 18;
export const FRAMES_HEIGHT = 58;
export const TRACK_HEIGHT = 20;
const MIN_TICK_GAP = 80;
const MIN_BIN_WIDTH = 2;
// With fewer periods per bin, sampling jitter would appear as gaps in a busy thread.
const MIN_PERIODS_IN_BIN = 4;
// Caps the y-axis, so that one very slow frame does not make the other bars too short to read.
const MAX_FRAME_HEIGHT_IN_BUDGETS = 4;

/** Sums the time that `threads` spent in each state, in `count` equal bins across the range.
 * @param {import("./report.js").Thread[]} threads @param {Range} range @param {number} count */
function computeBins(threads, { from, to }, count) {
  const width = (to - from) / count;
  const bins = THREAD_STATES.map(() => new Float64Array(count));
  for (const { state, events } of threads.flatMap((thread) => thread.lanes)) {
    const sums = bins[THREAD_STATES.indexOf(state)];
    for (
      let index = findEventBefore(events, from);
      index < events.length && events[index] < to;
      index += 3
    ) {
      const start = Math.max(0, (events[index] - from) / width);
      const end = Math.min(count, (events[index] + events[index + 1] - from) / width);
      for (let bin = Math.floor(start); bin < end; bin++) {
        sums[bin] += Math.min(end, bin + 1) - Math.max(start, bin);
      }
    }
  }
  return bins;
}

/** Like computeBins, for samples whose weights are not durations.
 * @param {import("./report.js").Thread[]} threads @param {Range} range @param {number} count */
function computeWeightBins(threads, { from, to }, count) {
  const sums = new Float64Array(count);
  for (const { events } of threads.flatMap((thread) => thread.lanes)) {
    for (
      let index = findEventBefore(events, from);
      index < events.length && events[index] < to;
      index += 3
    ) {
      if (events[index] < from) continue;
      sums[Math.floor(((events[index] - from) / (to - from)) * count)] += events[index + 1];
    }
  }
  return [sums];
}

/** Draws one time range at one width, and caches the bins for redraws. */
export class Tracks {
  /** @param {import("./report.js").Profile} profile @param {Viewport} view @param {Range} visibleRange */
  constructor(profile, view, visibleRange) {
    this.profile = profile;
    this.view = view;
    this.visibleRange = visibleRange;
    this.width = Math.max(1, view.width - GUTTER_WIDTH);
    /** @type {Map<import("./report.js").Thread | null, Float64Array[]>} */
    this.bins = new Map();
  }

  /** @param {number} time */
  convertTimeToX(time) {
    return (
      GUTTER_WIDTH +
      ((time - this.visibleRange.from) / (this.visibleRange.to - this.visibleRange.from)) *
        this.width
    );
  }

  /** @param {number} x */
  convertXToTime(x) {
    const fraction = Math.min(1, Math.max(0, (x - GUTTER_WIDTH) / this.width));
    return this.visibleRange.from + fraction * (this.visibleRange.to - this.visibleRange.from);
  }

  drawAxis() {
    const { view, visibleRange } = this;
    const minStep = ((visibleRange.to - visibleRange.from) * MIN_TICK_GAP) / this.width;
    const power = 10 ** Math.floor(Math.log10(minStep));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= minStep) ?? 10);
    const decimals = Math.max(0, 9 - Math.floor(Math.log10(step)));
    for (
      let time = Math.ceil(visibleRange.from / step) * step;
      time < visibleRange.to;
      time += step
    ) {
      const x = Math.round(this.convertTimeToX(time));
      const text = `${(time / 1e9).toFixed(decimals)} s`;
      view.fillRect(view.getThemeValue("line"), x, 2, 1, AXIS_HEIGHT - 2);
      if (x + 9 * text.length < view.width)
        view.drawText(view.getThemeValue("dim"), text, x + 4, 9, 99);
    }
  }

  /** @param {import("./report.js").Frames} frames @param {number} top */
  drawFrames({ all, slow, budget, median, worst }, top) {
    const { view } = this;
    const height = FRAMES_HEIGHT - 4;
    const referenceNs = Math.max(budget, median);
    const axisMaxNs = Math.min(
      Math.max(worst, 1.2 * referenceNs),
      MAX_FRAME_HEIGHT_IN_BUDGETS * referenceNs,
    );
    /** @param {number} ns */
    const durationToY = (ns) => top + height * (1 - Math.min(1, ns / axisMaxNs));
    /** @param {string} colour @param {number} start @param {number} ns @param {number} minWidth */
    const drawFrame = (colour, start, ns, minWidth) => {
      if (start + ns < this.visibleRange.from || start > this.visibleRange.to) return;
      const x = Math.max(GUTTER_WIDTH, Math.floor(this.convertTimeToX(start)));
      const width = Math.floor(this.convertTimeToX(start + ns)) - x;
      const y = Math.round(durationToY(ns));
      if (width === 0 && x === lastBar.x && y >= lastBar.y) return;
      lastBar = { x, y };
      view.fillRect(
        colour,
        x,
        y,
        Math.max(minWidth, width > 3 ? width - 1 : width),
        top + height - y,
      );
    };
    let lastBar = { x: 0, y: 0 };
    const colours = [view.getThemeValue("frame"), view.getThemeValue("slower")];
    for (let index = 0; index < all.length; index += 4)
      drawFrame(colours[0], all[index + 1], all[index + 2], 1);
    lastBar = { x: 0, y: 0 };
    for (const frame of slow) drawFrame(colours[1], frame.start, frame.ns, 2);
    for (let x = GUTTER_WIDTH; x < view.width; x += 6) {
      view.fillRect(view.getThemeValue("dim"), x, Math.round(durationToY(budget)), 2, 1);
    }
    view.drawText(view.getThemeValue("text"), "Frames", 0, top + 20, GUTTER_WIDTH);
    view.drawText(
      view.getThemeValue("dim"),
      `slow over ${formatTime(budget)}`,
      0,
      top + 36,
      GUTTER_WIDTH - 6,
    );
  }

  /** @param {import("./report.js").Thread | null} thread null for all @param {number} count */
  getBins(thread, count) {
    const { profile } = this;
    const compute = profile.isTime ? computeBins : computeWeightBins;
    const bins =
      this.bins.get(thread) ??
      compute(thread ? [thread] : profile.threads, this.visibleRange, count);
    this.bins.set(thread, bins);
    return bins;
  }

  /** @param {import("./report.js").Thread | null} thread null for all @param {number} top @param {boolean} cpuOnly */
  drawActivity(thread, top, cpuOnly) {
    const { view, visibleRange, profile } = this;
    const periods = (visibleRange.to - visibleRange.from) / profile.report.period;
    const count = Math.ceil(Math.min(this.width / MIN_BIN_WIDTH, periods / MIN_PERIODS_IN_BIN));
    const bins = this.getBins(thread, count);
    const fullScale = thread && profile.isTime ? 1 : Math.max(1, ...this.getBins(null, count)[0]);
    const height = TRACK_HEIGHT - 3;
    const filled = new Float64Array(count);
    view.fillRect(view.getThemeValue("stripe"), GUTTER_WIDTH, top, this.width, height);
    for (const [index, sums] of bins
      .slice(0, thread && !cpuOnly ? THREAD_STATES.length : 1)
      .entries()) {
      const colour = view.getThemeValue(THREAD_STATES[index]);
      for (let bin = 0; bin < count; bin++) {
        if (!sums[bin]) continue;
        const x = Math.floor((bin * this.width) / count);
        const width = Math.floor(((bin + 1) * this.width) / count) - x;
        const barHeight = Math.min(
          height - filled[bin],
          Math.max(1, (sums[bin] / fullScale) * height),
        );
        filled[bin] += barHeight;
        view.fillRect(colour, GUTTER_WIDTH + x, top + height - filled[bin], width, barHeight);
      }
    }
  }
}
