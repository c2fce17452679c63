// The search box.

import { bindKeys, getElement, queryElement } from "./dom.js";
import { formatPercent } from "./format.js";
import { NO_ZOOM, TOTALS_KEYS } from "./state.js";
import { sumByKey } from "./sums.js";
import { focusSelectedPanel } from "./tabs.js";

/** @typedef {import("./state.js").State} State */

/** Returns the IDs of the matching functions in the selection, by descending total time.
 * @param {State} state */
function getMatchingFunctions({ profile, totals, searchMatches }) {
  return profile.report.functions
    .map(({ id }) => id)
    .filter((id) => searchMatches[id] && (totals.total[id] || profile.report.comparison))
    .sort((a, b) => totals.total[b] - totals.total[a]);
}

/** Merges the flame graph at the next or previous matching function.
 * @param {State} state @param {1 | -1} direction */
function stepToMatch(state, direction) {
  const ids = getMatchingFunctions(state);
  const index = ids.indexOf(state.selection.mergedId);
  const id = ids.at(index < 0 ? 0 : (index + direction) % ids.length);
  if (id) state.showFunction(id, { ...NO_ZOOM, mergedId: id, tab: "flame" });
}

/** @param {State} state */
function updateMatchControls(state) {
  const { profile, totals, searchMatches, selection } = state;
  const ids = selection.search ? getMatchingFunctions(state) : [];
  /** @param {number} node */
  const getKey = (node) => (searchMatches[profile.report.tree.label[node]] ? 1 : undefined);
  const ns = ids.length ? (sumByKey(profile, totals.nodes.total, getKey).get(1) ?? 0) : 0;
  getElement("matched").textContent = selection.search
    ? `${formatPercent(ns, totals.ns)} matches`
    : "";
  const position = ids.indexOf(selection.mergedId) + 1;
  const button = getElement("next-match");
  button.hidden = !ids.length;
  button.textContent = position ? `${position} of ${ids.length} ›` : "Go to match";
}

/** @param {State} state */
export function setUpSearch(state) {
  const search = queryElement("#search", HTMLInputElement);
  search.oninput = () => state.updateSelection({ search: search.value }, "search");
  getElement("next-match").onclick = () => stepToMatch(state, 1);
  bindKeys(document, { "/": () => search.select() });
  bindKeys(search, {
    Enter: (event) =>
      getElement("flame-panel").hidden
        ? focusSelectedPanel()
        : stepToMatch(state, event.shiftKey ? -1 : 1),
    Escape: () => {
      state.updateSelection({ search: "" });
      focusSelectedPanel();
    },
  });
  state.subscribeTo(["search"], () => {
    if (search.value !== state.selection.search) search.value = state.selection.search;
  });
  state.subscribeTo(["search", "mergedId", ...TOTALS_KEYS], () => updateMatchControls(state));
}
