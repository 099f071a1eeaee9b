// Rules as delimited text: CSV with the columns of `armining export`, and the displayed table as TSV.
import { columns, getSideEvents, getStatus, header, measures, SIDE_NAMES } from "./dataset.js";
import { formatSide, listTableColumns, quoteText } from "./table-columns.js";

// A spreadsheet program evaluates a field that matches the first pattern, unless it is a number.
const FORMULA_PATTERN = /^\s*[=+\-@]/;
const NEGATIVE_NUMBER_PATTERN = /^-\d+(\.\d+)?$/;

export function serializeCsv(rules) {
  const textNames = header.columnNames.filter((name) => SIDE_NAMES.includes(name.replace(/_labels$/, "")));
  const otherNames = header.columnNames.filter((name) => !textNames.includes(name));
  const fields = [
    ...(header.groups
      ? [[header.groups.column, (rule) => formatCsvText(header.groups.names[columns.group_indices[rule]])]]
      : []),
    ...[...textNames, ...otherNames].map((name) => [name, createFieldFormatter(name)]),
  ];
  for (const side of SIDE_NAMES) {
    for (const [level, texts] of header.items.categoryColumns) {
      let name = `${side}_${level}`;
      while (fields.some(([otherName]) => otherName === name)) name += "_category";
      const hasCategory = (rule) =>
        getSideEvents(rule, side).some((event) => event.some((item) => texts[item.index]));
      fields.push([
        name,
        (rule) =>
          formatCsvText(hasCategory(rule) ? formatSide(rule, side, (item) => texts[item.index]) : null),
      ]);
    }
  }
  const lines = Array.from(rules, (rule) => fields.map(([, formatField]) => formatField(rule)).join(","));
  return `${[fields.map(([name]) => formatCsvText(name)).join(","), ...lines].join("\n")}\n`;
}

/** Return `caption`, the headings, and a line for each of `rules`. No text has a tab: control characters are escaped. */
export function serializeTable(rules, sort, caption) {
  const tableColumns = listTableColumns(sort);
  const formatText = (text) => (text.includes('"') ? quoteText(escapeFormula(text)) : escapeFormula(text));
  const formatField = ({ className, formatCell }, rule) =>
    className === "number" ? formatCell(rule) : formatText(formatCell(rule));
  const lines = Array.from(rules, (rule) =>
    tableColumns.map((column) => formatField(column, rule)).join("\t"),
  );
  const captionLine = formatText(caption.replace(/\p{Cc}/gu, " ")); // it may quote the fragment
  return [captionLine, tableColumns.map(({ heading }) => formatText(heading)).join("\t"), ...lines].join(
    "\n",
  );
}

function createFieldFormatter(name) {
  if (name === "status") return (rule) => formatCsvText(getStatus(rule));
  if (measures.has(name)) return (rule) => formatCsvNumber(measures.get(name).format, columns[name][rule]);
  const texts = name.endsWith("_labels") ? header.items.labels : header.items.texts;
  const side = name.replace(/_labels$/, "");
  return (rule) => formatCsvText(formatSide(rule, side, (item) => texts[item.index]));
}

function formatCsvNumber(format, value) {
  if (Number.isNaN(value)) return "";
  return format === "boolean" ? String(value === 1) : String(value).replace("Infinity", "inf");
}

function formatCsvText(text) {
  return text === null ? "" : quoteText(escapeFormula(text));
}

function escapeFormula(text) {
  return FORMULA_PATTERN.test(text) && !NEGATIVE_NUMBER_PATTERN.test(text) ? `'${text}` : text;
}
