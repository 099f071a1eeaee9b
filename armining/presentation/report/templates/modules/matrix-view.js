// The matrix of lift between the items or categories that are in most of the filtered rules.
import { allRules, categoryLevels, chartLifts, getSideLength, items, SIDE_NAMES, sides } from "./dataset.js";
import { createButton, createElement, createShortName, getElement } from "./elements.js";
import { selectRules } from "./filtering.js";
import { formatCount, formatNumber } from "./formatting.js";
import { createLiftScale, LIFT_COLORS } from "./lift-scale.js";
import { getState, updateQuery, updateState } from "./store.js";

const MAX_AXIS_ITEMS = 20;
const isPairRule = (rule) =>
  getSideLength(rule, "antecedent") === 1 && getSideLength(rule, "consequent") === 1;
const defaultCells = allRules.some(isPairRule) ? "pairs" : "all";
const hasLeafItems = sides.antecedent.indices.some((index) => items[index].level === null);

export function bindMatrixView() {
  const levelOptions = categoryLevels.map((level) => new Option(level, level));
  getElement("level").append(...(hasLeafItems ? [new Option("items", "")] : []), ...levelOptions);
  getElement("level-control").hidden = !categoryLevels.length;
  for (const key of ["level", "cells"])
    getElement(key).onchange = ({ target }) => updateState({ [key]: target.value || null });
}

export function renderMatrixView(state, filteredRules) {
  const level = state.level ?? (hasLeafItems ? null : (categoryLevels[0] ?? null));
  const usesPairs = (state.cells ?? defaultCells) === "pairs";
  const rules = usesPairs ? selectRules(filteredRules, isPairRule) : filteredRules;
  // The lift of a pair belongs to its own two items. Otherwise an item also counts for its categories.
  const nodesByItem = items.map((item) =>
    (usesPairs ? [item.index] : item.lineage).filter((index) => items[index].level === level),
  );
  const [rowAxis, columnAxis] = SIDE_NAMES.map((side) => buildAxis(rules, sides[side], nodesByItem));
  const cells = aggregateCells(rules, rowAxis, columnAxis);
  const liftScale = createLiftScale(cells.filter(({ count }) => count).map(({ bestRule }) => bestRule));

  const createHeading = (item, scope) =>
    createElement("th", { scope, title: item.name }, createShortName(item));
  const createRow = (antecedent, row) => {
    const createCell = (consequent, column) =>
      createMatrixCell(antecedent, consequent, cells[row * MAX_AXIS_ITEMS + column], liftScale);
    return createElement("tr", {}, createHeading(antecedent, "row"), ...columnAxis.items.map(createCell));
  };
  const headingRow = createElement(
    "tr",
    {},
    createElement("th", {}),
    ...columnAxis.items.map((item) => createHeading(item, "col")),
  );
  getElement("matrix").replaceChildren(
    createElement("thead", {}, headingRow),
    createElement("tbody", {}, ...rowAxis.items.map(createRow)),
  );
  getElement("level").value = level ?? "";
  getElement("cells").value = usesPairs ? "pairs" : "all";
  getElement("matrix-heading").textContent =
    `Lift between ${level === null ? "items" : `categories of ${level}`}`;
  getElement("matrix-hint").textContent = cells.some(({ count }) => count)
    ? `Rows are antecedents and columns are consequents. A cell has the highest lift of the filtered rules ${usesPairs ? "with exactly" : "that contain"} both, and is empty if there is none. Select it to list the rules that contain both.`
    : `No filtered rule ${usesPairs ? "with one item on each side " : ""}is at this level.`;
}

/** Return the most frequent nodes of a side as `items`, and for each item its positions among them. */
function buildAxis(rules, { indices, offsets }, nodesByItem) {
  const [itemCounts, nodeCounts] = [new Uint32Array(items.length), new Uint32Array(items.length)];
  for (const rule of rules)
    for (let offset = offsets[rule]; offset < offsets[rule + 1]; offset++) itemCounts[indices[offset]]++;
  for (const [index, nodes] of nodesByItem.entries())
    for (const node of nodes) nodeCounts[node] += itemCounts[index];
  const topNodes = [...nodeCounts.keys()]
    .filter((node) => nodeCounts[node])
    .sort((a, b) => nodeCounts[b] - nodeCounts[a])
    .slice(0, MAX_AXIS_ITEMS);
  // Bit i of a mask stands for position i of the axis.
  const masks = Uint32Array.from(nodesByItem, (nodes) =>
    nodes.reduce((mask, node) => (topNodes.includes(node) ? mask | (1 << topNodes.indexOf(node)) : mask), 0),
  );
  const getPositionMask = (rule) => {
    let mask = 0;
    for (let offset = offsets[rule]; offset < offsets[rule + 1]; offset++) mask |= masks[indices[offset]];
    return mask;
  };
  return { items: topNodes.map((node) => items[node]), getPositionMask };
}

function aggregateCells(rules, rowAxis, columnAxis) {
  const cells = Array.from({ length: MAX_AXIS_ITEMS ** 2 }, () => ({ count: 0, bestRule: 0 }));
  const getLowestBit = (mask) => 31 - Math.clz32(mask & -mask);
  for (const rule of rules) {
    for (let rowMask = rowAxis.getPositionMask(rule); rowMask; rowMask &= rowMask - 1) {
      for (let columnMask = columnAxis.getPositionMask(rule); columnMask; columnMask &= columnMask - 1) {
        const cell = cells[getLowestBit(rowMask) * MAX_AXIS_ITEMS + getLowestBit(columnMask)];
        if (!cell.count++ || chartLifts[rule] > chartLifts[cell.bestRule]) cell.bestRule = rule;
      }
    }
  }
  return cells;
}

function createMatrixCell(antecedent, consequent, { count, bestRule }, liftScale) {
  if (!count) return createElement("td", {}, createElement("span", {}));
  const lift = chartLifts[bestRule];
  const [text, colorIndex] = [formatNumber("decimal", lift), liftScale.getColorIndex(bestRule)];
  const title = `${antecedent.name} ⇒ ${consequent.name}: lift ${text}, ${formatCount(count, "rule")}`;
  const style = {
    background: LIFT_COLORS[colorIndex],
    color: colorIndex > 0.62 * LIFT_COLORS.length ? "#fff" : "#000",
  };
  const onclick = () =>
    updateQuery({
      antecedent: [...getState().antecedent, antecedent.text],
      consequent: [...getState().consequent, consequent.text],
      view: "rules",
    });
  return createElement(
    "td",
    {},
    createButton(
      { key: `${antecedent.index} ${consequent.index}`, title, ariaLabel: title, style, onclick },
      text,
    ),
  );
}
