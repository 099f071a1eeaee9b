// A rule and its measures as sentences.
import {
  basketNoun,
  columns,
  getGroupName,
  getSideEvents,
  getStatus,
  header,
  isComparison,
  isSequential,
  measures,
} from "./dataset.js";
import { createElement, createSideNodes, getElement, joinNodes } from "./elements.js";
import { formatCount, formatNumber } from "./formatting.js";

const LIST_FORMAT = new Intl.ListFormat("en");

export function renderExplanation(rule, isSelected) {
  getElement("explanation").hidden = rule === undefined;
  if (rule === undefined) return;
  getElement("explanation-heading").textContent = isSelected ? "Selected rule" : "First rule";
  getElement("rule").replaceChildren(
    ...createSideNodes(rule, "antecedent"),
    " ⇒ ",
    ...createSideNodes(rule, "consequent"),
  );
  getElement("sentence").replaceChildren(...createExplanationNodes(rule));
}

export function createExplanationNodes(rule) {
  const opening = header.groups
    ? `Where ${header.groups.column} is ${getGroupName(rule)}: of the `
    : "Of the ";
  return [opening, ...(isComparison ? describeChange(rule) : describeRule(rule))];
}

function describeRule(rule) {
  const formatValue = (name) => formatMeasureValue(name, rule);
  const isEvaluation = measures.has("holdout_confidence");
  const nodes = [
    `${formatCount(columns.antecedent_count[rule], `${isEvaluation ? "mined " : ""}${basketNoun}`)} with `,
    ...describeSide(rule, "antecedent"),
    `, ${formatValue("support_count")} ${isSequential ? "later" : "also"} ${columns.support_count[rule] === 1 ? "contains" : "contain"} `,
    ...describeSide(rule, "consequent"),
    `. That is ${formatValue("confidence")}, against ${formatNumber("fraction", columns.consequent_count[rule] / columns.baskets[rule])}`,
    ` of all ${basketNoun}s${header.groups ? " there" : ""}: ${formatValue("lift")} times as often.`,
  ];
  if (measures.has("excess_value")) {
    nodes.push(
      ` The rule's items have a value of ${formatValue("value")} in these baskets, and the excess value is ${formatValue("excess_value")}.`,
    );
  }
  if (measures.has("customer_count"))
    nodes.push(` The baskets belong to ${formatCount(columns.customer_count[rule], "customer")}.`);
  if (isEvaluation) {
    const confidence = formatValue("holdout_confidence");
    nodes.push(confidence ? ` In the holdout it is ${confidence}.` : " The holdout has no such basket.");
  }
  return nodes;
}

function describeChange(rule) {
  const describeInput = (role) => {
    const [count, total, confidence] = ["support_count", "antecedent_count", "confidence"].map((name) =>
      formatMeasureValue(`${role}_${name}`, rule),
    );
    return confidence ? `${count} of ${total} (${confidence})` : "there are none";
  };
  const pValues = ["support", "confidence"].map(
    (name) => `${formatMeasureValue(`${name}_p_value`, rule) || "undefined"} for ${name}`,
  );
  return [
    "baskets with ",
    ...describeSide(rule, "antecedent"),
    ", those that also contain ",
    ...describeSide(rule, "consequent"),
    `: ${describeInput("baseline")} in the baseline, and ${describeInput("current")} in the current input.`,
    ` The rule is ${getStatus(rule)}; the p-value is ${pValues.join(" and ")}.`,
  ];
}

function describeSide(rule, side) {
  const describeItem = (item) => [
    item.level === null ? "" : "an item from ",
    createElement("b", {}, item.name),
  ];
  const describeEvent = (event) =>
    LIST_FORMAT.formatToParts([...event.keys()].map(String)).flatMap(({ type, value }) =>
      type === "element" ? describeItem(event[value]) : value,
    );
  return joinNodes(getSideEvents(rule, side).map(describeEvent), ", then ");
}

function formatMeasureValue(name, rule) {
  return formatNumber(measures.get(name).format, columns[name][rule]);
}
