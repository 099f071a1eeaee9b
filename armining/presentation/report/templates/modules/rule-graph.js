// A graph in three layers: antecedent items, rules, and consequent items. Positions are percentages.
import { chartLifts, getSideEvents, SIDE_NAMES } from "./dataset.js";
import { createButton, createShortName, getElement, getItemToggleProperties } from "./elements.js";
import { formatNumber } from "./formatting.js";
import { toggleRuleSelection } from "./store.js";
import { formatSide } from "./table-columns.js";

const MAX_GRAPH_RULES = 12;
const MAX_LAYER_ITEMS = { wide: 18, narrow: 7 };
const NARROW_SCREEN_QUERY = matchMedia("(max-width: 700px)"); // as in report.css, where labels wrap
const LAYER_POSITIONS = { antecedent: 36, consequent: 64 }; // as in report.css

/** Draw as many of the first `pageRules` as fit, and return their count. */
export function renderGraph(pageRules, markedRule, colorScale) {
  const maxLayerItems = MAX_LAYER_ITEMS[NARROW_SCREEN_QUERY.matches ? "narrow" : "wide"];
  const rules = [...pageRules.subarray(0, MAX_GRAPH_RULES)];
  while (rules.length > 1 && SIDE_NAMES.some((side) => listLayerItems(rules, side).length > maxLayerItems))
    rules.pop();
  const svg = createSvgElement("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  const [antecedentNodes, consequentNodes] = SIDE_NAMES.map((side) => {
    const layer = listLayerItems(rules, side);
    return layer.map(({ item, ruleIndices }, index) => {
      const top = getLayerPosition(index, layer.length);
      svg.append(
        ...ruleIndices.map((row) =>
          createEdge(
            LAYER_POSITIONS[side],
            top,
            getLayerPosition(row, rules.length),
            rules[row] === markedRule,
          ),
        ),
      );
      const properties = {
        ...getItemToggleProperties(item, `item ${side}`),
        key: `${side} ${item.index}`,
        style: { top: `${top}%` },
      };
      return createButton(properties, createShortName(item));
    });
  });
  const ruleNodes = rules.map((rule, index) =>
    createRuleNode(rule, getLayerPosition(index, rules.length), colorScale),
  );
  getElement("graph").replaceChildren(svg, ...antecedentNodes, ...ruleNodes, ...consequentNodes);
  return rules.length;
}

/** Return the items of `side`, ordered by the mean index of their rules, which reduces edge crossings. */
function listLayerItems(rules, side) {
  const links = rules.flatMap((rule, index) =>
    getSideEvents(rule, side)
      .flat()
      .map((item) => ({ item, index })),
  );
  const computeMean = ({ ruleIndices }) =>
    ruleIndices.reduce((sum, index) => sum + index) / ruleIndices.length;
  return [...Map.groupBy(links, ({ item }) => item)]
    .map(([item, itemLinks]) => ({ item, ruleIndices: itemLinks.map(({ index }) => index) }))
    .sort((a, b) => computeMean(a) - computeMean(b));
}

function getLayerPosition(index, count) {
  return (100 * (index + 0.5)) / count;
}

function createEdge(itemLeft, itemTop, ruleTop, isSelected) {
  const middle = (itemLeft + 50) / 2;
  const path = `M${itemLeft} ${itemTop}C${middle} ${itemTop} ${middle} ${ruleTop} 50 ${ruleTop}`;
  return createSvgElement("path", {
    d: path,
    class: isSelected ? "selected" : "",
    "vector-effect": "non-scaling-stroke",
  });
}

function createRuleNode(rule, top, colorScale) {
  const lift = chartLifts[rule];
  const title = `${SIDE_NAMES.map((side) => formatSide(rule, side)).join(" ⇒ ")}, lift ${formatNumber("decimal", lift)}`;
  const style = { top: `${top}%`, background: colorScale.colors[colorScale.getColorIndex(rule)] };
  return createButton({
    className: "rule-node",
    key: `rule ${rule}`,
    title,
    style,
    onclick: () => toggleRuleSelection(rule),
  });
}

function createSvgElement(tagName, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
