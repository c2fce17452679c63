// The source and disassembly that --embed-source adds.

import { createButton, createElement, createMeter } from "./dom.js";
import { formatPercent } from "./format.js";
import { TOTALS_KEYS } from "./state.js";

/** @typedef {import("./state.js").State} State */

/**
 * @typedef {object} FunctionCode
 * @property {number} id
 * @property {number} self The denominator of a row's self time.
 * @property {number} total The denominator of a row's callee time.
 * @property {CodeRow[]} rows
 * @property {string[]} notes
 */

/** @typedef {[kind: string, address: string, loopGuides: string, text: string, self: number,
 *     callees: number]} CodeRow */

/** @type {Record<string, string>} */
const LOOP_GUIDE_CLASSES = { "/": "first", "\\": "last" };

/** @param {FunctionCode} code @param {CodeRow} row */
function createCodeRow(code, [kind, address, loopGuides, text, self, callees]) {
  const meter = self ? createMeter(self, code.self) : "";
  const guides = [...loopGuides].map((mark) => createElement("i", LOOP_GUIDE_CLASSES[mark] ?? ""));
  return createElement(
    "tr",
    kind,
    createElement("td", "", kind === "instruction" ? meter : ""),
    createElement("td", "dim", kind === "instruction" ? "" : meter),
    createElement("td", "dim", callees ? formatPercent(callees, code.total) : ""),
    createElement("td", "dim address", address),
    createElement("td", "guides", createElement("div", "", ...guides)),
    createElement("td", "text", text),
  );
}

/** @param {FunctionCode} code @param {string} noun */
function createCodeTable(code, noun) {
  const headings = [
    ["Self", `The instruction's share of the function's self ${noun}`],
    ["Line", `The whole line's or loop's share of the function's self ${noun}`],
    ["Calls", `The callees' share of the function's total ${noun}`],
    ["Address", "The link-time address"],
    ["", "Loops"],
    ["Code", "Inlined code is indented under its call site"],
  ].map(([heading, title]) => Object.assign(createElement("th", "", heading), { title }));
  const body = createElement("tbody", "");
  for (const row of code.rows) body.append(createCodeRow(code, row));
  const head = createElement("thead", "", createElement("tr", "", ...headings));
  return createElement("table", "code", head, body);
}

/** Returns the indexes of the rows of instructions, or else of lines, by descending self time.
 * @param {CodeRow[]} rows */
function rankHotRows(rows) {
  const kind = rows.some((row) => row[0] === "instruction") ? "instruction" : "source";
  return [...rows.keys()]
    .filter((index) => rows[index][0] === kind && rows[index][4])
    .sort((a, b) => rows[b][4] - rows[a][4]);
}

/** Returns a button that opens the function's code, or [] if the report does not have it.
 * @param {State} state @param {number} id */
export function createCodeLink(state, id) {
  if (!state.profile.report.code?.some((code) => code.id === id)) return [];
  const link = createButton("Show code", () => state.updateSelection({ tab: "code" }));
  return [link];
}

/** @param {State} state @param {HTMLElement} panel @param {FunctionCode[]} functions */
export function setUpCode(state, panel, functions) {
  const menu = createElement("select", "");
  menu.ariaLabel = "Function";
  menu.append(...functions.map(({ id }) => new Option(state.profile.getShortName(id), `${id}`)));
  menu.onchange = () => state.showFunction(Number(menu.value));
  const listing = createElement("div", "code-listing");
  listing.tabIndex = 0;
  /** @type {number[]} */
  let hotRows = [];
  let nextRank = 0;
  const showNextHotRow = () => {
    const row = listing.querySelector("tbody")?.rows[hotRows[nextRank++ % hotRows.length]];
    listing.querySelector(".current")?.classList.remove("current");
    row?.classList.add("current");
    if (row) listing.scrollTop = row.offsetTop - listing.clientHeight / 2;
  };
  const nextButton = createButton("Next hottest", showNextHotRow);
  const notes = createElement("span", "dim");
  const scope = createElement("b", "", "These shares are of the whole report, not the selection.");
  panel.append(createElement("div", "toolbar", menu, nextButton, scope, notes), listing);

  state.subscribeTo(TOTALS_KEYS, () => {
    scope.hidden = TOTALS_KEYS.every((key) => state.selection[key] === state.defaults[key]);
  });

  state.subscribeTo(["functionId", "tab"], () => {
    if (state.selection.tab !== "code") return;
    const code = functions.find(({ id }) => id === state.selection.functionId);
    const message = "The report has the code of only the hottest functions, which are in the menu.";
    menu.value = `${code?.id}`;
    notes.textContent = code?.notes.join(". ") ?? "";
    listing.replaceChildren(
      code ? createCodeTable(code, state.profile.noun) : createElement("p", "empty dim", message),
    );
    hotRows = rankHotRows(code?.rows ?? []);
    nextRank = 0;
    nextButton.disabled = hotRows.length < 2;
    // The panel may not be displayed yet.
    queueMicrotask(showNextHotRow);
  });
}
