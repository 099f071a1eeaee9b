// The columns of a rule table, for the screen, the printer and the clipboard.
import {
  getGroupName,
  getSideEvents,
  getStatus,
  header,
  isComparison,
  isSequential,
  measureColumns,
  measures,
  SIDE_NAMES,
} from "./dataset.js";
import { formatColumnValue } from "./formatting.js";

/** Return each column's `heading`, `className`, `sortKeys` and `formatCell(rule)`. The measure `sort` is included. */
export function listTableColumns(sort) {
  const createTextColumn = (key, heading, className, formatCell) => ({
    heading,
    className,
    sortKeys: [key],
    formatCell,
  });
  const numberColumns = [...measureColumns.values()];
  const sortMeasure = measures.get(sort);
  if (sortMeasure && !numberColumns.some(({ members }) => members.includes(sortMeasure))) {
    numberColumns.push({ heading: sortMeasure.heading, members: [sortMeasure] });
  }
  return [
    ...(header.groups ? [createTextColumn("group", header.groups.column, "", getGroupName)] : []),
    ...SIDE_NAMES.map((side) => createTextColumn(side, side, "side", (rule) => formatSide(rule, side))),
    ...(isComparison ? [createTextColumn("status", "status", "", getStatus)] : []),
    ...numberColumns.map((column) => ({
      heading: column.heading,
      className: "number",
      sortKeys: column.members.map(({ name }) => name),
      formatCell: (rule) => formatColumnValue(column, rule),
    })),
  ];
}

/** Join the items of `side` as join_side_items in item_formatting.py does, quoting ambiguous texts. */
export function formatSide(rule, side, getText = (item) => item.name) {
  const ambiguousPattern = isSequential && side === "antecedent" ? /^$|^"|, |(^| )->( |$)/ : /^$|^"|, /;
  const formatItem = (item) =>
    ambiguousPattern.test(getText(item)) ? quoteText(getText(item)) : getText(item);
  return getSideEvents(rule, side)
    .map((event) => event.map(formatItem).join(", "))
    .join(" -> ");
}

export function quoteText(text) {
  return `"${text.replaceAll('"', '""')}"`;
}
