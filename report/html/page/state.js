// The user's selection. Views update it and subscribe to its changes.

import { computeRangeTotals, computeSliceTotals, getProfileTotals } from "./sums.js";

/**
 * @typedef {object} ViewSelection
 * @property {import("./sums.js").Range | null} range
 * @property {import("./report.js").Thread | null} thread
 * @property {import("./report.js").Process | null} process Null if `thread` is set.
 * @property {boolean} cpuOnly Waits are excluded.
 * @property {string} metric A change reloads the page.
 * @property {string} search
 * @property {string} tab
 * @property {boolean} dark
 * @property {number} functionId Shown in the details panel if `frame` and `zone` are null.
 * @property {import("./report.js").SlowFrame | null} frame
 * @property {import("./stalls.js").Stall | null} stall
 * @property {import("./report.js").Zone | null} zone
 * @property {boolean} inverted
 * @property {string} widths In a comparison: "both", "new" or "old".
 * @property {number} mergedId If nonzero, the flame graph merges all calls of this function.
 * @property {number[]} zoom The function IDs from the top-down graph's root to the zoomed box. The
 *     inverted graph includes only that box's samples.
 * @property {number[]} invertedZoom The same, with the two graphs exchanged.
 * @property {import("./sums.js").Range | null} timelineRange The range that the timeline shows.
 * @property {import("./sums.js").Range | null} chartRange The part of `range` that the stack chart shows.
 * @property {number} timelineHeight In pixels; 0 for the default.
 */

/** The keys on which `State.totals` depends.
 * @type {(keyof ViewSelection)[]} */
export const TOTALS_KEYS = ["range", "thread", "process", "cpuOnly"];
/** @type {Pick<ViewSelection, "mergedId" | "zoom" | "invertedZoom">} */
export const NO_ZOOM = { mergedId: 0, zoom: [], invertedZoom: [] };
/** The values at which the details panel shows `functionId`. */
export const NO_DETAILS = { frame: null, stall: null, zone: null };

/** Returns a case-insensitive predicate. `search` is literal text if one of `names` contains it, or
 * if it has the form of a marker such as [unsampled]. Otherwise it is also a regular expression.
 * @param {string} search @param {{name: string}[]} names */
function createMatcher(search, names) {
  const lower = search.toLowerCase();
  /** @param {string} name */
  const containsSearch = (name) => name.toLowerCase().includes(lower);
  if (/^\[[^\]]*\]$/.test(search) || names.some(({ name }) => containsSearch(name))) {
    return containsSearch;
  }
  try {
    const pattern = new RegExp(search, "i");
    return (/** @type {string} */ name) => containsSearch(name) || pattern.test(name);
  } catch {
    return containsSearch;
  }
}

/** Returns the changes that select one thread's time in `range`, with its waits and without a zoom.
 * @param {import("./report.js").Profile} profile @param {number} threadId
 * @param {import("./sums.js").Range} range @returns {Partial<ViewSelection>} */
export function getIntervalSelection(profile, threadId, range) {
  const thread = profile.threadsById.get(threadId) ?? null;
  return { ...NO_ZOOM, range, thread, process: null, cpuOnly: false, chartRange: null };
}

export class State {
  /** @param {import("./report.js").Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.totals = getProfileTotals(profile, !profile.report.wall);
    const { self } = this.totals;
    const topFunction = profile.report.functions.reduce(
      (best, row) => (self[row.id] > self[best.id] ? row : best),
      profile.report.functions[0],
    );
    /** @type {ViewSelection} */
    this.defaults = {
      range: null,
      thread: null,
      process: null,
      cpuOnly: !profile.report.wall,
      chartRange: null,
      metric: profile.defaultMetric,
      search: "",
      tab: "flame",
      dark: matchMedia("(prefers-color-scheme: dark)").matches,
      functionId: topFunction?.id ?? 0,
      ...NO_DETAILS,
      ...NO_ZOOM,
      inverted: false,
      widths: "both",
      timelineRange: null,
      timelineHeight: 0,
    };
    this.selection = { ...this.defaults };
    /** @type {(changedKeys: (keyof ViewSelection)[], gesture: string) => void} */
    this.onUserChange = () => {};
    this.matchesSearch = createMatcher("", []);
    /** Indexed by function ID; all 0 if the search is empty. */
    this.searchMatches = new Uint8Array(profile.functions.length);
    /** @type {ReturnType<typeof computeSliceTotals> | null} */
    this.slices = null;
    /** @type {{keys: (keyof ViewSelection)[], redraw: () => void}[]} */
    this.subscribers = [];
  }

  /** Calls `redraw` immediately, and after each change to one of `keys`.
   * @param {(keyof ViewSelection)[]} keys @param {() => void} redraw */
  subscribeTo(keys, redraw) {
    this.subscribers.push({ keys, redraw });
    redraw();
  }

  /** Applies a change by the user, and adds an entry to the browser's history.
   * @param {Partial<ViewSelection>} changes
   * @param {string} gesture Consecutive changes with the same nonempty value share one entry. */
  updateSelection(changes, gesture = "") {
    const keys = /** @type {(keyof ViewSelection)[]} */ (Object.keys(changes));
    const changedKeys = keys.filter((key) => changes[key] !== this.selection[key]);
    this.applySelection(changedKeys.includes("range") ? { chartRange: null, ...changes } : changes);
    if (changedKeys.length) this.onUserChange(changedKeys, gesture);
  }

  /** Applies `changes` and redraws, without a history entry.
   * @param {Partial<ViewSelection>} changes */
  applySelection(changes) {
    const previous = this.selection;
    this.selection = { ...previous, ...changes };
    /** @param {keyof ViewSelection} key */
    const hasChanged = (key) => previous[key] !== this.selection[key];
    const { range, thread, process, cpuOnly, search } = this.selection;
    if (TOTALS_KEYS.some((key) => key !== "range" && hasChanged(key))) this.slices = null;
    if (TOTALS_KEYS.some(hasChanged)) {
      this.totals =
        range || thread || process
          ? computeRangeTotals(
              this.profile,
              this.getSelectedThreads(),
              range ?? { from: 0, to: Infinity },
              cpuOnly,
            )
          : getProfileTotals(this.profile, cpuOnly);
    }
    if (hasChanged("search")) {
      const { functions, zones } = this.profile.report;
      this.matchesSearch = createMatcher(search, [
        ...functions,
        ...(zones?.names ?? []),
        ...this.profile.threads,
      ]);
      for (const { id, name } of functions) {
        this.searchMatches[id] = search && this.matchesSearch(name) ? 1 : 0;
      }
    }
    for (const { keys, redraw } of this.subscribers) if (keys.some(hasChanged)) redraw();
  }

  /** @param {number} functionId @param {Partial<ViewSelection>} changes Applied at the same time.
   * @param {string} gesture */
  showFunction(functionId, changes = {}, gesture = "") {
    this.updateSelection({ ...(functionId && { ...NO_DETAILS, functionId }), ...changes }, gesture);
  }

  /** @param {number} threadId @param {import("./sums.js").Range} range
   * @param {Partial<ViewSelection>} details What the details panel shows. */
  showInterval(threadId, range, details) {
    const scope = getIntervalSelection(this.profile, threadId, range);
    this.updateSelection({ ...NO_DETAILS, ...scope, ...details });
  }

  /** @param {import("./report.js").SlowFrame} frame */
  showFrame(frame) {
    this.showInterval(frame.thread, { from: frame.start, to: frame.start + frame.ns }, { frame });
  }

  getSelectedThreads() {
    const { thread, process } = this.selection;
    return thread ? [thread] : (process?.threads ?? this.profile.threads);
  }

  /** Returns the function's fraction of the time in each slice of the recording.
   * @param {number} id @param {"self" | "total"} kind */
  getShareHistory(id, kind) {
    this.slices ??= computeSliceTotals(
      this.profile,
      this.getSelectedThreads(),
      this.selection.cpuOnly,
    );
    return this.slices.map((slice) => (slice.ns ? slice[kind][id] / slice.ns : 0));
  }
}
