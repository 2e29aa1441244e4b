// Shows the tables and sentences of the text report, as src/output/render/document.h keeps them. Every cell has the
// report's own text; this adds only bars, links and sorting.
import { facts, h, kernelAddress, note, prose, swatch } from "web/dom.js";
import * as format from "web/format.js";
import { bar, limitOf, limitTag } from "web/shares.js";
import { Table } from "web/table.js";

/** @typedef {import("web/table.js").Column<ReportRow>} Column */

/** Without room for all, these columns stay, and these give way first, from the start of the list. */
const KEPT = ["time", "a step", "total", "limit", "mostly", "idle", "in", "waiting", "bus"];
const DROPPED_FIRST = ["FP64", "FP32", "L2", "must move", "moved", "traffic", "occupancy", "issue", "mean", "tensor"];

const LONGEST_LABEL = 12;

/** @type {Record<string, string>} by heading */
const HELP = {
  "a step": "Time in one step",
  calls: "Launches or calls in one step",
  traffic: "DRAM bytes read and written in one launch",
  mostly: "What the sampled warps were doing. The kernel's listing shows where",
  "must move": "The bytes that a call has to read and write",
  moved: "The DRAM bytes that were measured for a call",
  spinning: "Spent waiting in a busy loop",
  ...Object.fromEntries(
    ["DRAM", "L2", "tensor", "FP32", "FP64", "issue"].map((name) => [name, "Share of the peak, ± its 90% interval"]),
  ),
};

/** @param {string} heading */
export const bareHeading = (heading) => heading.replace(/^</, "").trim();

/**
 * @param {Block} block
 * @returns {block is ReportTable}
 */
const isTable = (block) => "rows" in block;

/** @param {TextReport | undefined} report */
export const tablesOf = (report) => report?.blocks.filter(isTable).filter(({ rows }) => rows.length) ?? [];

/**
 * Whether the last column names the rows. In a few tables it is a number or a remark.
 * @param {ReportTable} table
 */
const hasNames = ({ headings, rows }) =>
  !headings[0].startsWith("<") && rows.every(({ cells }) => cells.at(-1)?.trim());

/**
 * A share with its bar, or nothing for another text.
 * @param {string} text
 * @param {{top: number, isLimiting: boolean, unresolved?: Interval}} options `top` is the share that fills the bar
 */
function meter(text, { top, isLimiting, unresolved }) {
  if (text.endsWith("?") && unresolved) {
    const title = `Unresolved: ${format.percent(unresolved.low)} to ${format.percent(unresolved.high)} of the peak`;
    return h("span", { class: "meter muted", title }, h("span", {}, text), bar(undefined, unresolved));
  }
  const [, shown, margin] = text.match(/^(≈?[\d.]+%)(?: +±(\d+))?$/) ?? [];
  if (!shown) return undefined;
  const value = Math.min(1, (format.parse(shown) ?? 0) / 100 / top),
    reach = Number(margin ?? 0) / 100;
  return h(
    "span",
    { class: isLimiting ? "meter limiting" : "meter" },
    h("span", {}, shown, margin && h("small", {}, ` ±${margin}`)),
    bar(value, { low: Math.max(0, value - reach), high: Math.min(1, value + reach) }),
  );
}

/**
 * Where a row leads: to its kernel, its listing, or its time in the timeline.
 * @param {ReportRow} row
 * @param {Page} page
 */
function addressOf({ id = "", start_ns, duration_ns, name, cells }, page) {
  if (page.kernelsById.has(id)) return kernelAddress(id);
  if (start_ns !== undefined) return `#timeline/span-${start_ns}-${duration_ns ?? 0}`;
  const listing = page.listings.findIndex((each) => each.backend === "cpu" && each.name === (name ?? cells.at(-1)));
  return listing < 0 ? undefined : kernelAddress(`code-${listing}`);
}

/**
 * @param {ReportTable} table
 * @param {number} index
 * @param {Page} page
 * @returns {Column}
 */
function columnOf({ headings, rows }, index, page) {
  const heading = bareHeading(headings[index]),
    isName = index === (headings[0].startsWith("<") ? 0 : headings.length - 1),
    isText = isName || headings[index].startsWith("<");
  const isOfKernels =
    headings.at(-1) === "kernel" && page.documents.kernel?.blocks.some((b) => isTable(b) && b.rows === rows);
  const limitIndex = headings.map(bareHeading).indexOf("limit"),
    resource = heading.toLowerCase();
  /** @param {ReportRow} row */
  const textOf = (row) => row.cells[index].trim();
  const top = heading === "time" ? (d3.max(rows, (row) => format.parse(textOf(row))) || 100) / 100 : 1;
  const isNothing = !isText && rows.every((row) => /^(0%|\?|)$/.test(textOf(row)));
  const order = DROPPED_FIRST.indexOf(heading);
  return {
    heading: format.capital(heading === "pid" ? "PID" : heading),
    help: HELP[heading],
    kind: isName ? "name" : isText ? "text" : undefined,
    need: isName || KEPT.includes(heading) ? undefined : isNothing ? -1 : order < 0 ? 100 - index : order,
    key: (row) => (!textOf(row) ? undefined : isText ? textOf(row).toLowerCase() : (format.parse(textOf(row)) ?? -1)),
    show: (row) => {
      const text = textOf(row),
        kernel = page.kernelsById.get(row.id ?? "");
      if (isName) {
        const indent = row.cells[index].search(/\S|$/);
        return h(
          "span",
          { title: row.name ?? kernel?.name, style: indent > 0 && `padding-left: ${8 * indent}px` },
          kernel && swatch(kernel.color),
          isOfKernels && kernel ? kernel.short_name : text,
        );
      }
      if (index === limitIndex) return text && limitTag(text);
      if (isText) return h("span", { class: "wrapping" }, text);
      const unresolved = isOfKernels ? kernel?.unresolved_shares[resource] : undefined;
      return meter(text, { top, isLimiting: limitOf(row.cells[limitIndex] ?? "") === resource, unresolved }) ?? text;
    },
  };
}

/**
 * The last column comes first if it names the rows.
 * @param {ReportTable} table
 * @param {Page} page
 * @param {number} [limit]
 */
export function reportTable(table, page, limit) {
  const columns = table.headings.map((_, i) => columnOf(table, i, page));
  const isNumbered = ["step", "rank"].includes(bareHeading(table.headings[0]));
  if (!isNumbered && hasNames(table)) columns.unshift(...columns.splice(-1));
  const { show } = columns[0];
  columns[0].need = undefined;
  columns[0].show = (row) => {
    const href = addressOf(row, page);
    return href ? h("a", { class: "row", href }, show(row)) : show(row);
  };
  const isTree = table.rows.some(({ cells }) => cells.at(-1)?.startsWith(" "));
  return new Table(columns, table.rows, { limit, isSortable: !isTree });
}

/**
 * What a search looks at in a row.
 * @param {ReportRow} row
 * @param {Page} page
 */
export function rowText({ cells, name = "", id = "" }, page) {
  const kernel = page.kernelsById.get(id);
  const words = cells.filter((cell) => format.parse(cell) === undefined);
  return [...words, cells.at(-1), name, kernel?.name, kernel?.mangled_name].join(" ");
}

/** @param {ReportTable} table */
export function legend({ marks, ending }) {
  const texts = [ending, ...marks.map(([sign, meaning]) => `${sign} ${meaning}`)].filter(Boolean);
  return (
    texts.length > 0 &&
    h(
      "p",
      { class: "note legend" },
      texts.map((text) => h("span", {}, prose(text ?? ""))),
    )
  );
}

/**
 * Lines that were set in columns keep them, and those of a label and a text become a list.
 * @param {string} text
 * @returns {HTMLElement[]}
 */
const sentences = (text) =>
  text.split(/\n\n+/).flatMap(
    /** @returns {HTMLElement[]} */ (part) => {
      const lines = part.split("\n"),
        cells = lines.map((line) => line.trim().split(/ {2,}/));
      if (cells.every((pair) => pair.length === 2 && pair[0].length <= LONGEST_LABEL))
        return [facts("list", /** @type {[string, string][]} */ (cells))];
      if (cells.some(({ length }) => length > 1)) return [h("pre", {}, part)];
      return cells.map(([line]) =>
        /^kerntap \w+ -/.test(line)
          ? h("pre", { class: "command" }, line)
          : h("p", { class: "remark" }, prose(line.replace(/^kerntap: (.)/, (_, first) => first.toUpperCase()))),
      );
    },
  );

/**
 * All of a report, and its tables by themselves for a search to filter.
 * @param {TextReport} report
 * @param {Page} page
 * @param {number} [limit] of the rows that a table shows at first
 */
function reportContent({ blocks, warnings = [] }, page, limit) {
  /** @type {Table<ReportRow>[]} */
  const tables = [];
  const elements = blocks.flatMap((block) => {
    if (!isTable(block)) return sentences(block.text);
    if (!block.rows.length) return [];
    const table = reportTable(block, page, limit);
    tables.push(table);
    return [table.element, legend(block) || []].flat();
  });
  return { tables, elements: [...elements, ...warnings.map(note)] };
}

/**
 * @param {Block[]} blocks of a part of the text report that belongs to no view
 * @param {Page} page
 */
export const passage = (blocks, page) => reportContent({ blocks }, page, 16).elements;

/**
 * For a heading: which steps the figures under it are of.
 * @param {string | undefined} scope
 * @param {Page} page
 */
export const scopeLabel = (scope, { steps }, start = "in") =>
  scope
    ? h("small", { title: "report --steps all covers the whole run" }, ` ${start} ${scope}`)
    : steps?.selection && h("small", {}, ` ${start} the whole run`);

/**
 * A card with all of a report, or nothing when that has no rows.
 * @param {Page} page
 * @param {string} name of the report
 * @param {{id?: string, title: string, limit?: number, aside?: import("web/dom.js").Child}} options
 */
export function reportCard(page, name, { id = name, title, limit, aside }) {
  const report = page.documents[name];
  if (!report || !hasRows(page, name)) return undefined;
  const { tables, elements } = reportContent(report, page, limit);
  const toolbar = h(
    "div",
    { class: "toolbar" },
    h("h2", {}, title, name !== "function" && scopeLabel(report.scope, page)),
    aside,
  );
  return { tables, toolbar, element: h("section", { class: "card", id, "data-report": name }, toolbar, elements) };
}

/**
 * The launches' rows are lines of text.
 * @param {Page} page
 * @param {string} name
 */
export const hasRows = ({ documents }, name) =>
  name === "launch" ? name in documents : tablesOf(documents[name]).length > 0;
