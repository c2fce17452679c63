// The flame graph, with its root at the top.

import { Boxes, getPathTo } from "./boxes.js";
import { bindKeys, getElement, queryElement, showTooltip } from "./dom.js";
import { formatChange, formatPercent } from "./format.js";
import { Palette } from "./palette.js";
import { NO_ZOOM, TOTALS_KEYS } from "./state.js";
import { Viewport } from "./viewport.js";

/** @typedef {import("./boxes.js").Box} Box */

const BOX_HEIGHT = 19;
const MIN_BOX_WIDTH = 0.6;
const MIN_LABELLED_WIDTH = 26;
// Rows laid out below the visible area, to give the scroll bar a range. Scrolling lays out more.
const OVERSCAN_ROWS = 200;
const ROWS_ABOVE_ZOOM = 3;

export class Flame {
  /** @param {import("./state.js").State} state */
  constructor(state) {
    this.state = state;
    this.view = new Viewport("flame", () => this.drawGraph());
    this.palette = new Palette(state.profile, this.view);
    const inverted = queryElement("#inverted", HTMLInputElement);
    const widths = queryElement("#widths", HTMLSelectElement);
    widths.hidden = !state.profile.report.comparison;
    this.boxes = new Boxes(state.profile, state.totals.nodes, state.selection);
    this.boxInputs = this.getBoxInputs();
    this.zoom = this.boxes.root;
    this.cursor = this.zoom;
    /** The boxes that are wide enough to draw, by depth.
     * @type {Box[][]} */
    this.rows = [];
    this.rowsWidth = 0;

    inverted.onchange = () => state.updateSelection({ inverted: inverted.checked });
    widths.onchange = () => state.updateSelection({ widths: widths.value });
    getElement("reset-zoom").onclick = () => state.updateSelection(NO_ZOOM);
    this.bindCanvasEvents(this.view.canvas);
    state.subscribeTo(["dark"], () => {
      this.palette = new Palette(state.profile, this.view);
      getElement("legend").replaceChildren(...this.palette.createLegend());
    });
    state.subscribeTo(
      [...TOTALS_KEYS, "inverted", "widths", "mergedId", "zoom", "invertedZoom"],
      () => {
        inverted.checked = state.selection.inverted;
        widths.value = state.selection.widths;
        this.updateBoxes();
      },
    );
    state.subscribeTo(["search", "dark"], () => this.drawGraph());
  }

  /** @param {HTMLCanvasElement} canvas */
  bindCanvasEvents(canvas) {
    canvas.onpointermove = (event) => {
      const box = this.findBoxAt(event);
      canvas.style.cursor = box ? "pointer" : "";
      showTooltip(event, ...(box ? this.describeBox(box) : []));
    };
    canvas.onclick = (event) => {
      const box = this.findBoxAt(event);
      if (box) this.zoomToBox(box);
      showTooltip(event);
    };
    /** @param {number} step */
    const moveHorizontally = (step) => {
      const row = this.rows[this.cursor.depth];
      this.moveCursor(row[row.indexOf(this.cursor) + step]);
    };
    bindKeys(canvas, {
      ArrowDown: () => this.moveCursor(this.boxes.getChildren(this.cursor)[0]),
      ArrowUp: () => this.moveCursor(this.cursor.parent),
      ArrowLeft: () => moveHorizontally(-1),
      ArrowRight: () => moveHorizontally(1),
      Enter: () => this.zoomToBox(this.cursor),
      Escape: () => this.state.updateSelection(NO_ZOOM),
    });
  }

  /** Returns the values on which the boxes depend. The graph's own zoom is not one of them. */
  getBoxInputs() {
    const { inverted, widths, mergedId, zoom, invertedZoom } = this.state.selection;
    return [this.state.totals, inverted, widths, mergedId, inverted ? zoom : invertedZoom];
  }

  updateBoxes() {
    const { profile, totals, selection } = this.state;
    const inputs = this.getBoxInputs();
    if (inputs.some((input, index) => input !== this.boxInputs[index])) {
      this.boxes = new Boxes(profile, totals.nodes, selection);
      this.boxInputs = inputs;
    }
    this.zoom = this.boxes.findBox(selection.inverted ? selection.invertedZoom : selection.zoom);
    this.cursor = this.zoom;
    this.rows = [];
    this.drawGraph();
    this.view.scrollIntoView(Math.max(0, this.zoom.depth - ROWS_ABOVE_ZOOM) * BOX_HEIGHT, 0);
    this.view.scrollIntoView(this.zoom.depth * BOX_HEIGHT, (this.zoom.depth + 1) * BOX_HEIGHT);
  }

  /** @param {Box} box */
  zoomToBox(box) {
    const path = getPathTo(box)
      .slice(1)
      .map(({ id }) => id);
    const zoom = path.length ? path : NO_ZOOM.zoom;
    this.state.showFunction(box.id, this.boxes.inverted ? { invertedZoom: zoom } : { zoom });
  }

  /** Returns the root's label, which states any restriction on the graph's samples. */
  getRootLabel() {
    const { profile, selection } = this.state;
    const { inverted, mergedId, zoom, invertedZoom } = selection;
    /** @param {number[]} ids */
    const formatPath = (ids) => ids.map((id) => profile.getShortName(id)).join(" ← ");
    const restrictions = [
      mergedId && !inverted && `calls of ${formatPath([mergedId])}, merged`,
      inverted &&
        (zoom.length || mergedId) &&
        `samples in ${formatPath([zoom.at(-1) ?? mergedId])}`,
      !inverted && invertedZoom.length && `stacks that end in ${formatPath(invertedZoom)}`,
    ];
    return restrictions.filter(Boolean).join("; ") || "all";
  }

  /** @param {Box | null | undefined} box */
  moveCursor(box) {
    if (!box) return;
    this.cursor = box;
    this.state.showFunction(box.id, {}, "flame cursor");
    this.drawGraph();
    if (!this.rows[box.depth]?.includes(box)) this.zoomToBox(box);
    this.view.scrollIntoView(box.depth * BOX_HEIGHT, (box.depth + 1) * BOX_HEIGHT);
  }

  /** @param {Box} box */
  describeBox(box) {
    const { profile } = this.state;
    const { name, module } = profile.functions[box.id];
    const amount = profile.report.comparison
      ? `${profile.formatAmount(box.oldNs)} → ${profile.formatAmount(box.ns)}, ${formatChange(box.oldNs, box.ns)}`
      : `${profile.formatAmount(box.ns)}, ${formatPercent(box.ns, this.state.totals.ns)}`;
    return [box.parent ? name : this.getRootLabel(), module ? `${amount}, in ${module}` : amount];
  }

  /** @param {Box} box */
  getBoxSpan(box) {
    const scale = this.view.width / this.zoom.weight;
    if (box.depth <= this.zoom.depth) return { x: 0, width: this.view.width };
    return { x: (box.offset - this.zoom.offset) * scale, width: box.weight * scale };
  }

  /** @param {MouseEvent} event */
  findBoxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.view.scroller.scrollTop) / BOX_HEIGHT)];
    return row?.find((box) => {
      const { x, width } = this.getBoxSpan(box);
      return offsetX >= x && offsetX < x + width;
    });
  }

  /** @param {number} depth */
  layOutRows(depth) {
    if (!this.rows.length || this.rowsWidth !== this.view.width) {
      this.rows = getPathTo(this.zoom).map((box) => [box]);
      this.rowsWidth = this.view.width;
    }
    const minWeight = (this.zoom.weight * MIN_BOX_WIDTH) / this.view.width;
    while (this.rows.length <= depth) {
      const row = this.rows[this.rows.length - 1].flatMap((box) =>
        this.boxes.getChildren(box).filter((child) => child.weight >= minWeight),
      );
      if (!row.length) break;
      this.rows.push(row);
    }
  }

  /** @param {Box} box @param {number} y @param {string} textColour */
  drawBox(box, y, textColour) {
    const { view, palette, state } = this;
    const { x, width } = this.getBoxSpan(box);
    const { search, mergedId } = state.selection;
    const isMatch = state.searchMatches[box.id];
    const faded = box.depth < this.zoom.depth || (search && !isMatch && !mergedId);
    view.context.globalAlpha = faded ? 0.55 : 1;
    const colour = isMatch ? palette.match : palette.getBoxColour(box, this.boxes.inverted);
    view.fillRect(colour, x, y, width > 2 ? width - 1 : width, BOX_HEIGHT - 1);
    view.context.globalAlpha = faded ? 0.8 : 1;
    if (width >= MIN_LABELLED_WIDTH) {
      const name = box.parent ? state.profile.getShortName(box.id) : this.getRootLabel();
      view.drawName(textColour, name, x + 4, y + BOX_HEIGHT / 2, width - 8);
    }
    if (box === this.cursor && box.parent) {
      view.context.strokeStyle = textColour;
      view.context.strokeRect(x + 0.5, y + 0.5, width - 2, BOX_HEIGHT - 2);
    }
  }

  drawGraph() {
    const { view } = this;
    if (!view.beginDraw()) return;
    const { scrollTop } = view.scroller;
    const last = Math.ceil((scrollTop + view.height) / BOX_HEIGHT);
    this.layOutRows(Math.max(last, this.cursor.depth) + OVERSCAN_ROWS);
    view.setContentHeight(this.rows.length * BOX_HEIGHT);
    const textColour = view.getThemeValue("box-text");
    for (const row of this.rows.slice(Math.floor(scrollTop / BOX_HEIGHT), last)) {
      for (const box of row) this.drawBox(box, box.depth * BOX_HEIGHT - scrollTop, textColour);
    }
    const { mergedId, zoom, invertedZoom } = this.state.selection;
    queryElement("#reset-zoom", HTMLButtonElement).disabled =
      !mergedId && !zoom.length && !invertedZoom.length;
    const [name, amount] = this.describeBox(this.cursor);
    const status = this.boxes.root.weight ? `${amount}: ${name}` : "No samples are selected.";
    if (getElement("flame-cursor").textContent !== status)
      getElement("flame-cursor").textContent = status;
  }
}
