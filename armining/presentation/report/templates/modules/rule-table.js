// A table of rules with sortable headings and selectable rows.
import { createButton, createElement, createSideNodes } from "./elements.js";
import { createExplanationNodes } from "./explanation.js";
import { getDefaultOrder } from "./sorting.js";
import { toggleRuleSelection, updateQuery } from "./store.js";
import { listTableColumns } from "./table-columns.js";

export function renderRuleTable(table, rules, state) {
  const tableColumns = listTableColumns(state.sort);
  const headingRow = createElement(
    "tr",
    {},
    ...tableColumns.map((column) => createHeadingCell(column, state)),
  );
  const rows = [...rules].flatMap((rule) => createRuleRows(rule, tableColumns, rule === state.rule));
  table.replaceChildren(createElement("thead", {}, headingRow), createElement("tbody", {}, ...rows));
}

export function reverseOrder({ order }) {
  updateQuery({ order: order === "ascending" ? "descending" : "ascending" });
}

function createHeadingCell({ heading, className, sortKeys }, state) {
  const [sort, isSorted] = [sortKeys.at(-1), sortKeys.includes(state.sort)];
  const onclick = () =>
    isSorted ? reverseOrder(state) : updateQuery({ sort, order: getDefaultOrder(sort) });
  const button = createButton({ key: `sort ${sort}`, onclick }, heading);
  return createElement("th", { className, scope: "col", ariaSort: isSorted ? state.order : null }, button);
}

function createRuleRows(rule, tableColumns, isSelected) {
  const createCell = ({ heading, className, formatCell }) => {
    const nodes = className === "side" ? createSideNodes(rule, heading) : [formatCell(rule)];
    return createElement("td", { className, dataset: { heading } }, ...nodes);
  };
  const onclick = (event) => {
    const isSelectingText = event.detail > 0 && !getSelection().isCollapsed;
    if (!isSelectingText) toggleRuleSelection(rule);
  };
  const properties = { className: "rule-row", key: `rule ${rule}`, ariaCurrent: String(isSelected), onclick };
  const row = createElement("tr", properties, ...tableColumns.map(createCell));
  if (!isSelected) return [row];
  const explanationCell = createElement(
    "td",
    { colSpan: tableColumns.length },
    ...createExplanationNodes(rule),
  );
  return [row, createElement("tr", { className: "explanation-row" }, explanationCell)];
}
