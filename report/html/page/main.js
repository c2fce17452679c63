// Entry point: creates the views and binds the global keys.

import { setUpCode } from "./code.js";
import { bindKeys, createElement, getElement, queryElement } from "./dom.js";
import { Flame } from "./flame.js";
import {
  formatBytes,
  formatChange,
  formatCount,
  formatPercent,
  formatPlural,
  formatTime,
} from "./format.js";
import { createFrameDetails, setUpFrames, stepToSlowFrame } from "./frames.js";
import { createFunctionDetails, setUpFunctions } from "./functions.js";
import { HEAP_LABELS, Profile } from "./report.js";
import { setUpSearch } from "./search.js";
import { StackChart } from "./stack_chart.js";
import { createStallDetails, setUpStalls } from "./stalls.js";
import { NO_DETAILS, NO_ZOOM, State, TOTALS_KEYS } from "./state.js";
import { setUpTabs } from "./tabs.js";
import { setUpThreads } from "./threads.js";
import { Timeline } from "./timeline.js";
import { parseUrlQuery, UrlHistory } from "./url.js";
import { createZoneDetails, setUpZones } from "./zones.js";

/** @param {Profile} profile @returns {import("./dom.js").Content[]} */
function getSummaryItems(profile) {
  const { comparison, hasClock, hasStacks, wall, health, frames, samples, duration, heap } =
    profile.report;
  const kind = profile.getAmountSuffix();
  if (comparison) {
    const { old, new: current, noise, verdict } = comparison.whole;
    return [
      createElement(
        "b",
        verdict,
        `${profile.formatVerdict(verdict)}, ${formatChange(old, current)}`,
      ),
      `${profile.formatAmount(old)} → ${profile.formatAmount(current)}${kind}`,
      `noise ${old ? formatPercent(noise, old) : profile.formatAmount(noise)}`,
      `${comparison.oldRuns} old and ${formatPlural(comparison.newRuns, "new run")}`,
    ];
  }
  const isSnapshot = ["live", "peak"].includes(profile.report.metric);
  const span = isSnapshot ? "" : ` in ${formatTime(duration)}`;
  const items = [formatPlural(samples, "sample")];
  if (hasClock)
    items.push(`${profile.formatAmount(profile.getNodeTimes(!wall).total[0])}${kind}${span}`);
  for (const key of /** @type {(keyof typeof HEAP_LABELS)[]} */ (Object.keys(HEAP_LABELS))) {
    if (heap && key !== profile.report.metric) {
      items.push(`${formatBytes(heap[key])} ${HEAP_LABELS[key]}`);
    }
  }
  if (hasClock) items.push(`started ${profile.report.started}`);
  if (health.lost) items.push(`${formatCount(health.lost)} lost`);
  if (hasStacks && health.samples) {
    items.push(
      `${formatPercent(health.samples - health.truncated, health.samples)} complete stacks`,
    );
  }
  if (frames) {
    const [median, p99, worst] = [frames.median, frames.p99, frames.worst].map(formatTime);
    items.push(
      `${formatPlural(frames.count, "frame")}: median ${median}, p99 ${p99}, worst ${worst}`,
    );
  }
  return items;
}

/** @param {Profile} profile */
function setUpHeader(profile) {
  const { title, notes } = profile.report;
  document.title = `${title} – csamp`;
  getElement("title").textContent = title;
  getElement("title").title = title;
  getElement("facts").append(
    ...getSummaryItems(profile).map((item) => createElement("li", "", item)),
  );
  getElement("notes").append(...notes.map((note) => createElement("li", "", note)));
  getElement("notes-bar").hidden = !notes.length;
  getElement("hide-notes").onclick = () => {
    getElement("notes-bar").hidden = true;
  };
}

/** @param {State} state */
function setUpMetricMenu(state) {
  const { otherMetrics, metric } = state.profile.report;
  const menu = queryElement("#metric", HTMLSelectElement);
  menu.hidden = !otherMetrics;
  if (!otherMetrics) return;
  for (const [key, label] of Object.entries(HEAP_LABELS))
    menu.add(new Option(`Bytes ${label}`, key));
  menu.value = metric;
  const showMetric = () => state.updateSelection({ ...NO_ZOOM, metric: menu.value });
  menu.onchange = showMetric;
  bindKeys(document, {
    m: () => {
      menu.selectedIndex = (menu.selectedIndex + 1) % menu.length;
      showMetric();
    },
  });
}

/** @param {State} state @returns {import("./tabs.js").Tab[]} */
function createTabs(state) {
  const { frames, zones } = state.profile.report;
  /** @type {import("./tabs.js").Tab[]} */
  const tabs = [
    { id: "flame", label: "Flame graph", setUp: () => new Flame(state) },
    { id: "functions", label: "Functions", setUp: (panel) => setUpFunctions(state, panel) },
  ];
  if (frames) {
    const label = `Slow frames (${frames.slow.length})`;
    tabs.push({ id: "frames", label, setUp: (panel) => setUpFrames(state, panel, frames) });
  }
  if (zones) {
    tabs.push({ id: "zones", label: "Zones", setUp: (panel) => setUpZones(state, panel, zones) });
  }
  const { code } = state.profile.report;
  if (code?.length) {
    tabs.push({ id: "code", label: "Code", setUp: (panel) => setUpCode(state, panel, code) });
  }
  const { threads, report } = state.profile;
  if (report.hasClock && threads.length) {
    if (state.profile.isTime) {
      tabs.push({ id: "chart", label: "Stack chart", setUp: () => new StackChart(state) });
    }
    tabs.push({ id: "threads", label: "Threads", setUp: (panel) => setUpThreads(state, panel) });
  }
  const { stalls } = report;
  if (stalls?.length) {
    const label = `Stalls (${stalls.length})`;
    tabs.push({ id: "stalls", label, setUp: (panel) => setUpStalls(state, panel, stalls) });
  }
  return tabs;
}

/** @param {State} state */
function showDetails(state) {
  const { frame, stall, zone, functionId } = state.selection;
  const details = getElement("details");
  if (frame) details.replaceChildren(...createFrameDetails(state, frame));
  else if (stall) details.replaceChildren(...createStallDetails(state, stall));
  else if (zone) details.replaceChildren(...createZoneDetails(state, zone));
  else if (functionId) details.replaceChildren(...createFunctionDetails(state, functionId));
  details.querySelector("h2")?.setAttribute("tabindex", "-1");
}

function main() {
  const profile = new Profile(
    JSON.parse(getElement("report").textContent ?? ""),
    parseUrlQuery().get("metric"),
  );
  const { hasClock, comparison } = profile.report;
  const state = new State(profile);
  new UrlHistory(state);
  state.subscribeTo(["dark"], () =>
    document.documentElement.classList.toggle("dark", state.selection.dark),
  );
  setUpHeader(profile);
  setUpMetricMenu(state);
  setUpSearch(state);
  getElement("timeline-section").hidden = !hasClock || !!comparison;
  if (!getElement("timeline-section").hidden) new Timeline(state);
  setUpTabs(state, createTabs(state));
  const detailsKeys = /** @type {(keyof typeof NO_DETAILS)[]} */ (Object.keys(NO_DETAILS));
  state.subscribeTo([...TOTALS_KEYS, "functionId", ...detailsKeys], () => showDetails(state));

  matchMedia("(prefers-color-scheme: dark)").onchange = (event) => {
    state.defaults.dark = event.matches;
    state.updateSelection({ dark: event.matches });
  };
  getElement("theme").onclick = () => state.updateSelection({ dark: !state.selection.dark });
  getElement("show-help").onclick = () => queryElement("#help", HTMLDialogElement).showModal();
  bindKeys(document, {
    t: () => getElement("theme").click(),
    i: () => getElement("inverted").click(),
    c: () => state.profile.hasWaits && getElement("cpu-only").click(),
    "?": () => getElement("show-help").click(),
    n: () => stepToSlowFrame(state, 1),
    p: () => stepToSlowFrame(state, -1),
  });
}

main();
