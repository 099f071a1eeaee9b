// Text that describes the state: its filters, its order, and why it selects no rule.
import { header, itemsByText, measureColumns, measures } from "./dataset.js";
import { formatCount, formatInteger, formatNumber } from "./formatting.js";
import { ITEM_FILTER_KEYS } from "./fragment.js";
import { plotAxes } from "./scatter-data.js";

const ITEM_FILTER_HEADINGS = { antecedent: "antecedent", consequent: "consequent", item: "either side" };

export function getItemName(text) {
  return itemsByText.get(text)?.name ?? text;
}

/** Return the `text` of each active filter, and the state change, `removal`, that removes only that filter. */
export function listActiveFilters(state) {
  const filters = [];
  const addFilter = (text, removal) => filters.push({ text, removal });
  if (state.group !== null) addFilter(`${header.groups.column}: ${state.group}`, { group: null });
  if (state.status !== null) addFilter(`status: ${state.status}`, { status: null });
  for (const key of ITEM_FILTER_KEYS) {
    for (const text of state[key]) {
      addFilter(`${ITEM_FILTER_HEADINGS[key]}: ${getItemName(text)}`, {
        [key]: state[key].filter((other) => other !== text),
      });
    }
  }
  if (state.search.trim()) addFilter(`search: ${state.search}`, { search: "" });
  for (const [key, bound] of Object.entries(state.bounds)) {
    const { [key]: _removed, ...bounds } = state.bounds;
    const { heading, members } = measureColumns.get(key.slice("min_".length));
    addFilter(
      `${heading} ${key.startsWith("min_") ? "≥" : "≤"} ${bound}${members[0].format === "fraction" ? "%" : ""}`,
      { bounds },
    );
  }
  if (state.box) {
    const [left, right, bottom, top] = state.box.map((value) => formatNumber("fraction", value));
    addFilter(`box: ${plotAxes[0].heading} ${left} to ${right}, ${plotAxes[1].heading} ${bottom} to ${top}`, {
      box: null,
    });
  }
  return filters;
}

export function getSortHeading(sort) {
  return sort === "group" ? header.groups.column : (measures.get(sort)?.heading ?? sort);
}

export function describeOrder({ sort, order }) {
  if (!measures.has(sort)) return `by ${getSortHeading(sort)}, ${order}`;
  return `${order === "ascending" ? "lowest" : "highest"} ${getSortHeading(sort)} first`;
}

export function describeSelection(state, ruleCount) {
  const filterTexts = listActiveFilters(state).map(({ text }) => text);
  return `${formatCount(ruleCount, "rule")}, ${describeOrder(state)}${filterTexts.length ? ` (${filterTexts.join("; ")})` : ""}`;
}

export function describeEmptySelection() {
  if (!header.ruleCount) return "There are no rules to show.";
  if (header.ruleCount === header.matchCount && !header.hasCommandFilters)
    return "No rule passes the filters.";
  const extent =
    header.ruleCount < header.matchCount
      ? `${formatInteger(header.ruleCount)} of ${formatCount(header.matchCount, "rule")}`
      : "the rules that its command selected";
  return `This page is partial: it has only ${extent}, and none of them passes the filters. To search all rules, run armining report or armining show with --item, --group or a threshold.`;
}
