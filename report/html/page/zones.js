// The zone tree, and the details panel with one zone's per-second totals.

import { createBarChart, createChartAxis, getMaxBarValue } from "./chart.js";
import { bindKeys, createElement, createMeter, createScopedName } from "./dom.js";
import { formatCount, formatPlural, formatTime } from "./format.js";
import { NO_DETAILS, TOTALS_KEYS } from "./state.js";
import { Table } from "./table.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {import("./report.js").Zone} Zone */
/** @typedef {{from: number, to: number, calls: number, total: number, longest: number}} Second */

const MAX_INDENT_DEPTH = 16;
const INDENT_EM = 0.6;
const SECOND_ROWS = 30;

/** @param {Zone} zone @returns {Second[]} */
function decodeSeconds({ seconds }) {
  return Array.from({ length: seconds.length / 5 }, (_, index) => {
    const [from, to, calls, total, longest] = seconds.slice(index * 5, index * 5 + 5);
    return { from, to, calls, total, longest };
  });
}

/** The counters are not read exactly once a second, so each bar shows a rate per second.
 * @param {Second[]} seconds @param {"calls" | "total"} key @param {number} duration */
function createSecondBars(seconds, key, duration) {
  return seconds.map(({ from, to, [key]: amount }) => {
    const margin = 0.04 * (to - from);
    const value = (amount * 1e9) / Math.max(1, to - from);
    return { from: (from + margin) / duration, to: (to - margin) / duration, value };
  });
}

/** @param {number} ns @param {number} calls */
function formatTimePerCall(ns, calls) {
  return calls ? formatTime(ns / calls) : "";
}

class ZoneTree {
  /** @param {State} state @param {Zone[]} zones @param {boolean} sampled */
  constructor(state, zones, sampled) {
    this.state = state;
    this.zones = zones;
    /** @type {Set<Zone>} */
    this.collapsed = new Set();
    /** @type {Map<Zone, Zone>} */
    this.parents = new Map();
    /** @type {Zone[]} */
    const path = [];
    for (const zone of zones) {
      path[zone.depth] = zone;
      if (zone.depth) this.parents.set(zone, path[zone.depth - 1]);
    }
    this.branches = new Set(this.parents.values());
    const onActivate = (/** @type {Zone} */ zone) => state.updateSelection({ ...NO_DETAILS, zone });
    const getEmptyText = () =>
      zones.length ? "No zone matches the search." : "No zone was entered.";
    this.table = new Table(this.createColumns(sampled), { onActivate, getEmptyText });
    bindKeys(this.table.body, {
      ArrowLeft: () => this.setCollapsed(this.table.rows[this.table.getFocusedIndex()], true),
      ArrowRight: () => this.setCollapsed(this.table.rows[this.table.getFocusedIndex()], false),
    });
  }

  /** @param {boolean} sampled @returns {import("./table.js").Column<Zone>[]} */
  createColumns(sampled) {
    const { duration } = this.state.profile;
    /** @param {string} heading @param {string} className @param {(zone: Zone) => import("./dom.js").Content} cell */
    const createColumn = (heading, className, cell) => ({
      heading,
      className,
      cell: (/** @type {Zone} */ zone) => (zone.depth ? cell(zone) : ""),
    });
    const timed = [
      {
        heading: "Zone",
        className: "name",
        cell: (/** @type {Zone} */ zone) => this.createNameCell(zone),
      },
      createColumn("Of parent", "", (zone) =>
        createMeter(zone.total, this.parents.get(zone)?.total ?? 0),
      ),
      createColumn("Total", "", (zone) => formatTime(zone.total)),
      createColumn("Self", "optional", (zone) => formatTime(zone.self)),
    ];
    const counted = [
      createColumn("Calls", "", (zone) => formatCount(zone.calls)),
      createColumn("Mean", "optional", (zone) => formatTimePerCall(zone.sum, zone.calls)),
      createColumn("Longest", "optional", (zone) => formatTime(zone.longest)),
      createColumn("Each second", "word optional", (zone) =>
        createBarChart(createSecondBars(decodeSeconds(zone), "total", duration)),
      ),
    ];
    return sampled ? timed : [...timed, ...counted];
  }

  /** @param {Zone} zone */
  createNameCell(zone) {
    const symbol = !this.branches.has(zone) ? "" : this.collapsed.has(zone) ? "▸" : "▾";
    const expander = createElement("span", "expander", symbol);
    expander.style.marginLeft = `${Math.min(zone.depth, MAX_INDENT_DEPTH) * INDENT_EM}em`;
    expander.onclick = () => this.setCollapsed(zone, !this.collapsed.has(zone));
    const name = createScopedName(zone.short, zone.name, expander);
    return zone.depth ? name : createElement("b", "", name);
  }

  /** @param {Zone} zone @param {boolean} collapse */
  setCollapsed(zone, collapse) {
    if (collapse) this.collapsed.add(zone);
    else this.collapsed.delete(zone);
    this.updateRows();
    this.table.focusRow(this.table.rows.indexOf(zone));
  }

  updateRows() {
    const { matchesSearch, selection } = this.state;
    const matchingZones = new Set();
    for (const zone of [...this.zones].reverse()) {
      if (matchingZones.has(zone) || matchesSearch(zone.name))
        matchingZones.add(zone).add(this.parents.get(zone));
    }
    let hiddenBelow = Infinity;
    const rows = this.zones.filter((zone) => {
      if (zone.depth > hiddenBelow) return false;
      hiddenBelow = this.collapsed.has(zone) && !selection.search ? zone.depth : Infinity;
      return matchingZones.has(zone);
    });
    this.table.setRows(rows);
  }
}

/** @param {State} state @param {HTMLElement} panel @param {import("./report.js").Zones} zones */
export function setUpZones(state, panel, { sampled, nodes }) {
  const tree = new ZoneTree(state, nodes, sampled);
  const notice = createElement("p", "toolbar dim", "Zones ignore the timeline's selection.");
  panel.append(notice, ...tree.table.elements);
  state.subscribeTo(["search", "tab"], () => state.selection.tab === "zones" && tree.updateRows());
  state.subscribeTo(["zone"], () => tree.table.setCurrentRow(state.selection.zone ?? undefined));
  state.subscribeTo(TOTALS_KEYS, () => {
    notice.hidden = !state.selection.range && !state.selection.thread && !state.selection.process;
  });
}

/** @param {State} state @param {Zone} zone */
export function createZoneDetails({ profile: { duration } }, zone) {
  const seconds = decodeSeconds(zone);
  const calls = zone.calls ? ` in ${formatPlural(zone.calls, "call")}` : "";
  const summary = [
    createElement("h2", "", zone.name),
    createElement("p", "", formatTime(zone.total) + calls),
  ];
  if (!seconds.length) return summary;
  /** @param {string} heading @param {"calls" | "total"} key @param {(value: number) => string} format */
  const createChart = (heading, key, format) => {
    const bars = createSecondBars(seconds, key, duration);
    const axis = createChartAxis(duration, `peaks at ${format(getMaxBarValue(bars))}`);
    return [createElement("h3", "", heading), createBarChart(bars), axis];
  };
  /** @type {import("./table.js").Column<Second>[]} */
  const columns = [
    {
      heading: "Interval",
      cell: ({ from, to }) => `${(from / 1e9).toFixed(2)}–${(to / 1e9).toFixed(2)} s`,
    },
    { heading: "Calls", cell: (second) => formatCount(second.calls) },
    { heading: "Total", cell: (second) => formatTime(second.total) },
    { heading: "Longest", cell: (second) => formatTime(second.longest) },
  ];
  return [
    ...summary,
    ...createChart("Time per second", "total", formatTime),
    ...createChart("Calls per second", "calls", (rate) => formatCount(Math.round(rate))),
    createElement("h3", "", "By interval"),
    ...new Table(columns, { rowsPerPage: SECOND_ROWS }).setRows(seconds).elements,
  ];
}
