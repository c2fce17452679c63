// Small bar charts that span the recording's duration.

import { createElement } from "./dom.js";
import { formatTime } from "./format.js";

/** @typedef {{from: number, to: number, value: number}} Bar `from` and `to` are in [0, 1]. */

const SVG = "http://www.w3.org/2000/svg";

/** @param {number[]} values @returns {Bar[]} */
export function createEvenBars(values) {
  const width = 1 / values.length;
  return values.map((value, index) => ({ from: index * width, to: (index + 1) * width, value }));
}

/** @param {Bar[]} bars */
export function getMaxBarValue(bars) {
  return bars.reduce((max, bar) => Math.max(max, bar.value), 0);
}

/** @param {Bar[]} bars @param {Bar[]} backgroundBars Drawn translucent, behind `bars`.
 * @param {number} minAxisMax */
export function createBarChart(bars, backgroundBars = [], minAxisMax = 0) {
  const axisMax = Math.max(minAxisMax, getMaxBarValue(bars.concat(backgroundBars))) || 1;
  const chart = document.createElementNS(SVG, "svg");
  chart.setAttribute("viewBox", "0 0 1 1");
  chart.setAttribute("preserveAspectRatio", "none");
  for (const layer of [backgroundBars, bars]) {
    const path = chart.appendChild(document.createElementNS(SVG, "path"));
    const outlines = layer.map((bar) => `M${bar.from} 1V${1 - bar.value / axisMax}H${bar.to}V1z`);
    path.setAttribute("d", outlines.join(""));
    path.classList.toggle("under", layer === backgroundBars);
  }
  return chart;
}

/** @param {number} duration @param {string} caption */
export function createChartAxis(duration, caption) {
  const labels = ["0", caption, formatTime(duration)];
  return createElement("div", "axis", ...labels.map((label) => createElement("span", "", label)));
}
