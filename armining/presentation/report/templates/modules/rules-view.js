// The main view: the explanation, both charts, and the table with its sort and page controls.
import { describeOrder, describeSelection, getSortHeading } from "./descriptions.js";
import { getElement } from "./elements.js";
import { renderExplanation } from "./explanation.js";
import { formatInteger } from "./formatting.js";
import { SORT_KEYS } from "./fragment.js";
import { renderGraph } from "./rule-graph.js";
import { renderRuleTable, reverseOrder } from "./rule-table.js";
import { createRuleColorScale } from "./scatter-data.js";
import { renderLegend } from "./scatter-legend.js";
import { renderScatterPlot } from "./scatter-plot.js";
import { getDefaultOrder } from "./sorting.js";
import { getState, updateQuery, updateState } from "./store.js";
import { listTableColumns } from "./table-columns.js";

const PAGE_SIZE = 25;
const MAX_COLUMNS_BESIDE_SIDEBAR = 6;

export function bindRulesView() {
  const isWideTable = listTableColumns(null).length > MAX_COLUMNS_BESIDE_SIDEBAR;
  getElement("table-card").parentElement.classList.toggle("wide-table", isWideTable);
  getElement("sort").append(...SORT_KEYS.map((sort) => new Option(getSortHeading(sort), sort)));
  getElement("sort").onchange = ({ target }) =>
    updateQuery({ sort: target.value, order: getDefaultOrder(target.value) });
  getElement("direction").onclick = () => reverseOrder(getState());
  getElement("rules").onkeydown = (event) => {
    const buttonId = { PageUp: "previous", PageDown: "next" }[event.key];
    if (!buttonId) return;
    event.preventDefault();
    getElement(buttonId).click();
  };
}

/** `plottedRules` pass all filters except the box, and `rules` pass that too. */
export function renderRulesView(state, plottedRules, rules) {
  const pageCount = Math.max(1, Math.ceil(rules.length / PAGE_SIZE));
  const page = Math.min(state.page, pageCount);
  const start = (page - 1) * PAGE_SIZE;
  const pageRules = rules.subarray(start, start + PAGE_SIZE);
  const isSelected = rules.includes(state.rule);
  const explainedRule = isSelected ? state.rule : pageRules[0];
  const colorScale = createRuleColorScale(plottedRules);

  renderLegend(colorScale);
  getElement("legend").hidden = !plottedRules.length;
  renderScatterPlot(plottedRules, state.box, explainedRule, colorScale);
  const graphRuleCount = renderGraph(pageRules, explainedRule, colorScale);
  const formatRange = (count) =>
    count ? `${formatInteger(start + 1)} to ${formatInteger(start + count)}` : "0";
  getElement("graph-heading").textContent = graphRuleCount
    ? `Rules ${formatRange(graphRuleCount)}, ${describeOrder(state)}`
    : "No rules";
  renderExplanation(explainedRule, isSelected);
  renderRuleTable(getElement("rules"), pageRules, state);
  getElement("caption").textContent = describeSelection(state, rules.length);
  getElement("sort").value = state.sort;
  getElement("range").textContent = `${formatRange(pageRules.length)} of ${formatInteger(rules.length)}`;
  renderPageButton("previous", page - 1, pageCount);
  renderPageButton("next", page + 1, pageCount);
}

function renderPageButton(id, page, pageCount) {
  const isEnabled = page >= 1 && page <= pageCount;
  getElement(id).ariaDisabled = String(!isEnabled);
  getElement(id).onclick = isEnabled ? () => openPage(page) : null;
}

function openPage(page) {
  updateState({ page, rule: null });
  getElement("rules").querySelector(".rule-row").focus({ preventScroll: true });
  getElement("table-card").scrollIntoView();
}
