// Keeps the selection in the URL's fragment, so that history, reload and links restore it.

import { HEAP_LABELS } from "./report.js";

/** @typedef {import("./state.js").ViewSelection} ViewSelection */

/**
 * @template Value
 * @typedef {object} Parameter
 * @property {string} name
 * @property {(value: Value) => string} encode
 * @property {(text: string) => Value | undefined} decode Returns undefined for invalid text.
 */

// Browsers reject more than about 100 history updates in 10 s.
const MIN_REPLACE_INTERVAL_MS = 150;
/** Back and Forward leave these unchanged.
 * @type {(keyof ViewSelection)[]} */
const PREFERENCE_KEYS = ["dark", "timelineHeight"];

/** A parameter whose value is one of `choices`.
 * @template Value
 * @param {string} name @param {Value[]} choices @param {(value: NonNullable<Value>) => unknown} getKey
 * @returns {Parameter<Value>} */
function createChoiceParameter(name, choices, getKey = String) {
  /** @param {Value} value */
  const encode = (value) => (value === null || value === undefined ? "" : String(getKey(value)));
  return { name, encode, decode: (text) => choices.find((choice) => encode(choice) === text) };
}

/** @param {string} name @returns {Parameter<import("./sums.js").Range | null>} */
function createRangeParameter(name) {
  /** @param {number} ns */
  const formatSeconds = (ns) => (ns < Infinity ? (ns / 1e9).toFixed(9).replace(/\.?0+$/, "") : "");
  return {
    name,
    encode: (range) => (range ? `${formatSeconds(range.from)}-${formatSeconds(range.to)}` : ""),
    decode: (text) => {
      const [, fromText, toText] = /^([\d.]{1,24})-([\d.]{0,24})$/.exec(text) ?? [];
      const from = Math.round(Number(fromText) * 1e9);
      const to = toText ? Math.round(Number(toText) * 1e9) : Infinity;
      return from < to ? { from, to } : undefined;
    },
  };
}

/** @param {string} name @param {import("./report.js").Profile} profile
 * @returns {Parameter<number[]>} */
function createPathParameter(name, { functions }) {
  return {
    name,
    encode: (path) => path.join("."),
    decode: (text) => {
      const path = text.split(".").map(Number);
      return text && path.every((id) => functions[id]) ? path : undefined;
    },
  };
}

/** A name stays valid when the report is written again, so an ID is used only if the name is
 * ambiguous.
 * @param {string} name @param {import("./report.js").Profile} profile @returns {Parameter<number>} */
function createFunctionParameter(name, { report, functions }) {
  /** @param {string} text */
  const decode = (text) =>
    report.functions.find((row) => row.name === text || `id:${row.id}` === text)?.id;
  return {
    name,
    encode: (id) => (decode(functions[id].name) === id ? functions[id].name : `id:${id}`),
    decode,
  };
}

/** @param {import("./report.js").Profile} profile
 * @returns {{[Key in keyof ViewSelection]: Parameter<ViewSelection[Key]>}} */
function createParameters(profile) {
  const { frames, zones, stalls, otherMetrics } = profile.report;
  const zoneNodes = zones?.nodes ?? [];
  return {
    metric: createChoiceParameter("metric", otherMetrics ? Object.keys(HEAP_LABELS) : []),
    tab: { name: "tab", encode: String, decode: String },
    range: createRangeParameter("range"),
    thread: createChoiceParameter("thread", [null, ...profile.threads], ({ id }) => id),
    process: createChoiceParameter("process", [null, ...profile.processes], ({ key }) => key),
    cpuOnly: createChoiceParameter("time", [false, true], (cpuOnly) => (cpuOnly ? "cpu" : "wall")),
    chartRange: createRangeParameter("chart"),
    search: { name: "search", encode: String, decode: String },
    functionId: createFunctionParameter("function", profile),
    frame: createChoiceParameter("frame", [null, ...(frames?.slow ?? [])], ({ number }) => number),
    stall: createChoiceParameter("stall", [null, ...(stalls ?? [])], ({ number }) => number),
    zone: createChoiceParameter("zone", [null, ...zoneNodes], ({ index }) => index),
    inverted: createChoiceParameter("inverted", [false, true]),
    widths: createChoiceParameter("widths", ["both", "new", "old"]),
    mergedId: createFunctionParameter("merge", profile),
    zoom: createPathParameter("zoom", profile),
    invertedZoom: createPathParameter("inverted-zoom", profile),
    timelineRange: createRangeParameter("timeline"),
    timelineHeight: { name: "height", encode: String, decode: (text) => Number(text) || undefined },
    dark: createChoiceParameter("theme", [false, true], (dark) => (dark ? "dark" : "light")),
  };
}

export function parseUrlQuery() {
  return new URLSearchParams(location.hash.slice(1));
}

export class UrlHistory {
  /** Applies the current URL to `state`, and then keeps the two in step.
   * @param {import("./state.js").State} state */
  constructor(state) {
    this.state = state;
    this.parameters = /** @type {[keyof ViewSelection, Parameter<unknown>][]} */ (
      Object.entries(createParameters(state.profile))
    );
    this.gesture = "";
    this.lastWriteMs = -Infinity;
    this.timer = 0;
    this.pendingFragment = "";
    state.applySelection(this.parseFragment([]));
    state.onUserChange = (keys, gesture) => {
      this.recordChange(keys, gesture);
      if (keys.includes("metric")) location.reload();
    };
    addEventListener("popstate", () => {
      this.gesture = "";
      state.applySelection(this.parseFragment(PREFERENCE_KEYS));
      if (state.selection.metric !== state.profile.report.metric) location.reload();
      else this.writeFragment("replaceState", this.formatFragment());
    });
  }

  /** @param {(keyof ViewSelection)[]} retainedKeys These keep their current values. */
  parseFragment(retainedKeys) {
    const { selection, defaults } = this.state;
    const query = parseUrlQuery();
    const entries = this.parameters.map(([key, { name, encode, decode }]) => {
      const text = query.get(name);
      const value = (text === null ? null : decode(text)) ?? defaults[key];
      const isUnchanged = retainedKeys.includes(key) || encode(value) === encode(selection[key]);
      return [key, isUnchanged ? selection[key] : value];
    });
    return Object.fromEntries(entries);
  }

  formatFragment() {
    const { selection, defaults } = this.state;
    const query = new URLSearchParams();
    for (const [key, { name, encode }] of this.parameters) {
      if (selection[key] === defaults[key]) continue;
      const text = encode(selection[key]);
      if (text !== encode(defaults[key])) query.set(name, text);
    }
    return `#${query}`;
  }

  /** @param {(keyof ViewSelection)[]} keys The keys that changed. @param {string} gesture */
  recordChange(keys, gesture) {
    const fragment = this.formatFragment();
    const isPreference = keys.every((key) => PREFERENCE_KEYS.includes(key));
    if (isPreference || (gesture && gesture === this.gesture)) {
      this.scheduleReplacement(fragment, gesture ? MIN_REPLACE_INTERVAL_MS : 0);
      return;
    }
    if (this.pendingFragment) this.writeFragment("replaceState", this.pendingFragment);
    this.gesture = gesture;
    this.writeFragment("pushState", fragment);
  }

  /** @param {string} fragment @param {number} intervalMs The minimum time since the last write. */
  scheduleReplacement(fragment, intervalMs) {
    const delayMs = this.lastWriteMs + intervalMs - performance.now();
    const replaceEntry = () => this.writeFragment("replaceState", fragment);
    clearTimeout(this.timer);
    this.pendingFragment = fragment;
    if (delayMs > 0) this.timer = setTimeout(replaceEntry, delayMs);
    else replaceEntry();
  }

  /** @param {"pushState" | "replaceState"} method @param {string} fragment */
  writeFragment(method, fragment) {
    clearTimeout(this.timer);
    this.pendingFragment = "";
    if (fragment === (location.hash || "#")) return;
    this.lastWriteMs = performance.now();
    try {
      history[method](null, "", new URL(fragment, location.href));
    } catch (error) {
      // The rate limit was exceeded, or the page is in a frame that has no history.
      if (!(error instanceof DOMException)) throw error;
    }
  }
}
