// The stack chart: each thread's frames, zones and stacks along the time axis of the selected range.

import { bindKeys, getElement, queryElement, showTooltip } from "./dom.js";
import { formatTime, formatTimestamp } from "./format.js";
import { Palette } from "./palette.js";
import { clampRange, scaleRange } from "./range.js";
import { STATE_LABELS } from "./report.js";
import { CHART_ROW_HEIGHT, getChartLinks, layOutBands } from "./stack_layout.js";
import { StackPainter } from "./stack_painter.js";
import { TOTALS_KEYS } from "./state.js";
import { AXIS_HEIGHT, GUTTER_WIDTH } from "./tracks.js";
import { Viewport } from "./viewport.js";

/** @typedef {import("./sums.js").Range} Range */

const MIN_PAN_PIXELS = 4;
const KEY_PAN_PIXELS = 100;

export class StackChart {
  /** @param {import("./state.js").State} state */
  constructor(state) {
    this.state = state;
    this.view = new Viewport("chart", () => this.drawChart());
    this.palette = new Palette(state.profile, this.view);
    /** Computed when the chart is next drawn.
     * @type {import("./stack_layout.js").Band[] | null} */
    this.bands = null;
    this.links = state.profile.links;
    this.painter = new StackPainter(state, this.view, this.palette, this.getVisibleRange());
    this.bindPointerEvents(this.view.canvas);
    const resetZoom = () => state.updateSelection({ chartRange: null });
    /** @param {number} factor */
    const zoomAtCentre = (factor) => this.zoomAt((GUTTER_WIDTH + this.view.width) / 2, factor);
    getElement("chart-zoom-in").onclick = () => zoomAtCentre(0.5);
    getElement("chart-zoom-out").onclick = () => zoomAtCentre(2);
    getElement("chart-reset").onclick = resetZoom;
    bindKeys(this.view.canvas, {
      ArrowLeft: () => this.panBy(-KEY_PAN_PIXELS),
      ArrowRight: () => this.panBy(KEY_PAN_PIXELS),
      ArrowUp: () => this.view.scroller.scrollBy(0, -3 * CHART_ROW_HEIGHT),
      ArrowDown: () => this.view.scroller.scrollBy(0, 3 * CHART_ROW_HEIGHT),
      "+": () => zoomAtCentre(0.5),
      "=": () => zoomAtCentre(0.5),
      "-": () => zoomAtCentre(2),
      Escape: resetZoom,
    });
    state.subscribeTo(["dark"], () => {
      this.palette = new Palette(state.profile, this.view);
    });
    state.subscribeTo([...TOTALS_KEYS, "frame"], () => {
      this.bands = null;
    });
    state.subscribeTo([...TOTALS_KEYS, "chartRange", "frame", "search", "dark"], () =>
      this.drawChart(),
    );
  }

  /** @param {HTMLCanvasElement} canvas */
  bindPointerEvents(canvas) {
    /** @type {{x: number, y: number} | null} */
    let anchor = null;
    let hasPanned = false;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      [anchor, hasPanned] = [{ x: event.clientX, y: event.clientY }, false];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointerup = canvas.onpointercancel = () => {
      anchor = null;
    };
    canvas.onpointermove = (event) => {
      const [x, y] = [event.clientX, event.clientY];
      if (anchor && (hasPanned || Math.hypot(x - anchor.x, y - anchor.y) >= MIN_PAN_PIXELS)) {
        this.view.scroller.scrollTop += anchor.y - y;
        this.panBy(anchor.x - x);
        [anchor, hasPanned] = [{ x, y }, true];
      }
      const lines = anchor ? [] : this.getTooltipLines(event);
      canvas.style.cursor = anchor ? "grabbing" : lines.length ? "pointer" : "grab";
      showTooltip(event, ...lines);
    };
    canvas.onclick = (event) => hasPanned || this.handleClick(event);
    canvas.ondblclick = (event) => {
      const box = this.painter.findBoxAt(event);
      if (box)
        this.state.showInterval(
          box.thread.id,
          { from: Math.round(box.from), to: Math.round(box.to) },
          {},
        );
    };
    canvas.onwheel = (event) => {
      if (event.ctrlKey || event.metaKey) this.zoomAt(event.offsetX, 2 ** (event.deltaY / 200));
      else if (event.shiftKey) this.panBy(event.deltaX || event.deltaY);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.panBy(event.deltaX);
      else return;
      event.preventDefault();
      showTooltip(event);
    };
  }

  /** @param {MouseEvent} event */
  findThreadNameAt({ offsetX, offsetY }) {
    if (offsetX >= GUTTER_WIDTH || offsetY < AXIS_HEIGHT) return undefined;
    return this.bands?.filter(({ top }) => top + this.painter.offsetY <= offsetY).at(-1)?.thread;
  }

  /** @param {MouseEvent} event */
  handleClick(event) {
    const { state } = this;
    const box = this.painter.findBoxAt(event);
    const thread = this.findThreadNameAt(event);
    const frame = box?.kind === "frame" && state.profile.slowFrames.get(box.id);
    if (thread)
      state.updateSelection({
        thread: thread === state.selection.thread ? null : thread,
        process: null,
      });
    else if (frame) state.showFrame(frame);
    else if (box?.kind === "call") {
      // The function's totals must include the box that was clicked.
      const cpuOnly = state.selection.cpuOnly && this.painter.findStateAt(box, event) === "running";
      state.showFunction(box.id, { cpuOnly, thread: state.selection.thread && box.thread });
    }
  }

  /** @param {MouseEvent} event */
  getTooltipLines(event) {
    const { profile } = this.state;
    const box = this.painter.findBoxAt(event);
    if (!box) return [this.findThreadNameAt(event)?.label ?? []].flat();
    const { kind, id, thread, from, to } = box;
    const state = this.painter.findStateAt(box, event);
    const time = this.painter.axis.convertXToTime(event.offsetX);
    const link = profile.links.find(
      (other) => other.waiter === thread.id && time >= other.from && time < other.to,
    );
    const name =
      kind === "call"
        ? profile.functions[id].name
        : kind === "state"
          ? thread.label
          : this.painter.getLabel(box);
    const lines = [
      kind === "zone" ? `Zone ${name}` : name,
      `${kind === "frame" ? "" : "about "}${formatTime(to - from)} from ${formatTimestamp(from)}`,
      ...(kind === "frame"
        ? [profile.slowFrames.get(id)?.summary]
        : [state && STATE_LABELS[state], link?.summary]),
    ];
    return lines.filter((line) => line !== undefined);
  }

  getBounds() {
    const { profile, selection } = this.state;
    const from = Math.min(selection.range?.from ?? 0, profile.duration);
    return {
      from,
      to: Math.max(from + 1000, Math.min(selection.range?.to ?? Infinity, profile.duration)),
    };
  }

  getVisibleRange() {
    return clampRange(this.state.selection.chartRange ?? this.getBounds(), this.getBounds());
  }

  /** @param {Range} range */
  setVisibleRange(range) {
    const bounds = this.getBounds();
    const isComplete = range.to - range.from >= bounds.to - bounds.from - 1;
    this.state.updateSelection(
      { chartRange: isComplete ? null : clampRange(range, bounds) },
      "chart",
    );
  }

  /** @param {number} x @param {number} factor */
  zoomAt(x, factor) {
    this.setVisibleRange(
      scaleRange(this.getVisibleRange(), this.painter.axis.convertXToTime(x), factor),
    );
  }

  /** @param {number} pixels */
  panBy(pixels) {
    const { from, to } = this.getVisibleRange();
    const ns = pixels * this.painter.nsPerPixel;
    this.setVisibleRange({ from: from + ns, to: to + ns });
  }

  drawChart() {
    const { state, view } = this;
    if (!view.beginDraw()) return;
    if (!this.bands) {
      this.links = getChartLinks(state);
      this.bands = layOutBands(state, this.getBounds(), this.links);
    }
    const bottom = this.bands.at(-1)?.bottom ?? 0;
    view.setContentHeight(AXIS_HEIGHT + bottom + 2 * CHART_ROW_HEIGHT);
    this.painter = new StackPainter(state, view, this.palette, this.getVisibleRange());
    this.painter.drawChart(this.bands, this.links);
    if (!this.bands.length) {
      view.drawText(
        view.getThemeValue("dim"),
        "No samples are selected.",
        GUTTER_WIDTH,
        3 * AXIS_HEIGHT,
        view.width,
      );
    }
    for (const id of ["#chart-zoom-out", "#chart-reset"]) {
      queryElement(id, HTMLButtonElement).disabled = !state.selection.chartRange;
    }
  }
}
