// Copying, downloading and printing all rules that pass the filters.
import { describeSelection } from "./descriptions.js";
import { createElement, getElement } from "./elements.js";
import { filterByBox, filterRules } from "./filtering.js";
import { formatCount } from "./formatting.js";
import { serializeCsv, serializeTable } from "./serialization.js";
import { sortRules } from "./sorting.js";
import { getState, getStateUrl } from "./store.js";
import { listTableColumns } from "./table-columns.js";

const DOWNLOAD_TIMEOUT_MILLISECONDS = 60_000;
const MAX_UNCONFIRMED_PRINT_RULES = 2000;

export function bindSharingActions() {
  getElement("copy-link").onclick = () => copyText(getStateUrl(), "the link");
  getElement("copy-table").onclick = () => {
    const [state, rules] = [getState(), listFilteredRules()];
    copyText(
      serializeTable(rules, state.sort, describeSelection(state, rules.length)),
      formatCount(rules.length, "rule"),
    );
  };
  getElement("download").onclick = downloadCsv;
  getElement("print").onclick = printRules;
  addEventListener("beforeprint", renderPrintView);
  addEventListener("afterprint", () => getElement("print-view").replaceChildren());
}

function listFilteredRules() {
  const state = getState();
  return filterByBox(filterRules(sortRules(state), state), state.box);
}

async function copyText(text, description) {
  try {
    await navigator.clipboard.writeText(text);
    getElement("action-status").textContent = `Copied ${description}.`;
  } catch {
    getElement("action-status").textContent =
      "The browser denied access to the clipboard. Use the address bar, or download the CSV.";
  }
}

function downloadCsv() {
  const href = URL.createObjectURL(
    new Blob([serializeCsv(listFilteredRules())], { type: "text/csv;charset=utf-8" }),
  );
  createElement("a", { href, download: `${document.querySelector("h1").textContent}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_TIMEOUT_MILLISECONDS);
}

function printRules() {
  const ruleCount = listFilteredRules().length;
  const question = `Print all ${formatCount(ruleCount, "rule")}? The browser may be slow to lay out that many pages.`;
  if (ruleCount <= MAX_UNCONFIRMED_PRINT_RULES || confirm(question)) print();
}

function renderPrintView() {
  const [state, rules] = [getState(), listFilteredRules()];
  const tableColumns = listTableColumns(state.sort);
  const createRow = (tagName, getText) =>
    createElement(
      "tr",
      {},
      ...tableColumns.map((column) =>
        createElement(tagName, { className: column.className }, getText(column)),
      ),
    );
  const body = createElement("tbody", {});
  for (const rule of rules) body.append(createRow("td", (column) => column.formatCell(rule)));
  const table = createElement(
    "table",
    { className: "rule-table" },
    createElement(
      "thead",
      {},
      createRow("th", (column) => column.heading),
    ),
    body,
  );
  getElement("print-view").replaceChildren(
    createElement("h2", {}, describeSelection(state, rules.length)),
    table,
  );
}
