// A scrollable canvas that draws only the visible area.

import { getElement, queryElement, showTooltip } from "./dom.js";

// Matches the last component of a C++ name, or of module+0xSTART, to label a narrow box.
const LAST_SCOPE = /(?:::(?!operator)|\+(?=0x))([\w~]+)(?:<\.\.>)?(?:\([^:]*\))?(?: const)?$/;

export class Viewport {
  /** @param {string} id @param {() => void} draw */
  constructor(id, draw) {
    this.scroller = getElement(id);
    this.canvas = queryElement(`#${id} canvas`, HTMLCanvasElement);
    this.spacer = queryElement(`#${id} div`, HTMLDivElement);
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.style = getComputedStyle(document.documentElement);
    this.width = 0;
    this.height = 0;
    this.scroller.onscroll = draw;
    this.canvas.onpointerleave = (event) => showTooltip(event);
    new ResizeObserver(draw).observe(this.canvas);
  }

  /** Resizes and clears the canvas. Returns false if it is hidden. */
  beginDraw() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "12px system-ui, sans-serif";
    this.context.textBaseline = "middle";
    return this.width > 0;
  }

  /** @param {number} height */
  setContentHeight(height) {
    this.spacer.style.height = `${Math.max(0, height - this.height)}px`;
  }

  /** Scrolls by the minimum distance that shows `top` to `bottom`.
   * @param {number} top @param {number} bottom */
  scrollIntoView(top, bottom) {
    const { scrollTop } = this.scroller;
    this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, bottom - this.height));
  }

  /** Returns the CSS custom property --`name`.
   * @param {string} name */
  getThemeValue(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  /** @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
  fillRect(colour, x, y, width, height) {
    this.context.fillStyle = colour;
    this.context.fillRect(x, y, width, height);
  }

  /** Draws a function's name, or only its last component if it is wider than `width` pixels.
   * @param {string} colour @param {string} name @param {number} x @param {number} y @param {number} width */
  drawName(colour, name, x, y, width) {
    const fits = this.context.measureText(name).width <= width;
    this.drawText(colour, fits ? name : (LAST_SCOPE.exec(name)?.[1] ?? name), x, y, width);
  }

  /** Draws `text`, truncated to `width` pixels.
   * @param {string} colour @param {string} text @param {number} x @param {number} y @param {number} width */
  drawText(colour, text, x, y, width) {
    let visibleText = text;
    let length = Math.min(text.length, Math.floor(width / 3));
    for (
      let overflowRatio = 0;
      length > 1;
      length = Math.min(length - 1, Math.ceil(length / overflowRatio))
    ) {
      visibleText = length < text.length ? `${text.slice(0, length)}…` : text;
      overflowRatio = this.context.measureText(visibleText).width / width;
      if (overflowRatio <= 1) break;
    }
    if (length <= 1 && text.length > 1) return;
    this.context.fillStyle = colour;
    this.context.fillText(visibleText, x, y);
  }
}
