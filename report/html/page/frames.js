// The tables of slow frames and their causes, and the details panel for one frame.

import { createCriticalPathDetails } from "./critical_path.js";
import { createElement, createMeter } from "./dom.js";
import { formatCount, formatTime, formatTimestamp } from "./format.js";
import { createFunctionList, createFunctionName, openFunctionDetails } from "./functions.js";
import { getIntervalSelection } from "./state.js";
import { Table } from "./table.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {import("./report.js").SlowFrame} SlowFrame */
/** @typedef {import("./report.js").FrameGroup} FrameGroup */

const GROUP_ROWS = 6;
const MIN_PART_SHARE = 0.001;
/** @type {Record<string, string>} */
const CAUSE_LABELS = {
  cpu: "Running",
  lock: "Waiting for a lock",
  wait: "Blocked",
  runqueue: "Waiting for a CPU",
  unobserved: "Not observed",
};

/** Returns true if the search matches the frame's explanation or any function that it names.
 * @param {State} state @param {SlowFrame} frame */
function matchesFrame({ matchesSearch, searchMatches }, frame) {
  const stacks = [
    frame.stack,
    frame.holderStack,
    frame.grown.map(({ id }) => id),
    ...frame.waitedFor.map(({ stack }) => stack),
  ];
  return (
    matchesSearch(`${frame.cause} ${frame.summary}`) ||
    stacks.flat().some((id) => searchMatches[id])
  );
}

/** @param {string} summary */
export function createSummaryCell(summary) {
  return Object.assign(createElement("span", "", summary), { title: summary });
}

/** @param {State} state @param {import("./report.js").Frames} frames */
function createGroupTable(state, { slow }) {
  /** @type {import("./table.js").Column<FrameGroup>[]} */
  const columns = [
    { heading: "Time lost", cell: ({ lost }) => formatTime(lost), order: ({ lost }) => lost },
    {
      heading: "Frames",
      cell: ({ members }) => formatCount(members.length),
      order: ({ members }) => members.length,
    },
    {
      heading: "Worst",
      className: "dim optional",
      cell: ({ worst }) => formatTime(slow[worst].ns),
      order: ({ worst }) => slow[worst].ns,
    },
    {
      heading: "Common cause",
      className: "name",
      cell: ({ summary }) => createSummaryCell(summary),
    },
  ];
  const onActivate = (/** @type {FrameGroup} */ { worst }) => state.showFrame(slow[worst]);
  return new Table(columns, { sortedBy: "Time lost", rowsPerPage: GROUP_ROWS, onActivate });
}

/** @param {State} state @param {import("./report.js").Frames} frames
 * @param {Map<SlowFrame | null, FrameGroup>} groupByFrame */
function createFrameTable(state, { slow, budget }, groupByFrame) {
  /** @param {SlowFrame} frame */
  const getFunctionId = (frame) => groupByFrame.get(frame)?.functionId ?? 0;
  /** @type {import("./table.js").Column<SlowFrame>[]} */
  const columns = [
    { heading: "Frame", cell: (frame) => String(frame.number), order: (frame) => -frame.number },
    { heading: "At", className: "dim optional", cell: (frame) => formatTimestamp(frame.start) },
    { heading: "Length", cell: (frame) => formatTime(frame.ns), order: (frame) => frame.ns },
    {
      heading: "Cause",
      className: "word optional",
      cell: (frame) => frame.cause,
      order: (frame) => frame.cause,
    },
    {
      heading: "Function",
      className: "word",
      cell: (frame) =>
        getFunctionId(frame) ? createFunctionName(state.profile, getFunctionId(frame)) : "",
      order: (frame) => state.profile.functions[getFunctionId(frame)].name,
    },
    { heading: "Why", className: "name", cell: (frame) => createSummaryCell(frame.summary) },
  ];
  return new Table(columns, {
    sortedBy: "Length",
    onActivate: (frame) => state.showFrame(frame),
    getEmptyText: () =>
      slow.length
        ? "No slow frame matches the search."
        : `No frame took over ${formatTime(budget)}.`,
  });
}

/** @param {State} state @param {HTMLElement} panel @param {import("./report.js").Frames} frames */
export function setUpFrames(state, panel, frames) {
  const { slow, groups } = frames;
  /** @type {Map<SlowFrame | null, FrameGroup>} */
  const groupByFrame = new Map(
    groups.flatMap((group) => group.members.map((index) => [slow[index], group])),
  );
  const groupTable = createGroupTable(state, frames);
  const frameTable = createFrameTable(state, frames, groupByFrame);
  const groupSection = createElement("div", "table-group frame-groups", ...groupTable.elements);
  panel.append(
    groupSection,
    createElement("div", "table-group frame-list", ...frameTable.elements),
  );
  state.subscribeTo(["search"], () => {
    const matches = slow.filter((frame) => matchesFrame(state, frame));
    const matchingGroups = new Set(matches.map((frame) => groupByFrame.get(frame)));
    groupTable.setRows(groups.filter((group) => matchingGroups.has(group)));
    groupSection.hidden = !matches.length;
    frameTable.setRows(matches);
  });
  state.subscribeTo(["frame"], () => {
    groupTable.setCurrentRow(groupByFrame.get(state.selection.frame));
    frameTable.setCurrentRow(state.selection.frame ?? undefined);
  });
}

/** @param {State} state @param {1 | -1} direction */
export function stepToSlowFrame(state, direction) {
  const slow = state.profile.report.frames?.slow ?? [];
  const from = state.selection.range?.from ?? -direction * Infinity;
  const candidates = slow.filter((frame) => (frame.start - from) * direction > 0);
  const frame = candidates.at(direction > 0 ? 0 : -1);
  if (frame) state.showFrame(frame);
}

/** @param {SlowFrame} frame */
function createTimeParts({ spent, usage, ns: frameNs }) {
  /** @type {import("./dom.js").Content[][]} */
  const rows = Object.entries(spent)
    .filter(([, ns]) => ns >= MIN_PART_SHARE * frameNs)
    .map(([cause, ns]) => [CAUSE_LABELS[cause], formatTime(ns), createMeter(ns, frameNs)]);
  /** @param {string} text */
  const createUsualCell = (text) => createElement("span", "dim", `usually ${text}`);
  if (usage?.kernel)
    rows.push([
      "Kernel CPU time",
      formatTime(usage.kernel),
      createUsualCell(formatTime(usage.typicalKernel)),
    ]);
  if (usage?.pageFaults)
    rows.push([
      "Page faults",
      formatCount(usage.pageFaults),
      createUsualCell(formatCount(usage.typicalPageFaults)),
    ]);
  /** @type {import("./table.js").Column<import("./dom.js").Content[]>[]} */
  const columns = ["name", "", ""].map((className, index) => ({
    heading: "",
    className,
    cell: (row) => row[index],
  }));
  return [
    createElement("h3", "", "Time in the frame"),
    ...new Table(columns).setRows(rows).elements,
  ];
}

/** @param {State} state @param {SlowFrame} frame @param {Partial<import("./state.js").ViewSelection>} scope */
function createGrowthList(state, { grown }, scope) {
  /** @type {import("./table.js").Column<SlowFrame["grown"][0]>[]} */
  const columns = [
    {
      heading: "",
      className: "name",
      cell: ({ id, label }) =>
        label ? createSummaryCell(label) : createFunctionName(state.profile, id),
    },
    { heading: "", cell: ({ ns }) => formatTime(ns) },
    { heading: "", className: "dim", cell: ({ typical }) => `usually ${formatTime(typical)}` },
  ];
  const table = new Table(columns, {
    onActivate: ({ id }) => openFunctionDetails(state, id, scope),
  });
  return grown.length ? [createElement("h3", "", "Grew"), ...table.setRows(grown).elements] : [];
}

/** @param {State} state @param {SlowFrame} frame */
export function createFrameDetails(state, frame) {
  const { profile } = state;
  /** A function is shown in the thread that ran it, so that its totals are not empty.
   * @param {number} threadId */
  const getScope = (threadId) =>
    getIntervalSelection(profile, threadId, { from: frame.start, to: frame.start + frame.ns });
  const thread = profile.threadsById.get(frame.thread);
  const holderHeading = `Lock holder: ${profile.threadsById.get(frame.holder)?.label ?? "another thread"}`;
  const location = `At ${formatTimestamp(frame.start)}${thread ? ` in ${thread.label}` : ""}`;
  return [
    createElement("h2", "", `Frame ${frame.number} took ${formatTime(frame.ns)}`),
    createElement("p", "dim", `${location}; usually ${formatTime(frame.typical)}`),
    createElement("p", "", createElement("b", "slower", `${frame.cause}: `), frame.summary),
    ...createTimeParts(frame),
    ...createGrowthList(state, frame, getScope(frame.thread)),
    ...createFunctionList(state, "Stack", frame.stack, [], getScope(frame.thread)),
    ...(frame.waitedFor.length
      ? createCriticalPathDetails(state, frame.waitedFor)
      : createFunctionList(state, holderHeading, frame.holderStack, [], getScope(frame.holder))),
  ];
}
