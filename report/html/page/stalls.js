// The table of stalls, and the details panel for one stall.

import { createCriticalPathDetails } from "./critical_path.js";
import { createElement } from "./dom.js";
import { formatTime, formatTimestamp } from "./format.js";
import { createSummaryCell } from "./frames.js";
import { createFunctionList } from "./functions.js";
import { getIntervalSelection } from "./state.js";
import { Table } from "./table.js";

/**
 * @typedef {object} Stall
 * @property {number} number 1 for the longest.
 * @property {number} thread
 * @property {number} start
 * @property {number} ns
 * @property {boolean} ongoing At the end of the recording.
 * @property {string} clock The local time of its start, where the report was written.
 * @property {string} cause
 * @property {string} summary
 * @property {string} times
 * @property {number[]} stack Function IDs, innermost first.
 * @property {import("./report.js").Link[]} waitedFor
 */

/** @param {Stall} stall */
function getStallRange({ start, ns }) {
  return { from: start, to: start + ns };
}

/** @param {import("./state.js").State} state @param {Stall} stall */
function getStallThreadLabel(state, stall) {
  return state.profile.threadsById.get(stall.thread)?.label ?? "";
}

/** @param {import("./state.js").State} state @param {HTMLElement} panel @param {Stall[]} stalls */
export function setUpStalls(state, panel, stalls) {
  /** @type {import("./table.js").Column<Stall>[]} */
  const columns = [
    { heading: "At", cell: ({ clock }) => clock, order: ({ start }) => -start },
    { heading: "Length", cell: ({ ns }) => formatTime(ns), order: ({ ns }) => ns },
    {
      heading: "Thread",
      className: "word optional",
      cell: (stall) => getStallThreadLabel(state, stall),
      order: (stall) => getStallThreadLabel(state, stall),
    },
    {
      heading: "Cause",
      className: "word optional",
      cell: ({ cause }) => cause,
      order: ({ cause }) => cause,
    },
    { heading: "Why", className: "name", cell: ({ summary }) => createSummaryCell(summary) },
  ];
  const table = new Table(columns, {
    sortedBy: "Length",
    onActivate: (stall) => state.showInterval(stall.thread, getStallRange(stall), { stall }),
    getEmptyText: () => "No stall matches the search.",
  });
  panel.append(createElement("div", "table-group", ...table.elements));
  /** @param {Stall} stall */
  const matchesStall = ({ cause, summary, stack }) =>
    state.matchesSearch(`${cause} ${summary}`) || stack.some((id) => state.searchMatches[id]);
  state.subscribeTo(["search"], () => table.setRows(stalls.filter(matchesStall)));
  state.subscribeTo(["stall"], () => table.setCurrentRow(state.selection.stall ?? undefined));
}

/** @param {import("./state.js").State} state @param {Stall} stall */
export function createStallDetails(state, stall) {
  const scope = getIntervalSelection(state.profile, stall.thread, getStallRange(stall));
  const start = `${stall.clock} (${formatTimestamp(stall.start)})`;
  return [
    createElement("h2", "", `Stall of ${formatTime(stall.ns)}${stall.ongoing ? " or more" : ""}`),
    createElement("p", "dim", `At ${start} in ${getStallThreadLabel(state, stall)}`),
    createElement("p", "", createElement("b", "slower", `${stall.cause}: `), stall.summary),
    createElement("p", "dim", stall.times),
    ...createFunctionList(state, "Stack", stall.stack, [], scope),
    ...createCriticalPathDetails(state, stall.waitedFor),
  ];
}
