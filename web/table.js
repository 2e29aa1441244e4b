// A table that sorts by any column, and shows long lists a part at a time.
import { fill, h } from "web/dom.js";
import * as format from "web/format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: Row) => import("web/dom.js").Child | import("web/dom.js").Child[]} show
 * @property {(row: Row) => number | string | undefined} [key] sorts it; a column whose keys are all absent is left out
 * @property {string} [kind] "text", or "name" for the one that takes the spare width; numbers by default
 * @property {string} [help]
 */

/**
 * A column of one number.
 * @template Row
 * @param {string} heading
 * @param {(row: Row) => number | undefined} key
 * @param {(value: number | undefined) => string} show
 * @returns {Column<Row>}
 */
export const numberColumn = (heading, key, show) => ({ heading, key, show: (row) => show(key(row)) });

/**
 * @template Row
 * @param {string} heading
 * @param {(row: Row) => string | undefined} key
 * @returns {Column<Row>}
 */
export const textColumn = (heading, key, kind = "text") => ({
  heading,
  key,
  kind,
  show: (row) => h("span", { title: key(row) }, key(row)),
});

/** @template Row */
export class Table {
  /**
   * @param {Column<Row>[]} columns
   * @param {Row[]} rows
   * @param {{limit?: number, decorate?: (element: HTMLElement, row: Row) => void}} options
   */
  constructor(columns, rows, { limit = 25, decorate } = {}) {
    this.columns = columns.filter(({ key }) => !key || rows.some((row) => key(row) !== undefined));
    this.rows = rows;
    this.limit = limit;
    this.decorate = decorate;
    /** @type {(row: Row) => boolean} */
    this.keeps = () => true;
    this.headings = this.columns.map((column, i) =>
      h(
        "th",
        { scope: "col", class: column.kind, title: column.help },
        column.key ? h("button", { type: "button", click: () => this.sort(i) }, column.heading) : column.heading,
      ),
    );
    this.body = h("tbody");
    this.more = h("button", { type: "button", class: "more", click: () => this.showMore() });
    this.element = h(
      "div",
      { class: "table" },
      h("table", {}, h("thead", {}, h("tr", {}, this.headings)), this.body),
      this.more,
    );
    this.render();
  }

  /**
   * Numbers go largest first and texts from A, and a second time the other way. Absent values stay last.
   * @param {number} index
   */
  sort(index) {
    const { key = () => undefined, kind } = this.columns[index];
    const before = this.headings[index].getAttribute("aria-sort");
    const isAscending = before ? before === "descending" : kind !== undefined;
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[index].setAttribute("aria-sort", isAscending ? "ascending" : "descending");
    const compare = isAscending ? d3.ascending : d3.descending;
    this.rows = d3.sort(
      this.rows,
      (a, b) => Number(key(a) === undefined) - Number(key(b) === undefined) || compare(key(a), key(b)) || 0,
    );
    this.render();
  }

  /** @param {(row: Row) => boolean} keeps */
  filter(keeps) {
    this.keeps = keeps;
    this.render();
  }

  showMore() {
    this.limit += Math.min(Math.max(3 * this.limit, 100), 2000);
    this.render();
  }

  render() {
    const rows = this.rows.filter(this.keeps);
    fill(
      this.body,
      rows.slice(0, this.limit).map((row) => {
        const element = h(
          "tr",
          {},
          this.columns.map((column) => h("td", { class: column.kind }, column.show(row))),
        );
        this.decorate?.(element, row);
        return element;
      }),
    );
    if (!rows.length)
      fill(this.body, h("tr", {}, h("td", { class: "text muted", colspan: this.columns.length }, "Nothing matches.")));
    this.more.hidden = rows.length <= this.limit;
    this.more.textContent = `Show more (${format.count(rows.length - this.limit)} left)`;
  }
}
