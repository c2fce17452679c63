// The timeline: selecting a range, a thread or a slow frame.

import {
  bindKeys,
  createElement,
  createSwatch,
  getElement,
  queryElement,
  showTooltip,
} from "./dom.js";
import { formatBytes, formatPercent, formatTime, formatTimestamp } from "./format.js";
import { drawHeapTrack, getLiveBytesAt, HEAP_HEIGHT } from "./heap_track.js";
import { clampRange, scaleRange } from "./range.js";
import { STATE_LABELS, THREAD_STATES } from "./report.js";
import { NO_DETAILS, NO_ZOOM, TOTALS_KEYS } from "./state.js";
import { AXIS_HEIGHT, FRAMES_HEIGHT, GUTTER_WIDTH, TRACK_HEIGHT, Tracks } from "./tracks.js";
import { Viewport } from "./viewport.js";

/** @typedef {import("./sums.js").Range} Range */

const TRACKS_IN_VIEW = 5.5;
const MIN_DRAG_PIXELS = 4;
const FRAME_HIT_DISTANCE = 5;
const KEY_STEPS = 20;

export class Timeline {
  /** @param {import("./state.js").State} state */
  constructor(state) {
    const { profile } = state;
    this.state = state;
    this.frames = profile.report.frames;
    this.view = new Viewport("timeline", () => this.drawTimeline());
    this.fullRange = { from: 0, to: profile.duration };
    this.visibleRange = this.fullRange;
    this.tracks = new Tracks(profile, this.view, this.visibleRange);
    /** The range being dragged, until the pointer is released.
     * @type {Range | null} */
    this.dragRange = null;
    this.framesBottom = AXIS_HEIGHT + (this.frames ? FRAMES_HEIGHT : 0);
    this.heapBottom = this.framesBottom + (profile.report.heap ? HEAP_HEIGHT : 0);
    this.threadsTop = this.heapBottom + (profile.threads.length > 1 ? TRACK_HEIGHT : 0);
    this.bindResizerEvents(getElement("timeline-resizer"));

    this.from = queryElement("#from", HTMLInputElement);
    this.to = queryElement("#to", HTMLInputElement);
    this.menu = queryElement("#thread", HTMLSelectElement);
    this.cpuOnly = queryElement("#cpu-only", HTMLInputElement);
    getElement("cpu-only-label").hidden = !profile.hasWaits;
    for (const [name, label] of Object.entries(STATE_LABELS)) {
      getElement("states").append(createElement("li", "", createSwatch(`var(--${name})`), label));
    }
    this.bindToolbarEvents();
    this.bindPointerEvents(this.view.canvas);
    bindKeys(this.view.canvas, {
      ArrowLeft: (event) => this.stepRange(-1, event.shiftKey),
      ArrowRight: (event) => this.stepRange(1, event.shiftKey),
      ArrowUp: () => this.selectThread(this.getSelectedIndex() - 1),
      ArrowDown: () =>
        this.selectThread(Math.min(this.getSelectedIndex() + 1, profile.threads.length - 1)),
      Enter: () => this.zoomToSelection(),
      Escape: () => this.resetSelection(),
    });
    state.subscribeTo(["timelineHeight"], () => {
      const tracksHeight = Math.min(profile.threads.length, TRACKS_IN_VIEW) * TRACK_HEIGHT;
      const height = state.selection.timelineHeight || this.threadsTop + tracksHeight;
      this.view.scroller.style.height = `${Math.max(AXIS_HEIGHT, height)}px`;
    });
    state.subscribeTo(["timelineRange"], () => {
      this.visibleRange = clampRange(
        state.selection.timelineRange ?? this.fullRange,
        this.fullRange,
      );
      this.drawTimeline();
    });
    state.subscribeTo([...TOTALS_KEYS, "dark"], () => this.updateControls());
  }

  /** @param {HTMLElement} resizer */
  bindResizerEvents(resizer) {
    const { scroller } = this.view;
    /** @param {number} height */
    const setHeight = (height) =>
      this.state.updateSelection(
        { timelineHeight: Math.max(AXIS_HEIGHT, Math.round(height)) },
        "resize",
      );
    let heightAtOrigin = 0;
    resizer.onpointerdown = (event) => {
      heightAtOrigin = scroller.clientHeight - event.clientY;
      resizer.setPointerCapture(event.pointerId);
      event.preventDefault();
    };
    resizer.onpointermove = (event) => {
      if (resizer.hasPointerCapture(event.pointerId)) setHeight(heightAtOrigin + event.clientY);
    };
    resizer.ondblclick = () => this.state.updateSelection({ timelineHeight: 0 });
    bindKeys(resizer, {
      ArrowUp: () => setHeight(scroller.clientHeight - TRACK_HEIGHT),
      ArrowDown: () => setHeight(scroller.clientHeight + TRACK_HEIGHT),
    });
  }

  /** Applies the range in the two fields, and corrects them if they are out of order.
   * @param {Event} event */
  applyRangeFields({ target }) {
    const from = Math.max(0, Math.round(Number(this.from.value) * 1e9));
    const to = this.to.value ? Math.max(0, Math.round(Number(this.to.value) * 1e9)) : Infinity;
    if (from < to) this.selectRange(from || to < Infinity ? { from, to } : null);
    else if (target === this.from) this.selectRange({ from, to: Infinity });
    else if (to < from) this.selectRange({ from: to, to: from });
    this.updateControls();
  }

  bindToolbarEvents() {
    const { threads, processes } = this.state.profile;
    this.menu.add(new Option(threads.length > 1 ? `All ${threads.length} threads` : "All threads"));
    for (const thread of threads) this.menu.add(new Option(thread.label));
    for (const { label } of processes) this.menu.add(new Option(`Process ${label}`));
    this.menu.onchange = () => {
      const index = this.menu.selectedIndex - 1;
      const process = processes[index - threads.length] ?? null;
      this.state.updateSelection({ thread: threads[index] ?? null, process });
    };
    this.cpuOnly.onchange = () => this.state.updateSelection({ cpuOnly: this.cpuOnly.checked });
    this.from.placeholder = "0";
    this.to.placeholder = (this.fullRange.to / 1e9).toFixed(3);
    this.from.onchange = this.to.onchange = (event) => this.applyRangeFields(event);
    getElement("zoom-in").onclick = () => this.zoomToSelection();
    getElement("select-all").onclick = () => this.resetSelection();
  }

  /** @param {HTMLCanvasElement} canvas */
  bindPointerEvents(canvas) {
    let startX = Number.NaN;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      startX = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (this.dragRange || Math.abs(event.offsetX - startX) >= MIN_DRAG_PIXELS) {
        const ends = [
          this.tracks.convertXToTime(startX),
          this.tracks.convertXToTime(event.offsetX),
        ];
        this.dragRange = { from: Math.min(...ends), to: Math.max(...ends) };
        this.drawTimeline();
      }
      const clickable = event.offsetX < GUTTER_WIDTH || this.findSlowFrameAt(event);
      canvas.style.cursor = clickable ? "pointer" : "crosshair";
      showTooltip(event, ...this.getTooltipLines(event));
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      const { dragRange } = this;
      const released = event.type === "pointerup" && !Number.isNaN(startX);
      this.dragRange = null;
      startX = Number.NaN;
      if (released && dragRange && dragRange.from < dragRange.to) this.selectRange(dragRange);
      else if (released) this.handleClick(event);
      this.drawTimeline();
    };
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const pivot = this.tracks.convertXToTime(event.offsetX);
      this.setVisibleRange(
        scaleRange(this.visibleRange, pivot, 2 ** (event.deltaY / 200)),
        "wheel",
      );
    };
  }

  /** @param {MouseEvent} event */
  handleClick(event) {
    const frame = this.findSlowFrameAt(event);
    const index = this.getThreadIndexAt(event);
    if (frame) this.state.showFrame(frame);
    else if (event.offsetX >= GUTTER_WIDTH) this.selectRange(null);
    else this.selectThread(index === this.getSelectedIndex() ? -1 : index);
  }

  /** @param {MouseEvent} event */
  getThreadIndexAt({ offsetY }) {
    if (offsetY < this.threadsTop) return -1;
    return Math.floor((offsetY - this.threadsTop + this.view.scroller.scrollTop) / TRACK_HEIGHT);
  }

  /** A slow frame may be narrower than a pixel, so this returns the nearest one within
   * FRAME_HIT_DISTANCE.
   * @param {MouseEvent} event */
  findSlowFrameAt({ offsetX: x, offsetY: y }) {
    if (x < GUTTER_WIDTH || y < AXIS_HEIGHT || y >= this.framesBottom) return null;
    let nearest = null;
    let minDistance = FRAME_HIT_DISTANCE;
    for (const frame of this.frames?.slow ?? []) {
      const left = this.tracks.convertTimeToX(frame.start);
      const gap = Math.max(0, left - x, x - this.tracks.convertTimeToX(frame.start + frame.ns));
      if (gap < minDistance) [nearest, minDistance] = [frame, gap];
    }
    return nearest;
  }

  /** @param {MouseEvent} event */
  getTooltipLines(event) {
    if (this.dragRange) return [formatTime(this.dragRange.to - this.dragRange.from)];
    const slow = this.findSlowFrameAt(event);
    if (slow) return [`Frame ${slow.number}: ${formatTime(slow.ns)}`, slow.summary];
    const time = this.tracks.convertXToTime(event.offsetX);
    const { profile } = this.state;
    const { heap } = profile.report;
    if (heap && event.offsetY >= this.framesBottom && event.offsetY < this.heapBottom) {
      const bytes = getLiveBytesAt(this.tracks, heap, event.offsetX);
      return [`${formatBytes(bytes)} live`, `at ${formatTimestamp(time)}`];
    }
    const thread = profile.threads[this.getThreadIndexAt(event)];
    if (thread && !profile.isTime) {
      return [thread.label, profile.formatAmount(thread.times.running) + profile.getAmountSuffix()];
    }
    if (thread) {
      const times = THREAD_STATES.filter((state) => thread.times[state]);
      return [
        thread.label,
        ...times.map((state) => `${STATE_LABELS[state]}: ${formatTime(thread.times[state])}`),
      ];
    }
    const all = event.offsetY < this.framesBottom ? (this.frames?.all ?? []) : [];
    for (let index = 0; index < all.length; index += 4) {
      if (time >= all[index + 1] && time < all[index + 1] + all[index + 2]) {
        return [
          `Frame ${all[index]}: ${formatTime(all[index + 2])}`,
          `at ${formatTimestamp(all[index + 1])}`,
        ];
      }
    }
    return [formatTimestamp(time)];
  }

  /** @param {Range | null} range @param {string} gesture */
  selectRange(range, gesture = "") {
    this.state.updateSelection({ ...NO_DETAILS, zone: this.state.selection.zone, range }, gesture);
  }

  /** Returns the index of the selected thread, or -1. */
  getSelectedIndex() {
    const { thread } = this.state.selection;
    return thread ? this.state.profile.threads.indexOf(thread) : -1;
  }

  /** @param {number} index Negative to select all threads. */
  selectThread(index) {
    this.state.updateSelection({
      thread: this.state.profile.threads[index] ?? null,
      process: null,
    });
  }

  /** @param {number} direction @param {boolean} resize */
  stepRange(direction, resize) {
    const step = (this.visibleRange.to - this.visibleRange.from) / KEY_STEPS;
    const { range } = this.state.selection;
    if (!range) {
      this.selectRange({ from: this.visibleRange.from, to: this.visibleRange.from + step });
      return;
    }
    const { from } = range;
    const to = Math.min(range.to, this.fullRange.to);
    const move = Math.min(
      this.fullRange.to - to,
      Math.max(direction * step, resize ? -step : -from),
    );
    if (!resize) this.selectRange({ from: from + move, to: to + move }, "step");
    else if (to + move > from + 1) this.selectRange({ from, to: to + move }, "step");
  }

  zoomToSelection() {
    const { from, to } = this.state.selection.range ?? this.fullRange;
    const margin = (Math.min(to, this.fullRange.to) - from) / 4;
    this.setVisibleRange({ from: from - margin, to: to + margin });
  }

  resetSelection() {
    const scope = TOTALS_KEYS.map((key) => [key, this.state.defaults[key]]);
    this.state.updateSelection({
      ...Object.fromEntries(scope),
      ...NO_DETAILS,
      ...NO_ZOOM,
      timelineRange: null,
    });
  }

  /** @param {Range} range @param {string} gesture */
  setVisibleRange(range, gesture = "") {
    this.state.updateSelection({ timelineRange: clampRange(range, this.fullRange) }, gesture);
  }

  updateControls() {
    const { profile, totals, selection } = this.state;
    const { range, thread, process, cpuOnly } = selection;
    /** @param {number | undefined} ns */
    const formatSeconds = (ns) =>
      ns && ns < Infinity ? String(Number((ns / 1e9).toFixed(6))) : "";
    this.from.value = formatSeconds(range?.from);
    this.to.value = formatSeconds(range?.to);
    this.menu.selectedIndex = process
      ? 1 + profile.threads.length + profile.processes.indexOf(process)
      : 1 + this.getSelectedIndex();
    this.cpuOnly.checked = cpuOnly;
    getElement("states").hidden = !profile.hasWaits || cpuOnly;
    queryElement("#zoom-in", HTMLButtonElement).disabled = !range;
    const share = formatPercent(totals.ns, profile.getNodeTimes(cpuOnly).total[0]);
    const amount = `${profile.report.thinned ? "about " : ""}${profile.formatAmount(totals.ns)}`;
    getElement("selected").textContent =
      range || thread || process ? `${amount} selected, ${share}` : "Drag to select a range";
    if (range && (range.from >= this.visibleRange.to || range.to <= this.visibleRange.from)) {
      const length = this.visibleRange.to - this.visibleRange.from;
      const centred = { from: range.from - length / 2, to: range.from + length / 2 };
      this.visibleRange = clampRange(centred, this.fullRange);
    }
    this.drawTimeline();
    const top = this.getSelectedIndex() * TRACK_HEIGHT;
    if (thread) this.view.scrollIntoView(top, this.threadsTop + top + TRACK_HEIGHT);
  }

  /** @param {import("./report.js").Thread | null} thread @param {number} top */
  drawTrack(thread, top) {
    const { view } = this;
    const { thread: selectedThread, process, cpuOnly } = this.state.selection;
    const isSelected = thread && (thread === selectedThread || process?.threads.includes(thread));
    if (isSelected)
      view.fillRect(view.getThemeValue("selected"), 0, top, GUTTER_WIDTH, TRACK_HEIGHT - 3);
    view.context.globalAlpha = (selectedThread || process) && !isSelected ? 0.4 : 1;
    const name = thread ? `${thread.tid} ${thread.name}` : "All threads";
    view.drawText(view.getThemeValue(thread ? "text" : "dim"), name, 0, top + 9, GUTTER_WIDTH - 8);
    this.tracks.drawActivity(thread, top, cpuOnly);
    view.context.globalAlpha = 1;
  }

  /** @param {Range} range */
  drawSelection({ from, to }) {
    const { view } = this;
    const [left, right] = [from, to].map((time) =>
      Math.round(Math.max(GUTTER_WIDTH, Math.min(view.width, this.tracks.convertTimeToX(time)))),
    );
    view.fillRect(
      view.getThemeValue("overlay"),
      GUTTER_WIDTH,
      AXIS_HEIGHT,
      left - GUTTER_WIDTH,
      view.height,
    );
    view.fillRect(view.getThemeValue("overlay"), right, AXIS_HEIGHT, view.width, view.height);
    view.context.strokeStyle = view.getThemeValue("accent");
    view.context.strokeRect(left - 1.5, 0.5, right - left + 3, view.height - 1);
  }

  drawTimeline() {
    const { view } = this;
    const { profile, selection } = this.state;
    if (!view.beginDraw()) return;
    if (
      this.tracks.visibleRange !== this.visibleRange ||
      this.tracks.width !== view.width - GUTTER_WIDTH
    ) {
      this.tracks = new Tracks(profile, view, this.visibleRange);
    }
    view.setContentHeight(this.threadsTop + profile.threads.length * TRACK_HEIGHT);
    const { scrollTop } = view.scroller;
    const first = Math.floor(scrollTop / TRACK_HEIGHT);
    for (const [row, thread] of profile.threads
      .slice(first, first + view.height / TRACK_HEIGHT + 2)
      .entries()) {
      this.drawTrack(thread, this.threadsTop + (first + row) * TRACK_HEIGHT - scrollTop);
    }
    view.context.clearRect(0, 0, view.width, this.threadsTop);
    this.tracks.drawAxis();
    if (this.frames) this.tracks.drawFrames(this.frames, AXIS_HEIGHT);
    if (profile.report.heap) drawHeapTrack(this.tracks, profile.report.heap, this.framesBottom);
    if (profile.threads.length > 1) this.drawTrack(null, this.heapBottom);
    const range = this.dragRange ?? selection.range;
    if (range) this.drawSelection(range);
  }
}
