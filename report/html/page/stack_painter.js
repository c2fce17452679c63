// Draws one image of the stack chart, and finds the box at a point of that image.

import { formatCount } from "./format.js";
import { THREAD_STATES } from "./report.js";
import { chooseSpans, getSpans, visitIntervals } from "./spans.js";
import { CHART_ROW_HEIGHT, STATE_STRIP_HEIGHT } from "./stack_layout.js";
import { findEventBefore } from "./sums.js";
import { AXIS_HEIGHT, GUTTER_WIDTH, Tracks } from "./tracks.js";

/** @typedef {import("./stack_layout.js").Band} Band */

/**
 * @typedef {object} ChartBox
 * @property {"call" | "zone" | "frame" | "state"} kind
 * @property {number} id By `kind`: a function ID, an index into `Report.zonePaths`, a frame number,
 *     or an index into THREAD_STATES.
 * @property {import("./report.js").Thread} thread
 * @property {number} from
 * @property {number} to
 * @property {number} y
 */

const COLUMN_WIDTH = 2;
// Shorter waits are usually not recorded, so a call or zone continues across a shorter gap.
const MIN_SEPARATING_GAP_NS = 10e6;
const MIN_SEPARATING_GAP_COLUMNS = 2.5;
const MIN_SEPARATED_WIDTH = 4;
const MIN_CHART_LABEL_WIDTH = 24;
const MIN_FRAME_LABEL_WIDTH = 80;
// The arrow of a narrower wait is omitted, unless it belongs to the selected frame.
const MIN_ARROW_WAIT_WIDTH = 16;
const ARROW_HEAD_SIZE = 4;
/** The states as a tree of depth 1, whose node is the state's index plus 1. */
const STATE_TREE = { parent: [0, 0, 0, 0], depth: [0, 1, 1, 1] };

export class StackPainter {
  /**
   * @param {import("./state.js").State} state @param {import("./viewport.js").Viewport} view
   * @param {import("./palette.js").Palette} palette @param {import("./sums.js").Range} range
   */
  constructor(state, view, palette, range) {
    this.state = state;
    this.view = view;
    this.palette = palette;
    this.range = range;
    this.axis = new Tracks(state.profile, view, range);
    this.nsPerPixel = (range.to - range.from) / this.axis.width;
    /** Converts a position in the content to one in the canvas. */
    this.offsetY = AXIS_HEIGHT - view.scroller.scrollTop;
    /** @type {ChartBox[]} */
    this.boxes = [];
  }

  /** @param {Band[]} bands @param {import("./report.js").Link[]} links */
  drawChart(bands, links) {
    const { view } = this;
    for (const [index, band] of bands.entries()) {
      const bottom = (bands[index + 1]?.top ?? Infinity) + this.offsetY;
      if (bottom > AXIS_HEIGHT && band.top + this.offsetY < view.height) this.drawBand(band);
    }
    this.drawArrows(bands, links);
    view.context.clearRect(0, 0, view.width, AXIS_HEIGHT);
    this.axis.drawAxis();
  }

  /** Returns the visible boxes of one thread.
   * @param {Band} band */
  collectBoxes({ thread, top, framesTop, zonesTop, stacksTop, bottom }) {
    const { profile } = this.state;
    const { callTree, zoneTree } = profile;
    const { range, offsetY } = this;
    /** @type {ChartBox[]} */
    const boxes = [];
    /** @param {ChartBox["kind"]} kind @param {number} id @param {number} y @param {number} from @param {number} to */
    const addBox = (kind, id, y, from, to) => {
      const isVisible = y + offsetY > 0 && y + offsetY < this.view.height && y < bottom;
      if ((isVisible || kind === "state") && from < to) {
        boxes.push({ kind, id, thread, from, to, y: y + offsetY });
      }
    };
    const spans = getSpans(thread);
    const step = COLUMN_WIDTH * this.nsPerPixel;
    const minGap = Math.max(MIN_SEPARATING_GAP_NS, MIN_SEPARATING_GAP_COLUMNS * step);
    const chosen = chooseSpans(spans, range, step);
    visitIntervals(
      chosen,
      STATE_TREE,
      (index) => spans.state[index] + 1,
      0,
      (node, from, to) => addBox("state", node - 1, top, from, to),
    );
    visitIntervals(
      chosen,
      zoneTree,
      (index) => spans.zone[index],
      minGap,
      (zone, from, to) =>
        addBox("zone", zone, zonesTop + (zoneTree.depth[zone] - 1) * CHART_ROW_HEIGHT, from, to),
    );
    visitIntervals(
      chosen,
      callTree,
      (index) => spans.node[index],
      minGap,
      (node, from, to) => {
        const y = stacksTop + (callTree.depth[node] - 1) * CHART_ROW_HEIGHT;
        addBox("call", profile.report.tree.label[node], y, from, to);
      },
    );
    const frames = profile.framesByThread.get(thread.id) ?? [];
    let drawnUntil = -Infinity;
    for (let index = findEventBefore(frames, range.from); frames[index] < range.to; index += 3) {
      const [start, end] = [frames[index], frames[index] + frames[index + 1]];
      if (end <= drawnUntil && !profile.slowFrames.has(frames[index + 2])) continue;
      drawnUntil = Math.max(end, start + step);
      addBox(
        "frame",
        frames[index + 2],
        framesTop,
        Math.max(start, range.from),
        Math.min(end, range.to),
      );
    }
    return boxes;
  }

  /** @param {ChartBox} box @param {boolean} isNarrow */
  getColour({ kind, id }, isNarrow) {
    const { palette, state } = this;
    if (kind === "state") return palette.states[id];
    if (kind === "zone") return palette.zone;
    if (kind === "frame")
      return state.profile.slowFrames.has(id) ? palette.slowFrame : palette.neutral;
    return state.searchMatches[id] ? palette.match : palette.getFunctionColour(id, !isNarrow);
  }

  /** @param {ChartBox} box */
  getLabel({ kind, id }) {
    const { profile } = this.state;
    if (kind === "call") return profile.getShortName(id);
    return kind === "zone" ? (profile.report.zonePaths?.name[id] ?? "") : `Frame ${id}`;
  }

  /** Changing the fill style is slow, so boxes are filled by colour, and adjacent narrow boxes of one
   * colour as one rectangle.
   * @param {ChartBox[]} boxes */
  fillBoxes(boxes) {
    /** @type {Map<string, {x: number, y: number, right: number, height: number}[]>} */
    const byColour = new Map();
    /** @type {Map<number, {colour: string, rectangle: {right: number}}>} */
    const lastByRow = new Map();
    for (const box of boxes) {
      const x = Math.round(this.axis.convertTimeToX(box.from));
      const end = Math.max(x + 1, Math.round(this.axis.convertTimeToX(box.to)));
      const isNarrow = end - x < MIN_SEPARATED_WIDTH || box.kind === "state";
      const colour = this.getColour(box, isNarrow);
      const last = lastByRow.get(box.y);
      if (isNarrow && last?.colour === colour && last.rectangle.right >= x) {
        last.rectangle.right = end;
        continue;
      }
      const height = box.kind === "state" ? STATE_STRIP_HEIGHT : CHART_ROW_HEIGHT - 1;
      const rectangle = { x, y: box.y, right: isNarrow ? end : end - 1, height };
      lastByRow.set(box.y, { colour, rectangle });
      if (!byColour.get(colour)?.push(rectangle)) byColour.set(colour, [rectangle]);
    }
    const { context } = this.view;
    for (const [colour, rectangles] of byColour) {
      context.fillStyle = colour;
      for (const { x, y, right, height } of rectangles) context.fillRect(x, y, right - x, height);
    }
  }

  /** @param {Band} band */
  drawBand(band) {
    const { view, axis, offsetY } = this;
    const boxes = this.collectBoxes(band);
    this.boxes = this.boxes.concat(boxes);
    this.fillBoxes(boxes);
    const [overlay, textColour] = [view.getThemeValue("overlay"), view.getThemeValue("box-text")];
    // The states are first in `boxes`, so the labels are drawn over the faded waits.
    for (const box of boxes) {
      const x = Math.round(axis.convertTimeToX(box.from));
      const width = Math.round(axis.convertTimeToX(box.to)) - x;
      if (box.kind === "state") {
        const height = band.bottom - band.stacksTop;
        if (box.id) view.fillRect(overlay, x, band.stacksTop + offsetY, width, height);
      } else if (width >= MIN_CHART_LABEL_WIDTH) {
        view.drawName(
          textColour,
          box.kind === "frame" && width < MIN_FRAME_LABEL_WIDTH
            ? String(box.id)
            : this.getLabel(box),
          x + 3,
          box.y + CHART_ROW_HEIGHT / 2,
          width - 6,
        );
      }
    }
    const { thread, hiddenRowCount } = band;
    const details = [
      String(thread.tid),
      hiddenRowCount ? `${formatCount(hiddenRowCount)} rows hidden` : "",
    ];
    // The name stays in view while any of the thread's rows do.
    const y = Math.max(
      band.top + offsetY,
      Math.min(AXIS_HEIGHT + 2, band.bottom + offsetY - 2 * CHART_ROW_HEIGHT),
    );
    const isSelected = thread === this.state.selection.thread;
    view.drawText(
      view.getThemeValue(isSelected ? "accent" : "text"),
      thread.name,
      0,
      y + 8,
      GUTTER_WIDTH - 8,
    );
    for (const [index, text] of details.entries()) {
      view.drawText(view.getThemeValue("dim"), text, 0, y + 23 + 15 * index, GUTTER_WIDTH - 8);
    }
  }

  /** Draws each link along the thread that was waited for, and then to the waiter where it resumed.
   * An inferred link is dashed.
   * @param {Band[]} bands @param {import("./report.js").Link[]} links */
  drawArrows(bands, links) {
    const { view, axis, range } = this;
    const { context } = view;
    const isSelected = links === this.state.selection.frame?.waitedFor;
    const stripY = new Map(
      bands.map(({ thread, top }) => [thread.id, top + this.offsetY + STATE_STRIP_HEIGHT / 2]),
    );
    for (const { waiter, thread, from, to, exact } of links) {
      const [sourceY, targetY] = [stripY.get(thread), stripY.get(waiter)];
      if (sourceY === undefined || targetY === undefined || to <= range.from || from >= range.to)
        continue;
      if (!isSelected && to - from < MIN_ARROW_WAIT_WIDTH * this.nsPerPixel) continue;
      const x = Math.min(
        axis.convertTimeToX(to),
        to > range.to ? view.width + 9 : view.width - ARROW_HEAD_SIZE,
      );
      const baseY = targetY + Math.sign(sourceY - targetY) * 2 * ARROW_HEAD_SIZE;
      context.strokeStyle = context.fillStyle = view.getThemeValue(
        isSelected ? "slower" : "accent",
      );
      context.lineWidth = isSelected ? 2 : 1.25;
      context.setLineDash(exact ? [] : [5, 3]);
      context.beginPath();
      context.moveTo(Math.max(GUTTER_WIDTH, axis.convertTimeToX(from)), sourceY);
      context.lineTo(x, sourceY);
      context.lineTo(x, baseY);
      context.stroke();
      context.beginPath();
      context.moveTo(x, targetY);
      context.lineTo(x - ARROW_HEAD_SIZE, baseY);
      context.lineTo(x + ARROW_HEAD_SIZE, baseY);
      context.fill();
    }
    context.setLineDash([]);
  }

  /** @param {MouseEvent} event */
  findBoxAt({ offsetX, offsetY }) {
    if (offsetX < GUTTER_WIDTH || offsetY < AXIS_HEIGHT) return undefined;
    const time = this.axis.convertXToTime(offsetX);
    return this.boxes.find(({ kind, from, to, y }) => {
      const height = kind === "state" ? STATE_STRIP_HEIGHT + 1 : CHART_ROW_HEIGHT;
      return time >= from && time < to && offsetY >= y && offsetY < y + height;
    });
  }

  /** Returns the state of `box`'s thread at the pointer.
   * @param {ChartBox} box @param {MouseEvent} event */
  findStateAt({ thread }, { offsetX }) {
    const time = this.axis.convertXToTime(offsetX);
    const box = this.boxes.find(
      (other) =>
        other.kind === "state" && other.thread === thread && time >= other.from && time < other.to,
    );
    return box && THREAD_STATES[box.id];
  }
}
