// The tab bar. Each tab shows the element whose ID is the tab's ID followed by "-panel".

import { bindKeys, createButton, createElement, getElement, queryElement } from "./dom.js";

/**
 * @typedef {object} Tab
 * @property {string} id
 * @property {string} label
 * @property {(panel: HTMLElement) => unknown} setUp Fills the panel and subscribes it to the state.
 */

/** Moves the keyboard focus to the selected tab's graph or first row, or else to the tab. */
export function focusSelectedPanel() {
  const panel = queryElement("main > section:not([hidden])", HTMLElement);
  const first = panel.querySelector("canvas, tr[tabindex]");
  (first instanceof HTMLElement ? first : getElement(`${panel.dataset.tab}-tab`)).focus();
}

/** @param {import("./state.js").State} state @param {Tab[]} tabs */
export function setUpTabs(state, tabs) {
  for (const [index, { id, label, setUp }] of tabs.entries()) {
    const control = createButton(label, () => state.updateSelection({ tab: id }));
    const panel =
      document.getElementById(`${id}-panel`) ??
      queryElement("main", HTMLElement).appendChild(createElement("section", ""));
    Object.assign(control, { id: `${id}-tab`, role: "tab", title: `${label} (${index + 1})` });
    Object.assign(panel, { id: `${id}-panel`, role: "tabpanel", ariaLabel: label });
    panel.dataset.tab = id;
    getElement("tabs").append(control);
    /** @param {number} otherIndex */
    const moveToTab = (otherIndex) => {
      const other = getElement(`${tabs.at(otherIndex % tabs.length)?.id}-tab`);
      other.click();
      other.focus();
    };
    bindKeys(control, {
      ArrowLeft: () => moveToTab(index - 1),
      ArrowRight: () => moveToTab(index + 1),
      Home: () => moveToTab(0),
      End: () => moveToTab(-1),
    });
    bindKeys(document, {
      [index + 1]: () => {
        control.click();
        focusSelectedPanel();
      },
    });
    state.subscribeTo(["tab"], () => {
      // A URL may name a tab that this report lacks.
      const selected = tabs.find((tab) => tab.id === state.selection.tab) ?? tabs[0];
      panel.hidden = selected.id !== id;
      control.ariaSelected = String(!panel.hidden);
      control.tabIndex = panel.hidden ? -1 : 0;
    });
    setUp(panel);
  }
}
