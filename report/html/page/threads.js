// The table of processes and threads, with their time in each state.

import { createElement, createMeter } from "./dom.js";
import { THREAD_STATES } from "./report.js";
import { sumLane } from "./sums.js";
import { Table } from "./table.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {import("./report.js").Thread} Thread */
/** @typedef {import("./report.js").Process} Process */
/** @typedef {import("./report.js").StateTimes} StateTimes */

/** @param {Thread[]} threads @param {import("./sums.js").Range | null} range @returns {StateTimes} */
function sumStateTimes(threads, range) {
  const times = { running: 0, runqueue: 0, blocked: 0 };
  for (const thread of threads) {
    if (!range) for (const state of THREAD_STATES) times[state] += thread.times[state];
    else {
      for (const lane of thread.lanes) {
        sumLane(lane, range, (_, ns) => {
          times[lane.state] += ns;
        });
      }
    }
  }
  return times;
}

/**
 * @template {Thread | Process} Row
 * @param {State} state @param {Row[]} rows @param {(row: Row) => Thread[]} getThreads
 * @param {import("./table.js").Column<Row>[]} nameColumns @param {"thread" | "process"} key
 */
function createStateTable(state, rows, getThreads, nameColumns, key) {
  /** @type {Map<Row, StateTimes>} */
  let times = new Map();
  let cpuNs = 0;
  const mainHeading = state.profile.isTime ? "Running" : "Total";
  /** @param {string} heading @param {keyof StateTimes} stateName @returns {import("./table.js").Column<Row>} */
  const createColumn = (heading, stateName) => ({
    heading,
    cell: (row) => state.profile.formatAmount(times.get(row)?.[stateName] ?? 0),
    order: (row) => times.get(row)?.[stateName] ?? 0,
  });
  /** @type {import("./table.js").Column<Row>[]} */
  const columns = [
    ...nameColumns,
    {
      heading: state.profile.isTime ? "Of CPU time" : "Share",
      className: "optional",
      cell: (row) => createMeter(times.get(row)?.running ?? 0, cpuNs),
    },
    createColumn(mainHeading, "running"),
    ...(state.profile.hasWaits
      ? [createColumn("Blocked", "blocked"), createColumn("Queued", "runqueue")]
      : []),
  ];
  const table = new Table(columns, {
    sortedBy: mainHeading,
    rowsPerPage: key === "process" ? 10 : 100,
    getEmptyText: () =>
      state.selection.search ? `No ${key} matches the search.` : "No samples are selected.",
    onActivate: (row) =>
      state.updateSelection({
        thread: null,
        process: null,
        [key]: row === state.selection[key] ? null : row,
      }),
  });
  state.subscribeTo(["range", "search", "tab"], () => {
    if (state.selection.tab !== "threads") return;
    times = new Map(
      rows.map((row) => [row, sumStateTimes(getThreads(row), state.selection.range)]),
    );
    cpuNs = [...times.values()].reduce((sum, { running }) => sum + running, 0);
    table.setRows(
      rows.filter(
        (row) =>
          state.matchesSearch(row.label) && Object.values(times.get(row) ?? {}).some(Boolean),
      ),
    );
  });
  state.subscribeTo([key], () =>
    table.setCurrentRow(rows.find((row) => row === state.selection[key])),
  );
  return table.elements;
}

/** @param {State} state @param {HTMLElement} panel */
export function setUpThreads(state, panel) {
  const { threads, processes, hasWaits, report } = state.profile;
  if (hasWaits && !report.hasAllWaits) {
    panel.append(
      createElement(
        "p",
        "toolbar dim",
        "This recording omits some waits. Record with --wall for complete blocked and queued times.",
      ),
    );
  }
  /** @type {import("./table.js").Column<Process>[]} */
  const processColumns = [
    { heading: "Process", className: "name", cell: ({ name }) => name, order: ({ name }) => name },
    { heading: "PID", className: "dim", cell: ({ pid }) => String(pid), order: ({ pid }) => -pid },
    {
      heading: "Threads",
      className: "dim",
      cell: (row) => String(row.threads.length),
      order: (row) => row.threads.length,
    },
  ];
  /** @type {import("./table.js").Column<Thread>[]} */
  const threadColumns = [
    { heading: "Thread", className: "name", cell: ({ name }) => name, order: ({ name }) => name },
    { heading: "TID", className: "dim", cell: ({ tid }) => String(tid), order: ({ tid }) => -tid },
    { heading: "PID", className: "dim", cell: ({ pid }) => String(pid), order: ({ pid }) => -pid },
  ];
  const processTable = createStateTable(
    state,
    processes,
    (row) => row.threads,
    processColumns,
    "process",
  );
  const threadTable = createStateTable(state, threads, (row) => [row], threadColumns, "thread");
  panel.append(
    createElement("div", "table-group", ...processTable),
    createElement("div", "table-group", ...threadTable),
  );
}
