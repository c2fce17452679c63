// The table of functions, and the details panel for one function.

import { createBarChart, createChartAxis, createEvenBars, getMaxBarValue } from "./chart.js";
import { createCodeLink } from "./code.js";
import { createButton, createElement, createMeter, createScopedName, getElement } from "./dom.js";
import { formatChange, formatPercent } from "./format.js";
import { NO_ZOOM, TOTALS_KEYS } from "./state.js";
import { sumAdjacentCalls } from "./sums.js";
import { Table } from "./table.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {import("./report.js").Change} Change */
/** @typedef {import("./table.js").Column<number>} FunctionColumn Its rows are function IDs. */

const FUNCTION_LIST_ROWS = 8;
// Minimum y-axis range of a chart in the table, so that a single sample does not appear as a peak.
const MIN_CHART_TOP = 0.1;
/** @type {Change} */
const NO_CHANGE = { old: 0, new: 0, noise: 0, verdict: "same" };

/** @param {import("./report.js").Profile} profile @param {number} id */
export function createFunctionName(profile, id) {
  return createScopedName(profile.getShortName(id), profile.functions[id].name);
}

/** Replaces the details panel's contents, and keeps the keyboard focus in the panel.
 * @param {State} state @param {number} id @param {Partial<import("./state.js").ViewSelection>} scope */
export function openFunctionDetails(state, id, scope) {
  state.showFunction(id, scope);
  getElement("details").querySelector("h2")?.focus();
}

/** Returns a heading and a table of links to the functions in `ids`, or [] if `ids` is empty.
 * @param {State} state @param {string} heading @param {number[]} ids
 * @param {((id: number) => import("./dom.js").Content)[]} cells
 * @param {Partial<import("./state.js").ViewSelection>} scope Selected together with a function. */
export function createFunctionList(state, heading, ids, cells = [], scope = {}) {
  /** @type {FunctionColumn[]} */
  const columns = [
    { heading: "", className: "name", cell: (id) => createFunctionName(state.profile, id) },
    ...cells.map((cell) => ({ heading: "", cell })),
  ];
  const onActivate = (/** @type {number} */ id) => openFunctionDetails(state, id, scope);
  const table = new Table(columns, { rowsPerPage: FUNCTION_LIST_ROWS, onActivate });
  return ids.length ? [createElement("h3", "", heading), ...table.setRows(ids).elements] : [];
}

/** @param {State} state @returns {FunctionColumn[]} */
function createTimeColumns(state) {
  const { report } = state.profile;
  /** @param {string} heading @param {"self" | "total"} kind @returns {FunctionColumn[]} */
  const createColumnPair = (heading, kind) => [
    {
      heading,
      cell: (id) => createMeter(state.totals[kind][id], state.totals.ns),
      order: (id) => state.totals[kind][id],
    },
    {
      heading: "",
      className: "dim optional",
      cell: (id) => state.profile.formatAmount(state.totals[kind][id]),
    },
  ];
  /** @type {FunctionColumn} */
  const waitingColumn = {
    heading: "Waiting, of self",
    className: "dim waiting",
    cell: (id) =>
      state.totals.self[id] ? formatPercent(state.totals.waiting[id], state.totals.self[id]) : "",
    order: (id) => state.totals.waiting[id] / (state.totals.self[id] || 1),
  };
  return [
    ...createColumnPair("Self", "self"),
    ...(state.profile.hasWaits ? [waitingColumn] : []),
    ...(report.hasStacks ? createColumnPair("Total", "total") : []),
  ];
}

/** @param {import("./report.js").Profile} profile @param {Change} change */
function createVerdictLabel(profile, { verdict }) {
  return createElement(
    "span",
    verdict === "same" ? "dim" : verdict,
    profile.formatVerdict(verdict),
  );
}

/** @param {State} state @returns {FunctionColumn[]} */
function createChangeColumns({ profile }) {
  /** @param {number} id */
  const getChange = (id) => profile.functions[id].change?.self ?? NO_CHANGE;
  const ranks = new Map(profile.report.functions.map(({ id }, rank) => [id, -rank]));
  /** @param {string} heading @param {"old" | "new" | "noise"} key @returns {FunctionColumn} */
  const createTimeColumn = (heading, key) => ({
    heading,
    className: key === "noise" ? "dim optional" : "",
    cell: (id) => profile.formatAmount(getChange(id)[key]),
    order: (id) => getChange(id)[key],
  });
  return [
    {
      heading: "Verdict",
      cell: (id) => createVerdictLabel(profile, getChange(id)),
      order: (id) => ranks.get(id) ?? 0,
    },
    {
      heading: "Change",
      cell: (id) => formatChange(getChange(id).old, getChange(id).new),
      order: (id) => (getChange(id).new - getChange(id).old) / getChange(id).old || 0,
    },
    {
      heading: "Difference",
      cell: (id) => {
        const ns = getChange(id).new - getChange(id).old;
        return (ns < 0 ? "−" : ns ? "+" : "") + profile.formatAmount(Math.abs(ns));
      },
      order: (id) => getChange(id).new - getChange(id).old,
    },
    createTimeColumn("Old self", "old"),
    createTimeColumn("New self", "new"),
    createTimeColumn("Noise", "noise"),
  ];
}

/** @param {State} state @param {HTMLElement} panel */
export function setUpFunctions(state, panel) {
  const { profile } = state;
  const { comparison, functions, hasClock } = profile.report;
  /** @type {FunctionColumn[]} */
  const columns = [
    ...(comparison ? createChangeColumns(state) : createTimeColumns(state)),
    {
      heading: "Function",
      className: "name",
      cell: (id) => createFunctionName(profile, id),
      order: (id) => profile.functions[id].name.toLowerCase(),
    },
    {
      heading: "Module",
      className: "word dim optional",
      cell: (id) => profile.functions[id].module,
      order: (id) => profile.functions[id].module,
    },
  ];
  if (hasClock && !comparison) {
    /** @param {number} id */
    const createChart = (id) =>
      createBarChart(
        createEvenBars(state.getShareHistory(id, "self")),
        createEvenBars(state.getShareHistory(id, "total")),
        MIN_CHART_TOP,
      );
    columns.push({ heading: "Share over time", className: "word optional", cell: createChart });
  }
  const sortedBy = columns[0].heading;
  const table = new Table(columns, {
    sortedBy,
    onActivate: (id) => state.showFunction(id),
    getEmptyText: () =>
      state.selection.search ? "No function matches the search." : "No samples are selected.",
  });
  panel.append(...table.elements);
  state.subscribeTo([...TOTALS_KEYS, "search", "tab"], () => {
    if (state.selection.tab !== "functions") return;
    const { totals, searchMatches, selection } = state;
    panel.classList.toggle("cpu-only", selection.cpuOnly);
    const ids = functions
      .map(({ id }) => id)
      .filter((id) => (comparison || totals.total[id]) && (!selection.search || searchMatches[id]));
    table.setRows(ids.sort((a, b) => totals.total[b] - totals.total[a]));
  });
  state.subscribeTo(["functionId"], () => table.setCurrentRow(state.selection.functionId));
}

/** @param {State} state @param {number} id @param {string} heading
 * @param {Map<number, number>} times @param {Map<number, number>} oldTimes */
function createAdjacentCallList(state, id, heading, times, oldTimes) {
  const { profile, totals } = state;
  const { comparison } = profile.report;
  /** @param {number} otherId */
  const getNs = (otherId) => times.get(otherId) ?? 0;
  /** @param {number} otherId */
  const getOldNs = (otherId) => oldTimes.get(otherId) ?? 0;
  const ids = [...new Set([...times.keys(), ...oldTimes.keys()])];
  ids.sort((a, b) => getNs(b) + getOldNs(b) - getNs(a) - getOldNs(a));
  /** @param {number} otherId */
  const isRecursive = (otherId) => !getNs(otherId) && !getOldNs(otherId);
  return createFunctionList(state, heading, ids, [
    (otherId) =>
      createElement(
        "span",
        "dim",
        isRecursive(otherId) ? "recursive" : profile.formatAmount(getNs(otherId)),
      ),
    (otherId) => {
      if (comparison) return formatChange(getOldNs(otherId), getNs(otherId));
      return isRecursive(otherId) ? "" : createMeter(getNs(otherId), totals.total[id]);
    },
  ]);
}

/** @param {State} state @param {number} id */
function createHistoryChart(state, id) {
  if (!state.profile.threads.length || !state.profile.report.hasClock) return [];
  const total = createEvenBars(state.getShareHistory(id, "total"));
  const caption = `total peaks at ${formatPercent(getMaxBarValue(total), 1)}; self is solid`;
  return [
    createElement("h3", "", "Share over time"),
    createBarChart(createEvenBars(state.getShareHistory(id, "self")), total),
    createChartAxis(state.profile.duration, caption),
  ];
}

/** @param {State} state @param {number} id */
export function createFunctionDetails(state, id) {
  const { profile, totals } = state;
  const { name, module, change } = profile.functions[id];
  /** @param {string} label @param {"self" | "total"} kind */
  const createSummaryLine = (label, kind) => {
    const { old, new: current } = change?.[kind] ?? NO_CHANGE;
    const text = change
      ? `${profile.formatAmount(old)} → ${profile.formatAmount(current)}, ${formatChange(old, current)} `
      : `${formatPercent(totals[kind][id], totals.ns)}, ${profile.formatAmount(totals[kind][id])}`;
    return createElement(
      "div",
      "",
      `${label} ${text}`,
      change ? createVerdictLabel(profile, change[kind]) : "",
    );
  };
  const { comparison } = profile.report;
  const calls = sumAdjacentCalls(profile, totals.nodes, id);
  const oldCalls = comparison ? sumAdjacentCalls(profile, comparison.oldTimes, id) : calls;
  const mergeButton = createButton("Merge in flame graph", () =>
    state.updateSelection({ ...NO_ZOOM, mergedId: id, tab: "flame" }),
  );
  mergeButton.title = "Show all calls of this function as one box";
  const isAbsent = !comparison && !totals.total[id];
  return [
    createElement("h2", "", name),
    createElement("p", "dim", module),
    ...(isAbsent
      ? [createElement("p", "", `This function has no ${profile.noun} in the selection.`)]
      : [
          createSummaryLine("Total", "total"),
          createSummaryLine("Self", "self"),
          createElement("p", "actions", ...createCodeLink(state, id), mergeButton),
        ]),
    ...createHistoryChart(state, id),
    ...createAdjacentCallList(state, id, "Called by", calls.callers, oldCalls.callers),
    ...createAdjacentCallList(state, id, "Calls", calls.callees, oldCalls.callees),
  ];
}
