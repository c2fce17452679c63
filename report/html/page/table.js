// A sortable table with keyboard navigation, whose rows are created one page at a time.

import { bindKeys, createButton, createElement } from "./dom.js";
import { formatCount } from "./format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} [className] Any of: name, word, dim, optional. A column with neither name
 *     nor word is numeric.
 * @property {(row: Row) => import("./dom.js").Content} cell
 * @property {(row: Row) => number | string} [order] The sort key. Numbers start descending, text ascending.
 */

/** @template Row */
export class Table {
  /**
   * @param {Column<Row>[]} columns
   * @param {{rowsPerPage?: number, sortedBy?: string, onActivate?: (row: Row) => void,
   *     getEmptyText?: () => string}} options
   */
  constructor(columns, { rowsPerPage = 100, sortedBy, onActivate, getEmptyText } = {}) {
    this.columns = columns;
    this.rowsPerPage = rowsPerPage;
    this.onActivate = onActivate;
    this.sortColumn = columns.find((column) => column.heading === sortedBy);
    this.reversed = false;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Row | undefined} */
    this.current = undefined;
    this.headings = columns.map((column) => {
      const label = column.order
        ? createButton(column.heading, () => this.sortByColumn(column))
        : column.heading;
      return createElement("th", column.className ?? "", label);
    });
    const head = createElement("thead", "", createElement("tr", "", ...this.headings));
    head.hidden = columns.every((column) => !column.heading);
    this.body = createElement("tbody", "");
    this.getEmptyText = getEmptyText;
    this.emptyNotice = createElement("p", "empty dim");
    this.moreButton = createButton("", () => this.showMoreRows());
    this.moreButton.className = "more";
    this.elements = [
      createElement("table", "", head, this.body),
      this.moreButton,
      this.emptyNotice,
    ];
    bindKeys(this.body, {
      ArrowDown: () => this.focusRow(this.getFocusedIndex() + 1),
      ArrowUp: () => this.focusRow(this.getFocusedIndex() - 1),
      Home: () => this.focusRow(0),
      End: () => this.focusRow(this.body.rows.length - 1),
      Enter: () => this.body.rows[this.getFocusedIndex()].click(),
    });
  }

  /** @param {Row[]} rows Retained and sorted in place. */
  setRows(rows) {
    const order = this.sortColumn?.order;
    const ascending = !!order && rows.length > 0 && typeof order(rows[0]) === "string";
    const sign = ascending === this.reversed ? -1 : 1;
    if (order) rows.sort((a, b) => (order(a) < order(b) ? -sign : order(a) > order(b) ? sign : 0));
    for (const [index, heading] of this.headings.entries()) {
      const sorted = this.columns[index] === this.sortColumn;
      heading.ariaSort = sorted ? (sign > 0 ? "ascending" : "descending") : null;
    }
    this.rows = rows;
    this.emptyNotice.hidden = rows.length > 0 || !this.getEmptyText;
    this.emptyNotice.textContent = this.emptyNotice.hidden ? "" : (this.getEmptyText?.() ?? "");
    this.body.replaceChildren();
    this.addPage();
    return this;
  }

  /** @param {Column<Row>} column */
  sortByColumn(column) {
    this.reversed = column === this.sortColumn && !this.reversed;
    this.sortColumn = column;
    this.setRows(this.rows);
  }

  /** Moves the focus to the first new row, because the button may disappear. */
  showMoreRows() {
    const index = this.body.rows.length;
    this.addPage();
    this.body.rows[index].tabIndex = -1;
    this.body.rows[index].focus();
  }

  addPage() {
    const renderedCount = this.body.rows.length;
    for (const row of this.rows.slice(renderedCount, renderedCount + this.rowsPerPage)) {
      const cells = this.columns.map(({ className, cell }) =>
        createElement("td", className ?? "", cell(row)),
      );
      const rowElement = this.body.appendChild(createElement("tr", "", ...cells));
      if (!this.onActivate) continue;
      // Only the first row is a tab stop; the arrow keys reach the others.
      rowElement.tabIndex = rowElement.sectionRowIndex ? -1 : 0;
      rowElement.onclick = () => this.onActivate?.(row);
    }
    const remainingCount = this.rows.length - this.body.rows.length;
    this.moreButton.hidden = remainingCount === 0;
    this.moreButton.textContent = `${formatCount(remainingCount)} more`;
    this.setCurrentRow(this.current);
  }

  /** @param {Row | undefined} row */
  setCurrentRow(row) {
    this.current = row;
    for (const [index, rowElement] of [...this.body.rows].entries()) {
      rowElement.ariaCurrent = this.rows[index] === row ? "true" : null;
    }
  }

  getFocusedIndex() {
    return [...this.body.children].indexOf(document.activeElement ?? this.body);
  }

  /** @param {number} index */
  focusRow(index) {
    while (index >= this.body.rows.length && !this.moreButton.hidden) this.addPage();
    this.body.rows[index]?.focus();
  }
}
