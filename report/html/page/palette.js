// Flame graph colours: one hue per module, or per direction of change in a comparison.

import { createElement, createSwatch } from "./dom.js";
import { THREAD_STATES } from "./report.js";

const MODULE_HUES = [28, 205, 125, 255, 58, 178, 345, 90];
const LEGEND_MODULES = 4;
const SLOWER_HUE = 2;
const FASTER_HUE = 215;

export class Palette {
  /** @param {import("./report.js").Profile} profile @param {import("./viewport.js").Viewport} view */
  constructor(profile, view) {
    this.profile = profile;
    this.saturation = Number(view.getThemeValue("box-saturation"));
    this.lightness = Number(view.getThemeValue("box-lightness"));
    this.neutral = view.getThemeValue("neutral");
    this.match = view.getThemeValue("match");
    this.zone = view.getThemeValue("zone");
    this.slowFrame = view.getThemeValue("slow-frame");
    this.states = THREAD_STATES.map((state) => view.getThemeValue(state));
    /** @type {Map<number, string>} */
    this.cachedColours = new Map();
    /** @type {Map<string, number>} */
    const times = new Map();
    for (const { module, self = 0, waiting = 0 } of profile.report.functions) {
      if (module) times.set(module, (times.get(module) ?? 0) + self - waiting);
    }
    const ranked = [...times].sort((a, b) => b[1] - a[1]);
    this.hues = new Map(
      ranked.map(([name], index) => [name, MODULE_HUES[index % MODULE_HUES.length]]),
    );
  }

  /** @param {number} hue @param {number} lightnessOffset */
  getHueColour(hue, lightnessOffset = 0) {
    return `hsl(${hue} ${this.saturation}% ${this.lightness + lightnessOffset}%)`;
  }

  /** @param {number} hue @param {number} strength From 0 to 1. */
  mixWithNeutral(hue, strength) {
    const percent = Math.round(25 + 75 * strength);
    return `color-mix(in srgb, ${this.getHueColour(hue, this.lightness > 50 ? -8 : 8)} ${percent}%, ${this.neutral})`;
  }

  /** A box is coloured only if its function's verdict has the same direction, so that changes
   * within the noise stay grey.
   * @param {import("./boxes.js").Box} box @param {boolean} inverted */
  getChangeColour(box, inverted) {
    const { change } = this.profile.functions[box.id];
    const overallChange = this.profile.report.comparison?.whole;
    const testedChange = !box.parent
      ? overallChange
      : inverted && box.depth === 1
        ? change?.self
        : change?.total;
    const growth = (box.ns - box.oldNs) / Math.max(box.ns, box.oldNs);
    if (testedChange?.verdict !== (growth > 0 ? "slower" : "faster")) return this.neutral;
    return this.mixWithNeutral(
      growth > 0 ? SLOWER_HUE : FASTER_HUE,
      Math.min(1, 1.4 * Math.abs(growth)),
    );
  }

  /** @param {import("./boxes.js").Box} box @param {boolean} inverted */
  getBoxColour(box, inverted) {
    if (this.profile.report.comparison) return this.getChangeColour(box, inverted);
    return this.getFunctionColour(box.id, true);
  }

  /** @param {number} id @param {boolean} isVaried Varies the module's colour slightly by function. */
  getFunctionColour(id, isVaried) {
    const key = 2 * id + Number(isVaried);
    let colour = this.cachedColours.get(key);
    if (colour) return colour;
    const hue = this.hues.get(this.profile.functions[id].module);
    const hash = Math.imul(id, 0x9e3779b1) >>> 24;
    if (hue === undefined) colour = this.neutral;
    else if (isVaried) colour = this.getHueColour(hue + (hash & 15) - 8, (hash >> 5) - 3);
    else colour = this.getHueColour(hue);
    this.cachedColours.set(key, colour);
    return colour;
  }

  createLegend() {
    const entries = this.profile.report.comparison
      ? [
          [this.profile.formatVerdict("slower"), this.mixWithNeutral(SLOWER_HUE, 1)],
          ["same", this.neutral],
          [this.profile.formatVerdict("faster"), this.mixWithNeutral(FASTER_HUE, 1)],
        ]
      : [...this.hues]
          .slice(0, LEGEND_MODULES)
          .map(([name, hue]) => [name, this.getHueColour(hue)]);
    return entries.map(([name, colour]) => createElement("li", "", createSwatch(colour), name));
  }
}
